"""A pretrained BERT with its tokenizer."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import tokenizers
from jaxtyping import Array, Float, PyTree

from kgjax.errors import KgjaxError
from kgjax.models.bert import Bert, pool
from kgjax.ops.packing import Packed, Sentence, pack
from kgjax.pretrained import hub
from kgjax.runtime import caches
from kgjax.runtime.hardware import Hardware
from kgjax.runtime.progress import progress_bar

Vectors = Float[np.ndarray, "texts width"]

_FIELDS = {
    "vocab_size": "vocab_size",
    "width": "hidden_size",
    "num_layers": "num_hidden_layers",
    "num_heads": "num_attention_heads",
    "inner_width": "intermediate_size",
    "max_positions": "max_position_embeddings",
    "num_segments": "type_vocab_size",
    "epsilon": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
}
_SUPPORTED = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}
_EMBEDDINGS = {
    "words": "word_embeddings",
    "positions": "position_embeddings",
    "segments": "token_type_embeddings",
    "norm": "LayerNorm",
}
_LAYER = {name: f"attention.self.{name}" for name in ("query", "key", "value")} | {
    "mix": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}
# On a CPU, a call's activations should stay in the cache.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 2**11, 2**15
# No word piece is this long, so cutting a text here first changes nothing that is kept.
_CHARACTERS_PER_TOKEN = 200
_TEXTS_PER_PACKING = 2**14


@dataclasses.dataclass(frozen=True, eq=False)
class TextEncoder:
    """`description` is JSON with all but the weights, so that a saved model needs no download."""

    description: str
    weights: PyTree
    hardware: Hardware

    @functools.cached_property
    def _described(self) -> dict[str, Any]:
        return json.loads(self.description)

    @functools.cached_property
    def bert(self) -> Bert:
        """In bfloat16 and with rematerialisation on an accelerator."""
        is_accelerator = self.hardware.is_accelerator
        dtype = "bfloat16" if is_accelerator else "float32"
        return Bert(**self._described["bert"], dtype=dtype, remat=is_accelerator)

    @functools.cached_property
    def fingerprint(self) -> str:
        return caches.digest([self.description, *jax.tree.leaves(self.weights)])

    def special(self, role: str) -> int:
        """The id of `cls`, `sep` or `mask`."""
        return self._described["special"][role]

    def tokenize(self, texts: Sequence[str], most_tokens: int) -> list[list[int]]:
        """Each text's first word pieces, with no special token."""
        tokenizer = tokenizers.Tokenizer.from_str(self._described["tokenizer"])
        tokenizer.no_padding()
        tokenizer.enable_truncation(most_tokens)
        # A description that says "[SEP]" means the letters.
        tokenizer.encode_special_tokens = True
        cut = [text[: most_tokens * _CHARACTERS_PER_TOKEN] for text in texts]
        return [one.ids for one in tokenizer.encode_batch_fast(cut, add_special_tokens=False)]

    def sentence(self, first: Sequence[int], second: Sequence[int] = ()) -> Sentence:
        """`[CLS] first [SEP]`, and then `second [SEP]` if there is one."""
        start, end = self.special("cls"), self.special("sep")
        return Sentence([start, *first, end, *second, *[end] * bool(second)], len(first) + 2)

    def encode(self, texts: Sequence[str], max_tokens: int = 64, pooling: str = "mean") -> Vectors:
        """Each text's mean state, or its state at `cls`. The result is cached by content."""
        if self.hardware.is_absent:
            return np.zeros((len(texts), self.bert.width), np.float32)

        def compute() -> Vectors:
            distinct, places = np.unique(np.array(texts, object), return_inverse=True)
            pieces = self.tokenize(distinct.tolist(), max_tokens)
            sentences = [self.sentence(ids[: max_tokens - 2]) for ids in pieces]
            weights, position = jax.device_put(self.weights), {"mean": None, "cls": 0}[pooling]
            run = functools.partial(_encode, self.bert, position, weights)
            return encode_sentences(
                lambda tokens, _: run(tokens), sentences, max_tokens, self.hardware
            )[places]

        settings = json.dumps([max_tokens, pooling, self.bert.dtype, list(texts)])
        key = caches.digest([self.fingerprint, settings])
        return caches.cached_features(key, compute)


