import jax
import numpy as np
import pytest

from kgjax.ops.graphs.attention import attend, fused_attend, neighbourhoods


def test_attention_by_hand():
    graph = neighbourhoods(np.array([[0, 1], [1, 0]]), 3)
    values, sent = np.float32([[4], [8], [5]]), np.log(np.float32([[1], [3], [1]]))
    for form in (attend, fused_attend):
        np.testing.assert_allclose(
            form(graph, values, 0 * sent, sent, np.int32([2, 0])).ravel(), [5, 7], rtol=1e-6
        )


@pytest.mark.parametrize("seed", range(2))
def test_the_fused_form_and_its_gradient_equal_jraphs(seed):
    rng = np.random.default_rng(seed)
    graph, rows = (
        neighbourhoods(rng.integers(20, size=(50, 2)), 22),
        rng.integers(22, size=30, dtype=np.int32),
    )
    *inputs, pull = (
        rng.normal(size=shape).astype(np.float32)
        for shape in ((22, 9), (22, 2), (22, 2), (30, 2, 9))
    )

    def both(form):
        out, back = jax.vjp(lambda *arrays: form(graph, *arrays, rows), *inputs)
        return out, *back(pull)

    for fused, plain in zip(
        *(jax.jit(both, static_argnums=0)(x) for x in (fused_attend, attend)), strict=True
    ):
        np.testing.assert_allclose(fused, plain, atol=2e-5)
