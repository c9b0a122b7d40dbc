"""All that the matcher can compare in a pair of graphs, before it knows of any match."""

import functools

import numpy as np
from ml_collections import ConfigDict

from kgjax.data import GraphPair, Links
from kgjax.data.literals import Kind
from kgjax.data.pairs import no_links
from kgjax.errors import KgjaxError
from kgjax.methods.matcher.channels import Channels
from kgjax.methods.matcher.columns import Columns
from kgjax.methods.matcher.seeds import clear_pairs
from kgjax.methods.matcher.texts import Texts, cells_of
from kgjax.ops.nearest import candidate_pairs, distinct_pairs, pair_dots
from kgjax.ops.pairs.names import name_features
from kgjax.ops.pairs.shared_features import unique_keys
from kgjax.runtime.hardware import Hardware

# What a seed needs: a cosine of text or of vectors, or so many values that no one else has.
_LEAST_TEXT, _LEAST_COSINE, _LEAST_VALUES = 0.4, 0.6, 1.5


class Comparison:
    """`vectors` are those of `dense_vectors`."""

    def __init__(
        self,
        config: ConfigDict,
        pair: GraphPair,
        vectors: dict[str, np.ndarray],
        hardware: Hardware | None = None,
    ):
        wanted, is_self_taught = config.channels, config.model.self_taught
        self.pair, self.accept, self.reads_names = pair, config.model.accept, wanted.names
        self.vectors = {
            name: tuple(np.split(vectors[name], [len(pair.left)])) for name in sorted(vectors)
        }
        have_facts = all(len(side.graph.train) for side in pair.sides)
        neighbours = wanted.neighbours and have_facts
        values = wanted["values"] and all(len(side.attributes) for side in pair.sides)
        self.texts = _texts(config, pair, neighbours) if is_self_taught else None
        self.columns = Columns(pair, self.texts) if self.texts and values else None
        if wanted.names and not is_self_taught:
            self.vectors["names"] = name_features(pair)
        if not (self.vectors or self.texts or neighbours or values):
            raise KgjaxError("No channel is both switched on and present in both graphs.")
        # Of two tables, the text and the columns say all that values and profiles could.
        is_tabular = bool(self.texts) and not neighbours
        self.channels = Channels(
            pair,
            self.vectors,
            neighbours=neighbours,
            values=values and not is_tabular,
            profiles=wanted.profiles and (have_facts or not is_self_taught),
            top=config.model.candidates,
            settled=no_links() if is_self_taught else pair.train,
            hardware=hardware,
        )

    @functools.cached_property
    def clear_pairs(self) -> dict[str, Links]:
        """By channel, the pairs that it is clear about with no help from a link."""
        found = {}
        if self.texts:
            found["text"] = clear_pairs(*self.texts.candidates, _LEAST_TEXT)
        if self.channels.values:
            rows = unique_keys(*self.channels.values)
            pairs = distinct_pairs(candidate_pairs(*rows, 2))
            found["values"] = clear_pairs(pairs, pair_dots(*rows, pairs), _LEAST_VALUES)
        # ERMF's embeddings have seen the links.
        for name in (name for name in self.vectors if name != "ermf"):
            pairs = distinct_pairs(self.channels.proposals(name))
            left, right = self.vectors[name]
            found[name] = clear_pairs(pairs, pair_dots(left, right, pairs), _LEAST_COSINE)
        return found


def _texts(config: ConfigDict, pair: GraphPair, has_neighbours: bool) -> Texts | None:
    """None unless both sides have some text. In a table, numbers and dates are part of it."""
    names, values = config.channels.names, config.channels["values"]
    is_tabular = values and not has_neighbours
    found = [cells_of(side, names=names, values=values, numbers=is_tabular) for side in pair.sides]
    for side, cells in zip(pair.sides, found, strict=True):
        numbers = np.count_nonzero(side.attributes.kinds != Kind.TEXT) * is_tabular
        if len(cells.entities) == numbers:
            return None
    return Texts(pair.shape, (found[0], found[1]), config.model.candidates)
