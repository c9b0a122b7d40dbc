"""The matcher's rounds: score the candidates given the pairs so far, and accept the sure ones."""

import abc
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32
from threadpoolctl import threadpool_limits

from kgjax.data import Links
from kgjax.data.pairs import are_linked
from kgjax.evaluation.alignment import Matching
from kgjax.methods import matching
from kgjax.methods.matcher.channels import terms_of
from kgjax.methods.matcher.comparison import Comparison
from kgjax.methods.matcher.terms import Term, evidence_of
from kgjax.ops.pairs.sinkhorn import PerPair, is_mutual_best

# Each left entity's partner so far, or -1.
Partners = Int32[np.ndarray, " left"]

# The prior logit of a pair with nothing for it.
OFFSET = -6.0


class Round(NamedTuple):
    """`candidates` are outside the links that the round knew."""

    candidates: Links
    terms: list[Term]
    weights: matching.Weights
    logits: PerPair
    shares: PerPair


def anchors_of(partners: Partners) -> Links:
    matched = np.flatnonzero(partners >= 0).astype(np.int32)
    return np.column_stack([matched, partners[matched]])


class Rounds(abc.ABC):
    """A round depends only on the partners that it starts from."""

    def __init__(self, comparison: Comparison, links: Links, found: dict[str, Links]):
        self._comparison, self._pair, self.links = comparison, comparison.pair, links
        # By channel, the first seeds that it adds to the links.
        self.found = found
        seeds = np.concatenate([links, *found.values()])
        self.first_partners = self._partners(seeds)
        self._channels = comparison.channels.seeded(seeds)
        # Validating a round's result is the next round's work.
        self._played = functools.lru_cache(1)(
            lambda partners: self._play(anchors_of(np.frombuffer(partners, np.int32)))
        )

    def play(self, partners: Partners) -> Round:
        # The matrices are small. On a busy machine, BLAS's threads mostly wait for each other.
        with threadpool_limits(1, "blas"):
            return self._played(np.asarray(partners, np.int32).tobytes())

    def next_partners(self, partners: Partners) -> Partners:
        pairs, *_, shares = self.play(partners)
        is_best = is_mutual_best(pairs, shares) & (shares > self._comparison.accept)
        return self._partners(self._affordable(Matching(pairs[is_best], shares[is_best])))

    def _affordable(self, best: Matching) -> Links:
        return best.pairs

    def last_partners(self, count: int) -> Partners:
        partners = self.first_partners
        for _ in range(count):
            partners = self.next_partners(partners)
        return partners

    def solid_partners(self, partners: Partners) -> Partners:
        """The partners that the probabilities may rest on, given the last round's."""
        return partners

    def _partners(self, accepted: Links) -> Partners:
        partners = np.full(len(self._pair.left), -1, np.int32)
        for links in (accepted, self.links):
            partners[links[:, 0]] = links[:, 1]
        return partners

    @abc.abstractmethod
    def _play(self, anchors: Links) -> Round: ...

    @abc.abstractmethod
    def terms(self, anchors: Links, pairs: Links) -> list[Term]:
        """The evidence that a round from these anchors has for any pairs."""

    @abc.abstractmethod
    def matching(self, last: Round) -> Matching:
        """The mutually best pairs outside the seeds, each with the chance that it is right."""


class ValidatedRounds(Rounds):
    """Starts from the training links, and fits weights and probabilities on `valid`."""

    def __init__(self, comparison: Comparison):
        super().__init__(comparison, comparison.pair.train, {})

    def _play(self, anchors: Links) -> Round:
        views = self._channels.views(anchors, self_taught=False)
        pairs = self._channels.candidates(views, anchors)
        pairs = pairs[~are_linked(pairs, self._pair.rejected)]
        terms = terms_of(views, pairs)
        evidence, prior = evidence_of(terms), np.array([*(term.prior for term in terms), OFFSET])
        weights = matching.fit_weights(pairs, evidence, self._pair.valid, prior)
        logits = matching.logits_of(evidence, weights)
        offset, shares = matching.overlap_offset(pairs, logits, list(map(len, self._channels.free)))
        return Round(pairs, terms, weights, logits + offset, shares)

    def terms(self, anchors: Links, pairs: Links) -> list[Term]:
        return terms_of(self._channels.views(anchors, self_taught=False), pairs)

    def matching(self, last: Round) -> Matching:
        return matching.calibrated_matching(self._pair, last.candidates, last.logits)
