"""A whole matching: its rounds, the cross-validation of its links, and what is saved."""

import logging

import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.data import GraphPair, Links
from kgjax.data.pairs import are_linked, linked_groups, touch
from kgjax.errors import KgjaxError
from kgjax.methods.matcher.comparison import Comparison
from kgjax.methods.matcher.rounds import Partners, Rounds, ValidatedRounds
from kgjax.methods.matcher.self_taught import SelfTaughtRounds
from kgjax.methods.matcher.terms import contributions, taken
from kgjax.runtime.hardware import Hardware

logger = logging.getLogger(__name__)

# Cross-validation stops after the fold that brings it to so many links.
_ENOUGH_TESTED = 500


class MatcherRun:
    """`vectors` are those of `dense_vectors`."""

    def __init__(
        self,
        config: ConfigDict,
        pair: GraphPair,
        vectors: dict[str, np.ndarray],
        hardware: Hardware | None = None,
    ):
        self._config, self._pair, self._vectors = config, pair, vectors
        self._comparison = Comparison(config, pair, vectors, hardware)
        self.uses_every_link = bool(
            config.model.self_taught and config.eval.folds and not len(pair.test)
        )
        links = pair.seeds if self.uses_every_link else pair.train
        self.rounds: Rounds
        if config.model.self_taught:
            self.rounds = SelfTaughtRounds(self._comparison, links)
        else:
            self.rounds = ValidatedRounds(self._comparison)
        if not len(links) and not self.rounds.found:
            raise KgjaxError(
                "There are no links to start from, and no names, values or pictures on both sides "
                "to find some by. Ids and row numbers do not count as names. Give a few links."
                if config.model.self_taught
                else "The pair has no training links, which model.self_taught=false needs."
            )

    def announce_seeds(self) -> None:
        counts = {channel: len(pairs) for channel, pairs in self.rounds.found.items()}
        sources = ", ".join(f"{count:,} by {channel}" for channel, count in counts.items())
        if counts:
            logger.info(
                "Starting from %s links and %s seeds of its own: %s.",
                *(f"{len(self.rounds.links):,}", f"{sum(counts.values()):,}", sources),
            )

    def weights(self, partners: Partners, *, cross_validate: bool) -> PyTree:
        """What a saved model holds, after a last round from these partners."""
        candidates, *_, shares = self.rounds.play(partners)
        partners = self.rounds.solid_partners(partners)
        last = self.rounds.play(partners)
        found = self.rounds.matching(last)
        is_new = ~touch(found.pairs, self._pair.seeds)
        pairs = found.pairs[is_new]
        terms = taken(last.terms, are_linked(last.candidates, pairs))
        weights = {
            "partners": np.asarray(partners),
            "candidates": candidates,
            "shares": shares,
            "channel_weights": last.weights,
            "vectors": self._vectors,
            "matching": {"pairs": pairs, "probabilities": found.probabilities[is_new]},
            "contributions": contributions(terms, last.weights),
            "seeds": self.rounds.found,
        }
        if cross_validate and self.uses_every_link and len(self._pair.seeds):
            weights |= self._cross_validated(candidates, shares)
        return weights

    def _cross_validated(self, candidates: Links, shares: np.ndarray) -> PyTree:
        """Matches anew without each fold. Its links' entities keep the scores of that run."""
        pair, folds = self._pair, max(self._config.eval.folds, 2)
        links, groups = pair.seeds, linked_groups(pair.seeds, 0)
        # The validation links come first, so that they are always among those tested.
        order = np.argsort(
            np.bincount(groups, np.arange(len(links)) < len(pair.train)) > 0, kind="stable"
        )
        turns = np.argsort(order)[groups] * folds // len(order)
        tested: list[Links] = []
        lists, matches = [(candidates, shares)], list[tuple[Links, np.ndarray]]()
        for fold in np.unique(turns):
            if sum(len(some) for some in tested) >= max(_ENOUGH_TESTED, len(pair.valid)):
                break
            logger.info("Cross-validating: matching without %d links.", np.sum(turns == fold))
            rounds = SelfTaughtRounds(self._comparison, links[turns != fold])
            partners = rounds.last_partners(self._config.train.epochs)
            last = rounds.play(partners)
            tested.append(links[turns == fold])
            for kept, (pairs, values) in (
                (lists, (last.candidates, last.shares)),
                (matches, rounds.matching(rounds.play(rounds.solid_partners(partners)))),
            ):
                is_tested = np.isin(pairs[:, 0], tested[-1][:, 0])
                kept.append((pairs[is_tested], values[is_tested]))
        candidates, shares = map(np.concatenate, zip(*lists, strict=True))
        pairs, chances = map(np.concatenate, zip(*matches, strict=True))
        held_out = {"links": np.concatenate(tested), "pairs": pairs, "probabilities": chances}
        return {"candidates": candidates, "shares": shares, "held_out": held_out}
