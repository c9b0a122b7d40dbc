"""The heaviest paths through the cone of one triple."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from kgjax.ops.cpu.cones import IS_OWN, NODE, RECEIVER
from kgjax.ops.graphs.cones import ConeWalk


class Path(NamedTuple):
    """`relations[i]`, which may be an inverse, leads from `nodes[i]` to `nodes[i + 1]`."""

    weight: float
    nodes: list[int]
    relations: list[int]


def own_edges(walk: ConeWalk) -> list[Int[np.ndarray, " edges"]]:
    """In each layer, the places of the edges into rows that have heard from the head."""
    return [
        np.flatnonzero(rows[edges[RECEIVER], IS_OWN]).astype(np.int32)
        for rows, edges in zip(walk.rows, walk.edges, strict=False)
    ]


def best_paths(
    walk: ConeWalk, edge_weights: Sequence[Float[np.ndarray, " edges"]], top: int
) -> list[Path]:
    """Paths from the head to the tail, by the mean weight of their edges among `own_edges`.

    A path's nth edge is one of layer n. A beam search keeps the `top` best paths into each node at
    each layer, and at least ten. No path visits a node twice, unless its head is its tail.
    """
    head, tail = int(walk.queries.heads[0]), walk.rows[-1][0, NODE]
    # Row 1 of the boundary is the head's.
    ends, totals = np.array([1]), np.zeros(1)
    nodes, relations = np.array([[head]]), np.empty((1, 0), int)
    found = []
    layers = zip(walk.rows, walk.edges, own_edges(walk), edge_weights, strict=False)
    for rows, edges, places, weights in layers:
        senders, types, receivers = edges[:, places]
        steps = pd.DataFrame({"end": senders, "edge": np.arange(len(senders))})
        paths = pd.DataFrame({"end": ends, "path": np.arange(len(ends))})
        extended = paths.merge(steps)
        path, edge = extended["path"].to_numpy(), extended["edge"].to_numpy()
        reached, total = rows[receivers[edge], NODE], totals[path] + weights[edge]

        is_new = (nodes[path] != reached[:, None]).all(axis=1) | (reached == tail)
        by_total = np.flatnonzero(is_new)[np.argsort(-total[is_new], kind="stable")]
        kept = pd.Series(by_total).groupby(reached[by_total]).head(max(top, 10)).to_numpy()
        ends, totals = receivers[edge[kept]], total[kept]
        nodes = np.column_stack([nodes[path[kept]], reached[kept]])
        relations = np.column_stack([relations[path[kept]], types[edge[kept]]])

        arrived = reached[kept] == tail
        found += [
            Path(
                float(totals[index]) / len(relations[index]),
                nodes[index].tolist(),
                relations[index].tolist(),
            )
            for index in np.flatnonzero(arrived)
        ]
        ends, totals, nodes, relations = (x[~arrived] for x in (ends, totals, nodes, relations))
    return sorted(found, key=lambda path: -path.weight)[:top]
