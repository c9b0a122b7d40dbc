"""The benchmarks of the methods for a pair of graphs."""

from kgjax.configs._declaration import Settings

_SETTINGS: dict[str, Settings] = {
    "fb15k-db15k": {},
    "fb15k-yago15k": {},
    "dbp15k-zh-en": {"data.seed_fraction": 0.3},
    # Its pictures are 64 pixels wide, so a larger size adds only time.
    "openmoji-emojione": {"image.size": 96},
}
BENCHMARKS = {
    name: {"data.name": name, "data.seed_fraction": 0.2} | settings
    for name, settings in _SETTINGS.items()
}
