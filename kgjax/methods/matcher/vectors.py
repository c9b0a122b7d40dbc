"""The matcher's dense channels: pictures, an ERMF run's embeddings, and what names mean."""

import collections
import logging
import unicodedata

import numpy as np
from ml_collections import ConfigDict

from kgjax.data import GraphPair
from kgjax.errors import KgjaxError
from kgjax.methods.matcher.texts import names_of
from kgjax.ops.nearest import unit_rows
from kgjax.runtime.hardware import Hardware
from kgjax.storage.model_folder import read_model

logger = logging.getLogger(__name__)

_WIDTH = 256
_NAME_TOKENS = 32
_SAMPLE = 2000


def dense_vectors(config: ConfigDict, pair: GraphPair, hardware: Hardware) -> dict[str, np.ndarray]:
    """For each such channel, unit rows of the left entities and then of the right."""
    vectors = {}
    if pair.left.images:
        from kgjax.pretrained.vision import centred_images

        vectors["images"] = _reduced(np.concatenate(centred_images(pair)))
    if config.channels.ermf:
        vectors["ermf"] = _ermf_embeddings(config.channels.ermf, pair)
    if config.channels.names and config.channels.meaning != "false":
        names = [names_of(side) for side in pair.sides]
        is_wanted = config.channels.meaning == "true" or in_different_scripts(*names)
        if is_wanted and all((side != "").any() for side in names):
            vectors["meaning"] = _meanings(names, config.text.encoder, hardware)
    return vectors


def in_different_scripts(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether the two sides' names mostly start with letters of different scripts.

    >>> [in_different_scripts(np.array(["Vienna"]), np.array([x])) for x in ("Вена", "Vídeň")]
    [True, False]
    """

    def script(name: str) -> str:
        letters = (unicodedata.name(letter, "") for letter in name if letter.isalpha())
        return next(letters, "").partition(" ")[0]

    usual = []
    for names in (left, right):
        scripts = filter(None, map(script, names[:: len(names) // _SAMPLE + 1]))
        usual += [name for name, _ in collections.Counter(scripts).most_common(1)]
    return len(set(usual)) == 2


def _meanings(names: list[np.ndarray], encoder: str, hardware: Hardware) -> np.ndarray:
    from kgjax.pretrained.text import load_text_encoder

    logger.info("Reading the names with %s. channels.meaning=false does without.", encoder)
    model, sides = load_text_encoder(encoder, hardware), []
    for side in names:
        rows = model.encode(side.tolist(), _NAME_TOKENS)
        # The mean says which language it is.
        sides.append(unit_rows(rows - rows[side != ""].mean(axis=0)) * (side != "")[:, None])
    return _reduced(np.concatenate(sides))


def _reduced(features: np.ndarray) -> np.ndarray:
    """The main directions, half whitened so that the commonest do not decide alone."""
    from sklearn.utils.extmath import randomized_svd

    if features.shape[1] <= _WIDTH:
        return features
    _, strengths, directions = randomized_svd(features, _WIDTH, n_iter=3, random_state=0)
    return unit_rows(features @ (directions.T / np.sqrt(strengths + 1e-3 * strengths[0])))


def _ermf_embeddings(path: str, pair: GraphPair) -> np.ndarray:
    saved = read_model(path)
    if saved.config["method"] != "ermf" or saved.graph.fingerprint() != pair.fingerprint():
        raise KgjaxError(
            f"channels.ermf needs an ermf model of the same pair and the same split, or its seeds "
            f"could be this run's test links. {path} is not one. Its data.seed_fraction is "
            f"{saved.config['data'].get('seed_fraction')}."
        )
    return saved.weights["embeddings"]
