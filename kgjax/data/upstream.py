"""The formats in which benchmarks are published, as rows of kgjax's own files."""

import json
from collections.abc import Iterator, Sequence

Rows = Iterator[Sequence[str]]


def two_columns(text: str) -> Rows:
    """A label, a tab and free text on each line."""
    for line in text.split("\n"):
        label, _, value = line.partition("\t")
        if words := value.split():
            yield label, " ".join(words)


def codex_texts(text: str) -> Rows:
    """
    >>> list(codex_texts('{"Q1": {"label": "Ada", "description": "a poet", "wiki": ""}}'))
    [('Q1', 'Ada, a poet')]
    """
    for label, entry in json.loads(text).items():
        parts = filter(None, [entry.get("label"), entry.get("description")])
        yield label, " ".join(", ".join(parts).split())
