"""Runs a paper's tables, and puts ours beside the published figures."""

import dataclasses
import functools
import logging
import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from kgjax import api
from kgjax.data import GraphPair
from kgjax.errors import KgjaxError
from kgjax.reports.page import Section, render_sections
from kgjax.reproduction.papers import PAPERS, TEACHER_MINUTES
from kgjax.reproduction.runs import Job
from kgjax.reproduction.tables import Outcome, Row, Table, filled
from kgjax.runtime.hardware import Hardware
from kgjax.runtime.remote import is_remote
from kgjax.storage.files import local_path
from kgjax.storage.outputs import write_text

logger = logging.getLogger(__name__)

REPORT = "reproduction.html"


@dataclasses.dataclass(frozen=True)
class Reproduction:
    """
    Attributes:
      tables: by name. A cell has our figure, and the published one in brackets.
      captions: what each table shows.
      skipped: why each run that cannot be made here cannot.
      minutes: about how long the runs that were still to be made take on two CPU cores.
    """

    tables: dict[str, pd.DataFrame]
    captions: dict[str, str]
    skipped: dict[str, str]
    minutes: float


def reproduce(
    paper: str,
    table: str | None = None,
    *,
    workdir: str | os.PathLike,
    seeds: int = 1,
    train: bool = True,
) -> Reproduction:
    """Trains every row of a paper's tables that is not yet done. The same call resumes.

    Args:
      paper: `transe_mtp`, `akd_kgc` or `ermf`.
      table: one of its tables; by default all.
      workdir: holds a work folder for each run, and `reproduction.html`.
      seeds: how many runs each row is the mean of.
      train: False only says what is left to do, and shows what is done.
    """
    tables = _chosen(paper, table)
    if is_remote(workdir):
        raise KgjaxError("reproduce needs a local work folder, since its runs share files.")
    if seeds < 1:
        raise KgjaxError(f"seeds must be at least 1: {seeds}.")
    parent, rows = local_path(workdir), {x.run: x for each in tables.values() for x in each.rows}
    jobs = {run: [Job(run, seed, parent) for seed in range(seeds)] for run in rows}
    undone = [job for each in jobs.values() for job in each if not job.is_done]
    skipped = _obstacles([rows[job.run] for job in undone])
    waiting = _with_teachers([job for job in undone if job.run not in skipped], rows)
    for run, reason in skipped.items():
        logger.warning("%s cannot run: %s", run, reason)
    minutes = sum(waiting.values())
    logger.info("%d runs to make: about %s on two CPU cores.", len(waiting), _duration(minutes))

    def outcomes_of(run: str) -> list[Outcome]:
        return [job.outcome() for job in jobs[run] if job.is_done]

    def show() -> Reproduction:
        cells = {name: filled(each, outcomes_of) for name, each in tables.items()}
        found = Reproduction(
            cells, {name: x.caption for name, x in tables.items()}, skipped, minutes
        )
        write_text(parent / REPORT, _page(paper, found))
        return found

    parent.mkdir(parents=True, exist_ok=True)
    for number, job in enumerate(waiting if train else ()):
        show()
        logger.info("Run %d of %d: %s", number + 1, len(waiting), job.folder.name)
        job.reuse_earlier_work()
        api.train(job.config, workdir=job.folder, overrides=job.overrides)
    return show()


def _chosen(paper: str, table: str | None) -> Mapping[str, Table]:
    if paper not in PAPERS:
        raise KgjaxError(f"The paper is {paper!r}. Choose from {', '.join(PAPERS)}.")
    if table and table not in PAPERS[paper]:
        raise KgjaxError(f"{paper} has no table {table!r}. Choose from {', '.join(PAPERS[paper])}.")
    return {table: PAPERS[paper][table]} if table else PAPERS[paper]


def _with_teachers(jobs: list[Job], rows: Mapping[str, Row]) -> dict[Job, float]:
    """Each job's minutes, after those of a teacher that it is the first to need."""
    found: dict[Job, float] = {}
    for job in jobs:
        if (teacher := job.teacher) and not teacher.is_done:
            found.setdefault(teacher, TEACHER_MINUTES[teacher.run])
        found.setdefault(job, rows[job.run].minutes)
    return found


def _obstacles(rows: list[Row]) -> dict[str, str]:
    """Why each of the rows that cannot run here cannot."""

    @functools.cache
    def lacks(data_name: str) -> str:
        try:
            data = api.load_data(data_name)
        except KgjaxError as error:
            return str(error)
        return "images" * (isinstance(data, GraphPair) and not all(x.images for x in data.sides))

    found, has_accelerator = {}, Hardware.detect().is_accelerator
    for row in rows:
        name = Job(row.run, 0, Path()).settings["data.name"]
        if row.needs == "an accelerator" and not has_accelerator:
            found[row.run] = "It needs an accelerator, and would take a CPU days."
        elif row.needs == lacks(name) == "images":
            found[row.run] = f"It needs images, and this copy of {name} has none."
        elif lacks(name) not in ("", "images"):
            found[row.run] = lacks(name)
    return found


def _duration(minutes: float) -> str:
    return f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"


def _page(paper: str, found: Reproduction) -> str:
    sections = [Section(name, found.captions[name], table=x) for name, x in found.tables.items()]
    if found.skipped:
        reasons = pd.DataFrame(found.skipped.items(), columns=["run", "why"])
        sections.append(Section("What cannot run here", table=reasons))
    return render_sections(f"{paper}, reproduced", "Published figures are in brackets.", sections)
