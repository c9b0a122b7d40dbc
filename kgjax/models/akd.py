"""AKD-KGC's student (Li et al.): two text encoders, merged with NBFNet's path features."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from kgjax.models.bert import Bert, pool
from kgjax.ops import AnyArray
from kgjax.ops.packing import Packed

Encoded = Float[Array, "texts width"]
PerCandidate = Float[Array, " candidates"]


class TokenInputs(NamedTuple):
    tokens: Packed
    # Which learned token stands at each place, counted from 1.
    learned: Int[AnyArray, "rows length"]
    # What the frozen layers made of each token, if only those above them learn.
    lower_states: Float[AnyArray, "rows length width"] | None = None


class TunedEncoders(nn.Module):
    """Two BERTs with weights of their own.

    Attributes:
      num_tokens: learned tokens, one for each entity and each relation and inverse; or none.
      pooling: `mean`, or `cls` for the query's [CLS] and the candidate's own token.
    """

    query_bert: Bert
    candidate_bert: Bert
    num_tokens: int
    pooling: str

    def setup(self) -> None:
        if self.num_tokens:
            self.tokens = nn.Embed(
                self.num_tokens, self.query_bert.width, embedding_init=nn.initializers.zeros
            )

    def queries(self, inputs: TokenInputs) -> Encoded:
        return self._encode(self.query_bert, inputs, 0)

    def candidates(self, inputs: TokenInputs) -> Encoded:
        return self._encode(self.candidate_bert, inputs, 1 if self.num_tokens else 0)

    def _encode(self, bert: Bert, inputs: TokenInputs, position: int) -> Encoded:
        offsets = None
        if self.num_tokens:
            offsets = jnp.where((inputs.learned > 0)[..., None], self.tokens(inputs.learned - 1), 0)
        if inputs.lower_states is not None:
            offsets = jnp.asarray(inputs.lower_states, jnp.float32) + (
                0 if offsets is None else offsets
            )
        hidden = bert(inputs.tokens, offsets)
        return pool(hidden, inputs.tokens, position if self.pooling == "cls" else None)


class VectorInputs(NamedTuple):
    """A frozen encoder's vectors, with the ids that they stand for. Candidates have no relation."""

    entities: Int[AnyArray, " texts"]
    entity_vectors: Float[AnyArray, "texts width"]
    relations: Int[AnyArray, " texts"] | None = None
    relation_vectors: Float[AnyArray, "relations width"] | None = None
    # The states of each text's first tokens, with zeros past its end.
    words: Float[AnyArray, "texts length features"] | None = None


class Pools(nn.Module):
    """Weighted means of a text's tokens. What each attends to depends on the reader's role.

    So a query for a broader term can put the word "animal" from the description of "dog" into the
    very pool in which the candidate "animal" has put its name.
    """

    count: int
    num_roles: int

    @nn.compact
    def __call__(
        self, words: Float[Array, "texts length features"], roles: Int[AnyArray, " texts"]
    ) -> Float[Array, "texts pooled"]:
        _, length, features = words.shape
        shape, zeros = (self.num_roles, self.count), nn.initializers.zeros
        probes = self.param("probes", zeros, (*shape, features))[roles]
        probes += self.param("shared_probes", zeros, (1, self.count, features))
        # Adam moves every weight at one pace, and these few have ten times as far to go.
        places = 10 * self.param("places", zeros, (*shape, length))[roles]
        gains = 1 + 10 * self.param("gains", zeros, (*shape, 1))[roles]
        # The first pool starts on the first words, which are the name.
        places = places.at[:, 0, 1:3].add(2)
        logits = jnp.where(words.any(-1)[:, None], probes @ words.mT + places, -1e30)
        return (gains * (jax.nn.softmax(logits) @ words)).reshape(len(words), -1)


