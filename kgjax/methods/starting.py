"""Plans a run that starts from an earlier model's weights, on data that has changed."""

import dataclasses
import functools
import logging
import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from kgjax.configs import Method, Part, Rerun, Settings, counterparts, declaration, parts_of
from kgjax.data import SPLITS, KnowledgeGraph
from kgjax.data.known_texts import with_known_texts
from kgjax.data.splits.kept import changed_share, count_leaks, with_earlier_split
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator
from kgjax.methods import code_of
from kgjax.methods.planning import plan_training
from kgjax.storage.earlier_model import EarlierModel
from kgjax.training.plan import Plan
from kgjax.training.stage import OnePass

logger = logging.getLogger(__name__)

_EPOCHS, _RATE = "train.epochs", "train.learning_rate"
_SPLIT_KEYS = tuple(
    f"data.{key}"
    for key in ("split_seed", "split_by", "split_relations", "valid_fraction", "test_fraction")
)
# Even with no new fact, a run takes this share of its rate.
_LEAST_RATE = 0.05
# What was learned from validation facts is kept until the changes since then add up to this.
_MOST_DRIFT = 0.05


class Planned(NamedTuple):
    plan: Plan
    settings: Settings
    # The earlier thresholds and both kinds of probability, if they still hold.
    fitted: tuple | None = None


