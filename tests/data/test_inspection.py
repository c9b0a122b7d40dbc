import json

import kgjax
from kgjax.reports.tables import findings_table


def test_findings_by_hand(write, tmp_path):
    families = [
        f"p{n},parent,c{n}\nc{n},child,p{n}\np{n},knows,c{n}\nc{n},knows,p{n}\n" for n in range(4)
    ]
    write("".join(families) + "p0,parent,c0\nNew York,near,new_york\np1,near,p1\n", "train.csv")
    write("p0,knows,c0\np9,knows,p0\n", "test.csv")
    found = json.loads(json.dumps(kgjax.inspect(tmp_path)))
    counts = [
        found[key] for key in ("entities", "relations", "triples", "duplicates", "self_loops")
    ]
    assert counts == [11, 4, 19, 2, 1]
    assert (found["degrees"]["hub"], found["degrees"]["max"]) == ("p1", 6)
    assert found["similar_entity_labels"] == {"count": 1, "examples": [["New York", "new_york"]]}
    assert found["mirrored_relations"]["examples"] == [["knows", 0.89]]
    assert ["parent", "child", 1.0] in found["inverse_relations"]["examples"]
    assert ["parent", "knows", 1.0] in found["overlapping_relations"]["examples"]
    assert (found["leaks"]["test"]["copied_in_train"], found["method"]) == (1, "nbfnet")
    assert ["leaks: test: with unseen entity", "1"] in findings_table(found).to_numpy().tolist()


def test_advice_follows_the_graph(random_graph, twins):
    assert kgjax.inspect(random_graph())["method"] == "complex"
    found = kgjax.inspect(twins(pictured=1.0))
    assert (found["method"], found["links"], found["left"]["coverage"]["with_image"]) == (
        "matcher",
        120,
        120,
    )
