"""The tables of docs/results.md: which runs each shows, beside which published figures."""

import json
import statistics
from typing import NamedTuple

from common import RESULTS, markdown, run_name

SEEDS = range(3)


class Row(NamedTuple):
    """`published` and `target` are for the table's first measure, or for the row's own."""

    preset: str
    published: str = ""
    target: float | None = None
    # Why there is no run, if there is none.
    reason: str = "not yet run"


def runs_of(preset: str) -> list[dict]:
    paths = (RESULTS / "accuracy" / run_name(preset, seed) / "results.json" for seed in SEEDS)
    return [json.loads(path.read_text()) for path in paths if path.exists()]


def values_of(runs: list[dict], measure: str) -> list[float]:
    protocol, metric = measure.split(".")
    return [run[protocol][metric] for run in runs if protocol in run]


def _figure(values: list[float], *, with_spread: bool) -> str:
    if not values:
        return ""
    if (mean := statistics.mean(values)) > 1:
        return f"{mean:.0f}"
    spread = f" ± {statistics.stdev(values):.3f}" if with_spread and len(values) > 1 else ""
    return f"{mean:.3f}{spread}".replace("0.", ".")


def _verdict(values: list[float], target: float | None) -> str:
    if target is None:
        return ""
    verdict = (
        " met" if values and statistics.mean(values) >= target else " **missed**" * bool(values)
    )
    return f"{target:.3f}".lstrip("0") + verdict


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
        runs = runs_of(row.preset)
        values = values_of(runs, main)
        line = {
            "preset": f"`{row.preset}`",
            title: _figure(values, with_spread=True) or f"not measured: {row.reason}",
            "published": row.published,
            "target": _verdict(values, row.target),
        }
        line |= {name: _figure(values_of(runs, key), with_spread=False) for name, key in others}
        if runs:
            epochs = statistics.mean(run["training"]["epochs"] for run in runs)
            line |= {"epochs": f"{epochs:,.0f}", "seeds": str(len(runs)), "time": _time(runs)}
        lines.append(line)
    return markdown(lines)


_RANKS = {"MRR": "test.mrr", "Hits@10": "test.hits@10"}
_HITS = {"Hits@10": "test.hits@10", "MR": "test.mr", "MRR": "test.mrr"}
_SAMPLED = {"Hits@10 of 50": "test_sampled.hits@10"}
_TAUGHT = {"MRR": "test.mrr", "teacher's": "teacher_test.mrr", "Hits@10": "test.hits@10"}
_PAIRS = {"Hits@1": "test.hits@1", "Hits@10": "test.hits@10", "MRR": "test.mrr"}
_AMONG_LINKS = {name: key.replace("test", "test_paper") for name, key in _PAIRS.items()}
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
        | {model: _figure([mrr], with_spread=False) for model, mrr in run["mrr"].items()}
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


