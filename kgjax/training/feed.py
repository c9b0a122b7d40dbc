"""Prepares the next batch while the device works on this one."""

from concurrent.futures import ThreadPoolExecutor

from kgjax.training.stage import Batch, Stage


class Feed:
    """A stage's batches, on the devices, for steps that are asked for in order."""

    def __init__(self, stage: Stage, seed: int, first_step: int):
        self._stage, self._seed = stage, seed
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="kgjax-feed")
        self._current = Batch(range(0), None)
        self._next = self._thread.submit(self._make, first_step)

    def batch(self, step: int) -> Batch:
        if step not in self._current.steps:
            self._current = self._next.result()
            self._next = self._thread.submit(self._make, self._current.steps.stop)
        return self._current

    def _make(self, step: int) -> Batch:
        steps, arrays = self._stage.batch(self._seed, step)
        return Batch(steps, self._stage.place(arrays))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
