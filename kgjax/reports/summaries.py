"""A run's metrics and a graph's findings as tables."""

from typing import Any

import pandas as pd

from kgjax.errors import KgjaxError


def metrics_table(results: dict[str, Any], breakdown: str | None = None) -> pd.DataFrame:
    """A row for each protocol in `results`, or for each side, relation type or relation."""
    if breakdown:
        found: dict = next((results[key] for key in results if key.endswith("_breakdown")), {})
        if (groups := found.get(breakdown)) is None:
            raise KgjaxError(f"This model's data has no breakdown by {breakdown}.")
        rows = {name: {k: v for k, v in row.items() if k != "raw"} for name, row in groups.items()}
    else:
        rows = {name: row for name, row in results.items() if "mrr" in row}
    table = pd.DataFrame([{breakdown or "split": name} | row for name, row in rows.items()])
    return table.assign(protocol=[_protocol(results, "" if breakdown else name) for name in rows])


def _protocol(results: dict[str, Any], row: str) -> str:
    """Such as `filter=train+valid ties=mean unseen=rank`."""
    protocol = results.get("protocol", {})
    split = "valid" if "valid" in row.split("_") or "test" not in protocol else "test"
    splits = protocol.get(split, {}).get("filtered_by")
    found = {} if splits is None else {"filter": "+".join(splits * (not row.endswith("_raw")))}
    found |= {name: protocol[name] for name in ("ties", "unseen") if name in protocol}
    return " ".join(f"{name}={value or 'none'}" for name, value in found.items())


def findings_table(findings: dict[str, Any], prefix: str = "") -> pd.DataFrame:
    """A row for each value of `kgjax.inspect`, and for each of its examples."""
    rows = []
    for key, value in findings.items():
        name = f"{prefix} {key.replace('_', ' ')}".strip()
        if key == "files":
            rows += _file_rows(value)
        elif key == "flags":
            rows += [[name, flag] for flag in value]
        elif isinstance(value, dict):
            rows += findings_table(value, f"{name}:").to_numpy().tolist()
        elif isinstance(value, list):
            rows += [[name, ", ".join(map(repr, example))] for example in value]
        else:
            rows.append([name, str(value)])
    return pd.DataFrame(rows, columns=["finding", "value"], dtype=str)


def _file_rows(files: dict[str, dict[str, dict[str, Any]]]) -> list[list[str]]:
    """Files and columns keep the user's spelling."""
    rows = []
    for file, about in files.items():
        rows += [[f"{file}: column {x}", role] for x, role in about.get("columns", {}).items()]
        rows += [[f"{file}: left out", f"{n:,} {x}"] for x, n in about.get("left_out", {}).items()]
    return rows
