import os
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def benchmark_folder():
    """Finds a benchmark under $KGJAX_DATA. Without it a test skips, but fails in CI."""

    def find(name):
        root = os.environ.get("KGJAX_DATA")
        if root and (Path(root) / name).is_dir():
            return Path(root) / name
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs the {name} benchmark in $KGJAX_DATA")

    return find
