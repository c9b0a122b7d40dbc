"""Linen modules."""

from kgjax import plugins
from kgjax.errors import KgjaxError
from kgjax.models.bilinear import DistMult, TuckER
from kgjax.models.complex_valued import ComplEx, RotatE
from kgjax.models.conve import ConvE
from kgjax.models.embedding import EmbeddingModel
from kgjax.models.nbfnet import NBFNet
from kgjax.models.translation import TransE, TransEMTP, TransH

EMBEDDING_MODELS: dict[str, type[EmbeddingModel]] = {
    "complex": ComplEx,
    "conve": ConvE,
    "distmult": DistMult,
    "rotate": RotatE,
    "transe": TransE,
    "transe_mtp": TransEMTP,
    "transh": TransH,
    "tucker": TuckER,
}
# Any other class is a user's, whose code a run records.
BUILT_IN = tuple(EMBEDDING_MODELS.values())

__all__ = [
    "EMBEDDING_MODELS",
    "ComplEx",
    "ConvE",
    "DistMult",
    "EmbeddingModel",
    "NBFNet",
    "RotatE",
    "TransE",
    "TransEMTP",
    "TransH",
    "TuckER",
]


def model_named(name: str) -> type[EmbeddingModel]:
    model = EMBEDDING_MODELS.get(name) or plugins.find(name)
    if not (isinstance(model, type) and issubclass(model, EmbeddingModel)):
        raise KgjaxError(f"There is no method named {name!r}. {plugins.HOW_TO_LOAD}")
    return model
