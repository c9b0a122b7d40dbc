"""Tells labels that only count or identify from those that people could read as names."""

import pandas as pd

# Numbers from a range this much wider than their count are taken for a count with gaps.
_SPARSEST_COUNT = 10
_LEAST_COUNTED = 20


def are_counted(labels: pd.Series) -> bool:
    """Whether each label is the same text around a number of its own, all from one short range.

    Two such lists have most numbers in common, whatever they stand for.

    >>> are_counted(pd.Series(["row 3", "row 1", "row 2"])), are_counted(pd.Series(["7", "90"]))
    (True, False)
    """
    if not labels.head(100).str.fullmatch(r"\D*\d{1,15}\D*").all() or not labels.is_unique:
        return False
    frames = labels.str.replace(r"\d{1,15}", "0", regex=True)
    if frames.nunique() != 1 or frames.iloc[0].count("0") != 1:
        return False
    numbers = labels.str.replace(r"\D", "", regex=True).astype("int64")
    span = int(numbers.max() - numbers.min()) + 1
    # A few years or prices may be close together by chance.
    if len(labels) < _LEAST_COUNTED:
        return span == len(labels) > 1 and int(numbers.min()) <= 1
    return span <= _SPARSEST_COUNT * len(labels)


def are_worded(labels: pd.Series) -> pd.Series:
    """Whether each label could be a name: it has a word, and is not one of a numbered series.

    >>> labels = pd.Series(["Apollo 13", "Q42", "17", "/m/0f8l9c", "東京", "e1b9c0d2-77aa"])
    >>> are_worded(labels).tolist()
    [True, False, False, False, True, False]
    """
    labels = labels.astype(pd.StringDtype("pyarrow"))
    has_word = labels.str.contains(r"(?:^|[^\pL\pN])\pL{2,}(?:$|[^\pL\pN])|[^\x00-\x7f]")
    is_hash = labels.str.fullmatch(r"(?i)[0-9a-f-]{16,}|/?[mg][/. ]\d\w*(?: \w+)*")
    frames = labels.str.replace(r"\d+", "0", regex=True)
    series = frames.map(frames.value_counts()).astype(int)
    # Seasons and Olympic Games come in series too, but are a small part of their graphs.
    is_numbered = (frames != labels) & (series > max(2, len(labels) // 50))
    return (has_word & ~is_hash & ~is_numbered).astype(bool)
