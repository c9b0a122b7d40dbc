"""The tables of docs/speed.md that commands.py measures."""

import json

from commands import SIZES, WORK
from common import RESULTS, markdown


def _times(states: dict) -> str:
    """Cold, and then warm."""
    seconds = (own["seconds"] for own in states.values())
    return " / ".join(f"{x:.{0 if x >= 10 else 1 if x >= 1 else 2}f}" for x in seconds)


def _peak(states: dict) -> str:
    return f"{max(own['peak_gigabytes'] for own in states.values()):.1f} GiB"


def _command(states: dict, cores: int) -> str:
    last = [*states.values()][-1]
    return (
        f"{_times(states)}<br>{_peak(states)}, {last['cpu_seconds'] / last['seconds'] / cores:.0%}"
    )


def tables() -> dict[str, str]:
    found = {}
    for size in SIZES:
        paths = {name: RESULTS / f"commands/{name}-{size}/results.json" for name in WORK}
        runs = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
        found[f"{size} commands"] = markdown(
            {"method": f"`{method}`"}
            | {
                name: _command(own, run["machine"]["cores"])
                for name, own in run["commands"].items()
            }
            for method, run in runs.items()
        )
        found[f"{size} calls"] = markdown(
            {"method": f"`{method}`", "peak": _peak([*run["calls"].values()][-1])}
            | {name: _times(own) for name, own in run["calls"].items()}
            for method, run in runs.items()
        )
    return found
