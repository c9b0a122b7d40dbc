"""Two graphs, and the links between the entities that are the same."""

import dataclasses
import hashlib
import logging

import numpy as np
from jaxtyping import Bool, Int, Int32

from kgjax.data.attributes import Attributes
from kgjax.data.graph import SPLITS, KnowledgeGraph
from kgjax.data.images import Images
from kgjax.data.keys import is_among, pair_keys
from kgjax.data.literals import Kind
from kgjax.data.splits.exact import shuffled
from kgjax.data.splits.plan import SplitPlan
from kgjax.errors import KgjaxError

logger = logging.getLogger(__name__)

Links = Int32[np.ndarray, "links 2"]

SIDES = ("left", "right")


def no_links() -> Links:
    return np.empty((0, 2), np.int32)


def are_linked(pairs: Int[np.ndarray, "pairs 2"], links: Links) -> Bool[np.ndarray, " pairs"]:
    return is_among(pair_keys(*pairs.T), pair_keys(*links.T))


def touch(pairs: Int[np.ndarray, "pairs 2"], links: Links) -> Bool[np.ndarray, " pairs"]:
    """Whether each pair has an entity that some link has."""
    return np.isin(pairs[:, 0], links[:, 0]) | np.isin(pairs[:, 1], links[:, 1])


@dataclasses.dataclass(frozen=True, eq=False)
class Side:
    """One graph of a pair. All its facts are in `graph.train`."""

    graph: KnowledgeGraph
    attributes: Attributes
    images: Images | None = None

    def __len__(self) -> int:
        return self.graph.num_entities

    def coverage(self) -> dict[str, int]:
        """How many entities there are, and how many have each modality."""
        return {
            "entities": len(self),
            "with_facts": len(np.unique(self.graph.train[:, ::2])),
            "with_attributes": len(np.unique(self.attributes.entities)),
            "with_image": len(self.images or ()),
        }


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GraphPair:
    """Links are rows of a left and a right id. The seeds are `train` and `valid` together.

    `rejected` are pairs that are known to be two different entities.
    """

    left: Side
    right: Side
    train: Links
    valid: Links
    test: Links
    name: str = ""
    rejected: Links = dataclasses.field(default_factory=no_links)

    def __post_init__(self) -> None:
        for split in (*SPLITS, "rejected"):
            links = np.asarray(getattr(self, split), np.int32).reshape(-1, 2)
            if ((links < 0) | (links >= self.shape)).any():
                raise KgjaxError(f"{split} has a link with an id outside its graph.")
            object.__setattr__(self, split, links)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(self.split(split)):,} {split}" for split in SPLITS)
        rejections = f", {len(self.rejected):,} rejections" * bool(len(self.rejected))
        return "GraphPair({!r}: {:,} and {:,} entities; {} links{})".format(
            self.name, *self.shape, sizes, rejections
        )

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.left, self.right

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), len(self.right)

    @property
    def seeds(self) -> Links:
        return np.concatenate([self.train, self.valid])

    def split(self, name: str) -> Links:
        return getattr(self, name)

    def fingerprint(self) -> str:
        """A digest of the facts, values and links. What a method makes of pictures is its own."""
        digest = hashlib.sha256()
        for side in self.sides:
            attributes = side.attributes
            spelled = (
                attributes.vocabulary.labels.tolist(),
                attributes.texts[attributes.kinds == Kind.TEXT].tolist(),
            )
            digest.update(ascii([side.graph.fingerprint(), spelled]).encode())
            for array in (
                attributes.entities,
                attributes.names,
                attributes.kinds,
                attributes.values,
            ):
                digest.update(array.tobytes())
        digest.update(ascii([self.split(split).tolist() for split in SPLITS]).encode())
        digest.update(self.rejected.tobytes())
        return digest.hexdigest()


def linked_groups(links: Links, seed: int) -> Int[np.ndarray, " links"]:
    """Numbers the groups of links that share an entity, in a shuffled order.

    A group must stay in one split, since one of its links would give the others away.
    """
    if not len(links):
        return np.empty(0, int)
    from scipy.sparse import coo_array, csgraph

    left, right = links[:, 0], links[:, 0].max() + 1 + links[:, 1]
    joined = coo_array((np.ones(len(links)), (left, right)), (right.max() + 1,) * 2)
    components = csgraph.connected_components(joined, directed=False)[1]
    groups = np.unique(components[left], return_inverse=True)[1]
    return shuffled(int(groups.max()) + 1, seed)[groups]


def split_links(
    left: Side, right: Side, links: Links, plan: SplitPlan, name: str, rejected: Links | None = None
) -> GraphPair:
    """Takes the seeds out of the links, and the validation links out of the seeds."""
    links = np.unique(links, axis=0)
    turn, share = linked_groups(links, plan.seed), plan.seed_share
    seeds = max(share > 0, round((turn.max(initial=0) + 1) * share))
    train = max(share > 0, seeds - round(seeds * plan.valid_fraction))
    parts = links[turn < train], links[(turn >= train) & (turn < seeds)], links[turn >= seeds]
    if len(parts[2]):
        logger.info(
            "%d of the %d links are kept for the test. data.seed_fraction=1 learns from all.",
            *(len(parts[2]), len(links)),
        )
    return GraphPair(left, right, *parts, name, no_links() if rejected is None else rejected)