class FrozenEncoders(nn.Module):
    """A residual network on each side of one frozen BERT, which need read each text only once.

    Attributes:
      width: that of BERT's vector and the pools together.
      num_tokens: learned vectors that are added to the entities' own; or none.
    """

    width: int
    inner_width: int
    num_types: int
    num_tokens: int
    dropout: float
    num_pools: int = 0

    def setup(self) -> None:
        zeros, ones = nn.initializers.zeros, nn.initializers.ones
        if self.num_tokens:
            self.tokens = nn.Embed(self.num_tokens, self.width, embedding_init=zeros)
        self.gains = nn.Embed(self.num_types, self.inner_width, embedding_init=ones)
        self.shifts = nn.Embed(self.num_types, self.inner_width)
        self.relation_in = nn.Dense(self.inner_width, kernel_init=zeros)
        self.query_in, self.candidate_in = nn.Dense(self.inner_width), nn.Dense(self.inner_width)
        self.query_out = nn.Dense(self.width, kernel_init=zeros)
        self.candidate_out = nn.Dense(self.width, kernel_init=zeros)
        self.drop = nn.Dropout(self.dropout)
        self.pools = Pools(self.num_pools, self.num_types + 1)

    def queries(self, inputs: VectorInputs) -> Encoded:
        vectors, kinds = self._vectors(inputs), inputs.relations
        shifts = self.shifts(kinds) + self.relation_in(inputs.relation_vectors)[kinds]
        inner = self.query_in(vectors) * self.gains(kinds) + shifts
        return vectors + self.query_out(self._activate(inner))

    def candidates(self, inputs: VectorInputs) -> Encoded:
        vectors = self._vectors(inputs)
        return vectors + self.candidate_out(self._activate(self.candidate_in(vectors)))

    def _vectors(self, inputs: VectorInputs) -> Encoded:
        vectors = jnp.asarray(inputs.entity_vectors)
        if self.num_pools:
            as_candidate = jnp.full(len(vectors), self.num_types)
            roles = as_candidate if inputs.relations is None else inputs.relations
            vectors = jnp.hstack(
                [vectors, self.pools(jnp.asarray(inputs.words, jnp.float32), roles)]
            )
        return vectors + self.tokens(inputs.entities) if self.num_tokens else vectors

    def _activate(self, inner: Array) -> Array:
        return self.drop(nn.gelu(inner), deterministic=not self.has_rng("dropout"))


class TextFeatures(NamedTuple):
    query: Float[Array, " width"]
    candidates: Float[Array, "candidates width"]
    cosines: PerCandidate
    # Which candidate is the query's own head, whose text is the most like the query's.
    is_head: Bool[Array, " candidates"] | None = None


class PathFeatures(NamedTuple):
    query: Float[Array, " dim"]
    candidates: Float[Array, "candidates features"]
    logits: PerCandidate


class Merger(nn.Module):
    """One query's logits: MLP([e_q; e_v; e_q - e_v; e_q * e_v; log(1 + degrees); x_v; q]).

    Attributes:
      shortcuts: adds the teacher's logit and the texts' cosine, and starts the MLP at zero.
      cosine_weight: the multiple of the cosine to start with.
    """

    hidden: int
    shortcuts: bool
    cosine_weight: float = 8.0

    @nn.compact
    def __call__(
        self,
        text: TextFeatures | None,
        paths: PathFeatures | None,
        head_degree: Float[Array, ""],
        degrees: PerCandidate,
    ) -> PerCandidate:
        sizes = {"degree": 2}
        if text is not None:
            sizes |= dict.fromkeys(["query", "value", "difference", "product"], len(text.query))
        if paths is not None:
            sizes |= {"state": paths.candidates.shape[1], "relation": len(paths.query)}
        init = nn.initializers.normal(sum(sizes.values()) ** -0.5)
        first = {name: self.param(name, init, (size, self.hidden)) for name, size in sizes.items()}

        shared = self.param("bias", nn.initializers.zeros, (self.hidden,))
        shared += jnp.log1p(head_degree) * first["degree"][0]
        inner, logits = jnp.log1p(degrees)[:, None] * first["degree"][1:], jnp.zeros(())
        if text is not None:
            # Every term is linear in e_v, so one matrix for the query serves all its candidates.
            matrix = first["value"] - first["difference"] + text.query[:, None] * first["product"]
            inner += text.candidates @ matrix
            shared += text.query @ (first["query"] + first["difference"])
            if self.shortcuts:
                weight = self.cosine_weight * self.param("cosine", nn.initializers.ones, ())
                logits += weight * (text.cosines - 0.5)
            if text.is_head is not None:
                loop = self.param("loop", nn.initializers.zeros, (1, self.hidden))
                inner += jnp.where(text.is_head[:, None], loop, 0)
                logits = jnp.where(text.is_head, -self.cosine_weight / 2, logits)
        if paths is not None:
            inner += paths.candidates @ first["state"]
            shared += paths.query @ first["relation"]
            logits += paths.logits if self.shortcuts else 0.0
        last_init = nn.initializers.normal(0.0 if self.shortcuts else self.hidden**-0.5)
        output = self.param("output", last_init, (self.hidden,))
        offset = self.param("offset", nn.initializers.zeros, ())
        return logits + (nn.relu(inner + shared[None]) * output[None]).sum(-1) + offset
