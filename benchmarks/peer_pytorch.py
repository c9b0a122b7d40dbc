"""Plain PyTorch training steps, for a machine on which PyKEEN and NBFNet-PyG are not installed.

usage: python benchmarks/peer_pytorch.py transe|nbfnet FACTS.npy BATCH SECONDS

It prints the examples trained on in a second. NBFNet here has no fused kernel and removes no edge.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def transe(entities: int, relations: int, facts: torch.Tensor, dim: int = 100) -> tuple:
    tables = nn.ModuleList(nn.Embedding(size, dim, sparse=True) for size in (entities, relations))

    def loss(batch: torch.Tensor) -> torch.Tensor:
        drawn = torch.randint(entities, (len(batch), 2), device=DEVICE)
        rows = nn.functional.normalize(tables[0](torch.cat([batch[:, ::2], drawn], 1)), dim=-1)
        distances = (rows[:, :1] + tables[1](batch[:, 1:2]) - rows[:, 1:]).abs().sum(-1)
        return (1 + distances[:, :1] - distances[:, 1:]).relu().sum()

    return loss, torch.optim.SGD(tables.to(DEVICE).parameters(), 1e-3)


def nbfnet(entities: int, relations: int, facts: torch.Tensor, dim: int = 32) -> tuple:
    senders, receivers = torch.cat([facts[:, ::2], facts[:, ::2].flip(1)]).T
    kinds = torch.cat([facts[:, 1], facts[:, 1] + relations])
    degrees = torch.bincount(receivers, minlength=entities)[:, None, None] + 1.0
    scale = degrees.log() / degrees.log().mean()
    tables = nn.ModuleList(nn.Embedding(2 * relations, dim) for _ in range(7))
    updates = nn.ModuleList(
        nn.Sequential(nn.Linear(13 * dim, dim), nn.LayerNorm(dim)) for _ in range(6)
    )
    readout = nn.Sequential(nn.Linear(2 * dim, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, 1))

    def loss(batch: torch.Tensor) -> torch.Tensor:
        own, queries = torch.arange(len(batch), device=DEVICE), tables[-1](batch[:, 1])
        states = boundary = queries.new_zeros(entities, len(batch), dim).index_put(
            (batch[:, 0], own), queries
        )
        for table, update in zip(tables, updates, strict=False):
            messages = states[senders] * table(kinds)[:, None]
            mean, squares = (
                (boundary**n).index_add(0, receivers, messages**n) / degrees for n in (1, 2)
            )
            extremes = (
                boundary.index_reduce(0, receivers, messages, way) for way in ("amax", "amin")
            )
            four = torch.cat([mean, *extremes, (squares - mean**2).clamp(min=1e-6).sqrt()], -1)
            scaled = [states, four, four * scale, four / scale.clamp(min=0.01)]
            states = states + update(torch.cat(scaled, -1)).relu()
        candidates = torch.cat(
            [batch[:, 2:], torch.randint(entities, (len(batch), 32), device=DEVICE)], 1
        )
        logits = readout(
            torch.cat([states[candidates, own[:, None]], queries[:, None].expand(-1, 33, -1)], -1)
        )
        return (
            nn.functional.softplus(-logits[:, 0]).sum()
            + nn.functional.softplus(logits[:, 1:]).sum() / 32
        )

    return loss, torch.optim.Adam(nn.ModuleList([tables, updates, readout]).to(DEVICE).parameters())


def examples_per_second(build: Callable, facts: torch.Tensor, batch: int, seconds: float) -> float:
    loss, optimizer = build(int(facts[:, ::2].max()) + 1, int(facts[:, 1].max()) + 1, facts)
    marks: list[float] = []
    while len(marks) < 2 or marks[-1] - marks[0] < seconds:
        optimizer.zero_grad()
        loss(facts[torch.randint(len(facts), (batch,), device=DEVICE)]).backward()
        optimizer.step()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        marks.append(time.perf_counter())
    return batch * (len(marks) - 1) / (marks[-1] - marks[0])


if __name__ == "__main__":
    name, path, batch, seconds = sys.argv[1:]
    facts = torch.tensor(np.load(path), dtype=torch.long, device=DEVICE)
    print(
        examples_per_second(
            {"transe": transe, "nbfnet": nbfnet}[name], facts, int(batch), float(seconds)
        )
    )
