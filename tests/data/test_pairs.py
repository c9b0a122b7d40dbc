import h5py
import numpy as np
import pandas as pd
import pytest

from kgjax import KgjaxError, load_data
from kgjax.data.attributes import read_attributes
from kgjax.data.datasets import upstream
from kgjax.data.literals import Kind

ATTRIBUTES = "a\theight\t1.5\na\tborn\t1982-05-13\nb\theight\t1200\nb\tborn\t1990-01-02\n"


@pytest.fixture
def folder(write, tmp_path):
    write("a r b\nb r c\n", "left/triples.txt")
    write("x s y\ny s z\n", "right/triples.txt")
    write("a\tx\nb\ty\n", "links.tsv")
    return tmp_path


def links(pair):
    rows = np.concatenate([pair.train, pair.valid, pair.test])
    left, right = (side.graph.entities.labels for side in pair.sides)
    return sorted((left[a], right[b]) for a, b in rows)


@pytest.mark.parametrize(
    "content",
    [
        "Value;Entity;Attribute\r\n1,5;a;height\r\n13.05.1982;a;born\r\n\r\n1.200;b;height\r\n02.01.1990;b;born\r\n",
        'People\nentity,height,born\na,1.5,5/13/1982\nb,"1,200",1/2/1990\nc,NA,\n',
    ],
)
def test_attributes_as_people_save_them(write, content):
    def values(text):
        return sorted(read_attributes(write(text)).drop(columns="text").to_numpy().tolist())

    assert values(content) == values(ATTRIBUTES)


def test_values_that_do_not_parse_are_counted_and_kept(write, caplog):
    rows = read_attributes(write(ATTRIBUTES + "b\tcolour\tdark red\n"))
    assert "1 of 5 values are neither numbers nor dates" in caplog.text
    assert rows.iloc[-1][["text", "kind"]].tolist() == ["dark red", Kind.TEXT]


def test_an_unquoted_decimal_comma_is_refused(write):
    with pytest.raises(KgjaxError, match="decimal comma needs quotes"):
        read_attributes(write("a,height,1,5\nb,height,2,5\n"))


def test_an_entity_with_attributes_and_no_edges_has_an_id(folder, write):
    write("alone\theight\t2\n", "left/attributes.tsv")
    write("a\tx\nalone\tz\n", "links.tsv")
    pair = load_data(folder)
    assert links(pair) == [("a", "x"), ("alone", "z")]
    assert pair.left.coverage() == {
        "entities": 4,
        "with_facts": 3,
        "with_attributes": 1,
        "with_image": 0,
    }


def test_links_by_header_and_with_a_stranger(folder, write, caplog):
    write("Score,Right,Left\n1,x,a\n1,y,b\n1,z,nobody\n", "links.tsv")
    assert links(load_data(folder)) == [("a", "x"), ("b", "y")]
    assert "Leaving out 1 of 3 links" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\ta\ny\tb\n", "seem to be swapped"),
        ("", "at least one row"),
        ("a\tx\t1\n", "add a header"),
    ],
)
def test_links_that_cannot_be_used(folder, write, content, message):
    write(content, "links.tsv")
    with pytest.raises(KgjaxError, match=message):
        load_data(folder)


def test_validation_comes_out_of_the_seeds_and_joined_links_stay_together(folder, write):
    write("".join(f"l{n} r l{n + 1}\n" for n in range(200)), "left/triples.txt")
    write("".join(f"r{n} r r{n + 1}\n" for n in range(200)), "right/triples.txt")
    write("".join(f"l{n}\tr{n // 2}\n" for n in range(200)), "links.tsv")
    pair, more = (load_data(folder, seed_fraction=share) for share in (0.2, 0.5))
    assert (len(pair.train), len(pair.valid), len(pair.test)) == (36, 4, 160)
    assert not set(pair.seeds[:, 1]) & set(pair.test[:, 1])
    assert not set(pair.train[:, 1]) & set(pair.valid[:, 1])
    assert set(pair.seeds[:, 0]) < set(more.seeds[:, 0])


