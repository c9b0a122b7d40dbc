"""`world`: a small graph of territories and languages, from the Unicode CLDR facts in Babel."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from kgjax.data.columns import COLUMNS
from kgjax.data.encoding import encode
from kgjax.data.graph import KnowledgeGraph
from kgjax.data.splitting import SplitPlan, hold_out

EXAMPLE = ("Honduras", "official language", "Spanish")

# Where two types share a name, the earlier keeps it: "Arabic" and "Arabic (script)".
_TYPES = ("territory", "language", "script", "currency", "time zone", "region")
_OFFICIAL = ("official", "de_facto_official")


class _Entity(NamedTuple):
    type: str
    name: str


def load_world(plan: SplitPlan) -> KnowledgeGraph:
    """Builds and splits the graph. `EXAMPLE` is always a test fact, so that demos can ask it."""
    facts = {fact for fact in _facts() if fact[0].name and fact[2].name}
    labels = _labels({entity for head, _, tail in facts for entity in (head, tail)})
    rows = {(labels[head], relation, labels[tail]) for head, relation, tail in facts}
    example = {EXAMPLE} if plan.test_fraction else set()
    parts = {"train": rows - example, "test": example}
    tables = {part: pd.DataFrame(sorted(rows), columns=COLUMNS) for part, rows in parts.items()}
    graph = hold_out(encode(tables, "world"), plan)

    type_of = {label: entity.type for entity, label in labels.items()}
    types = tuple((type_of[label],) for label in graph.entities.labels)
    return dataclasses.replace(graph, entity_types=types)


def _labels(entities: set[_Entity]) -> dict[_Entity, str]:
    labels: dict[_Entity, str] = {}
    taken: set[str] = set()
    for entity in sorted(entities, key=lambda entity: _TYPES.index(entity.type)):
        labels[entity] = f"{entity.name} ({entity.type})" if entity.name in taken else entity.name
        taken.add(entity.name)
    return labels


def _facts() -> Iterator[tuple[_Entity, str, _Entity]]:
    """Every fact, with an empty name for whatever has none in English."""
    import babel.core

    english = babel.core.Locale("en")
    cldr: Any = babel.core.get_global
    names: dict[str, Any] = {
        "territory": {
            code: name
            for code, name in english.territories.items()
            if code.isalpha() and code != "ZZ"  # Not continents, nor "Unknown Region".
        },
        "language": {code: name for code, name in english.languages.items() if code != "und"},
        "script": english.scripts,
        "currency": english.currencies,
        "time zone": {
            code: zone.get("long", {}).get("generic") or zone.get("long", {}).get("standard", "")
            for code, zone in english.meta_zones.items()
        },
    }

    def entity(type: str, code: str | None) -> _Entity:
        return _Entity(type, names[type].get(code, ""))

    for code in names["territory"]:
        territory = entity("territory", code)
        for tag, use in cldr("territory_languages").get(code, {}).items():
            language = entity("language", tag.split("_")[0])
            yield territory, "spoken language", language
            if use["official_status"] in _OFFICIAL:
                yield territory, "official language", language
        for currency, _, withdrawn, is_tender in cldr("territory_currencies").get(code, []):
            if is_tender and withdrawn is None:
                yield territory, "currency", entity("currency", currency)
        for zone in cldr("territory_zones").get(code, []):
            yield territory, "time zone", entity("time zone", cldr("meta_zones").get(zone))
            yield territory, "region", _Entity("region", _region(zone))

    for code in names["language"]:
        if "_" not in code and (likely := cldr("likely_subtags").get(code)):
            _, script, home = likely.split("_")
            yield entity("language", code), "script", entity("script", script)
            yield entity("language", code), "main territory", entity("territory", home)


def _region(zone: str) -> str:
    """Babel has no continents, but a zone's id starts with one, or with an ocean."""
    area, slash, _ = zone.partition("/")
    if not slash or area == "Etc":
        return ""
    return f"{area} Ocean" if area in ("Arctic", "Atlantic", "Indian", "Pacific") else area
