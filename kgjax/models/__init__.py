"""Linen modules."""

from kgjax.models.complex_valued import ComplEx, RotatE
from kgjax.models.embedding import EmbeddingModel
from kgjax.models.nbfnet import NBFNet
from kgjax.models.translation import TransE, TransEMTP, TransH

EMBEDDING_MODELS: dict[str, type[EmbeddingModel]] = {
    "complex": ComplEx,
    "rotate": RotatE,
    "transe": TransE,
    "transe_mtp": TransEMTP,
    "transh": TransH,
}

__all__ = [
    "EMBEDDING_MODELS",
    "ComplEx",
    "EmbeddingModel",
    "NBFNet",
    "RotatE",
    "TransE",
    "TransEMTP",
    "TransH",
]
