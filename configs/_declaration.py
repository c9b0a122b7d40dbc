"""How a method says what it is: its task, its keys, its presets and its members.

Nothing here imports JAX, so `--help` can list a method's keys at once.
"""

import ast
import dataclasses
import enum
import functools
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from kgjax import plugins
from kgjax.errors import KgjaxError

# Values by their dotted keys, such as "train.epochs".
Settings = dict[str, Any]

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class Rerun(enum.Enum):
    """What a rerun does with a key."""

    # It takes the run's value, and is refused if it names another.
    INHERITS = enum.auto()
    # The key only says how far to go, so each command has its own value.
    MAY_CHANGE = enum.auto()
    # The key may be a path. Files move, so their content is compared instead.
    LOCATES = enum.auto()


@dataclasses.dataclass(frozen=True)
class Key:
    """One setting. It has its default's type, and no number is negative but a default of -1.

    Attributes:
      pluggable: whether it may also name a user's part, whose options then join its group.
      free: whether it may be negative or None too, as a user's own key may.
    """

    default: bool | int | float | str | tuple | None
    meaning: str = ""
    _: dataclasses.KW_ONLY
    positive: bool = False
    at_most: float = math.inf
    choices: tuple = ()
    rerun: Rerun = Rerun.INHERITS
    pluggable: bool = False
    free: bool = False

    def parse(self, name: str, value: Any) -> Any:
        """A value, or its spelling on a command line, as this key's type."""
        value = value.tolist() if hasattr(value, "tolist") else value
        if self.free and value in (None, "None"):
            return None
        if isinstance(self.default, tuple | None):
            return _literal(value, is_tuple=self.default is not None)
        kind: type = type(self.default)
        try:
            if kind is bool:
                return _TRUTHS[str(value).lower()]
            return kind(str(value) if kind is int else value)
        except (KeyError, TypeError, ValueError):
            wanted = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
            raise KgjaxError(f"{name} must be {wanted}, not {value!r}.") from None

    def check(self, name: str, value: Any) -> None:
        if self.choices and value not in self.choices and not self.part(value):
            choices, advice = ", ".join(map(str, self.choices)), f" {plugins.HOW_TO_LOAD}"
            raise KgjaxError(
                f"{name} is {value!r}. Choose from {choices}.{advice * self.pluggable}"
            )
        if self.free or not isinstance(value, numbers.Real) or value == self.default == -1:
            return
        number = float(value)
        if not math.isfinite(number) or number < 0 or (number == 0 and self.positive):
            raise KgjaxError(
                f"{name} must be {'above' if self.positive else 'at least'} 0: {value}."
            )
        if number > self.at_most:
            raise KgjaxError(f"{name} must be at most {self.at_most:,}: {value}.")

    def part(self, value: Any) -> Any:
        """The user's part that a value names, if any."""
        is_users = self.pluggable and value is not None and value not in self.choices
        return plugins.find(value) if is_users else None


def _literal(value: Any, *, is_tuple: bool) -> Any:
    """Text that spells a Python value as that value.

    >>> [_literal(x, is_tuple=True) for x in ("(3, 3)", "[1,-2]", "4,5", "6", "a,b")]
    [(3, 3), (1, -2), (4, 5), (6,), ('a', 'b')]
    """
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            return tuple(filter(None, value.split(","))) if is_tuple else _TRUTHS.get(value, value)
    return _hashable((value,) if is_tuple and not isinstance(value, list | tuple) else value)


def _hashable(value: Any) -> Any:
    """JSON has made lists of tuples."""
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


Keys = dict[str, Key]


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """What a method is for. Its keys belong to the whole run, so members have no copy of them."""

    name: str
    keys: Keys


