"""The tables of docs/results.md: which runs each shows, beside which published figures."""

import json
import statistics
from typing import NamedTuple

import numpy as np
from common import RESULTS, markdown

from kgjax.reproduction.papers import PAPERS
from kgjax.reproduction.runs import Job
from kgjax.reproduction.tables import Outcome, figure, filled, values_of

SEEDS = range(3)


class Row(NamedTuple):
    """`published` is for the table's first measure, or for the row's own."""

    preset: str
    published: str = ""
    # Why there is no run, if there is none.
    reason: str = "not yet run"


def outcomes_of(preset: str) -> list[Outcome]:
    found = []
    for job in (Job(preset, seed, RESULTS / "accuracy") for seed in SEEDS):
        if job.is_done:
            kept = job.folder / "ranks.npz"
            found.append(
                job.outcome()._replace(ranks=np.load(kept)["ranks"] if kept.exists() else None)
            )
    return found


def _time(runs: list[dict]) -> str:
    """Wall time means little beside other work, so such a run gives its CPU time if it can."""
    timed = [run for run in runs if run.get("seconds")]
    on_both = [run for run in timed if run["machine"]["cores"] > 1]
    if alone := [run["seconds"] for run in on_both if not run.get("shared_the_machine")]:
        return f"{statistics.median(alone):,.0f} s"
    if counted := [run["cpu_seconds"] for run in timed if "cpu_seconds" in run]:
        return f"{statistics.median(counted):,.0f} CPU s"
    return f"{timed[0]['seconds']:,.0f} s †" if timed else "not kept"


def table(measures: dict[str, str], *rows: Row) -> str:
    """The first measure is the one that is compared."""
    (title, main), *others = measures.items()
    lines = []
    for row in rows:
        runs = [outcome.results for outcome in outcomes_of(row.preset)]
        values = values_of(runs, main)
        line = {
            "preset": f"`{row.preset}`",
            title: figure(values, with_spread=True) or f"not measured: {row.reason}",
            "published": row.published,
        }
        line |= {name: figure(values_of(runs, key), with_spread=False) for name, key in others}
        if runs:
            epochs = statistics.mean(run["training"]["epochs"] for run in runs)
            line |= {"epochs": f"{epochs:,.0f}", "seeds": str(len(runs)), "time": _time(runs)}
        lines.append(line)
    return markdown(lines)


_RANKS = {"MRR": "test.mrr", "Hits@10": "test.hits@10"}
_HITS = {"Hits@10": "test.hits@10", "MR": "test.mr", "MRR": "test.mrr"}
_SAMPLED = {"Hits@10 of 50": "test_sampled.hits@10"}
_PAIRS = {"Hits@1": "test.hits@1", "Hits@10": "test.hits@10", "MRR": "test.mrr"}
_TOO_SLOW = "an epoch takes hours on two cores"
_SHARES = ("", ",data.seed_fraction=0.5", ",data.seed_fraction=0.8")


def _each(prefix: str, endings: list | tuple, *columns: list | tuple) -> list[Row]:
    return [
        Row(f"{prefix}{ending}", *cells) for ending, *cells in zip(endings, *columns, strict=True)
    ]


def _versions(prefix: str, *columns: list) -> list[Row]:
    return _each(prefix, ["-v1", "-v2", "-v3", "-v4"], *columns)


def _ablations(preset: str, *settings: str) -> list[Row]:
    return _each(preset, ["", *(f",{setting}" for setting in settings)])


def _kept(folder: str) -> dict[str, dict]:
    paths = sorted((RESULTS / folder).glob("*/results.json"))
    return {path.parent.name: json.loads(path.read_text()) for path in paths}


def _own_graphs() -> str:
    return markdown(
        {"graph": name, "queries": f"{run['queries']:,}"}
        | {model: figure([mrr], with_spread=False) for model, mrr in run["mrr"].items()}
        | {"time": _time([run])}
        for name, run in _kept("own_graphs").items()
    )


