"""The embedding methods: every `EmbeddingModel`, built in or a user's."""

from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.data import KnowledgeGraph
from kgjax.evaluation import Evaluator
from kgjax.methods.carried_rows import entity_rows, relation_rows
from kgjax.methods.embedding.scorer import EmbeddingScorer, build_model
from kgjax.runtime import devices
from kgjax.runtime.hardware import Hardware
from kgjax.storage.sharded_tables import on_devices
from kgjax.training.stage import Stage


def is_inductive(config: ConfigDict) -> bool:
    return False


def carry_over(
    config: ConfigDict, weights: PyTree, trained: KnowledgeGraph, graph: KnowledgeGraph
) -> PyTree:
    """A known label keeps its row, and a new one starts as the mean of those like it."""
    table = devices.to_host(weights["entities"])
    return weights | {
        "entities": entity_rows(table, trained, graph),
        "relations": relation_rows(weights["relations"], trained, graph),
    }


def build_scorer(
    config: ConfigDict, graph: KnowledgeGraph, weights: PyTree, hardware: Hardware
) -> EmbeddingScorer:
    table, is_sharded = weights["entities"], config.train.shard_tables
    if is_sharded:
        table = on_devices(table, graph.num_entities)
    placed = devices.put(weights | {"entities": None})
    placed["entities"] = table if is_sharded else devices.put(table)
    return EmbeddingScorer(build_model(config, graph), placed, is_sharded)


def build_stages(config: ConfigDict, evaluator: Evaluator) -> list[Stage]:
    # Only training needs Optax, which is slow to import.
    from kgjax.methods.embedding.stage import EmbeddingStage

    return [EmbeddingStage(config, evaluator)]
