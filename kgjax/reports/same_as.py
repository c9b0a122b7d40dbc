"""An alignment as `owl:sameAs` statements in N-Triples."""

import re
import urllib.parse
from collections.abc import Iterator

import pandas as pd

from kgjax.errors import KgjaxError

_SAME_AS = "<http://www.w3.org/2002/07/owl#sameAs>"
_ABSOLUTE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|urn:")
_FORBIDDEN = re.compile(r'[\x00-\x20<>"{}|^`\\]|%(?![0-9A-Fa-f]{2})')


def same_as_lines(
    pairs: pd.DataFrame, left_base: str = "urn:left:", right_base: str = "urn:right:"
) -> Iterator[str]:
    """A label that is not an IRI becomes one under its graph's base.

    >>> pairs = pd.DataFrame({"left": ["New York"], "right": ["<http://example.org/NYC>"]})
    >>> next(same_as_lines(pairs)).split()[::2]
    ['<urn:left:New%20York>', '<http://example.org/NYC>']
    """
    for base in (left_base, right_base):
        if not _ABSOLUTE.match(base):
            raise KgjaxError(f"A base must start an IRI, as http://example.org/id/ does: {base!r}.")
    rows = zip(pairs["left"], pairs["right"], strict=True)
    return (
        f"{_iri(left, left_base)} {_SAME_AS} {_iri(right, right_base)} .\n" for left, right in rows
    )


def _iri(label: str, base: str) -> str:
    bare = label[1:-1] if label[0] + label[-1] == "<>" else label
    iri = bare if _ABSOLUTE.match(bare) else base + urllib.parse.quote(label, safe="/:")
    return f"<{_FORBIDDEN.sub(lambda match: urllib.parse.quote(match[0]), iri)}>"
