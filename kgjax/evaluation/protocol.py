"""The choices that a ranking figure depends on, besides the model and the data."""

import dataclasses
import re
from typing import Any

from kgjax.configs import COMPLETION
from kgjax.data import SPLITS
from kgjax.errors import KgjaxError


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The config's `eval.*` keys of these names.

    Attributes:
      filter: the splits whose facts are no rivals of an answer, such as `train,valid`; or `none`.
      ties: the `mean`, the `best` or the `worst` of the ranks of equal scores.
      unseen: `skip` leaves out the entities that are in no training fact, and their triples.
    """

    filter: str = "train,valid,test"
    ties: str = "mean"
    unseen: str = "rank"

    def __post_init__(self) -> None:
        for name in ("ties", "unseen"):
            COMPLETION.keys[f"eval.{name}"].check(name, getattr(self, name))
        named = set(re.findall(r"\w+", str(self.filter).lower())) - {"none"}
        if named - set(SPLITS):
            raise KgjaxError(
                f"The filter is {self.filter!r}. Give some of {', '.join(SPLITS)}, or none."
            )
        object.__setattr__(self, "filter", ",".join(x for x in SPLITS if x in named) or "none")

    @classmethod
    def of(cls, settings: Any, **changes: str | None) -> "Protocol":
        """That of a config's `eval`, but for the changes that are not None."""
        own = {field.name: settings[field.name] for field in dataclasses.fields(cls)}
        return cls(**own | {name: x for name, x in changes.items() if x is not None})

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(split for split in SPLITS if split in self.filter)