def load_text_encoder(name: str, hardware: Hardware | None = None) -> TextEncoder:
    """Loads a BERT by its name on Hugging Face, or from a folder of the same files."""
    # Otherwise it warns that PyTorch is missing.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    import transformers

    folder = hub.model_folder(name, with_tokenizer=True)
    # transformers 4 would guess the config from the folder's name.
    if not (folder / "config.json").is_file():
        raise KgjaxError(f"Cannot load {name}: it has no config.json.")
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False).to_dict()
        for key, supported in _SUPPORTED.items():
            if config.get(key, supported) != supported:
                raise KgjaxError(
                    f"{name} has {key} {config[key]!r}. Only BERT encoders with {supported!r} load."
                )
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, TypeError, ValueError) as error:
        raise KgjaxError(f"Cannot load {name}: {str(error).splitlines()[0]}") from None
    if not len(tokenizer.all_special_ids) < len(tokenizer) <= config["vocab_size"]:
        raise KgjaxError(f"{name} needs a tokenizer.json or vocab.txt that fits its config.")

    fields = {ours: config[theirs] for ours, theirs in _FIELDS.items()}
    special = {role: getattr(tokenizer, f"{role}_token_id") for role in ("cls", "sep", "mask")}
    described = {
        "bert": fields,
        "special": special,
        "tokenizer": tokenizer.backend_tokenizer.to_str(),
    }
    # bert-base-uncased has a prefix, and older names for LayerNorm's weights.
    stored = {
        key.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): array
        for key, array in hub.read_weights(folder).items()
    }
    modules = {ours: f"embeddings.{theirs}" for ours, theirs in _EMBEDDINGS.items()} | {
        f"layer_{index}/{ours}": f"encoder.layer.{index}.{theirs}"
        for index in range(fields["num_layers"])
        for ours, theirs in _LAYER.items()
    }
    shapes = jax.eval_shape(Bert(**fields).init, jax.random.key(0), pack([Sentence([0], 1)], 1))
    weights = hub.port_weights(stored, shapes["params"], modules, name)
    return TextEncoder(json.dumps(described), weights, hardware or Hardware.detect())


def encode_sentences(
    encode: Callable[[Packed, np.ndarray], Array],
    sentences: Sequence[Sentence],
    length: int,
    hardware: Hardware,
) -> Vectors:
    """Runs `encode` on slices of one shape. It also gets the positions of a slice's sentences."""
    found, order = [], []
    for tokens, places in packed_slices(sentences, length, hardware):
        vectors = encode(tokens, np.pad(places, (0, len(tokens.starts) - len(places))))
        found.append(np.asarray(vectors)[: len(places)].copy())
        order.append(places)
    return np.concatenate(found)[np.argsort(np.concatenate(order))]


def packed_slices(
    sentences: Sequence[Sentence], length: int, hardware: Hardware
) -> Iterator[tuple[Packed, np.ndarray]]:
    """The sentences in slices of one shape, each with the positions of those that it holds."""
    budget = _ACCELERATOR_TOKENS if hardware.is_accelerator else _CPU_TOKENS
    rows = max(1, budget // length) if len(sentences) > 1 else 1
    # The shortest sentence is [CLS] [SEP].
    most_texts = rows * length // 2
    with progress_bar("encoding text", "text", len(sentences)) as bar:
        for first in range(0, len(sentences), _TEXTS_PER_PACKING):
            packed = pack(sentences[first : first + _TEXTS_PER_PACKING], length, rows)
            for row in range(0, len(packed.ids), rows):
                ids, positions, segments, texts = (grid[row : row + rows] for grid in packed[:4])
                is_start = ((positions == 0) & (texts >= 0)).ravel()
                starts = np.flatnonzero(is_start)
                local = np.where(texts >= 0, np.cumsum(is_start).reshape(texts.shape) - 1, texts)
                padded = np.pad(starts, (0, most_texts - len(starts)))
                yield (
                    Packed(ids, positions, segments, local, padded),
                    first + np.ravel(texts)[starts],
                )
                bar.update(len(starts))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _encode(bert: Bert, position: int | None, weights: PyTree, tokens: Packed) -> Array:
    return pool(bert.apply({"params": weights}, tokens), tokens, position)  # type: ignore
