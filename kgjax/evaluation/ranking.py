"""Raw and filtered ranks, a tile of queries at a time."""

import collections
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from kgjax.data.graph import Slot, Triples
from kgjax.errors import KgjaxError
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.bridge import check_range, kernel_or_plain
from kgjax.ops.candidates import query_keys
from kgjax.ops.cpu import ranks as kernels
from kgjax.ops.tiles import queries_per_tile, tiles
from kgjax.runtime import devices
from kgjax.runtime.hardware import Hardware
from kgjax.runtime.progress import progress_bar

Scores = Float[Array, "queries candidates"]

# A rival that beats the answer has two points, and one that ties with it has these.
_TIE_POINTS = {"best": 0, "mean": 1, "worst": 2}


class Ranks(NamedTuple):
    raw: Float[np.ndarray, " queries"]
    filtered: Float[np.ndarray, " queries"]
    # The candidates that are neither the answer nor a known fact.
    rivals: Float[np.ndarray, " queries"]


def rank_metrics(
    ranks: Float[np.ndarray, " queries"],
    weights: Float[np.ndarray, " queries"] | None = None,
    cutoffs: Sequence[int] = (1, 3, 10),
) -> dict[str, float]:
    """MRR, MR and Hits.

    >>> rank_metrics(np.array([1.0, 4.0]))
    {'mrr': 0.625, 'mr': 2.5, 'hits@1': 0.5, 'hits@3': 0.5, 'hits@10': 1.0, 'queries': 2}
    """
    names = "mrr", "mr", *(f"hits@{k}" for k in cutoffs)
    means = {
        name: float(np.average(metric_by_query(ranks, name), weights=weights)) for name in names
    }
    return means | {"queries": len(ranks)}


def bootstrap_intervals(ranks: Float[np.ndarray, "sides facts"]) -> dict[str, list[float]]:
    """The 95% intervals of MRR and Hits over resampled facts, whose queries stay together."""
    rng = np.random.default_rng(0)
    return {
        name: bootstrap_interval(metric_by_query(ranks, name).mean(axis=0), rng)
        for name in ("mrr", "hits@1", "hits@10")
    }


def bootstrap_interval(
    values: Float[np.ndarray, " facts"], rng: np.random.Generator
) -> list[float]:
    """The 95% interval of their mean."""
    # Drawing how often each distinct value comes up is the same as drawing the facts.
    distinct, sizes = np.unique(values.round(4), return_counts=True)
    means = rng.multinomial(len(values), sizes / len(values), 1000) @ distinct / len(values)
    return np.quantile(means, [0.025, 0.975]).tolist()


def metric_by_query(
    ranks: Float[np.ndarray, "*queries"], metric: str
) -> Float[np.ndarray, "*queries"]:
    """The values whose mean is `mrr`, `mr` or `hits@K`."""
    if metric.startswith("hits@"):
        return (ranks <= int(metric.removeprefix("hits@"))).astype(float)
    return {"mrr": 1 / ranks, "mr": ranks}[metric]


def sampled_rank_metrics(ranks: Ranks, negatives: int = 50) -> dict[str, float]:
    """The expected `rank_metrics` with each answer ranked among a few random rivals.

    >>> halfway = Ranks(np.array([6.0]), np.array([6.0]), rivals=np.array([10.0]))
    >>> round(sampled_rank_metrics(halfway, negatives=2)["hits@1"], 6)
    0.25
    """
    beaten_by = np.arange(negatives + 1)
    chance = (ranks.filtered - 1) / np.maximum(ranks.rivals, 1)
    shares = np.array(
        [
            math.comb(negatives, count)
            * np.mean(chance**count * (1 - chance) ** (negatives - count))
            for count in beaten_by
        ]
    )
    return rank_metrics(beaten_by + 1.0, shares) | {"queries": len(chance)}


def rank_answers(
    complete: Callable[[Triples, Slot], Scores],
    triples: Triples,
    known: AnswerIndex,
    num_candidates: int,
    *,
    tile_size: int | None = None,
) -> Ranks:
    """Ranks the id that each triple has in `known.slot` among all ids. Ties share their mean.

    The answer's score is read from the same row as its rivals', so rounding cannot break a tie.

    Args:
      complete: scores every candidate for a tile of triples.
      triples: the queries, with their answers.
      known: the facts whose answers do not count as rivals in the filtered rank.
      num_candidates: how many scores `complete` gives each query.
      tile_size: queries scored at once; by default, what suits the device.
    """
    size = tile_size or queries_per_tile(len(triples), num_candidates, Hardware.detect())
    return rank_together(
        lambda *query: {"": complete(*query)}, triples, known, num_candidates, size
    )[""]


