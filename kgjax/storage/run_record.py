"""What says which run, or which sweep, a work folder holds."""

import dataclasses
import json
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from kgjax.configs import Rerun, Settings, declaration, flatten, nest
from kgjax.data import GraphPair, KnowledgeGraph
from kgjax.storage.upgrade import FORMAT_VERSION


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """A run's settings, where they came from, and a digest of what it reads.

    Attributes:
      preset: the preset that it began with. It is empty for none, and None if that is not known.
      added_keys: the keys that did not exist when it began.
      names_entities: whether its entities have names or types, which the fingerprint leaves out.
      started_from: a digest of the model that `--start_from` named, if any.
      parts: a digest of the code of each part that a user supplied, by its name.
    """

    settings: Settings
    preset: str | None = None
    added_keys: tuple[str, ...] = ()
    fingerprint: str = ""
    names_entities: bool = False
    started_from: str = ""
    parts: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "RunRecord":
        settings, added_keys = flatten(record["config"]), tuple(record["added_keys"])
        return cls(
            settings,
            record["preset"],
            added_keys,
            record["data_fingerprint"],
            record["names_entities"],
            record.get("started_from", ""),
            record.get("parts", {}),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "kgjax_format": FORMAT_VERSION,
            "config": nest(self.settings),
            "preset": self.preset,
            "added_keys": list(self.added_keys),
            "data_fingerprint": self.fingerprint,
            "names_entities": self.names_entities,
        } | {name: x for name in ("started_from", "parts") if (x := getattr(self, name))}

    def on(self, data: KnowledgeGraph | GraphPair, other_sources: str = "") -> "RunRecord":
        """This run on some data. `other_sources` is a digest of what else it reads."""
        is_named = isinstance(data, KnowledgeGraph) and (
            data.entities.names is not None or data.entity_types is not None
        )
        fingerprint = data.fingerprint() + other_sources
        return dataclasses.replace(self, fingerprint=fingerprint, names_entities=is_named)

    def without_paths(self, data_name: str) -> "RunRecord":
        """The record to save. Where files lay is nobody's business once a model is shared."""
        settings, method = dict(self.settings), declaration(self.settings["method"])
        for name, value in self.settings.items():
            if method.key(name, value).rerun is not Rerun.LOCATES or not value:
                continue
            if "://" in value:
                settings[name] = PurePosixPath(value).name
            elif (folder := Path(value).expanduser()).is_dir():
                settings[name] = folder.resolve().name
        return dataclasses.replace(self, settings=settings | {"data.name": data_name})

    def differences(self, later: "RunRecord", ignored: Collection[Rerun] = ()) -> list[str]:
        """How a later command's run is not this one, in words."""
        old, new = self.settings, later.settings
        method = declaration(old["method"])
        short_names = {key: name for name, key in method.short_names.items()}
        # The fingerprint shows whether the columns and rows now named are those that were read.
        unchecked = ["data.name", *(x for x in ("data.columns", "data.where") if not old.get(x))]
        found = [
            f"{short_names.get(name, name)} was {old.get(name)!r} and is now {new.get(name)!r}"
            for name in (sorted(old | new) if old["method"] == new["method"] else ["method"])
            if json.dumps(old.get(name)) != json.dumps(new.get(name))
            and method.key(name, "").rerun not in ignored
            and name not in unchecked
        ]
        # A run that is older than some keys is also older than the digests.
        names = self.parts if self.added_keys or found else {*self.parts, *later.parts}
        found += [
            f"the code of {name} has changed"
            for name in sorted(names)
            if later.parts.get(name) != self.parts.get(name)
        ]
        if self.started_from != later.started_from:
            found.append(
                "it began without --start_from"
                if not self.started_from
                else "--start_from named another model"
                if later.started_from
                else "it began with --start_from, which a rerun must give again"
            )
        elif self.fingerprint != later.fingerprint:
            found.append("the data, its split or a pretrained model is different")
        if self.names_entities and not later.names_entities:
            found.append("its entities had names or types, as from --entities, and now have none")
        return found
