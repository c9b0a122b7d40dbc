"""Keeps a frozen encoder's outputs in the user's cache, under a digest of what made them."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import platformdirs


def digest(parts: Iterable[str | bytes | np.ndarray]) -> str:
    total = hashlib.sha256()
    for part in parts:
        content = part.encode() if isinstance(part, str) else part
        if isinstance(content, np.ndarray):
            content = np.ascontiguousarray(content).tobytes()
        total.update(hashlib.sha256(content).digest())
    return total.hexdigest()


def cached(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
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
