"""TensorBoard's logs, written when the `tensorboard` extra is installed."""

import importlib.util

from flax.traverse_util import flatten_dict

from kgjax.ops import hosts
from kgjax.storage.workdir import Workdir


class TensorBoardLog:
    """It repeats metrics.jsonl, so after a resume it starts again from that file's lines."""

    def __init__(self, workdir: Workdir):
        self._writer, folder = None, workdir.path / "tensorboard"
        if hosts.is_lead() and importlib.util.find_spec("tensorboardX"):
            from tensorboardX import SummaryWriter

            for events in folder.glob("events.out.tfevents.*.kgjax"):
                events.unlink()
            self._writer = SummaryWriter(str(folder), filename_suffix=".kgjax")
            for line in workdir.logged_lines():
                self.write(line)

    def write(self, line: dict) -> None:
        if self._writer:
            for name, value in flatten_dict(line, sep="/").items():
                if name != "step":
                    self._writer.add_scalar(name.replace("@", "_at_"), value, line["step"])

    def close(self) -> None:
        if self._writer:
            self._writer.close()
