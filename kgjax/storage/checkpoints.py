"""Orbax checkpoints: a tree of arrays, with a JSON note of the run's progress."""

from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp
from jaxtyping import PyTree

from kgjax.errors import KgjaxError


class Checkpoints:
    """The last two checkpoints of a run. Orbax renames each into place once it is whole."""

    def __init__(self, folder: Path):
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    @property
    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, step: int, arrays: PyTree, progress: dict[str, Any]) -> None:
        if step != self.latest_step:
            parts = ocp.args.Composite(
                arrays=ocp.args.StandardSave(arrays), progress=ocp.args.JsonSave(progress)
            )
            self._manager.save(step, args=parts, force=True)

    def restore_progress(self) -> dict[str, Any]:
        return self._restore(progress=ocp.args.JsonRestore())["progress"]

    def restore_arrays(self, like: PyTree) -> PyTree:
        """The latest arrays, with the shapes and shardings of `like`."""
        return self._restore(arrays=ocp.args.StandardRestore(like))["arrays"]

    def _restore(self, **parts: Any) -> Any:
        try:
            return self._manager.restore(self.latest_step, args=ocp.args.Composite(**parts))
        except Exception as error:  # Orbax raises a bare Exception for a damaged array.
            raise KgjaxError(
                f"The checkpoint {self._folder / str(self.latest_step)} cannot be read. "
                "Move it away to resume from the one before."
            ) from error

    def clear(self) -> None:
        for step in list(self._manager.all_steps()):
            self._manager.delete(step)

    def close(self) -> None:
        self._manager.close()
