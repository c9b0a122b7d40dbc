"""DistMult with N3 and inverse relations."""

from kgjax.configs._embedding import NEW_MODEL, WITH_INVERSES, embedding_method

METHOD = embedding_method("distmult", WITH_INVERSES, NEW_MODEL)
get_config = METHOD.get_config
