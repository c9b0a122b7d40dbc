"""A trained alignment that answers by label."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kgjax.configs import declaration, flatten
from kgjax.data import SPLITS, Data, GraphPair, Links, Vocabulary
from kgjax.data.keys import is_repeat
from kgjax.data.pairs import SIDES, are_linked, touch
from kgjax.errors import KgjaxError
from kgjax.evaluation.alignment import LIKELY, SURE, Matching, PairEvaluator
from kgjax.inference.explanations import readable_names, shared_table
from kgjax.inference.options import check_probability, check_top
from kgjax.methods import AlignmentCode, code_of
from kgjax.ops.nearest import nearest
from kgjax.ops.pairs.beliefs import places_among_rivals
from kgjax.runtime.hardware import Hardware
from kgjax.storage.model_folder import SavedModel

if TYPE_CHECKING:
    from kgjax.inference.pair_evidence import PairEvidence


class Aligner:
    """What `kgjax.load_model` returns for a pair of graphs. Threads may share it.

    Attributes:
      config: the settings it was trained with.
      pair: both graphs' labels, facts and values, and the links.
      weights: its parameters and results, as NumPy arrays.

    Examples:
      >>> aligner.pair.shape  # as kgjax.fit_aligner(left, right) gives it
      (3, 3)
    """

    def __init__(self, saved: SavedModel, hardware: Hardware | None = None):
        assert isinstance(saved.graph, GraphPair)
        self._saved, self._hardware = saved, hardware or Hardware.detect()
        method = declaration(saved.config["method"])
        self.config = method.to_config(flatten(saved.config))
        self.pair = saved.graph
        self.weights = saved.weights
        self._method: AlignmentCode = code_of(method)
        pairs, chances = Matching(**saved.weights["matching"])
        is_allowed = ~are_linked(pairs, self.pair.rejected)
        self._matching = Matching(pairs[is_allowed], chances[is_allowed])
        self._evaluator = functools.cache(
            functools.partial(PairEvaluator, self.pair, hardware=self._hardware)
        )

    def __reduce__(self) -> tuple:
        return Aligner, (self._saved,)

    def __repr__(self) -> str:
        return f"Aligner({self.config.method} on {self.pair!r})"

    def align(self, min_probability: float = LIKELY) -> pd.DataFrame:
        """The pairs that are the same entity, surest first.

        Every given link is among them, with probability 1. No other entity is in two pairs.
        `known` names the split that lists a pair, or is empty.

        Args:
          min_probability: leaves out the less likely pairs.

        Examples:
          >>> sorted(aligner.align()["left_name"])
          ['Alien', 'The Third Man']
        """
        check_probability(min_probability)
        pairs, chances = self._aligned(min_probability)
        known = np.full(len(pairs), "", object)
        for split in SPLITS:
            known[are_linked(pairs, self.pair.split(split))] = split
        columns = self._labels(pairs) | {"probability": chances, "known": known}
        for name, side, ids in zip(SIDES, self.pair.sides, pairs.T, strict=True):
            if side.graph.entities.names is not None:
                columns[f"{name}_name"] = side.graph.entities.names[ids]
        return pd.DataFrame(columns)

    def review(self, count: int = 20) -> pd.DataFrame:
        """The pairs that are most in doubt, as a table of links whose `match` is to be filled in.

        The runner-up is the left entity's next best candidate.

        Args:
          count: the most pairs to list.

        Examples:
          >>> list(aligner.review(2))[:3]
          ['left', 'right', 'match']
        """
        if count < 1:
            raise KgjaxError(f"A review needs at least 1 pair, not {count}.")
        pairs, chances, rivals, rival_chances = self._best_two
        order = np.argsort(np.abs(chances - LIKELY), kind="stable")
        # One verdict on a right entity may settle its other pairs.
        order = order[~is_repeat(pairs[order, 1].astype(np.int64))][:count]
        table, rivals = self._described(pairs[order], chances[order]), rivals[order]
        table.insert(2, "match", "")
        entities = self.pair.right.graph.entities
        return table.assign(
            runner_up=np.where(rivals < 0, "", entities.labels[rivals]),
            runner_up_name=np.where(
                rivals < 0, "", np.array(readable_names(entities, rivals), object)
            ),
            runner_up_probability=rival_chances[order],
        )

    def schema(self) -> pd.DataFrame:
        """Which attributes and relations correspond, going by the matched pairs.

        `strength` runs from 0, as by chance, to 1, where matched pairs always agree.

        Examples:
          >>> list(aligner.schema())
          ['kind', 'left', 'right', 'strength']
        """
        return self._evidence.schema()

    def examples(self, count: int = 5) -> dict[str, pd.DataFrame]:
        """`sure` and `doubtful` pairs, and `unmatched` entities with their best candidates.

        They are drawn at random, so that they flatter nobody.

        Args:
          count: the most rows of each kind.

        Examples:
          >>> list(aligner.examples())
          ['sure', 'doubtful', 'unmatched']
        """
        pairs, chances, *_ = self._best_two
        kinds = {
            "sure": chances >= SURE,
            "doubtful": (chances >= 1 - SURE) & (chances < SURE),
            "unmatched": chances < 1 - SURE,
        }
        rng = np.random.default_rng(0)
        drawn = {kind: rng.permutation(np.flatnonzero(x))[:count] for kind, x in kinds.items()}
        return {kind: self._described(pairs[x], chances[x]) for kind, x in drawn.items()}

    def counts(self) -> dict[str, Any]:
        """The `seeds` that each channel found, and the `matches`, as results.json holds them."""
        pairs, chances = self._aligned(LIKELY)
        given = len(self.pair.seeds)
        matches: dict[str, float] = {
            "given": given,
            "found": len(pairs) - given,
            "sure": int(np.sum(chances >= SURE)) - given,
            "expected_wrong": round(float(np.sum(1 - chances)), 1),
        }
        for name, size, ids in zip(SIDES, self.pair.shape, pairs.T, strict=True):
            matches[f"{name}_unmatched"] = size - len(np.unique(ids))
        seeds = {channel: len(found) for channel, found in self.weights.get("seeds", {}).items()}
        return {"seeds": seeds, "matches": matches}

    def summary(self) -> str:
        """The `counts` of matches, in words."""
        return (
            "Found {found:,} pairs besides the {given:,} given. {sure:,} are sure, and about "
            "{expected_wrong:,.0f} are expected to be wrong. {left_unmatched:,} left and "
            "{right_unmatched:,} right entities have no partner."
        ).format(**self.counts()["matches"])

    def explain(self, left: str, right: str, *, top: int = 5) -> pd.DataFrame:
        """Each modality's weight, and then the two's rarest shared neighbours and values.

        Last come the attributes that correspond, with how well their values agree.

        Args:
          left: a label or a display name of the left side.
          right: one of the right side.
          top: the most neighbours and values to list.

        Examples:
          >>> "weight" in aligner.explain("Alien", "ALIEN")
          True
        """
        check_top(top)
        texts = zip(self.pair.sides, (left, right), strict=True)
        link = np.array([[side.graph.entities.id(text) for side, text in texts]], np.int32)
        weights = self._method.modality_weights(self.config, self.pair, self.weights, link)
        rows = [
            (f"modality: {name}", weight, "", "")
            for name, weight in sorted(weights.items(), key=lambda x: -x[1])
        ]
        table = shared_table(rows, self.pair, self._aligned(LIKELY)[0], link[0], top)
        if "columns" in weights:
            for values in self._evidence.values(link)[0][:top]:
                table.loc[len(table)] = ["column", *values]
        return table

    def embeddings(self) -> dict[str, tuple[Vocabulary, np.ndarray]]:
        """The labels and vectors of `left` and of `right`. The matcher has none."""
        if "embeddings" not in self.weights:
            return {}
        tables = np.split(self.weights["embeddings"], [len(self.pair.left)])
        return {
            name: (side.graph.entities, vectors)
            for name, side, vectors in zip(SIDES, self.pair.sides, tables, strict=True)
        }

    @property
    def splits(self) -> list[str]:
        """The splits that `evaluate` can measure."""
        splits = [split for split in ("valid", "test") if len(self.pair.split(split))]
        return splits + ["cross_validation"] * ("held_out" in self.weights)

    def evaluate(
        self,
        split: str | None = None,
        data: Data | None = None,
        *,
        max_queries: int = 0,
        with_ranks: bool = False,
    ) -> dict[str, Any]:
        """Measures a split of the links: unless named, the test, or else the best that there is.

        Args:
          split: `test`, `valid` or `cross_validation`.
          data: is refused, since an alignment holds only for its own pair.
          max_queries: ranks a fixed sample of so many left entities; 0 takes all.
          with_ranks: adds `ranks`, which has a table of each link's rank under the split's name.
        """
        if data is not None:
            raise KgjaxError("An alignment holds only for the pair that it was trained on.")
        if not self.splits:
            raise KgjaxError(
                "The pair has no links to measure by. Review some pairs with align --review=N, "
                "and give them back with --links."
            )
        if (split := split or self.splits[-1]) not in self.splits:
            raise KgjaxError(
                f"The pair has no {split} links, since it learns from all that were given. Leave "
                "out --split, or keep some for a test with data.seed_fraction."
            )
        scores = self._method.build_scorer(self.config, self.pair, self.weights, self._hardware)
        evaluator = self._evaluator(max_queries)
        if split == "cross_validation":
            held_out = dict(self.weights["held_out"])
            return evaluator.cross_validation(scores, held_out.pop("links"), Matching(**held_out))
        return evaluator.report(scores, self._matching, split, with_ranks=with_ranks)

    def _aligned(self, min_probability: float) -> tuple[Links, np.ndarray]:
        pairs = np.concatenate([self.pair.seeds, self._matching.pairs])
        chances = np.append(np.ones(len(self.pair.seeds)), self._matching.probabilities)
        order = np.argsort(-chances, kind="stable")[: np.sum(chances >= min_probability)]
        return pairs[order], chances[order]

    @functools.cached_property
    def _evidence(self) -> "PairEvidence":
        # It needs SciPy, which a command about one graph must not wait for.
        from kgjax.inference.pair_evidence import PairEvidence

        return PairEvidence(self.pair, self._aligned(LIKELY)[0])

    @functools.cached_property
    def _best_two(self) -> tuple[Links, np.ndarray, np.ndarray, np.ndarray]:
        """Each undecided left entity's best pair and its chance; the next right id and its chance.

        Where there is no next, those are -1 and NaN.
        """
        pairs, chances = self._matching
        if "candidates" in self.weights:
            others, shares = self.weights["candidates"], self.weights["shares"]
            # These may come from a bolder round than the matching's.
            shares = np.minimum(shares, LIKELY)
        else:
            # ERMF keeps no list of candidates, and has a probability only for its matches.
            tables = np.split(self.weights["embeddings"], [len(self.pair.left)])
            nearby = nearest(tables[0][pairs[:, 0]], tables[1], 2, hardware=self._hardware)
            others = np.column_stack([np.repeat(pairs[:, 0], 2), nearby.ravel()])[
                nearby.ravel() >= 0
            ]
            shares = np.full(len(others), np.nan)
        is_open = ~touch(others, self.pair.seeds)
        is_open &= ~are_linked(others, np.concatenate([pairs, self.pair.rejected]))
        # A match comes first, whatever its probability.
        merits = np.append(chances + 1, np.nan_to_num(shares[is_open]))
        pairs, chances = (
            np.concatenate([pairs, others[is_open]]),
            np.append(chances, shares[is_open]),
        )
        places = places_among_rivals(pairs[:, 0], merits)
        rivals, rival_chances = (
            np.full(len(self.pair.left), -1),
            np.full(len(self.pair.left), np.nan),
        )
        second = pairs[places == 1]
        rivals[second[:, 0]], rival_chances[second[:, 0]] = second[:, 1], chances[places == 1]
        best = pairs[places == 0]
        return best, chances[places == 0], rivals[best[:, 0]], rival_chances[best[:, 0]]

    def _labels(self, pairs: Links) -> dict[str, Any]:
        sides = zip(SIDES, self.pair.sides, pairs.T, strict=True)
        return {name: side.graph.entities.labels[ids] for name, side, ids in sides}

    def _described(self, pairs: Links, chances: np.ndarray) -> pd.DataFrame:
        columns = self._labels(pairs) | {"probability": chances}
        for name, side, ids in zip(SIDES, self.pair.sides, pairs.T, strict=True):
            columns[f"{name}_name"] = np.array(readable_names(side.graph.entities, ids), object)
        return pd.DataFrame(
            columns | {"evidence": np.array(self._evidence.in_words(pairs), object)}
        )
