"""What every embedding model must do."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kgjax import models
from kgjax.data import Slot
from kgjax.evaluation import rank_answers
from kgjax.ops.answers import AnswerIndex

VARIANTS = models.EMBEDDING_MODELS | {
    "transe L2": functools.partial(models.TransE, norm=2),
    "transh L2": functools.partial(models.TransH, norm=2),
}
ALL_TRIPLES = np.array(list(itertools.product(range(5), range(3), range(5))), np.int32)


@pytest.fixture(params=VARIANTS)
def build(request):
    def build(num_entities=5, dim=6, **fields):
        model = VARIANTS[request.param](num_entities, 3, dim, init_scale=0.5, **fields)
        return model, model.init(jax.random.key(0), ALL_TRIPLES[:1])

    return build


@pytest.mark.parametrize("inverse_relations", [False, True])
def test_every_slots_scorer_agrees_with_the_training_score(build, inverse_relations):
    model, variables = build(inverse_relations=inverse_relations)
    for slot in Slot:
        scores = model.apply(variables, ALL_TRIPLES, slot, method="complete")
        assert scores.shape == (75, 3 if slot == Slot.RELATION else 5)
        trained = model.apply(variables, model.orient(jnp.asarray(ALL_TRIPLES), slot)[0])
        np.testing.assert_allclose(scores[np.arange(75), ALL_TRIPLES[:, slot]], trained, atol=1e-5)


def test_every_row_gets_a_finite_gradient(build):
    model, variables = build()
    gradients = jax.grad(lambda v: jnp.sin(model.apply(v, ALL_TRIPLES)).sum())(variables)
    for gradient in jax.tree.leaves(gradients):
        assert np.isfinite(gradient).all()
        assert np.atleast_2d(gradient).any(axis=1).all()


def test_a_perfect_fit_has_a_finite_gradient(build):
    model, variables = build()
    zeros = jax.tree.map(jnp.zeros_like, variables)
    gradients = jax.grad(lambda v: model.apply(v, ALL_TRIPLES).sum())(zeros)
    assert all(np.isfinite(gradient).all() for gradient in jax.tree.leaves(gradients))


@pytest.mark.parametrize("tile_size", [1, 7, 64])
def test_entities_that_share_a_vector_all_take_the_middle_rank(build, tile_size):
    model, variables = build(num_entities=1001, dim=37)
    tables = variables["params"]
    same = {"params": tables | {"entities": jnp.tile(tables["entities"][:1], (1001, 1))}}
    complete = jax.jit(functools.partial(model.apply, same, method="complete"), static_argnums=1)
    triples = np.array([[0, 0, 1000], [1000, 1, 0], [63, 2, 64], [992, 0, 999]] * 2, np.int32)
    for slot in (Slot.HEAD, Slot.TAIL):
        known = AnswerIndex(triples[:0], slot)
        ranks = rank_answers(complete, triples, known, 1001, tile_size=tile_size)
        assert ranks.raw.tolist() == [501] * 8


@pytest.mark.parametrize(
    ("model", "head", "relation", "tail", "score"),
    [
        (models.TransE(1, 1, 2), [1, 2], [3, -1], [1, 5], -7),
        (models.TransE(1, 1, 2, norm=2), [1, 2], [3, -1], [1, 5], -5),
        (models.TransEMTP(1, 1, 2), [1, 2], [3, -1], [1, 5], -7),
        # The hyperplane is the first axis: |(1, 0) + (3, -1) - (2, 0)|.
        (models.TransH(1, 1, 2), [1, 2], [3, -1, 0, 9], [2, 5], -3),
        # A quarter turn takes 1 to i, and |i - (3 + 5i)| is 5.
        (models.RotatE(1, 1, 1, init_scale=1.0), [1, 0], [0.5], [3, 5], -5),
        # Re((1 + 2i)(3 - i)(1 - 5i)).
        (models.ComplEx(1, 1, 1), [1, 2], [3, -1], [1, 5], 30),
    ],
)
def test_hand_worked_scores(model, head, relation, tail, score):
    rows = (jnp.array(row, jnp.float32) for row in (head, relation, tail))
    assert model.score(*rows) == pytest.approx(score, abs=1e-5)


def test_n3_sums_cubed_moduli():
    rows = jnp.array([[3.0, 4.0], [0.0, 2.0], [1.0, 0.0]])
    assert models.ComplEx(1, 1, 1).penalty(*rows) == pytest.approx(125 + 8 + 1)
