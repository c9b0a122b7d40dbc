"""Weighs each entity's modalities, and the levels of fusion, as suits the validation links.

The tables learn the seeds by heart, so weights that are learned on seeds come to trust the tables
alone. Validation links are few, so these weights follow only a few cues, such as the degree.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from kgjax.data import Links
from kgjax.data.keys import Ids
from kgjax.methods.ermf.inputs import JointGraph
from kgjax.ops import AnyArray
from kgjax.ops.nearest import nearest, pair_dots, unit_rows

Vectors = Float[np.ndarray, "entities width"]

_LEAST_LINKS, _MOST_LINKS, _RIVALS = 10, 1000, 64
_STEPS, _RATE = 150, 0.05
# How strongly the weights are drawn to equal ones, in links' worth of loss.
_PULL = 4.0
# The middle level starts with a twentieth of the weight.
_FIRST_MIDDLE_LOGIT = -3.0


class Parts(NamedTuple):
    """What an entity's fused vector is a weighted sum of."""

    # Each modality's unit vector, or zeros.
    units: Float[np.ndarray, "entities modalities dim"]
    # The middle level, cut as `units` is.
    middle: Float[np.ndarray, "entities modalities dim"]

    def mixed(self, shares: Float[np.ndarray, "entities parts"]) -> Vectors:
        mixed = shares[:, :-1, None] * self.units + shares[:, -1:, None] * self.middle
        return unit_rows(mixed.reshape(len(mixed), -1))

    def of(self, ids: Ids) -> Float[np.ndarray, "ids parts width"]:
        """Each modality alone in its place of the joined vector, and then the middle level."""
        places = np.eye(self.units.shape[1], dtype=np.float32)[None, :, :, None]
        parts = np.concatenate([places * self.units[ids, None], self.middle[ids, None]], axis=1)
        return parts.reshape(*parts.shape[:2], -1)


class _Contests(NamedTuple):
    """Each is an entity, its partner and then its rivals."""

    cues: Float[AnyArray, "contests entities cues"]
    has: Bool[AnyArray, "contests entities modalities"]
    # The products of each entity's parts with one another, and with the first entity's.
    own: Float[AnyArray, "contests entities parts parts"]
    with_first: Float[AnyArray, "contests entities parts parts"]
    hubness: Float[AnyArray, "contests entities"]


def weigh(
    parts: Parts, joint: JointGraph, *, soft_attention: bool, csls: int
) -> tuple[Vectors, Float[np.ndarray, "entities parts"]]:
    """The fused vectors, and each entity's share of each modality and of the middle level."""
    cues, count = joint.cues(), len(joint.modalities)
    params = jnp.zeros((cues.shape[1], count + 1))
    links = joint.pair.valid[:_MOST_LINKS] + np.array([0, len(joint.pair.left)], np.int32)
    if len(links) >= _LEAST_LINKS:
        equal = parts.mixed(np.asarray(_shares(params, cues, joint.has)))
        is_free = np.append(np.full(count, soft_attention), True)
        params = _fit(params, is_free, _contests(parts, equal, joint, cues, links, csls))
    shares = np.asarray(_shares(params, cues, joint.has))
    return parts.mixed(shares), shares


def hubness(vectors: Vectors, joint: JointGraph, neighbours: int) -> Float[np.ndarray, " entities"]:
    """Each entity's mean cosine with its nearest in the other graph, less the usual such mean.

    CSLS (Conneau et al., 2018) takes half of each side's from a pair's cosine.
    """
    found = np.zeros(len(vectors), np.float32)
    if not neighbours:
        return found
    for ids, others in (joint.open_sides, joint.open_sides[::-1]):
        if len(ids) and (top := min(neighbours, len(others))):
            near = others[nearest(vectors[ids], vectors[others], top, hardware=joint.hardware)]
            pairs = np.column_stack([ids.repeat(top), near.ravel()])
            means = pair_dots(vectors, vectors, pairs).reshape(-1, top).mean(1)
            found[ids] = means - means.mean()
    return found


def _contests(
    parts: Parts, equal: Vectors, joint: JointGraph, cues: np.ndarray, links: Links, csls: int
) -> _Contests:
    lists = []
    count = min(_RIVALS, *map(len, joint.open_sides))
    for (asking, partners), others in zip(
        (links.T, links.T[::-1]), joint.open_sides[::-1], strict=True
    ):
        near = others[nearest(equal[asking], equal[others], count, hardware=joint.hardware)]
        partner_last = np.argsort(near == partners[:, None], axis=1, kind="stable")
        rivals = np.take_along_axis(near, partner_last[:, :-1], axis=1)
        lists.append(np.column_stack([asking, partners, rivals]))
    ids: Int[np.ndarray, "contests entities"] = np.concatenate(lists)
    products = [(each @ each.mT, each @ each[0].T) for each in map(parts.of, ids)]
    own, with_first = map(np.stack, zip(*products, strict=True))
    return _Contests(cues[ids], joint.has[ids], own, with_first, hubness(equal, joint, csls)[ids])


def _shares(params: Array, cues: AnyArray, has: AnyArray) -> Float[Array, "*entities parts"]:
    """Eq. 14 and Eq. 22: the modalities' weights have length γ, and the middle level's is δ."""
    logits = cues @ params
    weights = jnp.where(has, jnp.exp(logits[..., :-1]), 0)
    weights *= jax.lax.rsqrt((weights**2).sum(-1, keepdims=True) + 1e-12)
    middle = jax.nn.sigmoid(logits[..., -1:] + _FIRST_MIDDLE_LOGIT)
    return jnp.concatenate([(1 - middle) * weights, middle], axis=-1)


@jax.jit
def _fit(params: Array, is_free: Bool[AnyArray, " parts"], contests: _Contests) -> Array:
    def loss(weights: PyTree) -> Array:
        params, sharpness = weights
        shares = _shares(jnp.where(is_free[None], params, 0), contests.cues, contests.has)
        squares = (shares[..., None] * contests.own * shares[..., None, :]).sum((2, 3))
        shares *= jax.lax.rsqrt(squares + 1e-12)[..., None]
        cosines = (shares[..., None] * contests.with_first * shares[:, :1, None]).sum((2, 3))
        logits = jnp.exp(sharpness) * (cosines - contests.hubness / 2)[:, 1:]
        return _PULL * (params**2).sum() - jax.nn.log_softmax(logits)[:, 0].sum()

    def step(_: int, carry: tuple) -> tuple:
        updates, slots = adam.update(jax.grad(loss)(carry[0]), carry[1])
        return optax.apply_updates(carry[0], updates), slots

    adam, start = optax.adam(optax.linear_schedule(_RATE, 0.0, _STEPS)), (params, jnp.float32(3))
    return jax.lax.fori_loop(0, _STEPS, step, (start, adam.init(start)))[0][0]
