"""Keeps results with the code that made them, where that code is a user's.

A run records a digest of each part, and does not go on under other code. A model keeps some of
its own scores, and opens under any code that still gives them.
"""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Float32

from kgjax import plugins
from kgjax.configs import Settings, declaration, parts_of
from kgjax.data import KnowledgeGraph, Slot
from kgjax.errors import KgjaxError
from kgjax.evaluation import Scorer
from kgjax.runtime import devices
from kgjax.storage.model_folder import SavedModel
from kgjax.training.stage import compile_steps

Witness = Float32[np.ndarray, "ways scores"]

_FACTS = 8
# Another device rounds differently, which can also move a few candidates of a shortlist.
_TOLERANCE, _MOST_CHANGED = 2e-3, 0.1

_compiled_from: dict[str, str] = {}


def digests_of(settings: Settings) -> dict[str, str]:
    """The digest of each part of a run that is not kgjax's own, by its name."""
    method = declaration(settings["method"])
    found = {
        settings[name]: part
        for name, key in method.all_keys.items()
        if (part := key.part(settings.get(name)))
    }
    for part in parts_of(method):
        if code := part.method.code or (
            part.method.package == "embedding" and _model(part.method.name)
        ):
            found[part.method.name] = code
    return {name: plugins.code_digest(part) for name, part in found.items()}


def _model(name: str) -> Any:
    # Flax is slow to import, and aligning two files does without it.
    from kgjax import models

    model = models.model_named(name)
    return None if model in models.BUILT_IN else model


def forget_other_code(digests: Mapping[str, str]) -> None:
    """JAX knows a function by its identity, so it would miss a constant that has changed."""
    if any(_compiled_from.get(name, digest) != digest for name, digest in digests.items()):
        compile_steps.cache_clear()
        jax.clear_caches()
    _compiled_from.update(digests)


def witness_of(scorer: Scorer, graph: KnowledgeGraph) -> Witness:
    """For a few facts: their scores with one another's tails, and those of their best answers."""
    facts = graph.train[np.linspace(0, len(graph.train) - 1, _FACTS).astype(int)]
    crossed = np.column_stack([facts[:, :2].repeat(_FACTS, 0), np.tile(facts[:, 2], _FACTS)])
    scores = [scorer.score(crossed)]
    for slot in (Slot.HEAD, Slot.TAIL):
        rows = devices.to_host(scorer.complete(facts, slot))[:, : graph.num_entities]
        scores.append(np.resize(np.sort(rows)[:, -_FACTS:], len(crossed)))
    return np.array(scores, np.float32)


def check_witness(saved: SavedModel, scorer: Scorer) -> None:
    assert saved.witness is not None and isinstance(saved.graph, KnowledgeGraph)
    try:
        found, cause = witness_of(scorer, saved.graph), "gives other scores than"
        leeway = _TOLERANCE * np.abs(saved.witness).clip(saved.witness.std())
        if (np.abs(found - saved.witness) <= leeway).mean(axis=1).min() >= 1 - _MOST_CHANGED:
            return
    except Exception as error:  # A user's code can fail in any way.
        cause = f"fails with {error!r:.200} on the weights that it had"
    raise KgjaxError(
        f"The code behind this {saved.config['method']} model has changed: it {cause} when it was "
        "saved. Restore that code, or train anew in another work folder."
    )
