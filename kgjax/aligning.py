"""Aligning two files in one call, and again once a person has reviewed some pairs."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from kgjax.config import DEFAULT_PAIR_CONFIG, ConfigSource, to_config
from kgjax.configs import ALIGNMENT, declaration, nest
from kgjax.data import GraphPair, Side
from kgjax.data.formats.links import Verdicts, no_verdicts, overruled, read_links
from kgjax.data.formats.reading import Reading
from kgjax.data.formats.sides import read_side
from kgjax.data.formats.tables import Source
from kgjax.data.pairs import SIDES, are_linked, no_links, split_links
from kgjax.data.splits.plan import SplitPlan
from kgjax.errors import KgjaxError
from kgjax.inference import Aligner
from kgjax.inference.options import check_probability
from kgjax.methods import matcher
from kgjax.reruns import requested_run
from kgjax.runtime.caches import enable_compile_cache, ensure_scratch
from kgjax.runtime.hardware import Hardware
from kgjax.storage.model_folder import MANIFEST, SavedModel, read_model
from kgjax.storage.protection import record_sources
from kgjax.storage.run_record import RunRecord
from kgjax.storage.workdir import Workdir

logger = logging.getLogger(__name__)


def align(
    left: Source | None = None,
    right: Source | None = None,
    links: Source | None = None,
    *,
    min_probability: float = 0.5,
    **options: Any,
) -> pd.DataFrame:
    """The entities of two tables, files of triples or RDF files that are the same, surest first.

    Args:
      left: a DataFrame, or a file of records, triples or RDF.
      right: likewise.
      links: known pairs, or a filled review.
      min_probability: leaves out the less likely pairs.
      **options: those of `fit_aligner`.

    Examples:
      >>> left = pd.DataFrame({"title": ["Alien", "The Third Man", "Heat"]})
      >>> right = pd.DataFrame({"film": ["Third Man, The", "Vertigo", "ALIEN"]})
      >>> sorted(align(left, right)[["left_name", "right_name"]].to_numpy().tolist())
      [['Alien', 'ALIEN'], ['The Third Man', 'Third Man, The']]
    """
    check_probability(min_probability)
    return fit_aligner(left, right, links, **options).align(min_probability)


def fit_aligner(
    left: Source | None = None,
    right: Source | None = None,
    links: Source | None = None,
    *,
    workdir: str | os.PathLike | None = None,
    config: ConfigSource | None = None,
    overrides: Mapping[str, Any] | None = None,
    left_id: str = "",
    right_id: str = "",
) -> Aligner:
    """Aligns two files or DataFrames, and returns the model that holds the result.

    Args:
      left: a table of records, a file of triples, RDF or a side's folder.
      right: likewise. With neither, they are those that `workdir` holds.
      links: pairs that are the same, or with a column of yes and no, also pairs that are not.
        They add to those that `workdir` holds, and overrule them.
      workdir: keeps the model and a report. Without it nothing is written.
      config: `matcher`, which is the default, or `ermf`; see `train`.
      overrides: values for config keys.
      left_id: the column that identifies a record, if not the usual one.
      right_id: likewise.

    Examples:
      >>> films = fit_aligner(pd.Series(["Alien", "Heat"]), pd.Series(["ALIEN"]))
      >>> films.counts()["matches"]["found"]
      1
    """
    if (left is None) != (right is None) or (left is None and workdir is None):
        raise KgjaxError("Give both --left and --right, or a --workdir that holds a pair.")
    if left is None and (left_id or right_id):
        raise KgjaxError("--left_id and --right_id say how to read --left and --right. Give those.")
    left, right = (
        x.to_frame(x.name or "name") if isinstance(x, pd.Series) else x for x in (left, right)
    )
    folder = None if workdir is None else Workdir(workdir)
    earlier = folder.earlier_run() if folder else None
    run = requested_run(config or None, overrides or {}, earlier, DEFAULT_PAIR_CONFIG)
    if declaration(method := run.settings["method"]).task is not ALIGNMENT:
        raise KgjaxError(f"{method} completes one graph. Aligning needs matcher or ermf.")
    has_model = folder and (left is None or (folder.model / MANIFEST).exists())
    saved = read_model(folder.path).graph if folder and has_model else None
    assert saved is None or isinstance(saved, GraphPair)
    pair = _pair_of((left, right), (left_id, right_id), links, saved, run)
    enable_compile_cache()
    if folder is None:
        return _in_memory(run, pair)
    ensure_scratch(folder.path)
    # Only training needs Orbax, which is slow to import.
    from kgjax.experiment import train_and_evaluate

    has_new_links = saved is not None and _are_same(saved.sides, pair.sides)
    done = train_and_evaluate(run, pair, folder, Hardware.detect(), may_refit=has_new_links)
    if not folder.is_mirrored:
        record_sources(folder.path, [left, right, links])
    logger.info("The report is %s/report.html.", done.workdir)
    return done.model


def _pair_of(
    sources: tuple[Source | None, Source | None],
    id_columns: tuple[str, str],
    links: Source | None,
    saved: GraphPair | None,
    run: RunRecord,
) -> GraphPair:
    data = to_config(run.settings).data
    reading = Reading(data.columns, relation=data.relation, where=data.where, ids=data.ids)
    plan = SplitPlan(data.split_seed, data.valid_fraction, 0, data.seed_fraction)
    if saved and sources[0] is None:
        if saved.left.images:
            raise KgjaxError(
                "A model keeps no pictures. To refit this one, give its two folders again as "
                "--left and --right."
            )
        (left, right), name = saved.sides, saved.name
    else:
        left, right = map(read_side, sources, SIDES, [reading] * 2, id_columns)
        name = " and ".join(
            side if isinstance(source, pd.DataFrame) else PurePath(str(source)).name
            for source, side in zip(sources, SIDES, strict=True)
        )
    given = no_verdicts() if links is None else read_links(links, left, right)
    if saved and _are_same(saved.sides, (left, right)):
        return _with_verdicts(dataclasses.replace(saved, left=left, right=right), given, plan)
    return split_links(left, right, given.matches, plan, name, given.rejected)


def _with_verdicts(pair: GraphPair, given: Verdicts, plan: SplitPlan) -> GraphPair:
    """What a person decides is learned from, even where other links are kept for a test."""
    held = Verdicts(np.unique(pair.seeds, axis=0), pair.rejected)
    if len(held.matches) + len(held.rejected):
        logger.info("The work folder holds %d links and %d rejections.", *map(len, held))
    now = overruled(held, given)
    if all(map(np.array_equal, held, now)):
        return pair
    plan = dataclasses.replace(plan, seed_fraction=1)
    found = split_links(*pair.sides, now.matches, plan, pair.name, now.rejected)
    test = pair.test[~are_linked(pair.test, np.concatenate(given))]
    return dataclasses.replace(found, test=test)


def _are_same(first: tuple[Side, Side], second: tuple[Side, Side]) -> bool:
    unlinked = (GraphPair(*sides, no_links(), no_links(), no_links()) for sides in (first, second))
    return first == second or len({pair.fingerprint() for pair in unlinked}) == 1


def _in_memory(run: RunRecord, pair: GraphPair) -> Aligner:
    if run.settings["method"] != DEFAULT_PAIR_CONFIG:
        raise KgjaxError(f"{run.settings['method']} trains for a while, so it needs a --workdir.")
    config, hardware = to_config(run.settings), Hardware.detect()
    pair = matcher.prepare(config, pair, hardware)
    model = Aligner(SavedModel(nest(run.settings), matcher.match(config, pair, hardware), pair))
    logger.info("%s", model.summary())
    return model
