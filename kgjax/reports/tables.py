"""Tables for a terminal, a pipe or a file."""

import csv
import re
import sys
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from kgjax.errors import KgjaxError

_FORMULA = re.compile(r"^(?=[=+\-@\t\r])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_COMPRESSED = re.compile(r"(?<!\.parquet)\.(gz|bz2|xz)$")
_BREAKS = r"[\t\r\n]"


def metrics_table(results: dict[str, Any], breakdown: str | None = None) -> pd.DataFrame:
    """A row for each protocol in `results`, or for each side, relation type or relation."""
    if breakdown:
        found: dict = next((results[key] for key in results if key.endswith("_breakdown")), {})
        if (groups := found.get(breakdown)) is None:
            raise KgjaxError(f"This model's data has no breakdown by {breakdown}.")
        rows = {name: {k: v for k, v in row.items() if k != "raw"} for name, row in groups.items()}
    else:
        rows = {name: row for name, row in results.items() if "mrr" in row}
    return pd.DataFrame([{breakdown or "split": name} | row for name, row in rows.items()])


def findings_table(findings: dict[str, Any], prefix: str = "") -> pd.DataFrame:
    """A row for each value of `kgjax.inspect`, and for each of its examples."""
    rows = []
    for key, value in findings.items():
        name = f"{prefix} {key.replace('_', ' ')}".strip()
        if isinstance(value, dict):
            rows += findings_table(value, f"{name}:").to_numpy().tolist()
        elif isinstance(value, list):
            rows += [[name, ", ".join(map(repr, example))] for example in value]
        else:
            rows.append([name, str(value)])
    return pd.DataFrame(rows, columns=["finding", "value"], dtype=str)


def write_table(table: pd.DataFrame, output: str | None = None) -> None:
    """Writes CSV or Parquet by a file's ending, aligned columns to a terminal, and else TSV."""
    ending = Path(_COMPRESSED.sub("", (output or "").lower())).suffix
    if ending not in ("", ".tsv", ".txt", ".csv", ".parquet"):
        raise KgjaxError(f"This table can be written as .tsv, .csv or .parquet, not as {ending}.")
    texts = [name for name in table if pd.api.types.is_string_dtype(table[name].dtype)]
    # A column of mixed values is text too.
    table = table.astype(dict.fromkeys(texts, "string")).fillna(dict.fromkeys(texts, ""))
    if output is None and sys.stdout.isatty():
        print(_aligned(table, texts))
    elif ending == ".parquet":
        table.to_parquet(output, index=False)
    elif ending == ".csv":
        # A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text.
        guarded = {name: table[name].str.replace(_FORMULA, "'", regex=True) for name in texts}
        table.assign(**guarded).to_csv(output, index=False, lineterminator="\r\n")
    else:
        _write_tsv(table, texts, sys.stdout if output is None else Path(output))


def _write_tsv(table: pd.DataFrame, texts: list[str], target: TextIO | Path) -> None:
    for name in texts:
        for text in table[name][table[name].str.contains(_BREAKS)][:1]:
            raise KgjaxError(
                f"TSV cannot hold the tab or line end in {text!r}. Use --output=FILE.csv."
            )
    table.to_csv(target, sep="\t", index=False, quoting=csv.QUOTE_NONE, lineterminator="\n")


def _aligned(table: pd.DataFrame, texts: list[str]) -> str:
    columns = []
    for name in table:
        cells = [name, *map(cell, table[name])]
        align = str.ljust if name in texts else str.rjust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def cell(value: Any) -> str:
    if isinstance(value, str):
        # A label must not be able to send commands to the terminal.
        return _CONTROL.sub(lambda match: repr(match[0])[1:-1], value)
    if pd.isna(value):
        return ""
    return f"{value:.3f}" if pd.api.types.is_float(value) else str(value)
