"""One layer of a beam search for heavy paths."""

import numpy as np
from jaxtyping import Float, Int

from kgjax.ops.cpu.cones import NODE, START, STOP
from kgjax.ops.cpu.machine import kernel


@kernel
def extend(
    rows: Int[np.ndarray, "rows 6"],
    senders: Int[np.ndarray, " edges"],
    weights: Float[np.ndarray, " edges"],
    firsts: Int[np.ndarray, " senders_and_one"],
    totals: Float[np.ndarray, " paths"],
    nodes: Int[np.ndarray, "paths length"],
    tail: int,
    width: int,
    kept: Int[np.ndarray, "2 room"],
) -> int:
    """Fills `kept` with each row's best (path, edge) pairs, best first, and returns their number.

    The paths that end at a sender are `firsts[sender]` to `firsts[sender + 1]`, best first too.
    """
    paths, edges = kept[0], kept[1]
    stop = 0
    for row in range(len(rows)):
        start, node = stop, rows[row, NODE]
        for edge in range(rows[row, START], rows[row, STOP]):
            for path in range(firsts[senders[edge]], firsts[senders[edge] + 1]):
                total, place = totals[path] + weights[edge], stop
                while (
                    place > start and total > totals[paths[place - 1]] + weights[edges[place - 1]]
                ):
                    place -= 1
                if place == start + width:
                    break
                if node != tail and node in nodes[path]:
                    continue
                stop = min(stop + 1, start + width)
                for later in range(stop - 1, place, -1):
                    paths[later], edges[later] = paths[later - 1], edges[later - 1]
                paths[place], edges[place] = path, edge
    return stop