def tables() -> dict[str, str]:
    return {
        "defaults": table(_RANKS, *_each("complex,data.name=", ["umls", "codex-s", "wn18rr"])),
        "blend": table(
            _RANKS | {"ComplEx's MRR": "embedding_test.mrr", "the rules'": "rules_test.mrr"},
            *_each("blend:", ["fb15k237", "wn18rr"], ["NBFNet .415", "NBFNet .551"]),
            *_each("blend:codex-", ["m", "s"], ["ComplEx .352", "ComplEx .473"]),
            Row("blend,data.name=codex-s"),
        ),
        "own graphs": _own_graphs(),
        "probabilities": _probabilities(),
        "translation": table(
            _HITS | {"raw Hits@10": "test_raw.hits@10"},
            Row("transe_mtp:wn18", ".873, MR 226", 0.873),
            Row("transe:wn18", ".892, MR 251"),
            Row("transh:wn18", ".823, MR 388"),
            Row("transe_mtp:wn18-tuned", "", 0.94),
            Row("transe_mtp:fb15k", ".786, MR 83", 0.786),
            Row("transe:fb15k", ".471, MR 125"),
            Row("transh:fb15k", ".585, MR 84"),
            Row("transe_mtp:fb15k-tuned", "", 0.85),
        ),
        "classification": table(
            {"accuracy": "test.accuracy"},
            Row("transe_mtp:wn11", ".817", 0.817),
            Row("transe:wn11", ".759"),
            Row("transh:wn11", ".777"),
            Row("transe_mtp:fb13", ".8486", 0.8486),
            Row("transe_mtp:fb13-tuned", ".8486", 0.8486),
            Row("transe:fb13", ".815"),
            Row("transh:fb13", ".833"),
            Row("transe_mtp:fb15k", ".842", 0.842),
            Row("transe:fb15k", ".773"),
            Row("transh:fb15k", ".742"),
        ),
        "complex": table(
            _RANKS | {"popularity's MRR": "baseline_test.mrr"},
            Row("complex:wn18rr", ".488", 0.44),
            Row("complex:fb15k237", ".388", 0.35),
            Row("complex:codex-s", ".473", 0.45),
            Row("complex:codex-m", ".352", 0.32),
            Row("complex:umls"),
            Row("rotate:wn18rr", ".477", 0.44),
            Row("rotate:fb15k237", ".337", 0.30),
            *_each("rotate:", ["codex-s", "codex-m", "umls"]),
        ),
        "rules": table(
            _RANKS | {"popularity's MRR": "baseline_test.mrr"},
            *_each(
                "rules:", ["wn18rr", "fb15k237", "codex-m", "codex-s"], [".498", ".348", ".324", ""]
            ),
        ),
        "nbfnet": table(
            _RANKS,
            Row("nbfnet:wn18rr", ".551", 0.54),
            Row("nbfnet:fb15k237", ".415", 0.39, _TOO_SLOW),
            Row("nbfnet:codex-m", reason=_TOO_SLOW),
        ),
        "inductive": table(
            _SAMPLED | {"Hits@10 of all": "test.hits@10", "MRR": "test.mrr"},
            *_versions("nbfnet:wn18rr", [".948; .827", ".905; .799", ".893; .563", ".890; .702"]),
            *_versions(
                "nbfnet:fb15k237", [".834", ".949", ".951", ".960"], [0.819, 0.934, 0.936, 0.945]
            ),
        ),
        "akd": table(
            _TAUGHT | _SAMPLED,
            Row("akd_kgc:wn18rr", "", 0.60),
            *_versions("akd_kgc:wn18rr"),
            *_versions("akd_kgc:fb15k237"),
            Row("akd_kgc:fb15k237", reason="it needs a teacher"),
            Row("akd_kgc:codex-m", reason="it needs a teacher"),
            Row("akd_kgc:wn18rr-paper", reason=_TOO_SLOW),
        ),
        "akd ablations": table(
            {"MRR": "test.mrr", "validation MRR": "valid.mrr"},
            *_ablations(
                "akd_kgc:wn18rr-v1",
                "student.description=false",
                "student.path=false,loss.distill=false",
                "student.path=false",
                "loss.distill=false",
                *(f"loss.tau={tau}" for tau in ("0.01", "1", "10", "1e10")),
            ),
        ),
        "ermf": table(
            _AMONG_LINKS | {"Hits@1 among all": "test.hits@1"},
            *_each("ermf:fb15k-db15k", _SHARES, [".452", ".635", ".797"], [0.35, 0.55, 0.72]),
            *_each("ermf:fb15k-yago15k", _SHARES, [".412", ".581", ".732"], [0.30, 0.50, 0.66]),
            Row("ermf:fb15k-db15k-paper,train.epochs=100", ".452"),
            Row("ermf:dbp15k-zh-en"),
        ),
        "ermf ablations": table(
            _PAIRS,
            *_ablations(
                "ermf:fb15k-db15k",
                *(f"model.{part}=false" for part in ("structure", "relations", "attributes")),
                *(
                    f"fusion.{x}=false"
                    for x in ("soft_attention", "cross_attention", "multi_layer")
                ),
                "negatives.guided=false",
            ),
            *_ablations("ermf:openmoji-emojione", "model.images=false", "negatives.guided=false"),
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