def _probabilities() -> str:
    def cell(thirds: list[dict]) -> str:
        marks = ("" if third["agrees"] else "**" for third in thirds)
        texts = (f"{third['stated']:,.0f} / {third['found']:,}" for third in thirds)
        return ", ".join(mark + text + mark for mark, text in zip(marks, texts, strict=True))

    return markdown(
        {"graph": name.partition("-")[2]} | {key: cell(rows) for key, rows in run["lists"].items()}
        for name, run in _kept("probabilities").items()
    )


def _papers() -> dict[str, str]:
    """The tables that `kgjax reproduce` prints."""
    return {
        f"{paper} {name}": markdown(filled(table, outcomes_of).to_dict("records"))
        for paper, tables in PAPERS.items()
        for name, table in tables.items()
    }


def tables() -> dict[str, str]:
    return _papers() | {
        "defaults": table(_RANKS, *_each("complex,data.name=", ["umls", "codex-s", "wn18rr"])),
        "blend": table(
            _RANKS | {"ComplEx's MRR": "embedding_test.mrr", "the rules'": "rules_test.mrr"},
            *_each("blend:", ["fb15k237", "wn18rr"], ["NBFNet .415", "NBFNet .551"]),
            *_each("blend:codex-", ["m", "s"], ["ComplEx .352", "ComplEx .473"]),
            Row("blend,data.name=codex-s"),
        ),
        "glance": table(
            {"MRR": "test.mrr"},
            *(Row(f"{name}:wn18rr") for name in ("complex", "rules", "blend")),
            *(Row(f"{name}:wn18rr-short") for name in ("nbfnet", "akd_kgc")),
            *(Row(f"{name}:fb15k237") for name in ("complex", "rules", "blend")),
        ),
        "own graphs": _own_graphs(),
        "probabilities": _probabilities(),
        "tuned": table(
            _HITS | {"accuracy": "test.accuracy"},
            *_each("transe_mtp:", ["wn18-tuned", "fb15k-tuned", "fb13-tuned"]),
        ),
        "complex": table(
            _RANKS | {"popularity's MRR": "baseline_test.mrr"},
            Row("complex:wn18rr", ".488"),
            Row("complex:fb15k237", ".388"),
            Row("complex:codex-s", ".473"),
            Row("complex:codex-m", ".352"),
            Row("complex:umls"),
            Row("rotate:wn18rr", ".477"),
            Row("rotate:fb15k237", ".337"),
            *_each("rotate:", ["codex-s", "codex-m", "umls"]),
            Row("conve:codex-s", ".444"),
        ),
        "rules": table(
            _RANKS | {"popularity's MRR": "baseline_test.mrr"},
            *_each(
                "rules:", ["wn18rr", "fb15k237", "codex-m", "codex-s"], [".498", ".348", ".324", ""]
            ),
        ),
        "nbfnet": table(
            _RANKS,
            Row("nbfnet:wn18rr", ".551"),
            *_each("nbfnet:", ["wn18rr-short", "fb15k237-short", "codex-m-short"]),
            Row("nbfnet:fb15k237", ".415", _TOO_SLOW),
            Row("nbfnet:codex-m", reason=_TOO_SLOW),
        ),
        "inductive": table(
            _SAMPLED | {"Hits@10 of all": "test.hits@10", "MRR": "test.mrr"},
            *_versions("nbfnet:wn18rr", [".948; .827", ".905; .799", ".893; .563", ".890; .702"]),
            *_versions("nbfnet:fb15k237", [".834", ".949", ".951", ".960"]),
        ),
        "matcher": table(
            _PAIRS | {"precision": "test_matching.precision", "recall": "test_matching.recall"},
            *_each("matcher:fb15k-db15k", (",data.seed_fraction=0", *_SHARES)),
            *_ablations(
                "matcher:fb15k-db15k",
                *(f"channels.{name}=false" for name in ("neighbours", "values", "profiles")),
            )[1:],
            *_each("matcher:fb15k-yago15k", (",data.seed_fraction=0", *_SHARES)),
            *_each("matcher:", ["dbp15k-zh-en", "dbp15k-zh-en,channels.names=true"]),
            Row("matcher:openmoji-emojione"),
        ),
    }
