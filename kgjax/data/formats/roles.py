"""Which column of a table is the head, which the relation and which the tail. Doubt is an error."""

import dataclasses
import logging
import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data.formats.columns import (
    COLUMNS,
    VAGUE_RELATIONS,
    named_columns,
    plain_names,
    relation_columns,
    reserved_columns,
)
from kgjax.data.formats.headers import starts_apart, starts_with_words
from kgjax.data.formats.ledger import note_left_out
from kgjax.data.formats.table import NUMBER, SAMPLE_ROWS, Table, quote_row
from kgjax.data.formats.truth import NEGATIONS, TRUTHS, yes_or_no
from kgjax.errors import KgjaxError

logger = logging.getLogger(__name__)

_NAME_THEM = (
    "Name the columns head, relation and tail in a header. Or, to train or inspect, choose them "
    "by name or number with --columns=HEAD,RELATION,TAIL, or --columns=HEAD,TAIL for one relation."
)
# What Gephi's `Type` and APOC's `type` say, which is not the relation.
_EDGE_CLASSES = {"", "directed", "undirected", "mixed", "mutual", "relationship"}
_NO_RELATIONS = re.compile(
    "|(edge)?(id|index|key)|unnamed0|(.*(weight|score|count|date|time|timestamp))|year|timeset"
    "|value|distance|length|probability|confidence|(source|target|start|end|x|y).+"
)
_FEW_RELATIONS = 20


def unsure(table: Table, problem: str) -> KgjaxError:
    return KgjaxError(f"{problem} {_NAME_THEM} It starts with:{table.first_rows()}")


def find_columns(table: Table, *, at_least: int = 3) -> dict[str, int]:
    """The positions of head, relation and tail, by name if there is a header and else in order.

    A table with a `relation` of its own needs no column for it.
    """
    if known := table.roles or table.chosen:
        return known
    if table.header is None:
        return {} if table.cells.empty else _unnamed_columns(table, at_least)
    named, names = _named_columns(table), plain_names(table.header)
    reserved = reserved_columns(table.header)
    for slot, column in named.items():
        if slot not in reserved and names.count(names[column]) > 1:
            raise KgjaxError(f"{table} has more than one {slot} column: {quote_row(table.header)}.")
    if len(named) == 3 and len(reserved) < 3:
        _refuse_rivals(table, named)
    if not reserved:
        _refuse_classes_as_ends(table, named)
    if len(named) >= at_least:
        return named
    missing = [slot for slot in COLUMNS if slot not in named]
    if missing == ["relation"] and table.relation:
        for column in _possible_relations(table, named)[:1]:
            raise unsure(
                table, f"{table}: {table.column_name(column)} may be the relation, or not."
            )
        return named
    listed = " or ".join(missing).replace(" or ", ", ", max(len(missing) - 2, 0))
    raise unsure(table, f"{table} has no {listed} column in its header.")


def unknown_header(table: Table, line: int) -> KgjaxError:
    problem = f"{table.place(line)} looks like a header."
    if not table.chosen:
        return unsure(table, problem)
    return KgjaxError(
        f"{problem} If it is, give --columns by name, or remove it. If it is a fact, put a header "
        f"above it. It starts with:{table.first_rows()}"
    )


