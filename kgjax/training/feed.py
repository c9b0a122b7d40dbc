"""Prepares the next batches while the device works on this one."""

import collections
from concurrent.futures import Future, ThreadPoolExecutor

import jax

from kgjax.ops.cpu.threads import CORES
from kgjax.runtime.hardware import Hardware
from kgjax.training.stage import Batch, Stage

_MOST_BATCHES_AHEAD, _MOST_BYTES_AHEAD = 16, 2**31


def batches_ahead(hardware: Hardware, batch_bytes: int) -> int:
    """One for each core, within a bound on their memory. A CPU needs its cores for the steps."""
    if not hardware.is_accelerator:
        return 1
    return max(1, min(CORES, _MOST_BATCHES_AHEAD, _MOST_BYTES_AHEAD // batch_bytes))


class Feed:
    """A stage's batches, on the devices, for steps that are asked for in order.

    A batch depends only on the seed and its steps, so not on how many threads make them.
    """

    def __init__(self, stage: Stage, seed: int, first_step: int):
        self._stage, self._seed = stage, seed
        self._threads = ThreadPoolExecutor(stage.batches_ahead, thread_name_prefix="kgjax-feed")
        self._current = Batch(range(0), None)
        # Hosts may have to agree as they place a batch, and threads would not keep one order.
        self._places_ahead = jax.process_count() == 1
        self._coming = collections.deque[tuple[int, Future[Batch]]]()
        self._order(first_step)

    def batch(self, step: int) -> Batch:
        if step not in self._current.steps:
            made = self._coming.popleft()[1].result()
            self._current = made if self._places_ahead else self._placed(made)
            self._order(self._current.steps.stop)
        return self._current

    def _order(self, step: int) -> None:
        """Fills the queue, which starts at `step`."""
        while len(self._coming) < self._stage.batches_ahead:
            if self._coming:
                step = self._stage.steps_of_batch(self._coming[-1][0]).stop
            self._coming.append((step, self._threads.submit(self._make, step)))

    def _make(self, step: int) -> Batch:
        made = self._stage.batch(self._seed, step)
        return self._placed(made) if self._places_ahead else made

    def _placed(self, batch: Batch) -> Batch:
        return Batch(batch.steps, self._stage.place(batch.arrays))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
