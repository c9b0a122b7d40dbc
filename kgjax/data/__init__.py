"""Files to labelled, checked arrays."""

from kgjax.data.audit import audit_split
from kgjax.data.graph import SPLITS, KnowledgeGraph, Slot, Triples, check_ids
from kgjax.data.loading import load_data
from kgjax.data.readers import read_queries, read_triples
from kgjax.data.statistics import RelationType, heads_per_tail, relation_types, tails_per_head
from kgjax.data.vocabulary import Vocabulary

__all__ = [
    "SPLITS",
    "KnowledgeGraph",
    "RelationType",
    "Slot",
    "Triples",
    "Vocabulary",
    "audit_split",
    "check_ids",
    "heads_per_tail",
    "load_data",
    "read_queries",
    "read_triples",
    "relation_types",
    "tails_per_head",
]
