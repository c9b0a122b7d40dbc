"""The most similar rows of two matrices, in memory that grows with their rows, not their pairs."""

from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float32
from scipy import sparse

from kgjax.data import Links
from kgjax.data.keys import distinct, pair_keys
from kgjax.ops.cpu import candidates as kernels
from kgjax.ops.cpu.machine import in_parallel
from kgjax.ops.tiles import queries_per_tile
from kgjax.runtime import devices

# One row for each entity.
Features: TypeAlias = sparse.csr_array | np.ndarray

# A feature that more entities than this share proposes no candidate, though it still counts.
POSTINGS_PER_ROW = 2000
_PAIRS_PER_BLOCK = 2**14


def nearest(rows: Features, others: Features, top: int, below: float = np.inf) -> kernels.BestIds:
    """Each row's `top` others by dot product, best first, padded with -1.

    Dense rows are compared with all others, and only products under `below` count. Sparse rows
    meet only those with which they share a rare feature, so their time is linear too.

    >>> nearest(np.array([[1.0, 0.0]]), np.array([[0.0, 1.0], [0.9, 0.0], [0.3, 0.0]]), 3, 0.5)
    array([[ 2,  0, -1]], dtype=int32)
    """
    count, size = rows.shape[0], others.shape[0]
    ids, scores = np.full((count, top), -1, np.int32), np.full((count, top), -np.inf, np.float32)
    if sparse.issparse(rows):
        matrices = _parts(rows), _parts(others.T)
        in_parallel(
            kernels.best_products, count, 64, *matrices, size, POSTINGS_PER_ROW, ids, scores
        )
        return ids
    step, table = queries_per_tile(count, max(size, 1)), devices.put(np.asarray(others, np.float32))
    for start in range(0, count, step):
        tile = devices.to_host(
            similarities(rows.take(range(start, start + step), 0, mode="clip"), table)
        )
        own = slice(start, start + step)
        in_parallel(kernels.best_of_rows, len(ids[own]), 8, tile, below, ids[own], scores[own])
    return ids


def candidate_pairs(left: Features, right: Features, top: int) -> Links:
    """The pairs in which either side is among the other's `nearest`. Some are listed twice."""
    forward, backward = (
        np.column_stack([np.nonzero(ids >= 0)[0], ids[ids >= 0]])
        for ids in (nearest(left, right, top), nearest(right, left, top))
    )
    return np.concatenate([forward, backward[:, ::-1]], dtype=np.int32)


def distinct_pairs(*lists: Links) -> Links:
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


def unit_rows(features: Features) -> Features:
    lengths = np.sqrt((features * features).sum(axis=1))
    scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    return (
        sparse.diags_array(scales) @ features
        if sparse.issparse(features)
        else features * scales[:, None]
    )


@jax.jit
def similarities(rows: jax.typing.ArrayLike, table: jax.Array) -> jax.Array:
    return jnp.inner(devices.split(rows), table, precision="highest")


def _parts(matrix: sparse.sparray) -> kernels.Sparse:
    matrix = matrix.tocsr()
    matrix.sort_indices()
    arrays = matrix.indptr, matrix.indices, matrix.data
    starts, columns, values = map(np.asarray, arrays, (np.int64, np.int32, np.float32))
    return starts, columns, values
