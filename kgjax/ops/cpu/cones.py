"""Walks back from the scored candidates, and lists the rows and edges that each layer needs."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int8, Int32, Int64

from kgjax.ops.cpu.machine import inlined, uncounted

# The columns of a row. QUERY is its own query, or for a background row one that shares it.
NODE, QUERY, IS_OWN, PREVIOUS, START, STOP = range(6)
SENDER, TYPE, RECEIVER = range(3)

_FAR = 127

Rows = Int32[np.ndarray, "levels capacity 6"]
Counts = Int32[np.ndarray, " levels"]
Hops = Int8[np.ndarray, " nodes"]
PerEdge = Int32[np.ndarray, " edges"]
Spans = Int32[np.ndarray, "nodes 2"]


class Scratch(NamedTuple):
    # The latest background row and own row of each node, at each level.
    places: Int32[np.ndarray, "2 levels nodes"]
    # Where the rows of the current background and the current query start.
    firsts: Int32[np.ndarray, "2 levels"]
    hops: Hops
    queue: Int32[np.ndarray, " nodes"]


def new_scratch(levels: int, nodes: int) -> Scratch:
    places, firsts = np.full((2, levels, nodes), -1, np.int32), np.zeros((2, levels), np.int32)
    return Scratch(places, firsts, np.full(nodes, _FAR, np.int8), np.empty(nodes, np.int32))


@inlined
def _search(
    spans: Spans, senders: PerEdge, head: int, depth: int, hops: Hops, queue: Counts
) -> int:
    """Marks the nodes within `depth` of the head. Every edge has an inverse, so senders serve."""
    hops[head], queue[0] = 0, head
    done, found = 0, 1
    while done < found and hops[queue[done]] < depth:
        node = queue[done]
        for edge in range(np.uint32(spans[node, 0]), np.uint32(spans[node, 1])):
            if hops[senders[edge]] == _FAR:
                hops[senders[edge]], queue[found] = hops[node] + 1, senders[edge]
                found += 1
        done += 1
    return found


@inlined
def _row(
    level: int,
    node: int,
    own: int,
    query: int,
    places: Int32[np.ndarray, "2 levels nodes"],
    firsts: Int32[np.ndarray, "2 levels"],
    rows: Rows,
    row_counts: Counts,
) -> int:
    """The node's own or background row, made if need be. Rows before `firsts` are others'."""
    if level == 0:
        return (1 + query) * own
    place = places[own, level, node]
    if place < firsts[own, level]:
        place = places[own, level, node] = row_counts[level]
        rows[level, place, NODE], rows[level, place, QUERY] = node, query
        rows[level, place, IS_OWN] = own
        row_counts[level] += 1
    return place


@uncounted
def plan(
    spans: Spans,
    senders: PerEdge,
    types: PerEdge,
    heads: Int32[np.ndarray, " queries"],
    relations: Int32[np.ndarray, " queries"],
    candidates: Int32[np.ndarray, "queries_or_1 candidates"],
    order: Int64[np.ndarray, " asked"],
    type_stride: int,
    scratch: Scratch,
    rows: Rows,
    edges: Int32[np.ndarray, "levels 3 edge_capacity"],
    row_counts: Counts,
    edge_counts: Counts,
    outputs: Int32[np.ndarray, "queries candidates"],
) -> bool:
    """Fills the last five arrays, and says whether they were large enough.

    `order` lists the queries to plan, by relation.

    Level 0 is the boundary: row 0 is zero and row 1 + q is query q. Levels 1 to L are the layers,
    and level L + 1 holds the rows to score. With a `type_stride`, each query relation has its own
    background, and its edge types are offset by that stride for each query before its first.
    """
    readout, nodes = len(rows) - 1, len(spans)
    places, firsts, hops, queue = scratch
    leader = 0
    for index, query in enumerate(order):
        if index == 0 or relations[query] != relations[order[index - 1]]:
            leader = query
        for level in range(readout + 1):
            # A query adds at most an own and a background row for each node.
            rows_fit = row_counts[level] + 2 * nodes <= rows.shape[1]
            if not rows_fit or edge_counts[level] + 2 * len(senders) > edges.shape[2]:
                return False
            firsts[1, level] = row_counts[level]
            if leader == query and (type_stride or level == readout):
                firsts[0, level] = row_counts[level]
        reached = _search(spans, senders, heads[query], readout - 1, hops, queue)
        for column, node in enumerate(candidates[min(query, len(candidates) - 1)]):
            own = int(hops[node] < readout)
            outputs[query, column] = _row(
                readout, node, own, query, places, firsts, rows, row_counts
            )

        # Every row that this query has added, own or background, now gets its inputs.
        for level in range(readout, 0, -1):
            below, count = level - 1, edge_counts[level]
            for place in range(firsts[1, level], row_counts[level]):
                row = rows[level, place]
                node, reach = row[NODE], below if row[IS_OWN] else -1
                own = int(hops[node] <= reach)
                row[PREVIOUS] = _row(below, node, own, query, places, firsts, rows, row_counts)
                row[START] = count
                stop = spans[node, 0 if level == readout else 1]
                for edge in range(np.uint32(spans[node, 0]), np.uint32(stop)):
                    sender = senders[edge]
                    own = int(hops[sender] <= reach)
                    source = _row(below, sender, own, query, places, firsts, rows, row_counts)
                    edges[level, SENDER, count], edges[level, RECEIVER, count] = source, place
                    edges[level, TYPE, count] = types[edge] + leader * type_stride
                    count += 1
                row[STOP] = count
            edge_counts[level] = count
        for node in queue[:reached]:
            hops[node] = _FAR
    return True