@dataclasses.dataclass(frozen=True, eq=False)
class Member:
    """A method inside another. Its keys, weights and checkpoints are under `name`.

    Attributes:
      shares: its keys, or groups of them, that stay at the top of the parent's config instead.
        One that shares `train` leads: its checkpoints, its log and its epochs are the run's.
    """

    name: str
    method: "Method"
    shares: tuple[str, ...] = ()

    def outer_name(self, key: str) -> str:
        """What the parent's config calls one of this member's keys."""
        is_shared = key in self.method.task.keys or is_among(key, self.shares)
        return key if is_shared else f"{self.name}.{key}"

    def nested(self, settings: Settings) -> Settings:
        """Some of this member's settings, as its parent's."""
        return {self.outer_name(key): value for key, value in settings.items() if key != "method"}

    def settings_in(self, parent: Settings) -> Settings:
        """This member's settings, as if it ran alone."""
        found = {key: parent[self.outer_name(key)] for key in self.method.all_keys}
        options = self.method.options(found).items()
        found |= {key: parent.get(self.outer_name(key), usual) for key, usual in options}
        return {"method": self.method.name} | found

    @property
    def leads(self) -> bool:
        return "train" in self.shares

    @property
    def path_key(self) -> str:
        return f"{self.name}.path"

    @property
    def keys(self) -> Keys:
        """The keys that this member adds to its parent."""
        meaning = f"a trained {self.method.name} to take, or a model that has one as a member"
        keys = {self.path_key: Key("", meaning, rerun=Rerun.LOCATES)}
        for name, key in self.method.all_keys.items():
            # The parent builds on this member, so how far it trains is part of what the run is.
            if self.outer_name(name) != name and key.rerun is Rerun.MAY_CHANGE:
                key = dataclasses.replace(key, rerun=Rerun.INHERITS)
            if name not in self.method.task.keys:
                keys[self.outer_name(name)] = key
        return keys


