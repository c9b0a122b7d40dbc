import re
from pathlib import Path

import pytest

EXAMPLES = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.DOTALL
)


@pytest.mark.parametrize("example", EXAMPLES, ids=["api", "own loop"])
def test_the_manuals_examples_learn(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert float(re.search(r"0\.\d+", capsys.readouterr().out)[0]) > 0.2