def test_image_features_from_npz_and_from_mmkgs_hdf5(folder, write):
    features = np.arange(6, dtype=np.float32).reshape(3, 2)
    np.savez(folder / "left/images.npz", labels=["c", "stranger", "a"], features=features)
    with h5py.File(folder / "right/DB15K_ImageData.h5", "w") as file:
        file["IMG1"] = features[1:2]
    write("z\tIMG1\nx\tIMG2\n", "right/image_index.tsv")
    left, right = (side.images for side in load_data(folder).sides)
    assert (left.entities.tolist(), left.content.tolist()) == ([0, 2], [[4, 5], [0, 1]])
    assert (right.entities.tolist(), right.content.tolist()) == ([2], [[2, 3]])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"labels": ["a"], "images": np.zeros((1, 4, 4, 3))}, "must be uint8"),
        ({"labels": ["a"], "features": np.zeros((2, 4))}, "1 labels for 2 features"),
        ({"labels": np.array(["a"], object), "features": np.zeros((1, 4))}, "pickle"),
        ({"labels": ["q"], "features": np.zeros((1, 4))}, "No picture of the left graph"),
    ],
)
def test_an_archive_that_cannot_be_used(folder, arrays, message):
    np.savez(folder / "left/images.npz", **arrays)
    with pytest.raises(KgjaxError, match=message):
        load_data(folder)


def test_the_benchmarks_date_notations():
    def spelled(notation, attribute, *values):
        rows = pd.DataFrame({"value": values}).assign(
            entity="e", attribute=attribute, text="", kind=0
        )
        return notation(rows)["text"].tolist()

    freebase = spelled(upstream.freebase_dates, "date_of_birth>", 1961.66666667, 1902.0)
    assert freebase == ["1961-08", "1902", "1901-12"]
    assert spelled(upstream.yago_dates, "wasBornOnDate", 1980.062, 1827.0) == ["1980-06-20", "1827"]
    assert spelled(upstream.yago_dates, "hasLatitude", 12.05) == [""]


def test_published_counts_of_a_pair(benchmark_folder):
    pair = load_data(benchmark_folder("fb15k-yago15k").name)
    assert pair.shape == (14_951, 15_404)
    assert [len(side.graph.train) for side in pair.sides] == [592_213, 122_886]
    assert (len(pair.seeds), len(pair.test)) == (2_240, 8_959)


def test_world_pair_is_two_languages():
    found = dict(links(load_data("world-pair")))
    assert found["Germany"] == "Allemagne"
    assert len(found) > 900


@pytest.mark.parametrize(
    "header", ["entity,population", "item,property,value", "id,population,key"]
)
def test_short_and_unusual_headers(write, header):
    row = {"entity,population": "a,7", "item,property,value": "a,population,7"}.get(header, "a,7,")
    rows = read_attributes(write(f"{header}\n{row}\n"))
    assert rows[["entity", "attribute", "value"]].to_numpy().tolist() == [["a", "population", 7]]


def test_a_wide_table_with_an_unknown_header_is_refused(write):
    with pytest.raises(KgjaxError, match="a header with `entity`"):
        read_attributes(write("country,population,area\nFrance,67,551\nPeru,33,1285\n"))


def test_a_folder_of_pictures(folder, write):
    write("Caf%C3%A9 r /m/1\nb r a\n", "left/triples.txt")
    (folder / "right/images").mkdir()
    for name in ("Caf%C3%A9.png", "%2Fm%2F1.jpg", "a.json", "a.png"):
        write("", f"left/images/{name}")
    pair = load_data(folder)
    assert [path.name for path in pair.left.images.content] == [
        "%2Fm%2F1.jpg",
        "Caf%C3%A9.png",
        "a.png",
    ]
    assert pair.right.images is None


def test_slips_in_attributes_are_pointed_out(write, caplog):
    read_attributes(write(ATTRIBUTES + "c\tHeight \t2\nc\tborn\t27291\n"))
    assert "line 5: 'Height ' is another attribute" in caplog.text
    assert "line 6: '27291' stands among dates" in caplog.text
