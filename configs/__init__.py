"""One config for each method. Each has `get_config(preset="")`."""
