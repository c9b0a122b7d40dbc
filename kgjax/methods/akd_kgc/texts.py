"""Turns a graph's ids into what AKD-KGC's encoders read, whether they are frozen or fine-tuned."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, PyTree
from ml_collections import ConfigDict

from kgjax.data import KnowledgeGraph, Triples
from kgjax.data.keys import Ids
from kgjax.errors import KgjaxError
from kgjax.models.akd import FrozenEncoders, TokenInputs, TunedEncoders, VectorInputs
from kgjax.ops.packing import Packed, Sentence, pack
from kgjax.ops.tiles import next_power_of_two
from kgjax.pretrained.text import TextEncoder, Vectors, encode_sentences
from kgjax.pretrained.token_states import Projection, TokenStates, whitening
from kgjax.runtime import devices

_INVERSE = "inverse of "
_LEAST_TOKENS = 8
_ENTITIES_PER_CALL = 4096
_POOLED_TOKENS, _TEXTS_TO_WHITEN = 32, 1000


class Reader:
    """The texts of one graph. `stored` is what `store` gave when the model was saved."""

    module: Any
    # That of e_q and e_v.
    width: int

    def __init__(
        self, settings: ConfigDict, encoder: TextEncoder, graph: KnowledgeGraph, stored: PyTree
    ):
        if not _LEAST_TOKENS <= settings.max_tokens <= (most := encoder.bert.max_positions):
            raise KgjaxError(
                f"text.max_tokens must be at least {_LEAST_TOKENS} and at most {most}."
            )
        self.settings, self.encoder, self.graph, self._stored = settings, encoder, graph, stored
        self.entity_texts, forward = graph.entities.texts(), graph.relations.texts()
        self.relation_texts = forward + [_INVERSE + text for text in forward]

    def queries(self, triples: Triples) -> PyTree:
        """The input of `module.queries`."""
        raise NotImplementedError

    def candidates(self, entities: Ids) -> PyTree:
        """The input of `module.candidates`."""
        raise NotImplementedError

    def entity_vectors(self, weights: PyTree) -> Vectors:
        """e_v of every entity."""
        raise NotImplementedError

    def store(self, weights: PyTree) -> PyTree:
        """What saves a loaded model from running BERT over these entities again."""
        raise NotImplementedError

    def pretrained(self) -> PyTree:
        """What `module`'s first weights are made from."""
        raise NotImplementedError

    def keep_states(self) -> None:
        """Has the frozen layers read every entity now, since training will ask for all."""

    def is_new(self) -> Bool[np.ndarray, " entities"]:
        """The entities that the saved model's own graph did not have."""
        if not self._stored:
            return np.zeros(self.graph.num_entities, bool)
        return ~np.isin(self._keys(), self._stored["keys"])

    def blank(self) -> "Reader":
        """A reader that takes every entity's stored vector to be zero."""
        other = copy.copy(self)
        zeros = np.zeros((self.graph.num_entities, self.width), np.float32)
        other._stored = {"keys": self._keys(), "vectors": zeros}
        return other

    def _keys(self) -> np.ndarray:
        """An entity's vector depends on its text, and with learned tokens on its label."""
        pairs = zip(self.graph.entities.labels, self.entity_texts, strict=True)
        return pd.util.hash_array(np.array([f"{label}\t{text}" for label, text in pairs], object))

    def _recall(self, compute: Callable[[Ids], Vectors], name: str = "vectors") -> Vectors:
        """The stored vector of each entity, or else `compute(ids)`."""
        if name not in (self._stored or ()):
            return compute(np.arange(self.graph.num_entities))
        places = pd.Index(self._stored["keys"]).get_indexer(self._keys())
        vectors = self._stored[name][places].astype(np.float32, copy=False)
        if len(missing := np.flatnonzero(places < 0)):
            vectors[missing] = compute(missing)
        return vectors


