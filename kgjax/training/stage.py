"""What a method hands to the training loop."""

import dataclasses
from typing import NamedTuple, Protocol

import jax
from jaxtyping import Array, Float, PyTree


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
    """

    epochs: int
    max_steps: int = 0
    validate_every: int = 0
    metric: str = "mrr"
    patience: int = 0
    checkpoint_every: int = 0


class Batch(NamedTuple):
    """The input of some consecutive steps of one epoch."""

    steps: range
    # Host arrays. Those with three or more axes are [steps, examples, ...].
    arrays: PyTree


class Stage(Protocol):
    """One phase of training.

    A run resumes exactly as long as a step depends only on the state, the seed and its number.
    """

    name: str
    steps_per_epoch: int
    examples_per_epoch: int

    def init(self, key: jax.Array, earlier: PyTree) -> PyTree:
        """The first state, given the best weights of the stage before, if there is one."""

    def batch(self, seed: int, step: int) -> Batch:
        """The batch that holds `step`. It is made on another thread while the device works."""

    def advance(
        self, state: PyTree, arrays: PyTree, first: int, stop: int
    ) -> tuple[PyTree, Float[Array, " steps"]]:
        """Takes the batch's steps `first` to `stop`, counted from its start. May donate `state`.

        Also returns the summed loss of each step of the batch; only those taken are read.
        """

    def weights(self, state: PyTree) -> PyTree:
        """The part of the state that a saved model needs."""

    def rehearse(self, weights: PyTree) -> None:
        """Does a little of the evaluation, so that it cannot fail only after hours of training."""

    def validate(self, weights: PyTree) -> dict[str, float]:
        """The validation metrics; none without validation data."""
