"""The reasons for an answer, as tables that people can read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kgjax.data import GraphPair, KnowledgeGraph, Links, Side, Vocabulary
from kgjax.data.iris import shortened
from kgjax.data.vocabulary import as_words
from kgjax.evaluation.scorer import Rule
from kgjax.ops.graphs.paths import Path
from kgjax.ops.pairs import shared_features


def path_table(paths: Sequence[Path], graph: KnowledgeGraph) -> pd.DataFrame:
    """A row for each path. An arrow points the way its fact does, so no inverse is shown."""
    labels = graph.entities.labels
    rows = []
    for path in paths:
        facts = [
            (labels[head], graph.relations.labels[relation], labels[tail])
            for head, relation, tail in path.facts(graph.num_relations)
        ]
        rows.append((path.weight, path.source or _path_text(path, graph), facts))
    return pd.DataFrame(rows, columns=["weight", "path", "facts"])


def reason_text(reason: Path | None, graph: KnowledgeGraph) -> str:
    """The `evidence` column: the facts that fire a rule, and how often that rule holds."""
    return f"{_path_text(reason, graph)} ({reason.weight:.0%})" if reason else ""


def _path_text(path: Path, graph: KnowledgeGraph) -> str:
    steps = (_step(graph, *step) for step in zip(path.relations, path.nodes[1:], strict=True))
    return " ".join([_shown(graph, path.nodes[0]), *steps])


def rule_table(rules: Sequence[Rule], graph: KnowledgeGraph) -> pd.DataFrame:
    """A row for each rule. X is the entity that a query gives, and Y its answer."""
    rows = []
    for rule in rules:
        ends, answer = [*"AB"[: len(rule.steps) - 1], "Y"], "Y"
        if rule.constants:
            *ends, answer = (_shown(graph, entity) for entity in rule.constants)
        steps = (f"{_arrow(graph, kind)} {end}" for kind, end in zip(rule.steps, ends, strict=True))
        text = f"X {_arrow(graph, rule.relation)} {answer} if X {' '.join(steps)}"
        is_inverse, relation = divmod(rule.relation, graph.num_relations)
        slot = "head" if is_inverse else "tail"
        rows.append((graph.relations.labels[relation], slot, text, *rule[-3:]))
    return pd.DataFrame(rows, columns=["relation", "predicts", "rule", *Rule._fields[-3:]])


def shared_table(
    rows: list[tuple], pair: GraphPair, anchors: Links, link: np.ndarray, top: int
) -> pd.DataFrame:
    """`rows`, and then the rarest neighbours and values that two entities have in common.

    Neighbours are in common if `anchors` joins them. The weight of each is its rarity.
    """
    found = {
        "neighbour": tuple(map(shared_features.neighbour_mentions, pair.sides, anchors.T)),
        "value": shared_features.value_mentions(pair),
    }
    for evidence, both in found.items():
        weights = [
            matrix[[entity]]
            for matrix, entity in zip(shared_features.untyped(*both), link, strict=True)
        ]
        common = (weights[0] * weights[1]).tocoo()
        lines: dict[tuple[str, ...], float] = {}
        mentioned = [
            np.flatnonzero(mentions.entities == entity)
            for mentions, entity in zip(both, link, strict=True)
        ]
        for weight, key in sorted(zip(common.data, common.col, strict=True), reverse=True):
            texts = []
            for side, ids, mentions, places in zip(
                pair.sides, anchors.T, both, mentioned, strict=True
            ):
                place = places[mentions.keys[places] == key][0]
                is_value = evidence == "value"
                texts.append(
                    _value(side, mentions.rows[place])
                    if is_value
                    else _step(side.graph, mentions.types[place], ids[key])
                )
            # A value agrees at several precisions, of which the rarest speaks for it.
            lines.setdefault(tuple(texts), float(weight))
            if len(lines) == top:
                break
        rows = rows + [(evidence, weight, *texts) for texts, weight in lines.items()]
    return pd.DataFrame(rows, columns=["evidence", "weight", "left", "right"])


def readable_names(entities: Vocabulary, ids: np.ndarray) -> list[str]:
    """Display names, or else the labels as words."""
    names = [""] * len(ids) if entities.names is None else entities.names[ids]
    return [
        name or as_words(label) for name, label in zip(names, entities.labels[ids], strict=True)
    ]


def _value(side: Side, row: int) -> str:
    attributes = side.attributes
    name = attributes.vocabulary.labels[attributes.names[row]]
    return f"{name}: {' '.join(attributes.texts[row].split())}"


def _step(graph: KnowledgeGraph, kind: int, end: int) -> str:
    return f"{_arrow(graph, kind)} {_shown(graph, end)}"


def _arrow(graph: KnowledgeGraph, kind: int) -> str:
    is_inverse, relation = divmod(kind, graph.num_relations)
    label = _short(graph.relations, relation)
    return f"<-[{label}]-" if is_inverse else f"-[{label}]->"


def _short(vocabulary: Vocabulary, index: int) -> str:
    return shortened(vocabulary.labels[index], vocabulary.prefixes) or vocabulary.labels[index]


def _shown(graph: KnowledgeGraph, node: int) -> str:
    label, names = _short(graph.entities, node), graph.entities.names
    return label if names is None or names[node] in ("", label) else f"{label} ({names[node]})"
