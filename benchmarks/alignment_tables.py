"""The manual's tables of `kgjax align`, from the results that alignment.py keeps."""

import json

from common import RESULTS, markdown

_TOOLS = {"kgjax": "kgjax", "pyjedai": "pyJedAI", "splink": "Splink", "tfidf": "TF-IDF of titles"}


def _read(part: str) -> dict:
    return json.loads((RESULTS / "alignment" / part / "results.json").read_text())["measured"]


def _share(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def _quality(name: str, run: dict) -> dict[str, str]:
    return {
        "pair": name,
        "true pairs": f"{run['true_pairs']:,}",
        "F1": _share(run["f1"]),
        "F1, unseen half": _share(run["f1_unseen_half"]) if "f1_unseen_half" in run else "",
        "right of the sure": f"{run['sure_and_right']:,} of {run['sure']:,}",
        "right, expected": f"{run['expected_right']:,.0f}",
        "right, in fact": f"{run['right']:,}",
    }


def result_tables() -> dict[str, str]:
    runs = _read("quality") | {"a million made-up people a side": _read("million")}
    return {
        "two files": markdown(_quality(name, run) for name, run in runs.items()),
        "given links": markdown(
            {"links given": name} | {count: _share(run["f1"]) for count, run in by_count.items()}
            for name, by_count in _read("links").items()
        ),
    }


def speed_tables() -> dict[str, str]:
    def row(name: str, runs: dict) -> dict[str, str]:
        cells = {
            title: f"{runs[tool]['seconds']:.1f} s, F1 {_share(runs[tool]['f1'])}"
            for tool, title in _TOOLS.items()
        }
        ratio = min(runs[x]["seconds"] for x in ("pyjedai", "splink")) / runs["kgjax"]["seconds"]
        return {"pair": name} | cells | {"the faster peer's time": f"{ratio:.1f}×"}  # noqa: RUF001

    run = _read("million")
    million = {
        "records a side": "1,000,000",
        "CPU time": f"{run['cpu_seconds'] / 60:.1f} minutes",
        "peak memory": f"{run['peak_gigabytes']:.1f} GiB",
    }
    return {
        "two tables": markdown(row(name, runs) for name, runs in _read("peers").items()),
        "million": markdown([million]),
    }
