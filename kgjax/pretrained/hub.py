"""Finds a pretrained model's files, and reads its weights."""

import contextlib
import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import PyTree
from safetensors import SafetensorError, safe_open

from kgjax.data.formats.files import user_path
from kgjax.errors import KgjaxError, OutageError
from kgjax.runtime.network import is_passing, with_retries

_WEIGHTS = "model.safetensors"
_WANTED = [_WEIGHTS, "config.json", "tokenizer*.json", "special_tokens_map.json", "vocab.txt"]
_A_DAY = 24 * 60 * 60


def model_folder(name: str, *, with_tokenizer: bool = False) -> Path:
    """The folder `name`, or else the cached download of the hub's model of that name."""
    if user_path(name).is_dir():
        return user_path(name)
    import huggingface_hub
    from huggingface_hub import constants

    # Some sites set a timeout of years to mean none, which overflows in the hub's HTTP client.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _A_DAY)
    download = functools.partial(huggingface_hub.snapshot_download, name, allow_patterns=_WANTED)
    # A model that is already here is used as it is, so that a run resumes without a network.
    with contextlib.suppress(OSError, ValueError):
        folder = Path(download(local_files_only=True))
        has = {path.name for path in folder.iterdir()}
        has_tokenizer = "config.json" in has and has & {"tokenizer.json", "vocab.txt"}
        if _WEIGHTS in has and (has_tokenizer or not with_tokenizer):
            return folder
    try:
        return Path(with_retries(download))
    except Exception as error:  # The hub's errors and its HTTP client's share no base class.
        raise (OutageError if is_passing(error) else KgjaxError)(
            f"{name!r} is not a folder, and cannot be downloaded from Hugging Face: "
            f"{str(error).splitlines()[0]}"
        ) from None


def weights_digest(folder: Path) -> str:
    with _weights_file(folder).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    try:
        with safe_open(_weights_file(folder), "numpy") as file:
            return {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise KgjaxError(f"{folder / _WEIGHTS} is damaged: {error}") from None


def port_weights(
    stored: Mapping[str, np.ndarray], shapes: PyTree, modules: Mapping[str, str], source: str
) -> PyTree:
    """PyTorch's weights as the float32 parameters of a Linen module.

    Args:
      stored: arrays by PyTorch's names.
      shapes: the parameters to fill.
      modules: PyTorch's name for each Linen submodule's path.
      source: the model's name, for messages.
    """
    ported = {}
    for path, wanted in flatten_dict(shapes, sep="/").items():
        module, _, kind = path.rpartition("/")
        key = f"{modules[module]}.{'bias' if kind == 'bias' else 'weight'}"
        if key not in stored:
            raise KgjaxError(f"{source} lacks the weight {key}.")
        array = stored[key]
        if kind == "kernel":
            # PyTorch has (out, in, *window) where Linen has (*window, in, out).
            array = np.moveaxis(array, (0, 1), (-1, -2))
        if array.shape != wanted.shape:
            raise KgjaxError(
                f"{source}: {key} has shape {stored[key].shape}, which does not fit its config."
            )
        ported[path] = array
    return jax.tree.map(
        lambda array: np.ascontiguousarray(array, np.float32), unflatten_dict(ported, sep="/")
    )


def _weights_file(folder: Path) -> Path:
    if not (folder / _WEIGHTS).is_file():
        raise KgjaxError(f"{folder} has no {_WEIGHTS}. Other formats are not read.")
    return folder / _WEIGHTS
