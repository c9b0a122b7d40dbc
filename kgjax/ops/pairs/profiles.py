"""What kind of thing each entity is, in one space for two graphs that share no feature."""

import numpy as np
from jaxtyping import Float
from scipy import sparse
from threadpoolctl import threadpool_limits

from kgjax.data import Links, Side
from kgjax.ops.nearest import unit_rows
from kgjax.ops.pairs.shared_features import adjacency, rarities, schema_use

Profiles = Float[np.ndarray, "entities width"]

_WIDTH = 128
# The later canonical directions weigh next to nothing.
_KEPT = 64
# Added to each direction's variance, as a share of their mean.
_RIDGE = 0.1


def profiles(side: Side) -> Profiles:
    """The main directions of which relations, attributes and neighbours an entity has."""
    from sklearn.utils.extmath import randomized_svd

    parts = [
        unit_rows(has @ sparse.diags_array(rarities(has)))
        for has in (schema_use(side), adjacency(side))
    ]
    features = unit_rows(sparse.hstack(parts, "csr"))
    with threadpool_limits(1, "blas"):
        rows, strengths, _ = randomized_svd(features, _WIDTH, n_iter=2, random_state=0)
    return ((rows - rows.mean(0)) * strengths).astype(np.float32)


def correlated(
    left: Float[np.ndarray, "left _"], right: Float[np.ndarray, "right _"], matched: Links
) -> tuple[Float[np.ndarray, "left directions"], Float[np.ndarray, "right directions"]]:
    """Unit rows along the matched pairs' canonical directions, weighted by squared correlation."""
    known = left[matched[:, 0]], right[matched[:, 1]]
    to_left, to_right = map(_whitening, known)
    together = to_left.T @ (known[0].T @ known[1]) @ to_right
    left_axes, correlations, right_axes = np.linalg.svd(together, full_matrices=False)
    return (
        unit_rows(left @ (to_left @ left_axes * correlations**2)),
        unit_rows(right @ (to_right @ right_axes.T * correlations**2)),
    )


def _whitening(rows: Profiles) -> Float[np.ndarray, "width width"]:
    variances, axes = np.linalg.eigh(rows.T @ rows)
    return axes / np.sqrt(variances + _RIDGE * variances.mean() + np.float32(1e-6))


def cross_correlated(
    left: Float[np.ndarray, "left _"], right: Float[np.ndarray, "right _"], matched: Links
) -> tuple[Float[np.ndarray, "left directions"], Float[np.ndarray, "right directions"]]:
    """As `correlated`, but no left entity meets a space that its own match has shaped.

    Even ids use the space of the odd ones' matches, and odd ids that of the even ones'.
    """
    parity = np.arange(len(left)) % 2
    spaces = [correlated(left, right, matched[parity[matched[:, 0]] != x]) for x in (0, 1)]
    return (
        np.hstack([rows[:, :_KEPT] * (parity == x)[:, None] for x, (rows, _) in enumerate(spaces)]),
        np.hstack([rows[:, :_KEPT] for _, rows in spaces]),
    )
