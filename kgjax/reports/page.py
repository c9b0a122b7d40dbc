"""report.html: one run on one self-contained page."""

import importlib.resources
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from kgjax.configs import declaration
from kgjax.data import KnowledgeGraph, Slot
from kgjax.data.formats.columns import COLUMNS
from kgjax.inference import Aligner, Model
from kgjax.reports import plots
from kgjax.reports.output import cell
from kgjax.reports.summaries import metrics_table
from kgjax.runtime.progress import silenced

_POINTS, _EXAMPLES, _CORRESPONDENCES = 2000, 3, 20
_KINDS_OF_PAIR = {
    "sure": ("Sure pairs", "A few at random, of those with probability 0.9 or more."),
    "doubtful": ("Doubtful pairs", "From 0.1 to 0.9. kgjax align --review lists more of them."),
    "unmatched": ("Unmatched entities", "Left entities whose best candidate is below 0.1."),
}
_BREAKDOWNS = {
    "relation": "By relation",
    "relation_type": "By type of relation",
    "answer_type": "By the answer's type",
    "answer_degree": "By the answer's training facts",
}


class Section(NamedTuple):
    title: str
    note: str = ""
    figure: Any = None
    table: pd.DataFrame | None = None


def render(model: Model | Aligner, results: dict[str, Any], lines: list[dict[str, Any]]) -> str:
    """The page for a model, its results.json and the lines of its metrics.jsonl."""
    # The notices of the examples' queries are on the page, and not for the terminal.
    with silenced(logging.getLogger("kgjax.inference")):
        sections = [*_measurements(model, results, lines), *_map(model)]
        if isinstance(model, Aligner):
            sections = [*_matches(model), *sections]
        else:
            sections += _examples(model)
    data = model.pair if isinstance(model, Aligner) else model.graph
    flags = [flag for flags in results.get("flags", {}).values() for flag in flags]
    title, sizes = (
        f"{model.config.method} on {data.name or 'a graph'}",
        str(data).rpartition(": ")[2][:-1],
    )
    return render_sections(title, sizes, sections, flags, model.config.to_json(indent=2))


def render_sections(
    title: str, subtitle: str, sections: list[Section], flags: Sequence[str] = (), config: str = ""
) -> str:
    source = importlib.resources.files("kgjax.reports").joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": cell, "address": plots.as_address}
    page = environment.from_string(source)
    return page.render(
        title=title, subtitle=subtitle, flags=flags, sections=sections, config=config
    )


def _matches(model: Aligner) -> Iterator[Section]:
    seeds = ", ".join(f"{count:,} by {name}" for name, count in model.counts()["seeds"].items())
    yield Section("Matches", model.summary() + f" First seeds of its own: {seeds}." * bool(seeds))
    for kind, table in model.examples().items():
        if len(table):
            title, note = _KINDS_OF_PAIR[kind]
            yield Section(
                title, note, table=table[["left_name", "right_name", "probability", "evidence"]]
            )
    if len(schema := model.schema()):
        note = (
            "A strength of 1 means that matched pairs always agree, and 0 that they do by chance."
        )
        yield Section("What corresponds", note, table=schema.head(_CORRESPONDENCES))