@dataclasses.dataclass(frozen=True, eq=False)
class Method(plugins.Declared):
    """All that kgjax knows of a method before it imports the code.

    Attributes:
      keys: its keys, besides those of its task and its members.
      defaults: its values for keys that are declared elsewhere.
      package: where its code is under `methods/`, if not under its name.
      code: instead, a user's module or class with the functions that such a package has.
      reads_text: whether it reads descriptions. They are saved only with a model that does.
      architecture: the keys, or groups of them, without which its weights cannot be used.
      short_names: other names for some keys.
      takes_members: whether `NAME+OTHER` names this method with OTHER as one more member.
      carries_members: whether it takes new entities even if its members only carry rows over.
      validated: its weights that are learned from validation facts, which a final fit keeps.
    """

    name: str
    task: Task
    keys: Keys
    _: dataclasses.KW_ONLY
    defaults: Settings = dataclasses.field(default_factory=dict)
    presets: Mapping[str, Settings] = dataclasses.field(default_factory=dict)
    members: tuple[Member, ...] = ()
    package: str = ""
    code: Any = None
    reads_text: bool = False
    architecture: tuple[str, ...] = ("model",)
    short_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    takes_members: bool = False
    carries_members: bool = False
    validated: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        tasks = {self.task.name, *(member.method.task.name for member in self.members)}
        if self.members and tasks != {"completion"}:
            raise KgjaxError(f"{self.name} has members, so it and they must be for one graph.")

    @functools.cached_property
    def all_keys(self) -> Keys:
        keys = dict(self.task.keys)
        for member in self.members:
            keys |= member.keys
        keys |= self.keys
        return keys | {
            name: dataclasses.replace(keys[name], default=value)
            for name, value in self.defaults.items()
        }

    def with_member(self, other: "Method") -> "Method":
        """This method with one more member, which follows its own preset of the same name."""
        if not self.takes_members or any(member.name == other.name for member in self.members):
            raise KgjaxError(f"{self.name} cannot take {other.name} as one more member.")
        member = Member(other.name, other)

        def preset(name: str) -> Settings:
            own = other.presets.get(name, {}).items()
            return member.nested({key: x for key, x in own if key not in self.task.keys})

        return dataclasses.replace(
            self,
            name=f"{self.name}+{other.name}",
            package=self.package or self.name,
            members=(*self.members, member),
            # A slow member's caps on the run's evaluation hold here too.
            defaults=self.defaults
            | {k: x for k, x in other.defaults.items() if k in self.task.keys},
            presets={name: preset(name) | settings for name, settings in self.presets.items()},
        )

    def key(self, name: str, value: Any) -> Key:
        """A key's declaration. One that a user added to a config is known only by its value."""
        return self.all_keys.get(name) or Key(value, free=True)

    def options(self, settings: Settings, among: Iterable[str] | None = None) -> Settings:
        """The keys that the users' parts in these settings add, with their defaults."""
        found: Settings = {}
        for name in self.all_keys if among is None else among:
            if part := self.all_keys[name].part(settings.get(name)):
                group = name.rpartition(".")[0]
                found |= {f"{group}.{x}": usual for x, usual in plugins.options_of(part).items()}
        return {name: usual for name, usual in found.items() if name not in self.all_keys}

    @functools.cached_property
    def architecture_keys(self) -> list[str]:
        """The keys that a trained model brings with it, its members' too."""
        inner = (m.outer_name(key) for m in self.members for key in m.method.architecture_keys)
        return [*(name for name in self.all_keys if is_among(name, self.architecture)), *inner]

    def preset(self, name: str = "") -> Settings:
        """Every key's value under a preset, or with none its default."""
        if name and name not in self.presets:
            advice = f"Choose from {', '.join(self.presets)}." if self.presets else "It has none."
            raise KgjaxError(f"{self.name} has no preset {name!r}. {advice}")
        defaults = {key_name: key.default for key_name, key in self.all_keys.items()}
        return {"method": self.name} | defaults | self.presets.get(name, {})

    def get_config(self, preset: str = "") -> ConfigDict:
        return self.to_config(self.preset(preset))

    def to_config(self, settings: Settings) -> ConfigDict:
        """A locked config, in which a short name and its key are one field."""
        config = ConfigDict(nest(settings))
        for group in {name.partition(".")[0] for name in self.short_names}:
            # A short name may also be a group's, which its value must then be able to replace.
            config[group] = ConfigDict(config[group].to_dict(), type_safe=False)
        for short_name, key in self.short_names.items():
            group, name = short_name.split(".")
            if name not in config[group]:
                holder, _, field = key.rpartition(".")
                config[group][name] = config[holder].get_ref(field)
        return config.lock()

    def settings_of(self, config: ConfigDict | Mapping[str, Any]) -> Settings:
        """A config's values by their full, dotted keys."""
        return self.in_full(flatten(config))

    def in_full(self, settings: Mapping[str, Any]) -> Settings:
        """The same settings, with each short name replaced by its key."""
        found: Settings = {}
        for name, value in settings.items():
            key = self.short_names.get(name, name)
            if key in found and found[key] != value:
                raise KgjaxError(f"{key} is given twice, as {found[key]!r} and as {value!r}.")
            found[key] = value
        return found


def is_among(key: str, groups: tuple[str, ...]) -> bool:
    return any(key == group or key.startswith(f"{group}.") for group in groups)


def nest(settings: Settings) -> dict[str, Any]:
    """Dotted keys as dicts within dicts."""
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        *groups, name = key.split(".")
        functools.reduce(lambda outer, group: outer.setdefault(group, {}), groups, tree)[name] = (
            value
        )
    return tree


def flatten(tree: Mapping[str, Any] | ConfigDict, prefix: str = "") -> Settings:
    settings: Settings = {}
    for name, value in tree.items():
        is_group = isinstance(value, Mapping | ConfigDict)
        settings |= (
            flatten(value, f"{prefix}{name}.") if is_group else {prefix + name: _hashable(value)}
        )
    return settings
