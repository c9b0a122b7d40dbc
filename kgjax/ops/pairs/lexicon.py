"""Learns from matched pairs how one side's letters are written on the other."""

from __future__ import annotations

import numpy as np

from kgjax.data import Links
from kgjax.ops.deferred import sparse
from kgjax.ops.nearest import unit_rows

_FOLDS = 4
_MOST_MATCHED = 50_000
# As if each feature had been seen this many more times, with nothing on the other side.
_SMOOTHING = 2
_LEAST_CHANCE = 0.05


def translated_rows(
    source: sparse.csr_array, target: sparse.csr_array, matched: Links
) -> sparse.csr_array:
    """Unit rows of the target's features that each source row's partner is likely to have.

    That teaches transliteration, as from 杰克 to Jack. No row learns from its own match.
    """
    matched = matched[:: len(matched) // _MOST_MATCHED + 1]
    has, wanted = ((rows > 0).astype(np.float32) for rows in (source, target))
    rarities = sparse.diags_array(target.max(axis=0).toarray().ravel())
    folds, parts = np.arange(source.shape[0]) % _FOLDS, []
    for fold in range(_FOLDS):
        rows, others = matched[folds[matched[:, 0]] != fold].T
        together = (has[rows].T @ wanted[others]).tocoo()
        counts = has[rows].sum(axis=0)[together.row], wanted[others].sum(axis=0)[together.col]
        chances = together.data / (counts[0] + _SMOOTHING) - counts[1] / max(len(rows), 1)
        kept = chances >= _LEAST_CHANCE
        places = together.row[kept], together.col[kept]
        lexicon = sparse.csr_array((chances[kept].astype(np.float32), places), together.shape)
        parts.append(has[folds == fold] @ lexicon)
    expected = sparse.vstack(parts, "csr")[np.argsort(np.argsort(folds, kind="stable"))]
    expected.data = np.minimum(expected.data, 1)
    return unit_rows(expected @ rarities)
