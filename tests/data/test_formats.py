import datetime
import gzip

import pandas as pd
import pytest

from kgjax import KgjaxError, load_data
from kgjax.data import read_queries
from kgjax.data.literals import Kind

WHOLE = {"valid_fraction": 0, "test_fraction": 0}
FACTS = [("007", "r", "NA"), ("NA", "s", "b")]
TURTLE = """@prefix : <http://x.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:a :knows :b, [ :knows :b ] ; rdfs:label "Ä"@de, "Ada"@en ; rdfs:comment "a\\npoet" ;
  :height 1.625 .
:b :code "5/3/82" .
"""


def test_parquet_equals_text(tmp_path, facts):
    pd.DataFrame(FACTS, columns=["Subject", "Predicate", "Object"]).to_parquet(
        tmp_path / "train.parquet"
    )
    for source in (tmp_path, tmp_path / "train.parquet"):
        assert facts(load_data(source, **WHOLE), "train") == FACTS


def test_parquets_own_types_are_read_as_text(tmp_path, facts):
    days = [datetime.date(2020, 1, 1 + n) for n in range(10)]
    table = pd.DataFrame({"head": range(10), "relation": "r", "tail": range(1, 11), "date": days})
    table.astype({"relation": "category"}).assign(none=None, tags=[[1]] * 10).to_parquet(
        tmp_path / "a.pq"
    )
    assert facts(load_data(tmp_path / "a.pq", split_by="date"), "test") == [("9", "r", "10")]


@pytest.mark.parametrize(
    "header", ["Drug,Relation,Target,Source", "Source,Interaction,Target,Type"]
)
def test_a_column_that_may_be_provenance_is_not_guessed(write, header):
    with pytest.raises(KgjaxError, match="could be the column"):
        load_data(write(f"{header}\na,r,b,x\n"))


def test_a_chosen_header_is_no_fact_and_serves_later_files(write):
    with pytest.raises(KgjaxError, match="line 3: a header among the rows"):
        load_data(write("Drug,Does,To\na,r,b\nDrug,Does,To\n"), columns="drug,does,to")
    assert read_queries(write("Does,Drug\nr,a\n"), "drug,does,to").to_numpy().tolist() == [
        ["a", "r", ""]
    ]


def test_a_parquet_error_names_its_row(tmp_path, write):
    pd.DataFrame({"h": [1, 2], "r": ["r", "r"], "t": [2, None]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(KgjaxError, match=r"a\.parquet, row 1: the tail is empty"):
        load_data(tmp_path / "a.parquet")
    with pytest.raises(KgjaxError, match="as Parquet"):
        load_data(write("a r b", "b.parquet"))


def test_turtles_literals_become_names_and_descriptions(write):
    graph = load_data(write(gzip.compress(TURTLE.encode()), "a.ttl.gz"), **WHOLE)
    assert graph.entities.labels.tolist() == ["_:0", "http://x.org/a", "http://x.org/b"]
    assert graph.entities.texts()[1] == "Ada, a poet"
    assert graph.entities.ids(["Ada", "<http://x.org/b>"]).tolist() == [1, 2]


def test_a_pair_in_rdf(write, tmp_path):
    write(TURTLE, "left/triples.ttl")
    write("<http://y.org/a> <http://y.org/p> <http://y.org/b> .\n", "right/triples.nt")
    write(
        "<http://x.org/a> <http://www.w3.org/2002/07/owl#sameAs> <http://y.org/b> .\n", "links.nt"
    )
    pair = load_data(tmp_path)
    assert pair.train.tolist() == [[1, 1]]
    assert pair.left.attributes.kinds.tolist() == [Kind.NUMBER, Kind.TEXT]
    assert pair.left.attributes.values[0] == 1.625


def test_an_rdf_error_names_its_line(write):
    with pytest.raises(KgjaxError, match=r"a\.nt, line 2: "):
        load_data(write("<a:a> <a:r> <a:b> .\n<a:a> <a:r> oops .\n", "a.nt"))


def test_openkes_rows_are_head_tail_relation(write, tmp_path, facts):
    write("3\n007\t0\nb\t2\nNA\t1\n", "entity2id.txt")
    write("2\nr\t0\ns\t1\n", "relation2id.txt")
    write("2\n0 1 0\n1 2 1\n", "train2id.txt")
    for source in (tmp_path, tmp_path / "train2id.txt"):
        assert facts(load_data(source, **WHOLE), "train") == FACTS
    for content, message in [
        ("2\n0 1 0\n1 9 1\n", "line 3: no tail has the id 9"),
        ("3\n0 1 0\n", "announces 3"),
    ]:
        write(content, "train2id.txt")
        with pytest.raises(KgjaxError, match=message):
            load_data(tmp_path)


def test_an_openea_folder(write, tmp_path):
    write("a\tr\tb\n", "rel_triples_1")
    write("x\ts\ty\n", "rel_triples_2")
    write('a\tborn\t"1982-05-03"^^<xsd:date>\nb\tcode\t"5/3/82"\n', "attr_triples_1")
    write("a\ty\n", "ent_links")
    pair = load_data(tmp_path)
    assert (pair.train.tolist(), pair.left.attributes.kinds.tolist()) == (
        [[0, 1]],
        [Kind.DAY, Kind.TEXT],
    )


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("Export\nGene;Score;Drug Name;Effect\nNA;1;007;r\nb;2;NA;s\n", "drug name, EFFECT,gene"),
        ("r,1,NA,007\ns,2,b,NA\n", "4,1,3"),
    ],
)
def test_columns_are_chosen_by_name_or_number(write, facts, content, columns):
    assert facts(load_data(write(content), columns=columns, **WHOLE), "train") == FACTS
    with pytest.raises(KgjaxError, match="does not have each of the columns"):
        load_data(write(content.removeprefix("Export\n")), columns=columns + "9")


def test_a_wide_export_with_unknown_names_asks_for_columns(write):
    rows = "".join(f"d{n},treats,g{n % 3},0.5\n" for n in range(9))
    with pytest.raises(KgjaxError, match=r"looks like a header.*--columns"):
        load_data(write("drug,effect,gene,score\n" + rows))
