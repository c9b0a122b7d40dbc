import pandas as pd
import pytest

from kgjax import KgjaxError
from kgjax.data import read_triples
from kgjax.reports.tables import write_table


def table_of(labels):
    return pd.DataFrame({"head": labels, "relation": "r", "tail": labels[::-1], "score": -1.5})


@pytest.mark.parametrize("name", ["out.tsv", "out.csv", "out.CSV.gz", "out.parquet"])
def test_output_reads_back_the_same(tmp_path, name):
    table = table_of(['12" pipe', '"x', "a, b", "007", "NA", "nan", "back\\slash", "日本"])
    write_table(table, str(tmp_path / name))
    assert (
        read_triples(tmp_path / name).to_numpy().tolist() == table.iloc[:, :3].to_numpy().tolist()
    )


def test_an_ending_of_another_format_is_refused(tmp_path):
    with pytest.raises(KgjaxError, match=r"not as \.xlsx"):
        write_table(table_of(["a"]), str(tmp_path / "out.xlsx"))
    assert not list(tmp_path.iterdir())


def test_a_spreadsheet_gets_text_not_formulas(tmp_path):
    write_table(table_of(["=1+1", "+x", "-x", "@x", "a=b"]), str(tmp_path / "out.csv"))
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["head"].tolist() == ["'=1+1", "'+x", "'-x", "'@x", "a=b"]
    assert written["score"][0] == -1.5


def test_a_terminal_gets_aligned_columns_and_no_control_codes(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    write_table(pd.DataFrame({"tail": ["a\x1b[2J", "b"], "score": [-1.5, float("nan")]}))
    assert capsys.readouterr().out == "tail       score\na\\x1b[2J  -1.500\nb\n"


def test_a_tab_in_a_label_cannot_shift_the_columns():
    with pytest.raises(KgjaxError, match="TSV cannot hold"):
        write_table(table_of(["a\tb"]))