class FrozenReader(Reader):
    """BERT reads each entity and each relation once, apart from one another."""

    def __init__(self, *arguments: Any):
        super().__init__(*arguments)
        settings, graph = self.settings, self.graph
        self._features = self.encoder.bert.width // 3
        self.width = self.encoder.bert.width + settings.pools * self._features
        self.module = FrozenEncoders(
            self.width,
            settings.adapter,
            2 * graph.num_relations,
            graph.num_entities * settings.tokens,
            settings.dropout,
            settings.pools,
        )

    def queries(self, triples: Triples) -> VectorInputs:
        heads, relations, _ = triples.T
        return self.candidates(heads)._replace(
            relations=relations, relation_vectors=self._relations
        )

    def candidates(self, entities: Ids) -> VectorInputs:
        words = None
        if self.settings.pools:
            words = self._words.at(entities[:, None], np.arange(_POOLED_TOKENS)[None])
        return VectorInputs(entities, self._entities[entities], words=words)

    def entity_vectors(self, weights: PyTree) -> Vectors:
        def compute(entities: Ids) -> Vectors:
            size = min(_ENTITIES_PER_CALL, next_power_of_two(len(entities)))
            blocks = np.resize(entities, (math.ceil(len(entities) / size), size))
            parts = [encode(self.module, "candidates", weights, self.candidates(x)) for x in blocks]
            return np.concatenate(parts)[: len(entities)]

        return self._recall(compute, "encoded")

    def store(self, weights: PyTree) -> PyTree:
        if not self.settings.pools:
            return self._frozen()
        return self._frozen() | {"encoded": self.entity_vectors(weights).astype(np.float16)}

    def _frozen(self) -> PyTree:
        """What no weight changes."""
        stored = {"keys": self._keys(), "vectors": self._raw}
        stored |= {"projection": self._projection} if self.settings.pools else {}
        return stored | {"centre": self._centre, "relations": self._relations}

    def pretrained(self) -> VectorInputs:
        """Adapters start from nothing, and need only the shapes of their input."""
        ids, vectors = np.zeros(1, np.int32), np.zeros((1, self.encoder.bert.width), np.float32)
        return VectorInputs(
            ids, vectors, ids, vectors, np.zeros((1, _POOLED_TOKENS, self._features))
        )

    def blank(self) -> "FrozenReader":
        other = copy.copy(self)
        zeros = np.zeros((self.graph.num_entities, self.width), np.float16)
        other._stored = self._frozen() | {"encoded": zeros}
        return other

    def keep_states(self) -> None:
        if self.settings.pools:
            self._words.keep()

    @functools.cached_property
    def _words(self) -> TokenStates:
        return self._states_of(self.entity_texts, self._projection)

    @functools.cached_property
    def _projection(self) -> Projection:
        if self._stored:
            return self._stored["projection"]
        trained = np.unique(self.graph.train[:, ::2])
        sample = [self.entity_texts[i] for i in trained[:: len(trained) // _TEXTS_TO_WHITEN + 1]]
        return whitening(self._states_of(sample).read(np.arange(len(sample))), self._features)

    def _states_of(self, texts: Sequence[str], projection: Projection | None = None) -> TokenStates:
        """A third of the way up, a state still says which word it is, and already in what sense."""
        encoder, most = self.encoder, min(self.settings.max_tokens, _POOLED_TOKENS) - 2
        sentences = list(map(encoder.sentence, encoder.tokenize(texts, most)))
        return TokenStates(encoder, sentences, encoder.bert.num_layers // 3, projection)

    @functools.cached_property
    def _raw(self) -> Vectors:
        return self._recall(lambda ids: self._encode([self.entity_texts[i] for i in ids]))

    @functools.cached_property
    def _centre(self) -> np.ndarray:
        """BERT's vectors all lean one way, which would make every cosine high."""
        if self._stored:
            return self._stored["centre"]
        return self._raw[np.unique(self.graph.train[:, ::2])].mean(0)

    @functools.cached_property
    def _entities(self) -> Vectors:
        return _standardise(self._raw - self._centre)

    @functools.cached_property
    def _relations(self) -> Vectors:
        if self._stored:
            return self._stored["relations"]
        vectors = self._encode(self.relation_texts)
        return _standardise(vectors - vectors.mean(0))

    def _encode(self, texts: Sequence[str]) -> Vectors:
        return self.encoder.encode(texts, self.settings.max_tokens, self.settings.pooling)


class TunedReader(Reader):
    """A query is `[CLS] entity text [SEP] relation text [SEP]`, and a candidate its first half.

    A learned token stands before each text. It starts out as [MASK]. If only the top layers learn,
    those below read the entity and the relation apart, so that each text is read once.
    """

    def __init__(self, *arguments: Any):
        super().__init__(*arguments)
        settings, graph = self.settings, self.graph
        count = (graph.num_entities + 2 * graph.num_relations) * settings.tokens
        self.width, layers = self.encoder.bert.width, self.encoder.bert.num_layers
        self._frozen_layers = max(layers - settings.top_layers, 0) * (settings.tune == "top")
        bert = self.encoder.bert.clone(dropout=settings.dropout, first_layer=self._frozen_layers)
        self.module = TunedEncoders(bert, bert.clone(), count, settings.pooling)
        self._lead = [self.encoder.special("mask")] * settings.tokens
        self._entities, self._relations = (
            self.encoder.tokenize(texts, settings.max_tokens)
            for texts in (self.entity_texts, self.relation_texts)
        )

    def queries(self, triples: Triples) -> TokenInputs:
        heads, relations, _ = triples.T
        sentences = list(map(self._query, heads, relations))
        tokens = self._pack(sentences, self._typical_query)
        return self._inputs(tokens, heads, relations, sentences)

    def candidates(self, entities: Ids) -> TokenInputs:
        tokens = self._pack(list(map(self._candidate, entities)), self._typical_candidate)
        return self._inputs(tokens, entities)

    def entity_vectors(self, weights: PyTree) -> Vectors:
        def compute(entities: Ids) -> Vectors:
            def run(tokens: Packed, places: Ids) -> Array:
                inputs = self._inputs(tokens, entities[places])
                return encode(self.module, "candidates", weights, inputs)

            sentences = list(map(self._candidate, entities))
            return encode_sentences(run, sentences, self.settings.max_tokens, self.encoder.hardware)

        return self._recall(compute)

    def store(self, weights: PyTree) -> PyTree:
        return {"keys": self._keys(), "vectors": self.entity_vectors(weights)}

    def pretrained(self) -> PyTree:
        weights, layers = self.encoder.weights, self.encoder.bert.num_layers
        top = (f"layer_{index}" for index in range(self._frozen_layers, layers))
        return {name: weights[name] for name in top} if self._frozen_layers else weights

    def keep_states(self) -> None:
        if self._frozen_layers:
            self._states.keep()

    @functools.cached_property
    def _states(self) -> TokenStates:
        """Of the entities' texts, and then of the relations'."""
        sentences = list(map(self._sentence, self._entities + self._relations))
        return TokenStates(self.encoder, sentences, self._frozen_layers)

    def _sentence(self, pieces: list[int]) -> Sentence:
        return self.encoder.sentence((self._lead + pieces)[: self.settings.max_tokens - 2])

    def _candidate(self, entity: int) -> Sentence:
        return self._sentence(self._entities[entity])

    def _query(self, entity: int, relation: int) -> Sentence:
        room = self.settings.max_tokens - 3
        second = (self._lead + self._relations[relation])[: room // 2]
        return self.encoder.sentence(
            (self._lead + self._entities[entity])[: room - len(second)], second
        )

    @functools.cached_property
    def _typical_query(self) -> float:
        sample = self.graph.train[:: len(self.graph.train) // 1000 + 1]
        return float(np.mean([len(self._query(h, r).ids) for h, r, _ in sample] or [1]))

    @functools.cached_property
    def _typical_candidate(self) -> float:
        sample = self.graph.train[:: len(self.graph.train) // 1000 + 1, ::2].ravel()
        return float(np.mean([len(self._candidate(entity).ids) for entity in sample] or [1]))

    def _pack(self, sentences: list[Sentence], typical_tokens: float) -> Packed:
        """Nearly every batch gets the same number of rows, and so the same compiled step."""
        count, length = len(sentences), self.settings.max_tokens
        usual = math.ceil(typical_tokens * (count + 1.5 * count**0.5) / length)
        tokens = pack(sentences, length, min(usual, count))
        return tokens if len(tokens.ids) <= count else pack(sentences, length, count)

    def _inputs(
        self,
        tokens: Packed,
        entities: Ids,
        relations: Ids | None = None,
        sentences: Sequence[Sentence] = (),
    ) -> TokenInputs:
        rows, positions = np.maximum(tokens.texts, 0), np.asarray(tokens.positions)
        texts = entities[rows]
        if relations is not None:
            is_second, seconds = tokens.segments > 0, np.array([x.second for x in sentences])
            texts = np.where(is_second, self.graph.num_entities + relations[rows], texts)
            # An entity's text that was cut short still ends with its [SEP].
            ends = np.array([len(self._candidate(entity).ids) - 1 for entity in entities])
            positions = np.where(positions == seconds[rows] - 1, ends[rows], positions)
            positions = np.where(is_second, positions - seconds[rows] + 1, positions)
        learned = np.where((positions == 1) & self.settings.tokens, 1 + texts, 0).astype(np.int32)
        states = self._states.at(texts, positions) if self._frozen_layers else None
        return TokenInputs(tokens, learned, states)


def make_reader(
    settings: ConfigDict, encoder: TextEncoder, graph: KnowledgeGraph, stored: PyTree = None
) -> Reader:
    kind = FrozenReader if settings.tune == "adapters" else TunedReader
    return kind(settings, encoder, graph, stored)


def encode(module: Any, side: str, weights: PyTree, inputs: PyTree) -> Array:
    """e_q or e_v, with no dropout. `side` is `queries` or `candidates`."""
    # Left to itself, XLA may share a few texts among the devices in a way that JAX cannot name.
    return _encode(module, side, weights, devices.put(inputs))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _encode(module: Any, side: str, weights: PyTree, inputs: PyTree) -> Array:
    with jax.default_matmul_precision("highest"):
        return devices.split(
            module.apply({"params": weights}, share_texts(inputs), method=side), None
        )


def share_texts(inputs: PyTree) -> TokenInputs | VectorInputs:
    """Inside `jit`, has each device read its share of the texts."""
    if isinstance(inputs, VectorInputs):
        vectors, words = devices.split((inputs.entity_vectors, inputs.words))
        return inputs._replace(entity_vectors=vectors, words=words)
    ids, states = devices.split((inputs.tokens.ids, inputs.lower_states))
    return inputs._replace(tokens=inputs.tokens._replace(ids=ids), lower_states=states)


def _standardise(vectors: Vectors) -> Vectors:
    """Each vector with a mean square of 1."""
    return vectors / np.sqrt(np.mean(vectors**2, axis=1, keepdims=True) + 1e-12)
