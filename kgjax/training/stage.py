"""What a method hands to the training loop."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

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


class Stage(Protocol):
    """One phase of training.

    A run resumes exactly as long as a step depends only on the state, the seed and its number.
    """

    name: str
    steps_per_epoch: int
    examples_per_epoch: int
    # Arrays that `init` starts from, such as pretrained weights.
    given: Mapping[str, PyTree] = {}
    # A digest of what training reads besides the facts. A rerun must agree with it.
    fingerprint: str = ""
    # If not 0, the arrays that `shard` marks are tables of so many rows, and some padding.
    table_rows: int = 0
    # What to tell a user whose run does not fit.
    to_shrink_state: str = "Lower model.dim."
    to_shrink_step: str = "Lower train.batch_size."

    def init(self, key: jax.Array, earlier: Mapping[str, PyTree]) -> PyTree:
        """The first state. `earlier` has `given`, and each earlier stage's best weights by name."""

    def batch(self, seed: int, step: int) -> Batch:
        """The batch that holds `step`. It is made on another thread while the device works."""

    def shard(self, state: PyTree) -> PyTree:
        """For each array of the state, the axis that the devices share, or None."""
        return jax.tree.map(lambda _: None, state)

    def place(self, arrays: PyTree) -> PyTree:
        """A batch's arrays on the devices."""
        return devices.put(arrays)

    def lower(self, state: PyTree, arrays: PyTree) -> jax.stages.Lowered | None:
        """The program that `advance` runs on the devices, if there is one."""
        advance: Any = type(self).advance
        return advance.lower(self, state, arrays, 0, 1) if hasattr(advance, "lower") else None

    def advance(
        self, state: PyTree, arrays: PyTree, first: int, stop: int
    ) -> tuple[PyTree, Totals]:
        """Takes the batch's steps `first` to `stop`, counted from its start. May donate `state`.

        Of the totals, only those of the steps taken are read.
        """

    def weights(self, state: PyTree) -> PyTree:
        """The part of the state that is validated, and kept if it is the best."""
        return state["weights"]

    def finish(self, weights: PyTree) -> PyTree:
        """What a saved model needs, given the last stage's best weights."""
        return jax.device_get(weights)

    def rehearse(self, weights: PyTree) -> None:
        """Does a little of the evaluation, so that it cannot fail only after hours of training."""

    def validate(self, weights: PyTree) -> dict[str, float]:
        """The validation metrics; none without validation data."""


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
