"""Trains a stage: steps, validation, early stopping, checkpoints and resuming."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from kgjax.errors import KgjaxError
from kgjax.progress import progress_bar
from kgjax.storage.checkpoints import Checkpoints
from kgjax.storage.workdir import Workdir
from kgjax.training.devices import data_mesh, replicated
from kgjax.training.feed import Feed
from kgjax.training.interrupts import deferred_signals
from kgjax.training.stage import Schedule, Stage

logger = logging.getLogger(__name__)

# Long enough to hide the cost of a call, short enough to answer a signal.
_SECONDS_PER_CALL = 1.0
_SECONDS_PER_CHECKPOINT = 120.0


@dataclasses.dataclass
class Progress:
    """What a checkpoint holds besides arrays."""

    step: int = 0
    best_step: int = 0
    best_value: float | None = None
    validations_since_best: int = 0
    epoch_totals: dict[str, float] = dataclasses.field(default_factory=dict)
    # The step whose weights each earlier stage handed on.
    earlier_steps: list[int] = dataclasses.field(default_factory=list)
    log_size: int = 0
    compile_seconds: float = 0.0
    timed_steps: int = 0
    timed_seconds: float = 0.0

    @property
    def kept_step(self) -> int:
        """The step whose weights the stage ends with."""
        return self.step if self.best_value is None else self.best_step


def train_stages(
    plan: Sequence[tuple[Stage, Schedule]], workdir: Workdir, seed: int
) -> tuple[PyTree, Progress]:
    """Trains or resumes each stage, and returns the last one's best weights and its progress.

    An earlier stage keeps its log and checkpoints in a folder of its name.
    """
    best: dict[str, PyTree] = {}
    best_steps: list[int] = []
    for stage, schedule in plan:
        folder = workdir if stage is plan[-1][0] else Workdir(workdir.path / stage.name)
        with contextlib.closing(Checkpoints(folder.checkpoints)) as checkpoints:
            saved = checkpoints.latest_step is not None and checkpoints.restore_progress()
            if saved and saved["earlier_steps"] != best_steps:
                logger.warning("An earlier stage has improved, so %s starts again.", stage.name)
                checkpoints.clear()
            loop = _Loop(stage, schedule, folder, checkpoints, seed, {**stage.given, **best})
            loop.progress.earlier_steps = list(best_steps)
            best[stage.name], progress = loop.run(), loop.progress
            best_steps.append(progress.kept_step)
            # Its optimiser state should not stay on the device beside the next stage's.
            del loop
    return best[stage.name], progress


def _diverged(what: str, step: int) -> KgjaxError:
    return KgjaxError(
        f"The {what} became NaN or infinite at step {step}. Lower train.learning_rate, and start "
        "again in a new work folder."
    )


class _Loop:
    def __init__(
        self,
        stage: Stage,
        schedule: Schedule,
        workdir: Workdir,
        checkpoints: Checkpoints,
        seed: int,
        earlier: PyTree,
    ):
        self.stage, self.schedule, self.seed = stage, schedule, seed
        self.workdir, self.checkpoints = workdir, checkpoints
        self.mesh = data_mesh()
        self.last_step = min(schedule.epochs * stage.steps_per_epoch, schedule.max_steps or 2**63)
        self.status: dict[str, float] = {}
        self.steps_per_call = 0
        self.best: PyTree = None
        init = jax.jit(stage.init, out_shardings=replicated(self.mesh))
        if checkpoints.latest_step is None:
            self.progress = Progress()
            self.state = init(jax.random.key(seed), earlier)
        else:
            self._resume(jax.eval_shape(init, jax.random.key(seed), earlier))
        workdir.rewind_log(self.progress.log_size)

    def _resume(self, shapes: PyTree) -> None:
        self.progress = Progress(**self.checkpoints.restore_progress())
        if self.progress.step > self.last_step:
            raise KgjaxError(
                f"{self.workdir.path} has already trained for {self.progress.step:,} steps, and "
                f"train.epochs and train.max_steps now allow {self.last_step:,}. Raise them, or "
                "choose another work folder."
            )
        sharding = replicated(self.mesh)
        state = jax.tree.map(lambda leaf: leaf.update(sharding=sharding), shapes)
        best = None if self.progress.best_value is None else self.stage.weights(state)
        arrays = self.checkpoints.restore_arrays({"state": state, "best": best})
        self.state, self.best = arrays["state"], arrays["best"]
        logger.info("Resuming from step %d of %d.", self.progress.step, self.last_step)

    def run(self) -> PyTree:
        started = time.perf_counter()
        self.stage.rehearse(self.stage.weights(self.state))
        self.progress.compile_seconds += time.perf_counter() - started
        if self.schedule.validate_first and not self.progress.step:
            self._log(self._validate())
        with deferred_signals() as signals:
            self._train_until(signals)
            self._save()
            if signals:
                logger.warning("Saved step %d. The same command resumes.", self.progress.step)
        if self._out_of_patience():
            logger.info(
                "Stopped early: no better %s in %d validations. Raise train.patience to go on.",
                self.schedule.metric,
                self.progress.validations_since_best,
            )
        # A longer run would not validate here, so this comes after the checkpoint.
        if not self._validation_is_due():
            self._log(self._epoch_means() | self._validate())
        return self.stage.weights(self.state) if self.best is None else self.best

    def _train_until(self, signals: list[int]) -> None:
        progress, every = self.progress, self.schedule.checkpoint_every
        saved_at = time.monotonic()
        with (
            contextlib.closing(Feed(self.stage, self.seed, self.mesh, progress.step)) as feed,
            progress_bar(self.stage.name, "step", self.last_step, progress.step) as bar,
        ):
            while progress.step < self.last_step and not self._out_of_patience() and not signals:
                steps = self._advance(feed)
                if progress.step % self.stage.steps_per_epoch == 0:
                    self._end_epoch()
                overdue = time.monotonic() - saved_at > _SECONDS_PER_CHECKPOINT
                if (progress.step % every == 0) if every else overdue:
                    self._save()
                    saved_at = time.monotonic()
                bar.set_postfix(self.status, refresh=False)
                bar.update(steps)

    def _advance(self, feed: Feed) -> int:
        """Takes about a second's steps, and returns how many."""
        progress, started = self.progress, time.perf_counter()
        batch, first = feed.batch(progress.step), progress.step
        stop = min(first + max(self.steps_per_call, 1), batch.steps.stop, self.last_step)
        if every := self.schedule.checkpoint_every:
            stop = min(stop, (first // every + 1) * every)
        span = first - batch.steps.start, stop - batch.steps.start
        self.state, totals = self.stage.advance(self.state, batch.arrays, *span)
        taken = {name: np.asarray(each, np.float64)[slice(*span)] for name, each in totals.items()}
        losses = taken["loss"]
        if not np.isfinite(losses).all():
            step = first + int(np.isfinite(losses).argmin()) + 1
            raise _diverged("loss", step)
        progress.step = stop
        for name, values in taken.items():
            progress.epoch_totals[name] = progress.epoch_totals.get(name, 0.0) + float(values.sum())

        seconds = time.perf_counter() - started
        if self.steps_per_call:
            progress.timed_steps += len(losses)
            progress.timed_seconds += seconds
        else:
            progress.compile_seconds += seconds
        self.steps_per_call = max(1, int(_SECONDS_PER_CALL * len(losses) / seconds))
        return len(losses)

    def _end_epoch(self) -> None:
        means, self.progress.epoch_totals = self._epoch_means(), {}
        self.status["loss"] = means["loss"]
        self._log(means | (self._validate() if self._validation_is_due() else {}))

    def _epoch_means(self) -> dict[str, Any]:
        """The mean over the examples that this epoch has had so far."""
        steps = self.stage.steps_per_epoch
        examples = self.stage.examples_per_epoch * ((self.progress.step - 1) % steps + 1) / steps
        return {name: total / examples for name, total in self.progress.epoch_totals.items()}

    def _validation_is_due(self) -> bool:
        period = self.schedule.validate_every * self.stage.steps_per_epoch
        return period > 0 and self.progress.step % period == 0

    def _validate(self) -> dict[str, Any]:
        progress, weights = self.progress, self.stage.weights(self.state)
        metrics = self.stage.validate(weights)
        if not metrics:
            return {}
        value = self.status[self.schedule.metric] = metrics[self.schedule.metric]
        progress.validations_since_best += 1
        if progress.best_value is None or value > progress.best_value:
            progress.best_step, progress.best_value = progress.step, value
            progress.validations_since_best = 0
            # The next step donates the state's buffers.
            self.best = jax.tree.map(jnp.copy, weights)
        return {"valid": metrics}

    def _out_of_patience(self) -> bool:
        return 0 < self.schedule.patience <= self.progress.validations_since_best

    def _log(self, values: dict[str, Any]) -> None:
        if values:
            step = self.progress.step
            position = {"step": step, "epoch": round(step / self.stage.steps_per_epoch, 4)}
            self.progress.log_size = self.workdir.log(position | values)

    def _save(self) -> None:
        # A step's loss is taken before its update, so the last update is still unchecked.
        if not all(
            np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.stage.weights(self.state))
        ):
            raise _diverged("weights", self.progress.step)
        if self.progress.step:
            arrays = {"state": self.state, "best": self.best}
            self.checkpoints.save(self.progress.step, arrays, dataclasses.asdict(self.progress))
