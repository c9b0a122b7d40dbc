"""`world-pair`: two overlapping samples of `world`, one in English and one in French."""

import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kgjax.data import attributes
from kgjax.data.datasets import world
from kgjax.data.formats.columns import COLUMNS
from kgjax.data.formats.sides import make_side
from kgjax.data.literals import Kind, Literal, date
from kgjax.data.pairs import GraphPair, Side, split_links
from kgjax.data.splits.exact import shuffled
from kgjax.data.splits.plan import SplitPlan

_ENTITY_SHARE, _FACT_SHARE = 0.95, 0.85
_FRENCH = {
    "spoken language": "langue parlée",
    "official language": "langue officielle",
    "main territory": "territoire principal",
    "script": "écriture",
    "currency": "monnaie",
    "time zone": "fuseau horaire",
    "region": "région",
    "currency adopted": "adoption de la monnaie",
    "share of main language": "part de la première langue",
}


def load_world_pair(plan: SplitPlan) -> GraphPair:
    english, french = world.names_in("en"), world.names_in("fr")
    translations = {
        world.Entity(kind, name): french[kind].get(code) or name
        for kind, names in english.items()
        for code, name in sorted(names.items())
    }
    facts, values = sorted(world.facts()), sorted(_values(english["territory"]))
    entities = sorted({entity for head, _, tail in facts for entity in (head, tail)})
    labels = [world.unique_labels(entities), world.unique_labels(entities, translations)]

    def sample(rows: list, share: float, seed: int) -> list:
        return [
            row
            for row, turn in zip(rows, shuffled(len(rows), seed), strict=True)
            if turn < share * len(rows)
        ]

    def side(index: int, name: str, words: dict[str, str]) -> Side:
        kept = {
            entity: labels[index][entity] for entity in sample(entities, _ENTITY_SHARE, 1 + index)
        }
        triples = [
            (kept[head], words.get(relation, relation), kept[tail])
            for head, relation, tail in sample(facts, _FACT_SHARE, 1 + index)
            if head in kept and tail in kept
        ]
        rows = [
            (kept[entity], words.get(attribute, attribute), text, *literal)
            for entity, attribute, text, literal in sample(values, _FACT_SHARE, 1 + index)
            if entity in kept
        ]
        tables = (
            pd.DataFrame(triples, columns=COLUMNS),
            pd.DataFrame(rows, columns=attributes.COLUMNS),
        )
        return make_side(*tables, name, {})

    sides = side(0, "left", {}), side(1, "right", _FRENCH)
    ids = [
        side.graph.entities.ids(map(names.__getitem__, entities))
        for side, names in zip(sides, labels, strict=True)
    ]
    links = np.stack(ids, axis=1)
    return split_links(*sides, links[(links >= 0).all(axis=1)], plan, "world-pair")


def _values(territories: dict[str, str]) -> Iterator[tuple[world.Entity, str, str, Literal]]:
    import babel.core

    cldr: Any = babel.core.get_global
    for code, name in territories.items():
        territory = world.Entity("territory", name)
        for _, since, withdrawn, is_tender in cldr("territory_currencies").get(code, []):
            if since and is_tender and withdrawn is None:
                yield territory, "currency adopted", str(datetime.date(*since)), date(*since)
        if uses := cldr("territory_languages").get(code, {}).values():
            share = float(max(use["population_percent"] for use in uses))
            yield territory, "share of main language", f"{share:g}", Literal(Kind.NUMBER, share)