def check_shape(table: Table, labels: pd.DataFrame, *, is_later: bool) -> None:
    """Looks for a header that was not recognised, and for columns in another order.

    Both show only in the statistics of a whole graph. Columns that the user chose stand.
    A model's later file may be a few facts, of which many have labels of their own. A header
    there would do no harm, since the model does not know its relation.
    """
    if table.header is not None or len(labels) < 3:
        return
    sample = labels.iloc[:: len(labels) // SAMPLE_ROWS + 1]
    slots = list(find_columns(table))
    if starts_apart(labels[slots], sample[slots]):
        is_doubtful = starts_with_words(labels[slots]) and not (is_later and "relation" in slots)
        if is_doubtful or (not table.chosen and table.cells.shape[1] > 3):
            raise unknown_header(table, labels.index[0])
        logger.warning(
            "%s looks like a header. It is read as a fact: %s.",
            table.place(labels.index[0]),
            quote_row(labels.iloc[0]),
        )
    if not table.chosen:
        _check_tails(table, sample)
        _check_relations(table, sample)


def _check_tails(table: Table, sample: pd.DataFrame) -> None:
    """Decimals are tails after relations, as in `aspirin mass 180.16`, and else weights."""
    if not _are_measures(sample["tail"]):
        return
    problem = f"{table}: the last column looks like weights, not like tails."
    seconds = sample["relation"].drop_duplicates()
    is_few = len(seconds) <= min(_FEW_RELATIONS, len(sample) // 2, *sample.nunique())
    if not is_few or seconds.isin(sample["head"].unique()).any():
        raise unsure(table, problem)
    logger.warning("%s It is read as tails. If it is not, add --columns=1,2.", problem)


def _check_relations(table: Table, sample: pd.DataFrame) -> None:
    distinct = {slot: sample[slot].drop_duplicates() for slot in COLUMNS}
    counts = pd.Series({slot: len(labels) for slot, labels in distinct.items()})

    def overlap(one: str, other: str) -> float:
        # pandas' isin would take the other labels out of Arrow one at a time.
        is_shared = pc.is_in(pa.array(distinct[one]), pa.array(distinct[other]))
        return pc.sum(is_shared).as_py() / max(counts[one], counts[other])

    # Numbered relations share their labels with entities, but less than heads do with tails.
    rivals = overlap("relation", "head"), overlap("relation", "tail")
    ends_agree = overlap("head", "tail") >= max(0.5, *rivals)
    if not ends_agree and counts["relation"] > _FEW_RELATIONS and rivals[0] > 0.8:
        raise unsure(table, f"{table}: the second column looks like entities, not like relations.")
    if counts["relation"] > 1.5 * counts.min() + 2:
        problem = (
            f"{table}: the second column would be the relation, but has more different labels "
            f"than the {counts.idxmin()} column."
        )
        other_end = "tail" if counts.idxmin() == "head" else "head"
        are_entities = sample["relation"].isin(distinct[other_end]).mean() > 0.5
        # The facts of one head are a graph too.
        has_relations_at_an_end = (other_end == "head" or counts["head"] > 1) and (
            counts[[other_end, "relation"]].min() > 3 * counts.min()
        )
        if not ends_agree and (are_entities or has_relations_at_an_end):
            raise unsure(table, problem)
        logger.warning("%s If the order is not head, relation, tail, add a header.", problem)


def without_column_numbers(table: Table) -> Table:
    """pandas writes unnamed columns under the header 0, 1, 2, which shows above named relations."""
    cells = table.cells
    if table.header is not None or len(cells) < 3 or cells.shape[1] < 3:
        return table
    is_numbered = cells.iloc[0].tolist() == list(map(str, cells))
    if not is_numbered or cells[1].iloc[1:].str.fullmatch(NUMBER).any():
        return table
    note_left_out(table, 1, "row of column numbers")
    return dataclasses.replace(table, cells=cells.iloc[1:])


def _named_columns(table: Table) -> dict[str, int]:
    header = table.header or []
    named = named_columns(header)
    candidates = relation_columns(header)
    if named.get("relation") in candidates and "relation" not in reserved_columns(header):
        del named["relation"]
        if fitting := [column for column in candidates if not _is_something_else(table, column)]:
            named["relation"] = fitting[0]
    return {slot: named[slot] for slot in COLUMNS if slot in named}


def _is_something_else(table: Table, column: int) -> bool:
    """Whether the cells show that a column with a relation's name is none."""
    name, cells = plain_names(table.header or ())[column], table.cells[column]
    if name.endswith("id"):
        return len(cells) > 20 and cells.head(SAMPLE_ROWS).is_unique
    if name not in VAGUE_RELATIONS or cells.empty:
        return False
    values = pd.Series(cells.head(SAMPLE_ROWS).unique())
    is_truth = name in TRUTHS and yes_or_no(values[values != ""]).notna().all()
    return is_truth or set(values.str.lower()) <= _EDGE_CLASSES


def _possible_relations(table: Table, named: dict[str, int]) -> list[int]:
    """Of a table that names no relation, the columns that could hold one all the same."""
    found = []
    for column, name in enumerate(plain_names(table.header or ())):
        values = pd.Series(table.cells[column].head(SAMPLE_ROWS).unique(), dtype=str)
        values = values[values != ""]
        is_number = values.str.fullmatch(NUMBER).all()
        # networkx numbers parallel edges under `key`, unless they were given their relation.
        is_other = _NO_RELATIONS.fullmatch(name) and (name != "key" or is_number)
        is_flag = name in (*TRUTHS, *NEGATIONS) or _is_something_else(table, column)
        is_spoken_for = column in named.values() or column in table.used
        if len(values) and not (is_spoken_for or is_other or _are_measures(values) or is_flag):
            found.append(column)
    return found


def _are_measures(cells: pd.Series) -> bool:
    """Whether all are numbers, and some have a fraction."""
    return bool(cells.str.fullmatch(NUMBER).all() and cells.str.contains(r"[.,]").any())


def _refuse_rivals(table: Table, named: dict[str, int]) -> None:
    """`source` may be a fact's provenance and `type` its class, beside the true column."""
    header, (head, relation, tail) = table.header or [], (named[slot] for slot in COLUMNS)
    names = plain_names(header)
    others = [index for index, name in enumerate(header) if name and index not in named.values()]
    others = [x for x in others if not (x in table.used or _NO_RELATIONS.fullmatch(names[x]))]
    between = [x for x in others if head < x < tail]
    before = [x for x in others if x < min(relation, tail)]
    rivals = dict.fromkeys(VAGUE_RELATIONS, relation > tail and between) | {
        # Beside a list of nodes, `source` is one of them.
        "source": head > tail and not table.nodes and before,
    }
    for slot, column in (("head", head), ("relation", relation)):
        if found := rivals.get(names[column]):
            raise unsure(
                table,
                f"{table}: the {slot} could be the column {header[column]!r} or "
                f"{header[found[0]]!r}.",
            )


def _refuse_classes_as_ends(table: Table, named: dict[str, int]) -> None:
    """Neo4j's `source_label` is a class, `source` may be a database, and `target` a yes or no."""
    names = plain_names(table.header or ())
    for slot in (slot for slot in ("head", "tail") if slot in named):
        column = named[slot]
        if (name := names[column]).endswith("label"):
            rivals = [x for x, other in enumerate(names) if other == f"{name[:-5]}name"]
        elif name == "source" and "relation" in named:
            between = range(column + 1, min(named["relation"], named.get("tail", 0)))
            rivals = [x for x in between if not _NO_RELATIONS.fullmatch(names[x])]
        elif name == "target":
            rivals = [x for x, other in enumerate(names) if other in ("dest", "destination")]
        else:
            continue
        for rival in rivals:
            distinct = table.cells[[column, rival]].head(SAMPLE_ROWS).nunique()
            if distinct[rival] > 3 * distinct[column]:
                raise unsure(
                    table,
                    f"{table}: the {slot} could be the column {table.column_name(column)} or "
                    f"{table.column_name(rival)}.",
                )


def _unnamed_columns(table: Table, at_least: int) -> dict[str, int]:
    cells = table.cells
    columns, least = list(range(cells.shape[1])), 2 if table.relation else 3
    if len(columns) < least:
        raise KgjaxError(
            f"{table} has {len(columns)} columns and no header. Expected head, relation and tail."
        )
    # A spreadsheet adds empty columns on either side, but a query's may be what it asks for.
    least = 3 if at_least < 3 else least
    for end in (-1, 0):
        while len(columns) > least and (cells[columns[end]] == "").all():
            columns.pop(end)
    # networkx's edge lists end in a dictionary of attributes.
    if len(columns) == 3 and table.relation and (cells[columns[2]] == "{}").all():
        columns.pop()
    if len(columns) == 2:
        return {"head": columns[0], "tail": columns[1]}
    if len(columns) > 3 and not cells[columns[3]].isin(["1", "-1"]).all():
        first = cells[columns[0]]
        if first.str.fullmatch(r"\d*").all() and first.is_unique:
            raise unsure(
                table,
                f"{table.place(cells.index[0])}: the first of {len(columns)} columns could be row "
                "numbers or heads.",
            )
    return dict(zip(COLUMNS, columns, strict=False))
