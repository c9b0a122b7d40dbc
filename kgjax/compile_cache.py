"""Keeps compiled programs between processes."""

import jax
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
