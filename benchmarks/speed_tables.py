"""The tables of docs/speed.md, from the results that the other scripts keep."""

import json
from collections.abc import Iterator

from commands import SIZES, WORK
from common import RESULTS, markdown

# Each row's name and its epochs, which for the last are as many as it took.
_ACCELERATOR_WORK = {
    "nbfnet-wn18rr": ("NBFNet's epoch, WN18RR", 1),
    "nbfnet-fb15k237": ("NBFNet's epoch, FB15k-237", 1),
    "transe_mtp": ("TransE-MTP's 1,000 epochs, FB15K", 1000),
    "ermf": ("ERMF's 1,000 epochs, FB15K-DB15K", 1000),
    "transe-to-accuracy": ("the tuned TransE-MTP to MRR .67, FB15K", None),
}


def _times(states: dict) -> str:
    """Cold, and then warm."""
    seconds = (cost["seconds"] for cost in states.values())
    return " / ".join(f"{x:.{0 if x >= 10 else 1 if x >= 1 else 2}f}" for x in seconds)


def _peak(states: dict) -> str:
    return f"{max(cost['peak_gigabytes'] for cost in states.values()):.1f} GiB"


def _command(states: dict, cores: int) -> str:
    last = [*states.values()][-1]
    return (
        f"{_times(states)}<br>{_peak(states)}, {last['cpu_seconds'] / last['seconds'] / cores:.0%}"
    )


def _read(name: str, size: str) -> dict:
    path = RESULTS / f"commands/{name}-{size}/results.json"
    return json.loads(path.read_text()) if path.exists() else {}


def _beside_the_peer(size: str) -> Iterator[dict[str, str]]:
    peer = _read("peer", size)
    for method, commands in peer.get("pykeen", {}).items():
        for name, theirs in commands.items():
            ours = _read(method, size)["commands"][name]["warm"]
            yield {
                "command": f"`{name}`" + f", `{method}`" * (name != "inspect") + f", {size}",
                "kgjax": f"{ours['seconds']:.1f} s, {ours['peak_gigabytes']:.1f} GiB",
                "PyKEEN": f"{theirs['seconds']:.1f} s, {theirs['peak_gigabytes']:.1f} GiB",
                "ratio": f"{theirs['seconds'] / ours['seconds']:.1f}×",  # noqa: RUF001
                "floor's share": f"{peer['floor']['seconds'] / ours['seconds']:.0%}"
                * (name != "inspect"),
            }


def _cost(run: dict) -> str:
    return f"{run['seconds']:,.{run['seconds'] < 10:d}f} s, {run['peak_gigabytes']:.1f} GiB"


def _by_default() -> Iterator[dict[str, str]]:
    kept = {x.parent.name: json.loads(x.read_text()) for x in RESULTS.glob("defaults/*/*.json")}

    def trained(work: str, run: dict) -> dict[str, str]:
        epochs, mrr = f"{run['training']['epochs']:.0f}", f"{run['test']['mrr']:.3f}".lstrip("0")
        return {"work": work, "time": _cost(run), "epochs": epochs, "test MRR": mrr}

    if run := kept.get("large"):
        yield trained("`train` on the large graph", run["train"]) | {"test MRR": ""}
        yield {"work": "`predict` on it", "time": _cost(run["predict"])}
        yield {"work": "each further query in Python", "time": f"{run['query_seconds']:.3f} s"}
    if run := kept.get("start_from"):
        yield trained("`train` on Hetionet's sample", run["anew"])
        yield trained("the same with `--start_from` a run on 99% of it", run["started"])
    if run := kept.get("time_to_accuracy"):
        yield trained("`train --config=rules` on FB15k-237", run["kgjax"])
        seconds, mrr = run["pykeen"]["seconds"], f"{run['pykeen']['mrr']:.3f}".lstrip("0")
        yield {"work": "PyKEEN's TuckER, stopped", "time": f"{seconds:.0f} s", "test MRR": mrr}


def _compiled() -> Iterator[dict[str, str]]:
    for path in sorted(RESULTS.glob("compiled/*/results.json")):
        run = json.loads(path.read_text())
        for step in run["programs"]:
            yield {
                "preset": f"`{run['preset']}`",
                "card": run["card"].upper(),
                "program": f"{step['stage']}, {step['program']}",
                "state": f"{step['state_bytes'] / 2**30:.2f} GiB",
                "scratch": f"{step['scratch_bytes'] / 2**30:.2f} GiB",
                "written": f"{step['written_bytes'] / 1e9:.2f} GB",
                "fits": "yes" if step["fits"] else "no",
            }


def _host_work() -> Iterator[dict[str, str]]:
    for preset, step in json.loads((RESULTS / "host_work/results.json").read_text())[
        "steps"
    ].items():
        yield {
            "one step of": f"`{preset}`",
            "one thread's time": f"{step['milliseconds']:.3g} ms",
            "sent": f"{step['bytes'] / 1e6:.2f} MB",
        }


def _on_an_accelerator() -> Iterator[dict[str, str]]:
    for name, (work, epochs) in _ACCELERATOR_WORK.items():
        path = RESULTS / f"accelerator/{name}/results.json"
        if not path.exists():
            yield {"work": work, "kgjax": "not measured"}
            continue
        run = json.loads(path.read_text())
        seconds = (epochs or run["epochs"]) * run["epoch_seconds"]
        row = {"work": work, "kgjax": f"{seconds:,.1f} s", "card": run["machine"]["device"]}
        row["compilation"] = f"{run['compile_seconds']:.0f} s"
        if "waiting_share" in run:
            row["waiting for the host"] = f"{run['waiting_share']:.0%}"
        if peer := run.get("peer_epoch_seconds_by_batch"):
            best = epochs * min(peer.values())
            row |= {"peer": f"{best:,.0f} s", "ratio": f"{best / seconds:.1f}×"}  # noqa: RUF001
        yield row


def tables() -> dict[str, str]:
    found = {}
    for size in SIZES:
        runs = {method: run for method in WORK if (run := _read(method, size))}
        found[f"{size} commands"] = markdown(
            {"method": f"`{method}`"}
            | {
                name: _command(states, run["machine"]["cores"])
                for name, states in run["commands"].items()
            }
            for method, run in runs.items()
        )
        found[f"{size} calls"] = markdown(
            {"method": f"`{method}`", "peak": _peak([*run["calls"].values()][-1])}
            | {name: _times(states) for name, states in run["calls"].items()}
            for method, run in runs.items()
        )
    found["peer"] = markdown(row for size in SIZES for row in _beside_the_peer(size))
    return found | {
        "default": markdown(_by_default()),
        "compiled": markdown(_compiled()),
        "host work": markdown(_host_work()),
        "accelerator": markdown(_on_an_accelerator()),
    }
