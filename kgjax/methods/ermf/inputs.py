"""A pair of graphs as the one set of entities, facts, values and pictures that ERMF reads."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from ml_collections import ConfigDict

from kgjax.data import GraphPair, Triples
from kgjax.data.keys import Ids, expand_spans, without_repeats
from kgjax.data.literals import Kind
from kgjax.errors import KgjaxError
from kgjax.models.ermf import MODALITIES, Entities, Values
from kgjax.ops.graphs.attention import neighbourhoods
from kgjax.ops.nearest import unit_rows
from kgjax.pretrained.text import load_text_encoder
from kgjax.pretrained.vision import centred_images
from kgjax.runtime.hardware import Hardware

# In turns of the logarithm: from telling 10 from 20, to telling one day of 1973 from the next.
_SLOWEST_WAVE, _FASTEST_WAVE = 3.0, 2e5


class JointGraph:
    """The right graph's entities, relations and attributes are numbered after the left's.

    Attributes:
      seeds: the training links, in those numbers.
      triples: both graphs' facts, and each again with a seed entity swapped for its partner.
      open_sides: each graph's entities that no training link has.
      origins: what the pretrained models' vectors were made from.
    """

    def __init__(self, config: ConfigDict, pair: GraphPair, hardware: Hardware):
        self.hardware = hardware
        self.pair, (left, right) = pair, pair.sides
        self.size = sum(pair.shape)
        self.num_relations = left.graph.num_relations + right.graph.num_relations
        self.seeds = pair.train + np.array([0, len(left)], np.int32)
        offsets = np.array([len(left), left.graph.num_relations, len(left)], np.int32)
        facts = np.concatenate([left.graph.train, right.graph.train + offsets])
        self._partner = np.full(self.size, -1, np.int32)
        self._partner[self.seeds] = self.seeds[:, ::-1]
        is_open, is_left = self._partner < 0, np.arange(self.size) < len(left)
        is_open[pair.valid + np.array([0, len(left)])] = True
        self.open_sides = np.flatnonzero(is_open & is_left), np.flatnonzero(is_open & ~is_left)
        self._ends = facts[:, ::2]

        available = {
            "structure": all(len(side.graph.train) for side in pair.sides),
            "attributes": all(len(side.attributes) for side in pair.sides),
            "images": bool(left.images),
        }
        self.modalities = tuple(
            name
            for name in MODALITIES
            if config.model[name] and available.get(name, available["structure"])
        )
        if not self.modalities:
            raise KgjaxError("No modality is both switched on and present in both graphs.")
        has = dict.fromkeys(
            MODALITIES[:2], np.bincount(facts[:, ::2].ravel(), minlength=self.size) > 0
        )
        self.graph = (
            neighbourhoods(facts[:, ::2], self.size) if "structure" in self.modalities else None
        )
        self.triples = self._with_swaps(facts)
        self.names, self._values, self.images = None, None, None
        self.origins = [side.images.origin for side in pair.sides if side.images]
        if "attributes" in self.modalities:
            self._read_values(config)
            has["attributes"] = np.diff(self._starts) > 0
        if left.images and right.images:
            self.pictured = np.concatenate(
                [left.images.entities, right.images.entities + len(left)]
            )
            has["images"] = np.isin(np.arange(self.size), self.pictured)
        if "images" in self.modalities:
            self.images = np.concatenate(centred_images(pair))
        self.has = np.stack([has[name] for name in self.modalities], axis=1)

    def entities(self, ids: Ids, most_values: int) -> Entities:
        values = None
        if self._values is not None:
            owners, rows = expand_spans(self._starts[ids], self._starts[ids + 1])
            padding = (0, most_values - len(rows))
            taken = (None if x is None else x[np.pad(rows, padding)] for x in self._values[1:])
            values = Values(
                np.pad(owners, padding, constant_values=len(ids)).astype(np.int32), *taken
            )
        images = None if self.images is None else self.images[ids]
        return Entities(ids.astype(np.int32), self.has[ids], values, images)

    def value_counts(self, ids: Ids) -> Ids:
        return np.zeros_like(ids) if self._values is None else np.diff(self._starts)[ids]

    def cues(self) -> Float[np.ndarray, "entities cues"]:
        """What tells how far an entity's modalities can be relied on, centred in each graph."""
        ends, ids = self._ends, np.arange(self.size)
        counts = (
            np.bincount(ends.ravel(), minlength=self.size),
            np.bincount(ends.ravel(), self._partner[ends[:, ::-1]].ravel() >= 0, self.size),
            self.value_counts(ids),
        )
        cues, is_left = (
            np.column_stack([*map(np.log1p, counts), self.has]),
            ids < len(self.pair.left),
        )
        for side in (is_left, ~is_left):
            cues[side] -= cues[side].mean(0)
        return np.column_stack([cues, is_left - 0.5, np.ones(self.size)]).astype(np.float32)

    def _with_swaps(self, facts: Triples) -> Triples:
        copies = [facts]
        for slot in (0, 2):
            copies.append(facts[self._partner[facts[:, slot]] >= 0])
            copies[-1][:, slot] = self._partner[copies[-1][:, slot]]
        triples = np.concatenate(copies)
        return without_repeats(triples, self.size, self.num_relations)

    def _read_values(self, config: ConfigDict) -> None:
        left, right = (side.attributes for side in self.pair.sides)
        owners = np.concatenate([left.entities, right.entities + len(self.pair.left)])
        names = np.concatenate([left.names, right.names + len(left.vocabulary)])
        numbers, kinds, texts = (
            np.concatenate([getattr(left, x), getattr(right, x)])
            for x in ("values", "kinds", "texts")
        )
        by_name = pd.Series(numbers).groupby(names)
        standard = ((numbers - by_name.transform("mean")) / by_name.transform("std")).fillna(0)
        squashed = (1 + np.tanh(standard.to_numpy(np.float32) / 2)) / 2
        waves = (
            _waves(numbers, np.where(kinds == Kind.TEXT, texts, ""), config.model.dim)
            if config.model.waves
            else None
        )

        rows = np.arange(len(owners))
        if config.train.copy_attributes:
            copied = np.flatnonzero(self._partner[owners] >= 0)
            rows, owners = np.append(rows, copied), np.append(owners, self._partner[owners[copied]])
        order = np.argsort(owners, kind="stable")
        self._starts = owners[order].searchsorted(np.arange(self.size + 1))
        columns = (None if x is None else x[rows[order]] for x in (names, squashed, waves))
        self._values = Values._make([owners[order], *columns])
        encoder = load_text_encoder(config.text.encoder, self.hardware)
        spelled = left.vocabulary.texts() + right.vocabulary.texts()
        vectors = encoder.encode(spelled)
        self.origins += [encoder.fingerprint, *spelled]
        self.names = unit_rows(vectors - vectors.mean(0))


def _waves(numbers: np.ndarray, texts: np.ndarray, dim: int) -> Float[np.ndarray, "values dim"]:
    """Sines and cosines of each value's logarithm, so that close values have close vectors."""
    hashed = pd.util.hash_array(texts.astype(object)) % 2**20 + 100.0
    logs = np.where(texts == "", np.sign(numbers) * np.log1p(np.abs(numbers)), hashed)
    distinct, places = np.unique(logs, return_inverse=True)
    frequencies = np.geomspace(_SLOWEST_WAVE, _FASTEST_WAVE, (dim + 1) // 2).repeat(2)[:dim]
    phases = distinct[:, None] * frequencies + np.arange(dim) % 2 * np.pi / 2
    return (np.sin(phases) * (2 / dim) ** 0.5).astype(np.float32)[places]
