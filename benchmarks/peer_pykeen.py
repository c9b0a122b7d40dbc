"""PyKEEN's side of the benchmarks. It runs in a process of its own and prints JSON.

usage: python peer_pykeen.py JOB.json
"""

import contextlib
import functools
import importlib.resources
import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import ComplEx, DistMult, TransE, TuckER
from pykeen.training import LCWATrainingLoop, SLCWATrainingLoop, TrainingCallback
from pykeen.triples import CoreTriplesFactory, TriplesFactory
from pykeen.utils import resolve_device


class Clock(TrainingCallback):
    def __init__(self) -> None:
        super().__init__()
        self.epoch_ends: list[float] = []

    def post_epoch(self, epoch: int, epoch_loss: float, **_: object) -> None:
        self.epoch_ends.append(time.perf_counter())


class Deadline(TrainingCallback):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.end, self.step_ends = time.perf_counter() + seconds, []

    def post_batch(self, epoch: int, batch: object, **_: object) -> None:
        self.step_ends.append(time.perf_counter())
        if self.step_ends[-1] > self.end and len(self.step_ends) > 2:
            raise TimeoutError


def factory(job: dict, triples: np.ndarray, inverses: bool = False) -> CoreTriplesFactory:
    return CoreTriplesFactory(
        torch.from_numpy(triples).long(), job["num_entities"], job["num_relations"], inverses
    )


def epoch_seconds(
    loop: SLCWATrainingLoop | LCWATrainingLoop, train: object, **options: int
) -> float:
    """The fastest epoch after the first, which includes setting up."""
    clock = Clock()
    loop.train(train, use_tqdm=False, pin_memory=False, callbacks=[clock], **options)
    return float(np.diff(clock.epoch_ends).min())


def train_transe(job: dict, arrays: dict) -> dict:
    train, seconds = factory(job, arrays["train"]), {}
    for batch_size in job["batch_sizes"]:
        model = TransE(
            triples_factory=train,
            embedding_dim=job["dim"],
            loss_kwargs={"margin": job["margin"]},
            random_seed=0,
        ).to(resolve_device(job.get("device", "cpu")))
        optimizer = torch.optim.SGD(model.parameters(), lr=job["learning_rate"])
        loop = SLCWATrainingLoop(
            model=model,
            triples_factory=train,
            optimizer=optimizer,
            automatic_memory_optimization=False,
        )
        seconds[batch_size] = epoch_seconds(loop, train, num_epochs=3, batch_size=batch_size)
    return seconds


def train_one_versus_all(job: dict, arrays: dict) -> dict:
    train, seconds = factory(job, arrays["train"], inverses=True), {}
    # kgjax's TuckER has no batch normalisation, and drops nothing from a relation's matrix.
    tucker = functools.partial(TuckER, dropout_1=0.0, apply_batch_normalization=False)
    for batch_size in job["batch_sizes"]:
        model = {"complex": ComplEx, "tucker": tucker}[job["method"]](
            triples_factory=train, embedding_dim=job["dim"], loss="crossentropy", random_seed=0
        )
        loop = LCWATrainingLoop(
            model=model,
            triples_factory=train,
            optimizer=torch.optim.Adagrad(model.parameters(), lr=0.1),
            automatic_memory_optimization=False,
        )
        if "seconds" not in job:
            seconds[batch_size] = epoch_seconds(loop, train, num_epochs=2, batch_size=batch_size)
            continue
        # Whole epochs would take many minutes, so this takes its quickest step for them all.
        deadline = Deadline(job["seconds"])
        with contextlib.suppress(TimeoutError):
            loop.train(train, 100, batch_size=batch_size, use_tqdm=False, callbacks=[deadline])
        seconds[batch_size] = np.diff(deadline.step_ends).min() * job["queries"] / batch_size
    return seconds


