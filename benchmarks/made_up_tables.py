"""Pairs of tables with a known truth: one list of records, written down twice with slips."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kgjax.data import load_data


class Tables(NamedTuple):
    left: pd.DataFrame
    right: pd.DataFrame
    # The columns `left` and `right` hold ids.
    truth: pd.DataFrame


def people(size: int, overlap: float = 0.5, seed: int = 0) -> Tables:
    """Names follow Zipf's law, and a third of the people share a household with another."""
    rng, count = np.random.default_rng(seed), round(size * (2 - overlap))

    def drawn(kinds: int, syllables: int) -> pd.Series:
        parts = np.array([c + v for c in "bdfghjklmnprstvwz" for v in ("a", "e", "i", "o", "an")])
        words = pd.Series(map("".join, rng.choice(parts, (kinds, syllables)))).str.title()
        odds = 1 / (np.arange(kinds) + 20)
        return words.iloc[rng.choice(kinds, count, p=odds / odds.sum())].reset_index(drop=True)

    home = np.where(rng.random(count) < 1 / 3, rng.integers(count, size=count), np.arange(count))
    first, last, street, city = drawn(3000, 2), drawn(50_000, 3), drawn(20_000, 3), drawn(2000, 3)
    number = pd.Series(rng.integers(1, 200, count)).astype(str)
    last, street, city, number = (
        x.iloc[home].reset_index(drop=True) for x in (last, street, city, number)
    )
    born = pd.Series(pd.to_datetime(rng.integers(-12_000, 13_000, count), unit="D"))
    left = {
        "given_name": _slipped(first, 0.1, rng),
        "surname": _slipped(last, 0.1, rng),
        "street": _gaps(_slipped(number + " " + street + " Street", 0.1, rng), 0.15, rng),
        "city": _gaps(city, 0.1, rng),
        "born": _gaps(born.dt.strftime("%Y-%m-%d"), 0.2, rng),
    }
    short = first.where(rng.random(count) > 0.15, first.str[0] + ".")
    address = (street + " St " + number + ", " + city).where(
        rng.random(count) > 0.15, drawn(20_000, 3) + " St 1, " + city
    )
    right = {
        "customer": _slipped((last + ", " + short).str.upper(), 0.2, rng),
        "address": _gaps(_slipped(address, 0.2, rng), 0.15, rng),
        "dob": _gaps(born.dt.strftime("%d.%m.%Y"), 0.2, rng),
    }
    return _parted(pd.DataFrame(left), pd.DataFrame(right), overlap, rng)


def films(overlap: float = 0.4, seed: int = 0) -> Tables:
    """FB15k-237's films, with sequels and remakes, in sparse columns of different names."""
    rng, graph = np.random.default_rng(seed), load_data("fb15k237")
    names, facts = graph.entities.names, graph.known

    def listed(relation: str, most: int, mark: str) -> pd.Series:
        rows = facts[facts[:, 1] == graph.relations.id(relation)]
        rows = rng.permutation(rows[:, ::-1] if relation.endswith("/film") else rows)
        others = pd.Series(names[rows[:, 2]], rows[:, 0]).groupby(level=0)
        return others.agg(lambda some: mark.join(some[:most])).reindex(ids, fill_value="")

    ids = np.unique(facts[facts[:, 1] == graph.relations.id("/film/film/genre"), 0])
    cast = "/film/actor/film./film/performance/film"
    title = pd.Series(names[ids], ids)
    year = pd.Series(2013 - rng.exponential(14, len(ids)).astype(int), ids)
    minutes = pd.Series(rng.normal(110, 18, len(ids)).astype(int), ids)
    left = {
        "title": _gaps(title, 0.05, rng),
        "year": _gaps(year.astype(str), 0.3, rng),
        "starring": _gaps(listed(cast, 3, "; "), 0.4, rng),
        "genre": _gaps(listed("/film/film/genre", 2, "|"), 0.4, rng),
        "minutes": _gaps(minutes.astype(str), 0.5, rng),
    }
    other = title.str.replace(r"^(The|A) (.*)", r"\2, \1", regex=True)
    other = other.where(rng.random(len(ids)) > 0.3, other.str.replace(":.*", "", regex=True))
    right = {
        "movie": _gaps(_slipped(other, 0.2, rng), 0.1, rng),
        "released": _gaps((year + (rng.random(len(ids)) < 0.1)).astype(str) + "-06-15", 0.3, rng),
        "actor_list": _gaps(listed(cast, 4, ", "), 0.4, rng),
        "category": _gaps(listed("/film/film/genre", 3, ", "), 0.4, rng),
        "runtime": _gaps((minutes + rng.integers(-2, 3, len(ids))).astype(str), 0.5, rng),
    }
    return _parted(pd.DataFrame(left), pd.DataFrame(right), overlap, rng)


def with_twins(tables: Tables, share: float = 0.2, seed: int = 0) -> Tables:
    """In that share of `people`'s true pairs, the right record becomes a housemate's."""
    right, gone = tables.right.set_index("id"), tables.truth.sample(frac=share, random_state=seed)
    ids, others = gone["right"], right.sample(len(gone), random_state=seed)
    surnames = right.loc[ids, "customer"].str.replace(",.*", "", regex=True)
    right.loc[ids, "customer"] = (
        surnames + others["customer"].str.replace("^[^,]*", "", regex=True).to_numpy()
    )
    right.loc[ids, "dob"] = others["dob"].to_numpy()
    return Tables(tables.left, right.reset_index(), tables.truth.drop(gone.index))


def with_few_partners(tables: Tables, share: float = 0.1, seed: int = 0) -> Tables:
    """Drops one record of most true pairs, so that about `share` of the rest have a partner."""
    truth = tables.truth.sample(frac=1, random_state=seed)
    kept = round(share * min(len(tables.left), len(tables.right)) / (2 - share))
    gone = {"left": truth["left"][kept::2], "right": truth["right"][kept + 1 :: 2]}
    left, right = (
        table[~table["id"].isin(gone[side])] for side, table in zip(gone, tables, strict=False)
    )
    return Tables(
        left, right, truth[truth["left"].isin(left["id"]) & truth["right"].isin(right["id"])]
    )


def _gaps(cells: pd.Series, share: float, rng: np.random.Generator) -> pd.Series:
    return cells.where(rng.random(len(cells)) > share, "")


def _slipped(cells: pd.Series, share: float, rng: np.random.Generator) -> pd.Series:
    """Drops, doubles or swaps a letter."""

    def slip(text: str) -> str:
        at = rng.integers(max(len(text) - 1, 1))
        two = text[at : at + 2]
        return text[:at] + (two[1:], two[:1] + two, two[::-1])[rng.integers(3)] + text[at + 2 :]

    is_hit = rng.random(len(cells)) < share
    return cells.mask(is_hit, cells[is_hit].map(slip))


def _parted(
    left: pd.DataFrame, right: pd.DataFrame, overlap: float, rng: np.random.Generator
) -> Tables:
    """Each side keeps some rows, `overlap` of them in common, shuffled and numbered anew."""
    order, size = rng.permutation(len(left)), round(len(left) / (2 - overlap))
    rows = rng.permutation(order[:size]), rng.permutation(order[-size:])
    sides = [
        table.iloc[kept].reset_index(drop=True).assign(id=np.arange(size).astype(str))
        for table, kept in zip((left, right), rows, strict=True)
    ]
    _, *places = np.intersect1d(*rows, return_indices=True)
    return Tables(*sides, pd.DataFrame({"left": places[0], "right": places[1]}).astype(str))