def _measurements(
    model: Model | Aligner, results: dict[str, Any], lines: list[dict[str, Any]]
) -> Iterator[Section]:
    split, is_pair = model.splits[-1] if model.splits else None, isinstance(model, Aligner)
    if split:
        baseline = "matching names" if is_pair else "popular entities"
        members = declaration(model.config.method).members
        rows = {
            name: {
                metric: [results[key][metric], *ends]
                for metric, ends in results["intervals"][key].items()
            }
            for name, key in (
                (model.config.method, split),
                *((member.name, f"{member.name}_{split}") for member in members),
                (baseline, f"baseline_{split}"),
            )
            if key in results
        }
        note = f"On {split} data, with 95% bootstrap intervals. They do not cover other seeds."
        yield Section("Accuracy", note, plots.intervals(rows), metrics_table(results).iloc[:, :8])
    note = "The loss is the share of entities that changed partner." * (
        model.config.method == "matcher"
    )
    if lines:
        yield Section("Learning", note, plots.learning_curves(lines, model.config.eval.metric))
    for name, groups in results.get(f"{split}_breakdown", {}).items():
        if name in _BREAKDOWNS:
            # The figure has room for only the largest relations, so a table has them all.
            table = metrics_table({"_breakdown": {name: groups}}, name)
            table = table.filter(regex="^relation$|mrr$|^queries$")[
                : None if name == "relation" else 0
            ]
            yield Section(_BREAKDOWNS[name], figure=plots.breakdown(groups), table=table)
    if is_pair and (bins := results.get(f"{split}_calibration", {})).get("count"):
        note = "A pair that is not a link counts as false."
        yield Section("Calibration", note, plots.reliability(bins))
    if (bins := results.get("test_suggestions", {})).get("count"):
        note = (
            "The ten best new answers to a sample of queries, in bands of probability. One is "
            "found if it is a test fact. On the dashed line, the probabilities come true."
        )
        table = pd.DataFrame(bins).set_axis(["stated", "found", "suggestions"], axis=1)
        yield Section("Calibration", note, plots.reliability(bins), table)


def _map(model: Model | Aligner) -> Iterator[Section]:
    if model.config.train.get("shard_tables"):
        return
    tables = {name: table for name, table in model.embeddings().items() if name != "relations"}
    if not tables:
        return
    rng, vectors, groups, labels = np.random.default_rng(0), [], [], []
    for name, (vocabulary, table) in tables.items():
        ids = rng.permutation(len(table))[: _POINTS // len(tables)]
        vectors.append(table[ids])
        groups += _kinds(model.graph, ids) if isinstance(model, Model) else [name] * len(ids)
        names = (
            vocabulary.labels
            if vocabulary.names is None
            else np.where(vocabulary.names == "", vocabulary.labels, vocabulary.names)
        )
        labels += names[ids].tolist()
    figure = plots.embedding_map(np.concatenate(vectors), groups, labels)
    yield Section(
        "Map of the entities", "A sample, along the vectors' two main directions.", figure
    )


def _kinds(graph: KnowledgeGraph, ids: np.ndarray) -> list[str]:
    """Each entity's type, or without types its commonest part in a fact."""
    if graph.entity_types:
        return [next(iter(graph.entity_types[entity]), "no type") for entity in ids]
    facts, count = graph.train, graph.num_relations
    parts = pd.DataFrame(
        {"entity": facts[:, ::2].ravel(), "part": (facts[:, [1]] + [0, count]).ravel()}
    )
    commonest = dict(parts[parts["entity"].isin(ids)].value_counts().index[::-1])
    names = [f"{slot} of {label}" for slot in ("head", "tail") for label in graph.relations.labels]
    return [names[commonest[entity]] if entity in commonest else "in no fact" for entity in ids]


def _examples(model: Model) -> Iterator[Section]:
    """A few at random, so that they flatter nobody."""
    rng = np.random.default_rng(0)
    graph = model.graph
    facts = next(split for split in (graph.test, graph.valid, graph.train) if len(split))
    count = 1 if model.reads_paths else min(_EXAMPLES, len(facts))
    for triple in facts[rng.choice(len(facts), count, replace=False)]:
        labels = [graph.vocabulary(slot).labels[triple[slot]] for slot in Slot]
        row = model.score(pd.DataFrame([labels], columns=COLUMNS)).iloc[0]
        shown = ", ".join(row.get(f"{slot}_name") or row[slot] for slot in COLUMNS)
        paths = model.paths(triple[None], 3)[["weight", "path"]]
        note = f"A {row['known']} fact with score {row['score']:.2f}"
        note += (
            f" and probability {row['probability']:.2f}. "
            if np.isfinite(row["probability"])
            else ". "
        )
        yield Section(
            f"Example: {shown}",
            note + (model.path_meaning if len(paths) else "No short path supports it."),
            table=paths,
        )
