"""Attribute values as people write them: numbers, dates and text."""

import calendar
import collections
import enum
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kgjax.errors import KgjaxError


class Kind(enum.IntEnum):
    NUMBER = 0
    YEAR = 1
    MONTH = 2
    DAY = 3
    TEXT = 4


class Literal(NamedTuple):
    """A date's value is in years, of twelve months of 31 days each. Text has the value NaN."""

    kind: Kind
    value: float


DAYS_PER_YEAR = 12 * 31

_TYPED = re.compile(r'"(.*)"(?:\^\^\S+|@[\w-]+)?')
_TIME = r"(?:,?[T ]\d\d?:\d\d(?::[\d.]+)?(?: ?[AaPp][Mm])?(?: ?[+-]\d\d(?:\d\d)?)?)?"
_TIME += r"(?: ?(?:Z|UTC|GMT|[+-]\d\d:\d\d))?"
_YEAR_FIRST = re.compile(rf"(-\d{{1,4}}|\+?\d{{3,4}})([-/.])(\d\d?|##)\2(\d\d?|##){_TIME}")
_COMPACT = re.compile(r"(1[5-9]\d\d|20\d\d)(\d\d)(\d\d)")
_FULL_YEAR = re.compile(r"[12]\d{3}")
_YEAR_MONTH = re.compile(r"(\d{4})[-/](\d\d?)")
_MONTH_YEAR = re.compile(r"(\d\d?)[-/](\d{4})")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_TIME}")
_WORDED = re.compile(
    r"(?:(\d\d?)\w{0,2}[-. ]+)?([a-z]{3,9})[-., ]+(?:(\d\d?)\w{0,2}[, ]+)?(\d{4}|\d\d)"
)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_SPACES = re.compile(r"(?<=\d)[ '\u00a0\u202f](?=\d{3}\b)")
# By the decimal mark.
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
# A longer whole number is a code, whose last digits float64 would lose.
_CODE = re.compile(r"\d{16,}")
_PADDED = re.compile(r"0\d{2,}")
# No number or date is this long, or lacks a digit.
_MAY_BE_VALUE = re.compile(r"(?=\D*\d).{1,80}")
_NO_VALUE = Literal(Kind.TEXT, math.nan)


def bare(text: str) -> str:
    """A value without RDF's quotes, datatype or language."""
    text = text.strip()
    return typed[1] if (typed := _TYPED.fullmatch(text)) else text


def date(year: int, month: int = 0, day: int = 0) -> Literal:
    """A zero stands for an unknown month or day.

    >>> date(1990, 7)
    Literal(kind=<Kind.MONTH: 2>, value=1990.5)
    """
    if month > 12 or (month and day > calendar.monthrange(2000, month)[1]):
        return _NO_VALUE
    if not month:
        return Literal(Kind.YEAR, float(year))
    days = (month - 1) * 31 + max(day - 1, 0)
    return Literal(Kind.DAY if day else Kind.MONTH, year + days / DAYS_PER_YEAR)


def parse_literals(
    texts: Sequence[str],
    place: Callable[[int], str],
    attributes: Sequence[object] | None = None,
    *,
    strict: bool = True,
) -> list[Literal]:
    """Reads a file's values. An attribute's values together show its decimal mark and date order.

    Where they do not, the rest of the file may. What stays ambiguous is an error, or unless
    `strict`, text.

    >>> [value for _, value in parse_literals(["1,5", "2,250", "13/7/1990", "1/7/1990"], str)]
    [1.5, 2.25, 1990.532258064516, 1990.5]
    """
    readings, owners = list(map(_readings, texts)), attributes or [None] * len(texts)
    habits: dict[object, set[str]] = collections.defaultdict(set)
    for owner, ways in zip(owners, readings, strict=True):
        if len(ways) < 2 and "century" not in ways:
            habits[owner].update(ways or ["text"])
    of_file = set().union(*habits.values())
    worded = _worded(texts, readings, owners) if attributes else set()

    def settle(index: int) -> Literal:
        ways, habit = readings[index], habits[owners[index]]
        if not ways or owners[index] in worded:
            return _NO_VALUE
        if "century" in ways and "text" in habit and "ancient" not in habit:
            return _NO_VALUE
        if len(set(ways.values())) < 2 and "century" not in ways:
            return next(iter(ways.values()), _NO_VALUE)
        likely = habit & set(ways) or of_file & set(ways)
        if "century" in ways:
            # Only beside the like of -356-7-20 is 14-8-19 in the year 14.
            likely = habit & set(ways)
        if "." in texts[index] and "," in ways and not habit & set(ways):
            # Another attribute's commas are too little reason to multiply this one by 1,000.
            likely = set() if likely == {","} else {"."}
        if len(likely) != 1 and not strict:
            return _NO_VALUE
        if len(likely) != 1:
            raise KgjaxError(f"{place(index)}: {texts[index]!r} {_doubt(ways)}")
        return ways[likely.pop()]

    return _with_compact_dates(list(map(settle, range(len(texts)))), texts, owners, worded)


