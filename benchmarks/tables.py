"""Rewrites the tables of docs/results.md and docs/speed.md from the kept results.json files.

usage: python benchmarks/tables.py [--check]
"""

import re
import sys
from pathlib import Path

import alignment_tables
import result_tables
import speed_tables

PAGES = {
    "results.md": lambda: result_tables.tables() | alignment_tables.result_tables(),
    "speed.md": lambda: speed_tables.tables() | alignment_tables.speed_tables(),
}
_MARKED = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(text: str, tables: dict[str, str]) -> str:
    return _MARKED.sub(lambda mark: f"{mark[1]}\n{tables[mark[2]]}\n\n{mark[3]}", text)


def main() -> None:
    for name, tables in PAGES.items():
        page = Path(__file__).parents[1] / "docs" / name
        before = page.read_text("utf-8")
        if (after := filled(before, tables())) != before:
            if "--check" in sys.argv:
                sys.exit(f"docs/{name} is out of date. Run benchmarks/tables.py.")
            page.write_text(after, "utf-8")


if __name__ == "__main__":
    main()
