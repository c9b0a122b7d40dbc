"""The matcher in the training loop, which checkpoints its rounds."""

from pathlib import PurePath

import jax
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import schedule_of
from kgjax.evaluation.alignment import ListedScores, PairEvaluator
from kgjax.methods.matcher.run import MatcherRun
from kgjax.methods.matcher.vectors import dense_vectors
from kgjax.runtime import devices
from kgjax.training.stage import Batch, Stage, Totals

State = dict[str, PyTree]


class MatcherStage(Stage):
    """A step is one round, on the host. Its state is each left entity's partner so far, or -1."""

    name, steps_per_epoch, examples_per_epoch = "matcher", 1, 1

    def __init__(self, config: ConfigDict, evaluator: PairEvaluator):
        self._evaluator, pair = evaluator, evaluator.pair
        vectors = dense_vectors(config, pair, evaluator.hardware)
        self._run = MatcherRun(config, pair, vectors, evaluator.hardware)
        self._run.announce_seeds()
        names = [side.graph.entities.names for side in pair.sides] * config.channels.names
        given: list = [side.images.origin for side in pair.sides if side.images]
        given += [vectors["ermf"]] if config.channels.ermf else []
        given += [PurePath(config.text.encoder).name] if "meaning" in vectors else []
        self.sources = [ascii([side is None or side.tolist() for side in names]), *given]
        self.schedule = schedule_of(config)

    def init(self, key: jax.Array) -> State:
        return {"weights": {"partners": self._run.rounds.first_partners}}

    def batch(self, seed: int, step: int) -> Batch:
        return Batch(range(step, step + 1), None)

    def advance(self, state: State, arrays: None, first: int, stop: int) -> tuple[State, Totals]:
        before, rounds = np.asarray(state["weights"]["partners"]), self._run.rounds
        partners = rounds.next_partners(before)
        accepted = np.count_nonzero(partners >= 0) - len(np.unique(rounds.links[:, 0]))
        # There is no loss to descend, so the share of entities that changed partner stands in.
        totals = {"loss": np.mean(partners != before), "accepted": accepted}
        return (
            {"weights": {"partners": devices.put(partners)}},
            {name: devices.put(np.array([total], np.float32)) for name, total in totals.items()},
        )

    def rehearse(self, weights: PyTree) -> None:
        """Every round is as large as the evaluation."""

    def validate(self, weights: PyTree) -> dict[str, float]:
        if self._run.uses_every_link:
            return {}
        played, shape = self._run.rounds.play(weights["partners"]), self._evaluator.pair.shape
        return self._evaluator.validate(ListedScores(played.candidates, played.shares, shape))

    def finish(self, weights: PyTree) -> PyTree:
        return self._run.weights(weights["partners"], cross_validate=True)
