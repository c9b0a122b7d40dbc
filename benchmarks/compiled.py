"""Compiles the long presets for an H100 that is not there, and keeps their sizes.

usage: python benchmarks/compiled.py [--check] [--card=CARD] [PRESET[,KEY=VALUE] ...]

It needs the `dry-run` extra, and no GPU. Nothing is timed. With --check it keeps nothing, and fails
if a size has grown past the kept one.
"""

import json
import sys

from absl import app, flags
from common import RESULTS, record

import kgjax

_CHECK = flags.DEFINE_bool("check", False, "Compare with the kept sizes.")
_CARD = flags.DEFINE_string("card", "h100", "The card to compile for.")

PRESETS = ["nbfnet:fb15k237", "transe_mtp:fb15k", "blend:fb15k237"]
# Another release of XLA fuses a little differently.
LEEWAY = 1.05


def main(arguments: list[str]) -> None:
    grown = []
    for preset in arguments[1:] or PRESETS:
        config, *settings = preset.split(",")
        overrides = dict(setting.split("=") for setting in settings)
        table = kgjax.train(config, overrides=overrides, dry_run=_CARD.value)
        table = table.query("program != 'on the host'")
        print(preset, table.to_string(index=False), sep="\n", flush=True)
        name, rows = f"compiled/{_CARD.value}-{preset.replace(':', '-')}", table.to_dict("records")
        if not _CHECK.value:
            record(name, {"preset": preset, "card": _CARD.value, "programs": rows})
            continue
        kept = json.loads((RESULTS / name / "results.json").read_text())["programs"]
        grown += [
            f"{preset}, {now['program']}: {size} went from {before[size]:,} to {now[size]:,}."
            for now, before in zip(rows, kept, strict=True)
            for size in ("scratch_bytes", "written_bytes")
            if now[size] > LEEWAY * before[size]
        ]
    if grown:
        sys.exit("\n".join(grown))


if __name__ == "__main__":
    app.run(main)
