"""A side of a pair, and its links, as people save them."""

import pandas as pd
import pytest

from kgjax import KgjaxError, load_data
from kgjax.data.attributes import read_attributes
from kgjax.data.formats.links import Verdicts, overruled, read_links
from kgjax.data.formats.reading import Reading
from kgjax.data.formats.sides import read_side
from kgjax.data.literals import Kind

FILMS = 'id,title,year\nf7,Alien,1979\nf3,"Good, Bad",1966\nf9,Heat,\n'


def side(source, **options):
    return read_side(source, "left", Reading(), **options)


def content(side):
    entities = side.graph.entities
    rows = side.attributes.table(entities)
    values = sorted(zip(rows["entity"], rows["attribute"].str.lower(), rows["text"], strict=True))
    return dict(zip(entities.labels, entities.names, strict=True)), values


@pytest.mark.parametrize(
    "text",
    [
        "Films\n\nYear;Title;ID\r\n1979;Alien;f7\r\n1966;Good, Bad;f3\r\n;;\r\nn/a;Heat ;f9\r\n",
        "\ufeff\tid\ttitle\tyear\n0\tf7\tAlien\t1979\n1\tf3\tGood, Bad\t1966\n2\tf9\tHeat\t\n",
        FILMS + "id,title,year\nf7,Alien,1979\n",
        "Film,,Release\n" + FILMS,
    ],
)
def test_records_as_people_save_them(write, text):
    expected = content(side(write(FILMS, "clean.csv")))
    assert expected[0] == {"f3": "Good, Bad", "f7": "Alien", "f9": "Heat"}
    assert len(expected[1]) == 5
    assert content(side(write(text, "films.csv"))) == expected


def test_without_ids_records_go_by_their_row_or_index(write):
    listed = side(write("name\nNew York\nSan Jose, CA\n", "names.csv"))
    assert content(listed)[0] == {"0": "New York", "1": "San Jose, CA"}
    frame = pd.DataFrame({"city": ["Oslo", "Rome"], "code": ["x", "y"]}, [5, 8])
    assert content(side(frame))[0] == {"5": "Oslo", "8": "Rome"}
    assert content(side(frame, id_column="Code"))[0] == {"x": "Oslo", "y": "Rome"}


def test_counters_are_not_compared_but_codes_are():
    frame = pd.DataFrame(
        {
            "isbn": [f"978-{7919 * n}" for n in range(30)],
            "line": [f"row {n + 100}" for n in range(30)],
            "title": [f"Book {chr(65 + n)}" for n in range(30)],
        }
    )
    found = side(frame)
    assert found.graph.entities.labels[0] == "978-0"
    assert found.attributes.vocabulary.labels.tolist() == ["isbn", "title"]


@pytest.mark.parametrize(
    "text", ["a likes b\nb likes c\n", "subject,predicate,object\na,likes,b\nb,knows,c\n"]
)
def test_triples_are_told_from_records(write, text):
    assert len(side(write(text)).graph.train) == 2


def test_dates_are_no_ids(write):
    found = side(write("released,film\n1979-05-25,Alien\n1958-05-09,Vertigo\n"))
    assert found.graph.entities.labels.tolist() == ["0", "1"]


def test_years_may_name_columns(write):
    found = side(write("country,2019,2020,2021\nChad,15.9,16.4,16.9\nMali,19.7,20.3,20.9\n"))
    assert found.attributes.vocabulary.labels.tolist() == ["2019", "2020", "2021", "country"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Alien,1979,US,Scott\nHeat,1995,UK,Mann\n", "has no header"),
        (FILMS + "f7,Aliens,1986\n", "line 5: the id 'f7' is also that of an earlier"),
        (FILMS + ",Up,2009\n", "line 5: the id '' is empty"),
        ("1,Alien,1979,US\n2,Heat,1995,US\n", "has no header"),
        ("id,title\n", "has no records"),
        ("id,row\na1,0\na2,1\n", "nothing to compare but ids"),
    ],
)
def test_records_that_cannot_be_used(write, text, message):
    with pytest.raises(KgjaxError, match=message):
        side(write(text, "films.csv"))


