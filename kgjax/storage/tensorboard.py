"""TensorBoard's logs, written when the `tensorboard` extra is installed."""

import importlib.util
import sys
import time
from types import ModuleType

from flax.traverse_util import flatten_dict

from kgjax.runtime import hosts
from kgjax.storage.workdir import Workdir


class TensorBoardLog:
    """It repeats metrics.jsonl, so after a resume it starts again from that file's lines."""

    def __init__(self, workdir: Workdir):
        self._records, folder = None, workdir.path / "tensorboard"
        if hosts.is_lead() and importlib.util.find_spec("tensorboardX"):
            self._library = _import_without_torch()
            folder.mkdir(exist_ok=True)
            for events in folder.glob("events.out.tfevents.*.kgjax"):
                events.unlink()
            # SummaryWriter writes on a thread, and hangs once a full disk has ended that.
            path = folder / f"events.out.tfevents.{time.time():.0f}.kgjax"
            self._records = self._library.RecordWriter(str(path))
            for line in workdir.logged_lines():
                self.write(line)

    def write(self, line: dict) -> None:
        if self._records:
            event = self._library.proto.event_pb2.Event(wall_time=time.time(), step=line["step"])
            for name, value in flatten_dict(line, sep="/").items():
                if name != "step":
                    event.summary.value.add(tag=name.replace("@", "_at_"), simple_value=value)
            self._records.write(event.SerializeToString())
            self._records.flush()

    def close(self) -> None:
        if self._records:
            self._records.close()


def _import_without_torch() -> ModuleType:
    """tensorboardX imports PyTorch for one annotation, which takes longer than a small run does."""
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    try:
        return importlib.import_module("tensorboardX")
    finally:
        if sys.modules["torch"] is None:
            del sys.modules["torch"]
