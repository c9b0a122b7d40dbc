import numpy as np
import pytest

from kgjax.ops.graphs.fact_graph import FactGraph

FACTS = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 0], [1, 0, 2]], np.int32)


def forward_edges(block):
    edges = {
        *zip(
            *(
                ids[: block.n_edge[0]].tolist()
                for ids in (block.senders, block.edges, block.receivers)
            ),
            strict=True,
        )
    }
    assert edges == {(tail, (relation + 2) % 4, head) for head, relation, tail in edges}
    return sorted(edge for edge in edges if edge[1] < 2)


@pytest.mark.parametrize("triple", [[0, 0, 1], [1, 2, 0]], ids=["fact", "its inverse"])
def test_a_removed_fact_takes_its_inverse_and_nothing_else(triple):
    block = FactGraph(FACTS, 4, 2).without(np.array([triple, [3, 0, 3]]))
    assert forward_edges(block) == [(0, 1, 1), (1, 0, 0), (1, 0, 2)]


def test_degrees_and_scales_come_after_removal():
    graph = FactGraph(FACTS, 4, 2)
    block = graph.without(np.array([[0, 0, 1]]), any_relation=True)
    assert forward_edges(block) == [(1, 0, 2)]
    assert block.nodes.spans.tolist() == [[0, 0], [0, 1], [1, 2], [2, 2]]
    assert block.nodes.scale.tolist() == [0, 2, 2, 0]
    assert block.senders.shape == graph.whole.senders.shape
