"""One config for each method. Each has `get_config(preset="")`."""

import importlib.resources


def config_names() -> list[str]:
    names = (file.name for file in importlib.resources.files(__name__).iterdir())
    return sorted(name[:-3] for name in names if name.endswith(".py") and name[0] != "_")
