"""What a user can ask of a split."""

import dataclasses
import numbers

import numpy as np
from jaxtyping import Bool

from kgjax.data.formats.reading import Reading
from kgjax.data.graph import KnowledgeGraph, Triples
from kgjax.errors import KgjaxError

# Positions in `SPLITS`.
TRAIN, VALID, TEST = range(3)
# As `seed_fraction`: all of a user's links, and the papers' share of a benchmark's.
USUAL_SEEDS, _BENCHMARK_SEEDS = -1.0, 0.2


class TooSparseError(KgjaxError):
    """Too few facts can leave train without taking an entity or a relation with them."""

    @classmethod
    def of(cls, available: int, rows: int, wanted: int) -> "TooSparseError":
        return cls(
            f"The graph is too sparse to split: {available:,} of its {rows:,} rows can be held out "
            f"while every entity and relation stays in train, but {wanted:,} are needed. Lower "
            "data.valid_fraction and data.test_fraction, or set them to 0 to train on every row."
        )


@dataclasses.dataclass(frozen=True)
class SplitPlan:
    """How to read unsplit data, and what share of each relation's facts to hold out.

    Of a pair's links, `seed_fraction` are the seeds, and `valid_fraction` of those validate.
    """

    seed: int = 0
    valid_fraction: float = 0.1
    test_fraction: float = 0.1
    seed_fraction: float = USUAL_SEEDS
    by: str = "random"
    # Joined by `;`. If any are named, only their facts are held out.
    relations: str = ""
    date_column: str = ""
    reading: Reading = dataclasses.field(default_factory=Reading)
    # Whether exact fractions count for more than twins and a split that stays put.
    exact: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.seed, numbers.Integral) or self.seed < 0:
            raise KgjaxError(f"The split seed must be a whole number from 0, not {self.seed!r}.")
        if self.by not in ("random", "pair", "date"):
            raise KgjaxError(f"data.split_by is {self.by!r}. Choose from random, pair, date.")
        if self.date_column and self.by != "date":
            raise KgjaxError("data.date_column needs data.split_by=date.")
        if not 0 <= self.seed_share <= 1:
            raise KgjaxError(f"data.seed_fraction must be from 0 to 1: {self.seed_fraction}.")
        valid, test = self.valid_fraction, self.test_fraction
        if not (valid >= 0 and test >= 0 and valid + test < 1):
            raise KgjaxError(
                "data.valid_fraction and data.test_fraction must be at least 0 and add up to less "
                f"than 1, but they are {valid} and {test}."
            )

    @property
    def seed_share(self) -> float:
        return 1.0 if self.seed_fraction == USUAL_SEEDS else self.seed_fraction

    def for_benchmark(self) -> "SplitPlan":
        is_usual = self.seed_fraction == USUAL_SEEDS
        return dataclasses.replace(self, seed_fraction=_BENCHMARK_SEEDS) if is_usual else self

    def chosen_relations(self, graph: KnowledgeGraph) -> Bool[np.ndarray, " relations"]:
        ids = [graph.relations.id(name.strip()) for name in self.relations.split(";") if name]
        return np.isin(np.arange(graph.num_relations), ids) | (not ids)

    def require_default(self, because: str) -> None:
        if self.by != "random" or self.relations:
            raise KgjaxError(f"{because}, so data.split_by and data.split_relations cannot apply.")


@dataclasses.dataclass(frozen=True, eq=False)
class Draw:
    """The valid and test that a plan made. Their first rows were given, and not drawn."""

    plan: SplitPlan
    valid: Triples
    test: Triples
    given_valid: int
    given_test: int
    # The plan's, or more where that would give too few facts.
    valid_fraction: float

    def made(self, graph: KnowledgeGraph) -> bool:
        """Whether the graph still has this split, which its owner may have replaced."""
        return np.array_equal(self.valid, graph.valid) and np.array_equal(self.test, graph.test)
