import numpy as np
import pandas as pd
import pytest

from kgjax import KgjaxError, load_data
from kgjax.data import audit_split


@pytest.fixture(scope="module")
def table(random_graph):
    return pd.DataFrame(
        random_graph(num_entities=20, num_triples=500).known, columns=["head", "relation", "tail"]
    )


def test_a_split_by_pair_leaves_no_edge_between_a_held_out_pair(table):
    random, by_pair = (load_data(table, split_by=kind) for kind in ("random", "pair"))
    assert audit_split(random, "test")["pair_joined_in_train"] > 0
    for split in ("valid", "test"):
        counts = audit_split(by_pair, split)
        assert 45 <= counts.pop("triples") <= 65 and not any(counts.values())
    assert len(by_pair.known) == 500
    assert load_data(table[::-1], split_by="pair").fingerprint() == by_pair.fingerprint()


def test_only_the_chosen_relations_are_held_out(table):
    graph = load_data(table, split_relations="1; 3")
    assert set(graph.valid[:, 1]) == set(graph.test[:, 1]) == {1, 3}
    assert len(graph.test) == pytest.approx(table["relation"].isin([1, 3]).sum() / 10, abs=2)
    with pytest.raises(KgjaxError, match="Unknown relation"):
        load_data(table, split_relations="9")


def test_the_latest_facts_are_held_out_with_their_mirrors(write, facts):
    rows = [f"e{day},r,e{day + 1},{day + 10}/1/2020" for day in range(10)]
    rows += ["e1,r,e0,1/3/2021", "e2,r,e3,1/3/2021"]
    path = write(
        "head,relation,tail,Seen\n" + "\n".join(np.random.default_rng(0).permutation(rows))
    )
    graph = load_data(path, split_by="date", date_column="seen")
    assert (facts(graph, "valid"), facts(graph, "test")) == (
        [("e8", "r", "e9")],
        [("e9", "r", "e10")],
    )
    assert {("e1", "r", "e0"), ("e2", "r", "e3")} < set(facts(graph, "train"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("h,r,t,date\na,r,b,03.2021\nb,r,c,11.2020\n", "line 2: .03.2021. is not a date"),
        ("h,r,t\na,r,b\n", "no column named date"),
        ("h,r,t,date\na,r,b,2020\nb,r,c,soon\n", "line 3: 'soon' is not a date"),
        ("h,r,t,date\na,r,b,2020\nb,r,c,2020\n", "too few different dates"),
    ],
)
def test_dates_that_cannot_split(write, content, message):
    with pytest.raises(KgjaxError, match=message):
        load_data(write(content), split_by="date")
