"""A user's own models, losses and other parts, which a config names.

A stored config holds only bare names. Code runs when the user names its file or its package, or
has installed it, and never because a folder says so.
"""

from kgjax.plugins.digests import code_digest
from kgjax.plugins.registry import (
    HOW_TO_LOAD,
    Declared,
    Function,
    find,
    function,
    is_reference,
    load_plugins,
    name_of,
    options_of,
    parts_in,
    register,
    run_file,
)

__all__ = [
    "HOW_TO_LOAD",
    "Declared",
    "Function",
    "code_digest",
    "find",
    "function",
    "is_reference",
    "load_plugins",
    "name_of",
    "options_of",
    "parts_in",
    "register",
    "run_file",
]