def rank_together(
    complete: Callable[[Triples, Slot], Mapping[str, Scores]],
    triples: Triples,
    known: AnswerIndex,
    num_candidates: int,
    tile_size: int,
    ties: str = "mean",
) -> Mapping[str, Ranks]:
    """`rank_answers` for several models by name, whose scores come from one pass."""
    check_range(triples[:, known.slot], num_candidates, "An answer's id")
    found = collections.defaultdict(list)
    # Equal queries then share a tile, where a scorer need answer them only once.
    order = np.argsort(query_keys(triples, known.slot), kind="stable")
    with progress_bar(f"ranking {known.slot.name.lower()}s", "query", len(triples)) as bar:
        for span, tile in tiles(triples[order], tile_size):
            count = span.stop - span.start
            for name, scores in complete(tile, known.slot).items():
                found[name].append(
                    _rank_tile(scores, tile, count, known, num_candidates, _TIE_POINTS[ties])
                )
            bar.update(count)
    places = np.argsort(order)
    ranks = {name: Ranks(*np.concatenate(parts, -1)[:, places]) for name, parts in found.items()}
    return ranks or {"": Ranks(*np.empty((3, 0)))}


def _rank_tile(
    scores: Scores, tile: Triples, count: int, known: AnswerIndex, size: int, tie: int
) -> Ranks:
    """The ranks of the first `count` queries; the others are padding."""
    if scores.shape not in ((len(tile), size), (len(tile), devices.padded(size))):
        raise KgjaxError(f"Expected {len(tile)} x {size} scores, not {scores.shape}.")
    answers, (rows, rivals) = tile[:, known.slot], known.pairs(tile[:count])
    others = rivals != answers[rows]
    rows, rivals = rows[others], rivals[others]
    # Lengths in powers of eight keep the compilations few.
    padding = (0, 8 ** max(3, -(-len(rows).bit_length() // 3)) - len(rows))
    wins, finite, known_wins = jax.device_get(
        _compare(
            tie, scores, answers, np.pad(rows.astype(np.int32), padding), np.pad(rivals, padding)
        )
    )
    require_finite(finite)
    raw = (wins[:count] - tie) / 2 + 1
    filtered = raw - np.bincount(rows, known_wins[: len(rows)], count) / 2
    return Ranks(raw, filtered, size - 1.0 - np.bincount(rows, minlength=count))


def require_finite(is_finite: Bool[np.ndarray, "..."]) -> None:
    """Stops at a NaN, which loses every comparison and so would rank first."""
    if not is_finite.all():
        raise KgjaxError(
            "The model gives scores that are NaN or infinite, so it cannot be used. "
            "Train it with a lower train.learning_rate."
        )


def plain_count_wins(
    scores: Scores, answers: Int[Array, " queries"], tie: int = 1
) -> tuple[Int[Array, " queries"], Bool[Array, " queries"]]:
    """Each query's candidates' points against its answer, and whether its scores are finite."""
    answer_scores = jnp.take_along_axis(scores, answers[:, None], axis=1)
    return _points(scores, answer_scores, tie).sum(1), jnp.isfinite(scores).all(1)


def _points(rival: Array, answer_scores: Array, tie: int) -> Array:
    return jnp.where(rival == answer_scores, tie, 2 * (rival > answer_scores).astype(jnp.int32))


@functools.partial(jax.jit, static_argnums=0)
def _compare(
    tie: int,
    scores: Scores,
    answers: Int[Array, " queries"],
    rows: Int[Array, " pairs"],
    rivals: Int[Array, " pairs"],
) -> tuple[Array, Array, Array]:
    if tie == _TIE_POINTS["mean"]:
        wins, finite = kernel_or_plain(kernels.count_wins, plain_count_wins, scores, answers)
    else:
        wins, finite = plain_count_wins(scores, answers, tie)
    known_wins = _points(scores[rows, rivals], scores[rows, answers[rows]], tie)
    return devices.split((wins, finite, known_wins), None)