def test_a_column_of_text_is_text_and_codes_stay_codes(write):
    rows = read_attributes(
        write('entity,title,land,zip,size\na,"20,000",NA,01234,NA\nb,Alien,DE,1234,2\nc,Up,FR,,3\n')
    )
    texts = rows[rows["kind"] == Kind.TEXT].groupby("attribute")["text"].agg(list).to_dict()
    assert texts == {
        "title": ["20,000", "Alien", "Up"],
        "land": ["NA", "DE", "FR"],
        "zip": ["01234", "1234"],
    }
    assert rows["value"][rows["attribute"] == "size"].tolist() == [2, 3]


@pytest.fixture
def sides(write):
    """Their ids follow the alphabet."""
    facts = "<urn:{0}> <urn:r> <urn:{1}> .\n<urn:{1}> <urn:r> <urn:{2}> .\n"
    return side(write(facts.format(*"abc"), "l.nt")), side(write(facts.format(*"xyz"), "r.nt"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.csv", "left_id,right_id,label\nurn:a,urn:x,1\nurn:b,urn:z,0\n"),
        ("l.csv", "Right;Left;Checked\nurn:x;urn:a;WAHR\nurn:z;urn:b;FALSCH\nurn:z;urn:c;\n"),
        ("l.csv", "idA,idB,ok\nurn:a,urn:x,yes\nurn:b,urn:z,no\n"),
        (
            "l.tsv",
            "#curie_map:\nsubject_id\tpredicate_id\tobject_id\tpredicate_modifier\n"
            "urn:a\tskos:exactMatch\turn:x\t\nurn:b\tskos:exactMatch\turn:z\tNot\n"
            "urn:c\tskos:broadMatch\turn:z\t\n",
        ),
        (
            "l.ttl",
            "@prefix s: <http://www.w3.org/2004/02/skos/core#> . <urn:x> s:exactMatch <urn:a> ."
            "<urn:b> <http://www.w3.org/2002/07/owl#differentFrom> <urn:z> ."
            "<urn:c> s:broadMatch <urn:z> .",
        ),
    ],
)
def test_links_and_rejections_in_each_form(write, sides, caplog, name, text):
    found = read_links(write(text, name), *sides)
    assert (found.matches.tolist(), found.rejected.tolist()) == ([[0, 0]], [[1, 2]])
    assert ("left out 1 rows with" in caplog.text) == ("broadMatch" in text)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("urn:a,urn:x,yse\n", "line 2: .* neither yes nor no"),
        ("urn:a,urn:x,y\nurn:a,urn:x,n\n", "both"),
    ],
)
def test_verdicts_that_cannot_be_used(write, sides, rows, message):
    with pytest.raises(KgjaxError, match=message):
        read_links(write(f"left,right,match\n{rows}", "l.csv"), *sides)


def test_a_later_verdict_overrules_an_earlier_one():
    def verdicts(*both):
        return Verdicts(*(pd.DataFrame(rows).to_numpy("int32") for rows in both))

    found = overruled(verdicts([[0, 0], [1, 1]], [[2, 2]]), verdicts([[2, 2]], [[1, 1]]))
    assert [rows.tolist() for rows in found] == [[[0, 0], [2, 2]], [[1, 1]]]


def test_a_folder_needs_no_links_and_only_a_benchmark_keeps_a_test(write, tmp_path):
    write("a r b\nb r c\n", "left/triples.txt")
    write("x s y\ny s z\n", "right/triples.txt")
    assert not len(load_data(tmp_path).seeds)
    write("a\tx\nb\ty\nc\tz\n", "links.tsv")
    assert len(load_data(tmp_path).seeds) == 3
    world = load_data("world-pair")
    assert len(world.test) == pytest.approx(4 * len(world.seeds), rel=0.01)
