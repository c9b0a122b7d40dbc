"""A method's keys in words, for `--help` and for docs/keys.md."""

import json
import math
import textwrap

from kgjax.configs import ALIGNMENT, COMPLETION, Key, Method, config_names, declaration
from kgjax.configs._declaration import Keys
from kgjax.configs._embedding import EMBEDDING

_INTRODUCTION = """# Config keys

Set a key with `--config.KEY=VALUE`, or in Python with `overrides`. No number may be negative.
`kgjax train --config=NAME --help` prints one method's keys. That list and this page come from the
declarations in `configs/`; `make keys` writes the page again.
"""
_OWN = "[your own](extending.md)"


def help_text(method: Method, preset: str = "") -> str:
    values = method.preset(preset)
    lines = [f"The keys of {method.name}, each set with --config.KEY=VALUE:"]
    for name, key in sorted(method.all_keys.items()):
        lines.append(f"  {name}={_spelled(values[name])}")
        meaning = _meaning(method, name, key).replace("`", "").replace(_OWN, "your own")
        lines += textwrap.wrap(meaning, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join([*lines, f"Its presets: {', '.join(method.presets) or 'none'}."])


def manual_page() -> str:
    methods = [declaration(name) for name in config_names()]
    embeddings = [method for method in methods if method.package == "embedding"]
    common = {name: key for name, key in COMPLETION.keys.items() if ALIGNMENT.keys.get(name) == key}
    sections = [_INTRODUCTION, _section("Every method", Method("", COMPLETION, {}), common)]
    for title, task in (("one graph", COMPLETION), ("a pair", ALIGNMENT)):
        keys = {name: key for name, key in task.keys.items() if name not in common}
        sections.append(_section(f"Every method for {title}", Method("", task, {}), keys))
    sections.append(_section("Embedding models", Method("", COMPLETION, EMBEDDING), EMBEDDING))
    for method in sorted(methods, key=lambda method: method not in embeddings):
        listed = method.task.keys | (EMBEDDING if method in embeddings else {})
        keys = {name: key for name, key in method.all_keys.items() if listed.get(name) != key}
        sections.append(_section(f"`{method.name}`", method, keys))
    return "\n".join(sections)


def _section(title: str, method: Method, keys: Keys) -> str:
    presets = ", ".join(f"`{name}`" for name in method.presets)
    lines = [f"## {title}", "", *([f"Presets: {presets}.", ""] if presets else [])]
    lines += ["| key | default | meaning |", "|---|---|---|"] + [
        f"| `{name}` | `{_spelled(key.default)}` | {_meaning(method, name, key)} |"
        for name, key in sorted(keys.items())
    ]
    return "\n".join(lines) + "\n"


def _meaning(method: Method, name: str, key: Key) -> str:
    notes = [", ".join(f"`{choice}`" for choice in key.choices)] * bool(key.choices)
    notes += [f"or {_OWN}"] * key.pluggable
    notes += ["above 0"] * key.positive + [f"at most {key.at_most:,}"] * (key.at_most < math.inf)
    notes += [f"also `{short}`" for short, full in method.short_names.items() if full == name]
    return f"{key.meaning} ({'; '.join(notes)})" if notes else key.meaning


def _spelled(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value)


if __name__ == "__main__":
    print(manual_page(), end="")
