"""Compiles a run for a card that is not there, and says whether it would fit."""

import functools
import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from kgjax.configs import Part, Settings, declaration
from kgjax.data import GraphPair, KnowledgeGraph
from kgjax.experiment import set_up
from kgjax.runtime.cards import Card
from kgjax.runtime.programs import written_bytes
from kgjax.training.forecast import resident_bytes
from kgjax.training.plan import Plan
from kgjax.training.stage import Earlier, OnePass, Stage

logger = logging.getLogger(__name__)


class Sizes(NamedTuple):
    """`state_bytes` is what stays on the card: the state, the best weights and the batches."""

    program: str
    state_bytes: int = 0
    scratch_bytes: int = 0
    written_bytes: int = 0
    fits: bool = True


class _Placed(NamedTuple):
    part: Part
    stage: Stage | OnePass

    @property
    def name(self) -> str:
        """Its member's name, or else its own; or both where a member has several stages."""
        is_plain = self.part.names and self.stage.name == self.part.method.name
        return "/".join([*self.part.names, *[self.stage.name] * (not is_plain)])


def dry_run(settings: Settings, data: KnowledgeGraph | GraphPair, card: Card) -> pd.DataFrame:
    """A row for each stage's step and for its ranking, in the order of training."""
    rows = []
    for placed in _stages(settings, data, card):
        logger.info("Compiling %s.", placed.name)
        for sizes in _measured(placed.stage, card):
            advice = "" if sizes.fits else _advice(placed, sizes, settings, data, card)
            rows.append({"stage": placed.name, **sizes._asdict(), "advice": advice})
    return pd.DataFrame(rows)


def _stages(settings: Settings, data: KnowledgeGraph | GraphPair, card: Card) -> Iterator[_Placed]:
    plan = set_up(settings, data, card.hardware).plan
    return _started(plan, Part(declaration(settings["method"])))


def _started(plan: Plan, part: Part) -> Generator[_Placed, None, Callable[[], PyTree]]:
    """Yields each stage, started on zeros in place of what earlier ones would have trained.

    It returns a function that gives the plan's own such weights. Few stages ask for them.
    """
    makers: dict[str, Callable[[], PyTree]] = {}
    for member in part.method.members:
        inner = Part(member.method, (*part.path, member))
        makers[member.name] = yield from _started(plan.members[member.name], inner)

    def earlier(names: Iterable[str]) -> Earlier:
        weights = {name: makers[name]() for name in names}
        return Earlier(weights, lambda name: plan.members[name].build_scorer(weights[name]))

    def weights_of(stage: Stage | OnePass, before: list[str]) -> PyTree:
        if isinstance(stage, OnePass):
            return stage.fit(earlier(before))
        return _zeros(stage.weights(_state(stage)))

    for stage in plan.stages:
        if not isinstance(stage, OnePass):
            stage.start(earlier(makers))
        yield _Placed(part, stage)
        makers[stage.name] = functools.cache(functools.partial(weights_of, stage, list(makers)))
    if not plan.stages:
        return lambda: plan.adopted
    return lambda: makers[plan.stages[-1].name]() | earlier(plan.members).weights


def _measured(stage: Stage | OnePass, card: Card) -> Iterator[Sizes]:
    if isinstance(stage, OnePass) or stage.steps is None:
        yield Sizes("on the host")
        return
    state, batch = _on(card, (_state(stage), stage.batch(0, 0).arrays))
    held = sum(resident_bytes(stage, state, batch))
    yield _sizes("training step", stage.lower(state, batch), held, card)
    if program := stage.ranking(_zeros(stage.weights(state))):
        arguments = _on(card, program.args)
        yield _sizes("ranking", program.func.lower(*arguments), held, card)  # type: ignore[attr-defined]


def _sizes(name: str, lowered: Any, held: int, card: Card) -> Sizes:
    program = lowered.compile(compiler_options=card.options)
    usage = program.memory_analysis()
    scratch = usage.temp_size_in_bytes + usage.output_size_in_bytes - usage.alias_size_in_bytes
    fits = held + scratch <= (card.hardware.device_bytes or 0)
    return Sizes(name, held, scratch, written_bytes(program.as_text()), fits)


def _advice(
    placed: _Placed, sizes: Sizes, settings: Settings, data: KnowledgeGraph | GraphPair, card: Card
) -> str:
    """Halves the batch until the step fits."""
    stage = placed.stage
    assert not isinstance(stage, OnePass)
    key, state = placed.part.key(stage.batch_key), _on(card, _state(stage))
    has_room = resident_bytes(stage, state, None)[0] < (card.hardware.device_bytes or 0)
    size = settings.get(key, 0) * (has_room and sizes.program != "ranking")
    while size := size // 2:
        smaller = (x for x in _stages(settings | {key: size}, data, card) if x.name == placed.name)
        if next(_measured(next(smaller).stage, card)).fits:
            return f"It fits with --config.{key}={size}."
    return stage.to_shrink_state


def _state(stage: Stage) -> PyTree:
    return jax.eval_shape(lambda: stage.init(jax.random.key(0)))


def _zeros(shapes: PyTree) -> PyTree:
    """They take no memory until they are read."""
    return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)


def _on(card: Card, arrays: PyTree) -> PyTree:
    def abstract(leaf: Any) -> Any:
        if not hasattr(leaf, "shape"):
            return leaf
        dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jax.ShapeDtypeStruct(leaf.shape, dtype, sharding=card.sharding)

    return jax.tree.map(abstract, arrays)
