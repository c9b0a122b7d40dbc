"""Files that are never read half written."""

import json
import os
from pathlib import Path
from typing import Any

from kgjax.errors import KgjaxError
from kgjax.runtime.remote import local

# The version of config.json, the checkpoints beside it, and the model folder.
FORMAT_VERSION = 1
# The settings that may name a folder.
PATH_KEYS = ("teacher.path", "text.encoder", "image.encoder", "channels.ermf")


def local_path(path: str | os.PathLike) -> Path:
    return Path(local(path)).expanduser().absolute()


def write_json(path: Path, value: Any) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    partial.replace(path)


def read_versioned_json(path: Path) -> dict[str, Any]:
    """Reads a file that kgjax wrote with a `kgjax_format` key."""
    try:
        record = json.loads(path.read_bytes())
        newer = record["kgjax_format"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise KgjaxError(f"{path} is damaged, or kgjax did not write it.") from None
    if newer:
        raise KgjaxError(
            f"{path} has format {record['kgjax_format']}, and this kgjax reads formats up to "
            f"{FORMAT_VERSION}. Upgrade kgjax."
        )
    return record


def keep_whole_lines(path: Path, size: int = -1) -> None:
    """Cuts a log to at most `size` bytes. A crash or a full disk can leave half a line."""
    with path.open("a+b") as file:
        file.seek(0)
        file.truncate(file.read(size).rfind(b"\n") + 1)
