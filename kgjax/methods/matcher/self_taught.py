"""The rounds that need no links: they find their seeds, and learn from every candidate."""

import logging

import numpy as np

from kgjax.data import Links
from kgjax.data.pairs import are_linked, touch
from kgjax.evaluation.alignment import LIKELY, SURE, Matching
from kgjax.methods import matching
from kgjax.methods.matcher import learning, lookalikes
from kgjax.methods.matcher.channels import View, terms_of
from kgjax.methods.matcher.comparison import Comparison
from kgjax.methods.matcher.rounds import OFFSET, Partners, Round, Rounds, anchors_of
from kgjax.methods.matcher.shared_ids import SharedIds
from kgjax.methods.matcher.terms import Term, contributions, evidence_of, taken, weighted_sum
from kgjax.ops.nearest import candidate_pairs, distinct_pairs
from kgjax.ops.pairs.beliefs import best_places, crowding, match_chances
from kgjax.ops.pairs.sinkhorn import is_mutual_best
from kgjax.ops.pairs.support import without_echoes

logger = logging.getLogger(__name__)

# Some text always agrees, so with text a pair needs more for it.
_TEXT_OFFSET = -3.0
# The weights are learned from each entity's best few candidates.
_LEARNED_FROM = 6
# The pull of the priors, and the turns of learning. A view may be of the round's own making, and
# weights that are fitted freely to it come to serve the easy pairs alone.
_CAUTIOUS, _FREE = (2.0, 5), (0.3, 14)
_RIVALS_PRIOR, _TRANSLATION_TRUST, _TRANSLATED_CANDIDATES = -4.0, 0.5, 5
# The rounds end when they change less than this share of the pairs, with neighbours and without.
_SETTLED = {True: 0.02, False: 0.3}
# The share of the matches that must be sure without their echoes.
_LEAST_SOLID, _CAREFUL_ROUNDS = 0.4, 6
# Only a person's link is certain.
_SUREST = 0.9999