@dataclasses.dataclass(frozen=True)
class Start:
    """An earlier model to start from. `named` has the keys that the command gave."""

    earlier: EarlierModel
    named: Collection[str] = ()

    def with_split(self, graph: KnowledgeGraph, settings: Settings) -> KnowledgeGraph:
        """The data, split so that nothing that the earlier model trained on is held out."""
        earlier, trained = self.earlier, self.earlier.graph
        if earlier.is_final_fit and len(graph.valid) + len(graph.test):
            raise KgjaxError(
                f"The model in {earlier} was finally fitted on all its facts, and this run holds "
                "some out. Start from its whole work folder, which has the model before that, or "
                "set data.valid_fraction and data.test_fraction to 0."
            )
        graph = with_earlier_split(graph, trained, by_date=settings["data.split_by"] == "date")
        if leaks := count_leaks(graph, trained):
            raise KgjaxError(
                f"The model in {earlier} was trained on {leaks:,} of the facts that the data gives "
                "for validation or test. Move those to train, or train anew without --start_from."
            )
        sizes = (f"{len(graph.split(split)):,} {split}" for split in SPLITS)
        logger.info("Old facts keep their split, which gives %s.", ", ".join(sizes))
        if changed := [key for key in _SPLIT_KEYS if settings[key] != earlier.record.settings[key]]:
            logger.warning(
                "%s cannot take old facts out of train. To split anew, leave out --start_from.",
                " and ".join(changed),
            )
        return with_known_texts(graph, trained)

    def for_final_fit(self) -> "Start":
        """A fit on every fact builds on the earlier such fit, if there was one."""
        return Start(self.earlier.final or self.earlier, {*self.named, _EPOCHS})

    def plan_training(self, method: Method, settings: Settings, evaluator: Evaluator) -> Planned:
        """As `planning.plan_training`. Each part that can starts from its earlier weights."""
        graph, earlier, before = evaluator.graph, self.earlier, self.earlier.record.settings
        carried = [
            (part, old)
            for part, old in counterparts(method, declaration(before["method"]))
            if hasattr(code_of(part.method), "carry_over") and _descends(part.method)
        ]
        if not carried and method.name != before["method"]:
            raise KgjaxError(
                f"{earlier} is a model of {before['method']}, and has no weights that "
                f"{method.name} can start from. Leave out --config, or --start_from."
            )
        share = changed_share(graph, earlier.graph)
        shortened: Settings = {}
        for part, old in carried:
            in_full, short = self._schedules(method, part, settings, old.settings_in(before), share)
            settings, shortened = settings | in_full, shortened | short
        plan, planned = plan_training(method, settings | shortened, evaluator)
        logger.info("Starting from %s. %.1f%% of train has changed.", earlier, 100 * share)
        for part, old in carried:
            self._hand_over(part, old, _plan_of(part, plan), part.settings_in(planned), graph)

        # A later run that starts from this one must not shorten them twice.
        planned |= {key: settings[key] for key in shortened}
        trained = {part.method.name for part in parts_of(method) if _descends(part.method)}
        if trained == {part.method.name for part, _ in carried} and self._is_alike(settings, graph):
            return self._keeping_validated(method, Planned(plan, planned), graph, share)
        return Planned(plan, planned)

    def _schedules(
        self, method: Method, part: Part, settings: Settings, before: Settings, share: float
    ) -> tuple[Settings, Settings]:
        """A whole training's epochs, and this one's epochs and rate, unless the user chose them.

        The less has changed, the fewer and the smaller the steps. Adagrad and Adam begin with no
        memory of earlier gradients, so at the full rate they would undo what has been learned.
        """
        epochs, rate, in_full, short = part.key(_EPOCHS), part.key(_RATE), {}, {}
        # A rerun need not name again what it inherits, so there a change counts as naming.
        is_inherited = method.all_keys[epochs].rerun is Rerun.INHERITS
        if settings[epochs] == before[_EPOCHS] if is_inherited else epochs not in self.named:
            in_full[epochs] = before[_EPOCHS]
            short[epochs] = max(1, math.ceil(in_full[epochs] * min(1, 2 * share)))
        if settings[rate] == before[_RATE]:
            short[rate] = settings[rate] * max(_LEAST_RATE, math.sqrt(share))
        return in_full, short

    def _hand_over(
        self, part: Part, old: Part, plan: Plan | None, settings: Settings, graph: KnowledgeGraph
    ) -> None:
        # A member that is taken as it is has no stage.
        if plan is None or not plan.stages or isinstance(stage := plan.stages[-1], OnePass):
            return
        earlier = self.earlier
        self._check_fits(part, settings, old.settings_in(earlier.record.settings), graph)
        stage.first_weights = code_of(part.method).carry_over(
            part.method.to_config(settings),
            old.weights_in(earlier.model.weights),
            earlier.graph,
            graph,
        )
        logger.info(
            "%s goes on from its weights for up to %d epochs, at a rate of %.2g.",
            *(part.method.name, settings[_EPOCHS], settings[_RATE]),
        )

    def _check_fits(
        self, part: Part, settings: Settings, before: Settings, graph: KnowledgeGraph
    ) -> None:
        # Tables are carried over on the host, so the devices may share them in another way.
        keys = part.method.architecture_keys
        for key in (*keys, *part.method.options(before, keys)):
            if key != "train.shard_tables" and settings.get(key) != before.get(key):
                raise KgjaxError(
                    f"The weights in {self.earlier} have {part.key(key)}={before.get(key)!r}, not "
                    f"{settings.get(key)!r}. Keep that, or train anew without --start_from."
                )
        is_inductive = code_of(part.method).is_inductive(part.method.to_config(settings))
        for kind in ("relations",) if is_inductive else ("relations", "entities"):
            if (getattr(self.earlier.graph, kind).ids_of(getattr(graph, kind)) < 0).all():
                raise KgjaxError(
                    f"The data has none of the {kind} of {self.earlier}, so there is nothing to "
                    "start from. Labels must stay the same from run to run."
                )

    def _is_alike(self, settings: Settings, graph: KnowledgeGraph) -> bool:
        """Whether the members will score much as they did, on the same kind of graph."""
        method, trained = declaration(settings["method"]), self.earlier.graph
        paths = [part.key(x.path_key) for part in parts_of(method) for x in part.method.members]
        has_texts = [
            (each.entities.names is None, each.entity_types is None) for each in (graph, trained)
        ]
        return (
            _EPOCHS not in self.named
            # A user's code may have changed since.
            and self.earlier.model.witness is None
            and not any(settings[key] for key in paths)
            and all(
                value == self.earlier.record.settings.get(key)
                for key, value in settings.items()
                if method.key(key, value).rerun is Rerun.INHERITS
            )
            and np.array_equal(graph.relations.labels, trained.relations.labels)
            and has_texts[0] == has_texts[1]
        )

    def _keeping_validated(
        self, method: Method, planned: Planned, graph: KnowledgeGraph, share: float
    ) -> Planned:
        """Takes over what was learned from validation facts, such as a ranker, if it still fits."""
        earlier, keep = self.earlier, getattr(code_of(method), "keep_validated", None)
        # It has learned from those facts, so they cannot test it.
        if keep is None or count_leaks(graph, earlier.graph, "valid"):
            return planned
        kept = keep(earlier.model.weights, earlier.graph, graph)
        drift = max(share, changed_share(graph, earlier.graph, "valid"))
        drift += max(float(weights.get("drift", 0)) for weights in kept.values())
        if drift > _MOST_DRIFT:
            return planned
        logger.info(
            "Keeping the %s, thresholds and probabilities: %.1f%% has changed since their fit.",
            *(", ".join(kept), 100 * drift),
        )

        def as_it_was(name: str, _: object) -> PyTree:
            return {name: kept[name] | {"drift": np.array(drift, np.float32)}}

        stages = [
            OnePass(x.name, functools.partial(as_it_was, x.name)) if x.name in kept else x
            for x in planned.plan.stages
        ]
        fitted = earlier.model.thresholds, earlier.model.calibration, earlier.model.chances
        return Planned(dataclasses.replace(planned.plan, stages=stages), planned.settings, fitted)


def _descends(method: Method) -> bool:
    """Whether it takes steps itself. A member that leads it does not count."""
    return _RATE in method.keys


def _plan_of(part: Part, plan: Plan | None) -> Plan | None:
    """None inside a member that is taken as it is."""
    for name in part.names:
        plan = plan and plan.members.get(name)
    return plan