def _worded(
    texts: Sequence[str], readings: Sequence[dict[str, Literal]], owners: Sequence[object]
) -> set[object]:
    """The attributes whose numbers are text too: titles such as 1984, and codes such as 01234."""
    balance, padded = collections.Counter[object](), set()
    for text, ways, owner in zip(texts, readings, owners, strict=True):
        balance[owner] += -1 if ways else 1
        if ways and _PADDED.fullmatch(text):
            padded.add(owner)
    return padded | {owner for owner, lead in balance.items() if lead > 0}


def _with_compact_dates(
    literals: list[Literal], texts: Sequence[str], owners: Sequence[object], worded: set[object]
) -> list[Literal]:
    """19820503 is a date if its attribute has others, and no number that could not be one."""
    compact = {
        index: one
        for index, text in enumerate(texts)
        if (match := _COMPACT.fullmatch(text))
        and (one := date(*map(int, match.groups()))).kind == Kind.DAY
    }
    if not compact:
        return literals
    others = collections.Counter[object]()
    numeric = set(worded)
    for index, (owner, (kind, _)) in enumerate(zip(owners, literals, strict=True)):
        if index in compact or Kind.YEAR <= kind <= Kind.DAY or _FULL_YEAR.fullmatch(texts[index]):
            others[owner] += 1
        elif kind == Kind.NUMBER:
            numeric.add(owner)
    for index, one in compact.items():
        if others[owners[index]] > 1 and owners[index] not in numeric:
            literals[index] = one
    return literals


def _doubt(ways: Iterable[str]) -> str:
    if "century" in ways:
        return "has a year of two digits. Write dates as 1982-05-03."
    if "day first" in ways:
        return "could have the day or the month first. Write dates as 1982-05-03."
    return "could have a decimal mark or a thousands separator. Write numbers as 1234.5."


def _readings(text: str) -> dict[str, Literal]:
    """What the text would mean under each habit of writing that it fits."""
    if not _MAY_BE_VALUE.fullmatch(text):
        return {}
    digits = _SPACES.sub("", text).replace("\u2212", "-")
    numbers = {
        mark: float(digits.replace(other, "").replace(mark, "."))
        for mark, other in (".,", ",.")
        if _NUMBERS[mark].fullmatch(digits)
    }
    if numbers and not _YEAR_FIRST.fullmatch(text) and not _CODE.fullmatch(text):
        return {mark: Literal(Kind.NUMBER, x) for mark, x in numbers.items() if math.isfinite(x)}
    return {way: one for way, one in _dates(text).items() if one.kind != Kind.TEXT}


def _dates(text: str) -> dict[str, Literal]:
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = (int(match[part].replace("#", "0")) for part in (1, 3, 4))
        return {"ancient" if year < 1000 else "": date(year, month, day)}
    if match := _YEAR_MONTH.fullmatch(text):
        return {"": date(int(match[1]), int(match[2]))}
    if match := _MONTH_YEAR.fullmatch(text):
        return {"": date(int(match[2]), int(match[1]))}
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        if len(match[4]) == 2:
            return _short_dates(first, second, year, match[2])
        day_first = {"day first": date(year, second, first)}
        return day_first | ({} if match[2] == "." else {"month first": date(year, first, second)})
    if (match := _WORDED.fullmatch(re.sub(f"{_TIME}$", "", text).lower())) and match[
        2
    ] in _MONTH_NUMBERS:
        day = int(match[1] or match[3] or 0)
        if len(match[4]) == 4 or day:
            way = "" if len(match[4]) == 4 else "century"
            return {way: date(int(match[4]), _MONTH_NUMBERS[match[2]], day)}
    return {}


def _short_dates(first: int, second: int, third: int, mark: str) -> dict[str, Literal]:
    """Three numbers of up to two digits, of which the first or the last is the year."""
    if mark == ".":
        # That is more likely a version or a code.
        return {}
    year_first, year_last = date(first, second, third), date(third, *sorted([first, second]))
    short = {"century": year_first if year_last.kind == Kind.TEXT else year_last}
    return short | ({"ancient": year_first} if mark == "-" else {})
