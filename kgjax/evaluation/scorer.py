"""All that evaluation and inference know of a model."""

from typing import Protocol

import numpy as np
from jaxtyping import Array, Float

from kgjax.data.graph import Slot, Triples


class Scorer(Protocol):
    """A trained model. A higher score is always better.

    A student also has `complete_with_teacher`, which gives its scores and then its teacher's. A
    method's scorer has `vectors` for export, and `paths` if `reads_paths` is true.
    """

    def score(self, triples: Triples, slot: Slot = Slot.TAIL) -> Float[np.ndarray, " triples"]:
        """Each triple's score as the answer to a query for `slot`."""

    def complete(self, triples: Triples, slot: Slot) -> Float[Array, "triples candidates"]:
        """The score of every id in `slot` of each triple.

        If the devices share the columns, padding follows, with the lowest finite score.
        """
