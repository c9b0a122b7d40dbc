"""A saved model at work."""

from kgjax.data import GraphPair
from kgjax.inference.aligner import Aligner
from kgjax.inference.model import Model
from kgjax.storage.model_folder import SavedModel

__all__ = ["Aligner", "Model", "open_model"]


def open_model(saved: SavedModel) -> Model | Aligner:
    return Aligner(saved) if isinstance(saved.graph, GraphPair) else Model(saved)
