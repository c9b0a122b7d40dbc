"""What a method hands to the training loop."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from kgjax.errors import KgjaxError
from kgjax.runtime import devices

# The sum over its examples of each step's `loss`, and of whatever else is to be logged.
Totals = Mapping[str, Float[Array, " steps"]]


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long to train and when to look. A zero turns a setting off.

    Attributes:
      epochs: passes over the training data.
      max_steps: a cap on the steps.
      validate_every: epochs between validations. The last weights are always validated.
      metric: the validation metric that picks the best weights; higher is better.
      patience: validations without a new best after which training stops.
      checkpoint_every: steps between checkpoints; when off, one is saved every two minutes.
      validate_first: whether the first weights compete to be the best.
    """

    epochs: int
    max_steps: int = 0
    validate_every: int = 0
    metric: str = "mrr"
    patience: int = 0
    checkpoint_every: int = 0
    validate_first: bool = False


class Batch(NamedTuple):
    """The input of some consecutive steps of one epoch."""

    steps: range
    # Host arrays, the same on every host.
    arrays: PyTree


class Earlier(NamedTuple):
    """What was trained before a stage."""

    # Those of each member, and the best of each earlier stage, by name.
    weights: dict[str, PyTree]
    # Builds the scorer of the member with this name.
    scorer: Callable[[str], Any]


class OnePass(NamedTuple):
    """A stage with no steps and no loss. It runs on the host, so its arrays may have any shape."""

    name: str
    fit: Callable[[Earlier], PyTree]
    # As for `Stage`.
    sources: Sequence | None = None


class Steps(NamedTuple):
    """A stage's compiled functions. See `compile_steps`."""

    init: Any
    advance: Any


@functools.lru_cache(8)
def compile_steps(init: Callable, advance: Callable, settings: Hashable) -> Steps:
    """Jits `init(settings, key, given)` and `advance(settings, state, arrays, first, stop)`.

    `settings` holds plain values and no data, so equal runs share these programs. JAX frees a
    program with its function, so a long sweep keeps only the last few.
    """
    return Steps(
        jax.jit(functools.partial(init, settings)),
        jax.jit(functools.partial(advance, settings), donate_argnums=0),
    )


def forget_old_programs() -> None:
    """Clears JAX's caches once many kinds of step have run, each with a ranking of its own."""
    if (use := compile_steps.cache_info()).currsize == use.maxsize:
        compile_steps.cache_clear()
        jax.clear_caches()


class Stage(Protocol):
    """One phase of training: the host's side of it, and the pure `steps` that it feeds.

    A run resumes exactly as long as a step depends only on the state, the seed and its number.
    """

    name: str
    schedule: Schedule
    # A stage that works on the host has none, and brings its own `init` and `advance`.
    steps: Any = None
    steps_per_epoch: int
    examples_per_epoch: int
    # Arrays that `init` starts from, such as pretrained weights.
    given: Mapping[str, PyTree] = {}
    # An earlier run's weights, which then stand in place of random ones.
    first_weights: PyTree = None
    # The strings and arrays that training reads besides the facts. A rerun must have the same.
    sources: Sequence | None = None
    # If not 0, the arrays that `shard` marks are tables of so many rows, and some padding.
    table_rows: int = 0
    # How many batches are made at once, each on a thread. See `steps_of_batch`.
    batches_ahead: int = 1
    # Arrays that every batch refers to, and so are on the devices only once.
    constants: PyTree = None
    # What to tell a user whose run does not fit.
    to_shrink_state: str = "Lower model.dim."
    to_shrink_step: str = "Lower train.batch_size."
    batch_key: str = "train.batch_size"

    def start(self, earlier: Earlier) -> None:
        """Takes what its first state or its batches need from what was trained before it."""
        return

    def init(self, key: jax.Array) -> PyTree:
        """The first state."""
        state = self.steps.init(key, dict(self.given))
        if self.first_weights is None:
            return state
        before, now = (
            jax.tree.map(lambda x: np.shape(x)[1:], x)
            for x in (self.first_weights, state["weights"])
        )
        if before != now:
            raise KgjaxError(
                f"{self.name} now has other parameters than the model of --start_from. Train anew."
            )
        return state | {"weights": jax.tree.map(_padded, self.first_weights, state["weights"])}

    def batch(self, seed: int, step: int) -> Batch:
        """The batch that holds `step`. It is made on another thread while the device works."""

    def steps_of_batch(self, step: int) -> range:
        """The steps of the batch that holds `step`. Only `batches_ahead` above one asks this."""
        return range(step, step + 1)

    def shard(self, state: PyTree) -> PyTree:
        """For each array of the state, the axis that the devices share, or None."""
        return jax.tree.map(lambda _: None, state)

    def place(self, arrays: PyTree) -> PyTree:
        """A batch's arrays on the devices."""
        return devices.put(arrays)

    def lower(self, state: PyTree, arrays: PyTree) -> jax.stages.Lowered | None:
        """The program that `advance` runs on the devices, if there is one."""
        return self.steps and self.steps.advance.lower(state, arrays, 0, 1)

    def advance(
        self, state: PyTree, arrays: PyTree, first: int, stop: int
    ) -> tuple[PyTree, Totals]:
        """Takes the batch's steps `first` to `stop`, counted from its start. May donate `state`.

        Of the totals, only those of the steps taken are read.
        """
        return self.steps.advance(state, arrays, first, stop)

    def weights(self, state: PyTree) -> PyTree:
        """The part of the state that is validated, and kept if it is the best."""
        return state["weights"]

    def finish(self, weights: PyTree) -> PyTree:
        """What a saved model needs, given the last stage's best weights: a dict."""
        return jax.device_get(weights)

    def rehearse(self, weights: PyTree) -> None:
        """Does a little of the evaluation, so that it cannot fail only after hours of training."""

    def ranking(self, weights: PyTree) -> functools.partial | None:
        """For a dry run: the jitted function that scores a tile of queries, and its arguments."""
        return None

    def validate(self, weights: PyTree) -> dict[str, float]:
        """The validation metrics; none without validation data."""


def _padded(weights: np.ndarray, like: Array) -> np.ndarray:
    """A copy, since a step donates it. A table that the devices share has spare rows."""
    found = np.zeros(like.shape, like.dtype)
    found[tuple(map(slice, np.shape(weights)))] = weights
    return found


def take_steps(
    step: Callable[[PyTree, PyTree], tuple[PyTree, Array]],
    state: PyTree,
    inputs: PyTree,
    first: Any,
    stop: Any,
) -> tuple[PyTree, Totals]:
    """Loops `step(state, its inputs)`, which also returns a loss, on the device."""

    def take(index: Array, carry: tuple[PyTree, Array]) -> tuple[PyTree, Array]:
        state, loss = step(carry[0], jax.tree.map(lambda steps: steps[index], inputs))
        return state, carry[1].at[index].set(loss)

    count = len(jax.tree.leaves(inputs)[0])
    state, losses = jax.lax.fori_loop(first, stop, take, (state, jnp.zeros(count)))
    return state, {"loss": losses}