def rank_scores(job: dict, arrays: dict) -> dict:
    """A DistMult's figures under each filter and tie rule, from triples given by their labels."""
    splits = {name: arrays[name].astype(str) for name in ("train", "valid", "test")}
    known = TriplesFactory.from_labeled_triples(splits["train"])
    ids = {"entity_to_id": known.entity_to_id, "relation_to_id": known.relation_to_id}
    if job["unseen"] == "rank":
        every = TriplesFactory.from_labeled_triples(np.concatenate(list(splits.values())))
        ids = {"entity_to_id": every.entity_to_id, "relation_to_id": every.relation_to_id}
    read = {name: TriplesFactory.from_labeled_triples(x, **ids) for name, x in splits.items()}
    model = DistMult(
        triples_factory=read["train"],
        embedding_dim=arrays["entities"].shape[1],
        entity_constrainer=None,
        random_seed=0,
    )
    tables = (*model.entity_representations, *model.relation_representations)
    for table, name, labels in zip(tables, ("entities", "relations"), ids.values(), strict=True):
        rows = [int(label) for label in sorted(labels, key=labels.get)]
        next(table.parameters()).data.copy_(torch.from_numpy(arrays[name][rows]))
    found = {}
    for names in job["filters"]:
        others = [read[name].mapped_triples for name in ("train", "valid") if name in names]
        results = RankBasedEvaluator().evaluate(
            model,
            read["test"].mapped_triples,
            batch_size=64,
            use_tqdm=False,
            additional_filter_triples=others or None,
        )
        for ties, kind in {
            "mean": "realistic",
            "best": "optimistic",
            "worst": "pessimistic",
        }.items():
            metrics = ("mrr", "mr", "hits@1", "hits@10")
            found[f"{names} {ties}"] = {x: results.get_metric(f"both.{kind}.{x}") for x in metrics}
    return found


def train_tucker(job: dict, arrays: dict) -> dict:
    """Its own recipe for FB15k-237 with the best published MRR, stopped after `seconds`."""
    recipes = importlib.resources.files("pykeen.experiments")
    recipe = json.loads((recipes / "tucker/balazevic2019_tucker_fb15k237.json").read_text())
    recipe, train = recipe["pipeline"], factory(job, arrays["train"], inverses=True)
    model = TuckER(
        triples_factory=train, loss=recipe["loss"], random_seed=0, **recipe["model_kwargs"]
    )
    optimizer = torch.optim.Adam(model.parameters(), **recipe["optimizer_kwargs"])
    loop = LCWATrainingLoop(
        model=model, triples_factory=train, optimizer=optimizer, automatic_memory_optimization=False
    )
    deadline = Deadline(job["seconds"])
    with contextlib.suppress(TimeoutError):
        loop.train(train, use_tqdm=False, callbacks=[deadline], **recipe["training_kwargs"])
    results = RankBasedEvaluator().evaluate(
        model,
        torch.from_numpy(arrays["queries"]).long(),
        batch_size=64,
        use_tqdm=False,
        additional_filter_triples=[torch.from_numpy(arrays["known"]).long()],
    )
    return {
        "seconds": job["seconds"],
        "steps": len(deadline.step_ends),
        "mrr": results.get_metric("mrr"),
    }


def rank_transe(job: dict, arrays: dict) -> dict:
    model = TransE(
        triples_factory=factory(job, arrays["train"]),
        embedding_dim=job["dim"],
        entity_constrainer=None,
        random_seed=0,
    )
    tables = (*model.entity_representations, *model.relation_representations)
    for table, name in zip(tables, ("entities", "relations"), strict=True):
        next(table.parameters()).data.copy_(torch.from_numpy(arrays[name]))
    known = torch.from_numpy(arrays["known"]).long()

    def rank(triples: np.ndarray, batch_size: int) -> tuple[float, list[float]]:
        evaluator, started = RankBasedEvaluator(clear_on_finalize=False), time.perf_counter()
        evaluator.evaluate(
            model,
            torch.from_numpy(triples).long(),
            batch_size=batch_size,
            use_tqdm=False,
            do_time_consuming_checks=False,
            additional_filter_triples=[known],
        )
        speed = 2 * len(triples) / (time.perf_counter() - started)
        batches = [*evaluator.ranks["head", "realistic"], *evaluator.ranks["tail", "realistic"]]
        return speed, np.concatenate(batches).tolist()

    trials = {size: rank(arrays["queries"][:128], size)[0] for size in job["batch_sizes"]}
    best = max(trials, key=trials.__getitem__)
    speed, ranks = rank(arrays["queries"], best)
    return {"batch_size": best, "queries_per_second": max(speed, trials[best]), "ranks": ranks}


if __name__ == "__main__":
    job_file = Path(sys.argv[1])
    job = json.loads(job_file.read_text())
    known = train_transe, train_one_versus_all, train_tucker, rank_transe, rank_scores
    tasks = {task.__name__: task for task in known}
    print(json.dumps(tasks[job["task"]](job, dict(np.load(job_file.with_suffix(".npz"))))))