class SelfTaughtRounds(Rounds):
    """Starts from the links and the clear pairs, and learns from all candidates."""

    def __init__(self, comparison: Comparison, links: Links):
        found, seeds = {}, links
        for channel, pairs in comparison.clear_pairs.items():
            pairs = pairs[~are_linked(pairs, comparison.pair.rejected)]
            found[channel] = matching.without_entities_of(pairs, seeds)
            seeds = np.concatenate([seeds, found[channel]])
        super().__init__(comparison, links, found)
        # Benchmarks that turn names off must not have their answers given away by ids either.
        self._ids = SharedIds(comparison.pair, seeds if comparison.reads_names else seeds[:0])

    def next_partners(self, partners: Partners) -> Partners:
        return self._unless_settled(partners, super().next_partners(partners))

    def _unless_settled(self, partners: Partners, found: Partners) -> Partners:
        least = _SETTLED[self._channels.has_neighbours] * np.count_nonzero(found >= 0)
        return found if np.count_nonzero(found != partners) > least else partners

    def _affordable(self, best: Matching) -> Links:
        """Unlikely pairs are taken only while the surer ones keep the mean chance high.

        They help their neighbours on. But where they are many, they only confirm each other.
        """
        order = np.argsort(-best.probabilities, kind="stable")
        chances = best.probabilities[order]
        means = np.cumsum(chances) / np.arange(1, len(chances) + 1)
        return best.pairs[order][(chances >= LIKELY) | (means >= SURE)]

    def _play(self, anchors: Links) -> Round:
        comparison, pair = self._comparison, self._pair
        views, translated = self._views(anchors)
        lists = [self._channels.candidates(views, anchors), anchors, self.links, pair.rejected]
        lists += [self._ids.pairs] + ([comparison.texts.candidates[0]] if comparison.texts else [])
        lists += [
            candidate_pairs(view.left, view.right, _TRANSLATED_CANDIDATES) for view in translated
        ]
        pairs = distinct_pairs(*lists)
        terms = self._terms(views + translated, anchors, pairs)
        scores = weighted_sum(terms, [term.prior for term in terms])
        if views:
            left, right = crowding(pairs, scores, pair.shape)
            # In tens of logits, which is the scale of a cosine.
            crowded = (left[pairs[:, 0]] + right[pairs[:, 1]]) / 20
            terms.append(Term("rivals", _RIVALS_PRIOR, crowded))
        offset = OFFSET + _TEXT_OFFSET * bool(comparison.texts)
        terms.append(Term("offset", offset, np.ones(len(pairs), np.float32)))

        is_link = are_linked(pairs, self.links)
        is_open = ~touch(pairs, self.links) & ~are_linked(pairs, pair.rejected)
        is_near = (best_places(pairs, scores) < _LEARNED_FROM) | is_link
        weights, eagerness = learning.learn(
            learning.Candidates(pairs[is_near], is_link[is_near], is_open[is_near], pair.shape),
            evidence_of(taken(terms, is_near)),
            np.array([term.prior for term in terms]),
            *(_CAUTIOUS if views else _FREE),
        )
        pairs, terms = pairs[is_open], taken(terms, is_open)
        logits = weighted_sum(terms, weights) + np.float32(eagerness)
        return Round(pairs, terms[:-1], weights, logits, match_chances(pairs, logits))

    def _views(self, anchors: Links) -> tuple[list[View], list[View]]:
        """Those of the channels, and those of the names in the other side's letters."""
        texts, translated = self._comparison.texts, []
        if texts and "meaning" in self._comparison.vectors:
            translated = [
                View("names", *rows, counts=False, trust=_TRANSLATION_TRUST)
                for rows in texts.translated(anchors)
            ]
        return self._channels.views(anchors, self_taught=True), translated

    def terms(self, anchors: Links, pairs: Links) -> list[Term]:
        views, translated = self._views(anchors)
        return self._terms(views + translated, anchors, pairs)

    def _terms(self, views: list[View], anchors: Links, pairs: Links) -> list[Term]:
        texts, columns = self._comparison.texts, self._comparison.columns
        terms = terms_of(views, pairs) + self._ids.terms(pairs)
        terms += texts.terms(pairs) if texts else []
        return terms + (columns.terms(columns.corresponding(anchors), pairs) if columns else [])

    def solid_partners(self, partners: Partners) -> Partners:
        """In sparse graphs, wrong pairs grow into chains in which each confirms the next.

        If few pairs are sure without that echo, this starts again and accepts only sure pairs.
        """
        if not self._channels.has_neighbours:
            return partners
        last = self.play(partners)
        is_best = is_mutual_best(last.candidates, last.shares)
        pairs, chances = last.candidates[is_best], last.shares[is_best]
        added = contributions(taken(last.terms, is_best), last.weights)
        # A seed was clear before it had any neighbour's help.
        is_seed = are_linked(pairs, anchors_of(self.first_partners))
        support = (added["neighbours"] + added["second neighbours"]) * ~is_seed
        alone = without_echoes(self._pair, self.links, pairs, chances, support)
        if np.sum(alone >= SURE) >= _LEAST_SOLID * np.sum(chances >= LIKELY):
            return partners
        logger.info("Most pairs only support each other, so the probabilities rest on sure ones.")
        partners = self.first_partners
        for _ in range(_CAREFUL_ROUNDS):
            pairs, chances = self.matching(self.play(partners))
            partners = self._unless_settled(partners, self._partners(pairs[chances >= SURE]))
        return partners

    def matching(self, last: Round) -> Matching:
        pairs, shares, texts = last.candidates, last.shares, self._comparison.texts
        # In a graph, two entities with the same text still differ by their neighbours.
        if texts and not self._channels.has_neighbours:
            shares = lookalikes.pooled(pairs, shares, texts.contents)
        is_best = is_mutual_best(pairs, shares)
        pairs, chances = pairs[is_best], np.minimum(shares[is_best], _SUREST)
        chances[chances >= LIKELY] *= self._twin_discounts(pairs[chances >= LIKELY])
        return Matching(pairs, chances)

    def _twin_discounts(self, likely: Links) -> np.ndarray | float:
        if not (columns := self._comparison.columns):
            return 1.0
        groups = likely, self.links, self._pair.rejected
        kinds = np.repeat(np.arange(3), list(map(len, groups)))
        findings = columns.findings(np.concatenate(groups))
        return lookalikes.twin_discounts(findings, kinds == 1, kinds == 2)[: len(likely)]
