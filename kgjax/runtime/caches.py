"""What kgjax keeps in the user's cache: compiled programs, and frozen encoders' outputs."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import jax
import numpy as np
import platformdirs
from jax.experimental.compilation_cache import compilation_cache


def enable_compile_cache() -> None:
    """Points JAX's persistent cache at the user's cache folder, unless it already has a place."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    compilation_cache.set_cache_dir(str(platformdirs.user_cache_path("kgjax") / "compiled"))
    # JAX looks for its cache once, and may have done so already.
    compilation_cache.reset_cache()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


def digest(parts: Iterable[str | bytes | np.ndarray]) -> str:
    total = hashlib.sha256()
    for part in parts:
        content = part.encode() if isinstance(part, str) else part
        if isinstance(content, np.ndarray):
            content = np.ascontiguousarray(content).tobytes()
        total.update(hashlib.sha256(content).digest())
    return total.hexdigest()


def cached_features(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """What `compute` gave for this key before, or gives now."""
    path = platformdirs.user_cache_path("kgjax") / "features" / f"{key}.npy"
    if path.exists():
        return np.load(path)
    features = compute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        np.save(partial := Path(scratch, path.name), features)
        partial.replace(path)
    return features
