"""The most similar rows of two matrices, in memory that grows with their rows, not their pairs."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float32, Int

from kgjax.data import Links
from kgjax.data.keys import distinct, pair_keys
from kgjax.ops.cpu import nearest as kernels
from kgjax.ops.cpu.threads import in_parallel
from kgjax.ops.deferred import sparse
from kgjax.ops.tiles import queries_per_tile, tiles
from kgjax.runtime import devices
from kgjax.runtime.hardware import Hardware

# One row for each entity.
Features: TypeAlias = "sparse.csr_array | np.ndarray"

# A feature that more entities than this share proposes no candidate, though it still counts.
POSTINGS_PER_ROW = 2000
_PAIRS_PER_BLOCK = 2**14
# Wide rows need a taller tile than ranking's to repay reading the table.
_LEAST_ROWS = 512


def nearest(
    rows: Features,
    others: Features,
    top: int,
    below: float = np.inf,
    hardware: Hardware | None = None,
) -> kernels.BestIds:
    """Each row's `top` others by dot product, best first, padded with -1.

    Dense rows are compared with all others, and only products under `below` count. Sparse rows
    meet only those with which they share a rare feature, so their time is linear too.

    >>> nearest(np.array([[1.0, 0.0]]), np.array([[0.0, 1.0], [0.9, 0.0], [0.3, 0.0]]), 3, 0.5)
    array([[ 2,  0, -1]], dtype=int32)
    """
    ids, scores = _empty_lists(rows.shape[0], top)
    if sparse.issparse(rows):
        matrices = _parts(rows), _parts(others.T), others.shape[0]
        in_parallel(kernels.best_products, len(ids), 64, *matrices, POSTINGS_PER_ROW, ids, scores)
        return ids
    for span, tile in _product_tiles(rows, others, hardware):
        in_parallel(kernels.best_of_rows, len(tile), 8, tile, below, ids[span], scores[span])
    return ids


def near_among_themselves(
    rows: np.ndarray, top: int, block: int = 2**15, hardware: Hardware | None = None
) -> kernels.BestIds:
    """`nearest(rows, rows)`, but past `block` rows, only among those of a like direction."""
    if len(rows) <= block:
        return nearest(rows, rows, top, hardware=hardware)
    size = block // 8
    pivots = rows[:: size // 8]
    order = np.argsort(nearest(rows, pivots, 1, hardware=hardware)[:, 0], kind="stable").astype(
        np.int32
    )
    ids = np.empty((len(rows), top), np.int32)
    for start in range(0, len(rows), size):
        group = order[min(start, len(rows) - size) :][:size]
        found = nearest(rows[group], rows[group], top, hardware=hardware)
        ids[group] = np.where(found < 0, found, group[found])
    return ids


def candidate_pairs(
    left: Features, right: Features, top: int, hardware: Hardware | None = None
) -> Links:
    """The pairs in which either side is among the other's `nearest`. Some are listed twice."""
    if sparse.issparse(left):
        best = nearest(left, right, top), nearest(right, left, top)
    else:
        # One product serves both directions.
        (ids, scores), by_column = _empty_lists(len(left), top), _empty_lists(len(right), top)
        for span, tile in _product_tiles(left, right, hardware):
            in_parallel(kernels.best_of_rows, len(tile), 8, tile, np.inf, ids[span], scores[span])
            in_parallel(kernels.best_of_columns, len(right), 1024, tile, span.start, *by_column)
        best = ids, by_column[0]
    forward, backward = (np.column_stack([np.nonzero(ids >= 0)[0], ids[ids >= 0]]) for ids in best)
    return np.concatenate([forward, backward[:, ::-1]], dtype=np.int32)


def _empty_lists(count: int, top: int) -> tuple[kernels.BestIds, kernels.BestScores]:
    return np.full((count, top), -1, np.int32), np.full((count, top), -np.inf, np.float32)


def _product_tiles(
    rows: np.ndarray, others: np.ndarray, hardware: Hardware | None
) -> Iterator[tuple[slice, np.ndarray]]:
    table, size = devices.put(np.asarray(others, np.float32)), max(len(others), 1)
    for span, tile in tiles(rows, queries_per_tile(len(rows), size, hardware, _LEAST_ROWS)):
        yield span, devices.to_host(similarities(tile, table))[: span.stop - span.start]


def distinct_pairs(*lists: Int[np.ndarray, "_ 2"]) -> Links:
    """In order of left, and then of right."""
    keys = distinct(pair_keys(*np.concatenate(lists).T))
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)


def pair_dots(left: Features, right: Features, pairs: Links) -> Float32[np.ndarray, " pairs"]:
    dots = np.empty(len(pairs), np.float32)
    if sparse.issparse(left):
        matrices = _parts(left), _parts(right), left.shape[1]
        in_parallel(
            kernels.sparse_dots,
            len(pairs),
            1024,
            *matrices,
            np.ascontiguousarray(pairs, np.int32),
            dots,
        )
        return dots
    for start in range(0, len(pairs), _PAIRS_PER_BLOCK):
        rows, others = pairs[start : start + _PAIRS_PER_BLOCK].T
        dots[start : start + len(rows)] = np.einsum("pd,pd->p", left[rows], right[others])
    return dots


def lookup(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For no rows at all, SciPy would give a sparse array."""
    return matrix[rows, columns] if len(rows) else np.empty(0, matrix.dtype)


def unit_rows(features: Features) -> Features:
    lengths = np.sqrt((features * features).sum(axis=1))
    scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    if isinstance(features, np.ndarray):
        return features * scales[:, None]
    return sparse.diags_array(scales) @ features


@jax.jit
def similarities(rows: jax.typing.ArrayLike, table: jax.Array) -> jax.Array:
    return jnp.inner(devices.split(rows), table, precision="highest")


def cosine_program(rows: int, others: int, width: int) -> functools.partial:
    """`similarities` on arrays of these sizes, for a dry run."""
    tables = (jax.ShapeDtypeStruct((count, width), jnp.float32) for count in (rows, others))
    return functools.partial(similarities, *tables)


def _parts(matrix: sparse.sparray) -> kernels.Sparse:
    matrix = matrix.tocsr()
    matrix.sort_indices()
    arrays = matrix.indptr, matrix.indices, matrix.data
    starts, columns, values = map(np.asarray, arrays, (np.int64, np.int32, np.float32))
    return starts, columns, values
