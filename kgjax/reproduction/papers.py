"""Each paper's tables: the run behind each row, and the figures that the paper prints."""

import itertools

from kgjax.data import RelationType
from kgjax.reproduction.tables import Row, Table

_ACCELERATOR = "an accelerator"

# TransE-MTP: its Tables 4 and 6.

_MODELS = {"transe": "TransE", "transh": "TransH", "transe_mtp": "TransE-MTP"}
# Each preset's own negatives, and its minutes.
_DATA = {"wn18": ("bern", 1), "fb15k": ("unif", 2), "wn11": ("unif", 0.5), "fb13": ("bern", 1)}
_RANKING = {
    "Hits@10": "test.hits@10",
    "raw Hits@10": "test_raw.hits@10",
    "MR": "test.mr",
    "raw MR": "test_raw.mr",
    "MRR": "test.mrr",
}
# TransE's own paper knows only `unif`.
_PUBLISHED_RANKS = {
    ("wn18", "transe", "unif"): (0.892, 0.754, 251, 263),
    ("wn18", "transh", "unif"): (0.867, 0.754, 303, 318),
    ("wn18", "transh", "bern"): (0.823, 0.730, 388, 401),
    ("wn18", "transe_mtp", "unif"): (0.852, 0.732, 249, 261),
    ("wn18", "transe_mtp", "bern"): (0.873, 0.766, 226, 238),
    ("fb15k", "transe", "unif"): (0.471, 0.349, 125, 243),
    ("fb15k", "transh", "unif"): (0.585, 0.425, 84, 211),
    ("fb15k", "transh", "bern"): (0.644, 0.457, 87, 212),
    ("fb15k", "transe_mtp", "unif"): (0.786, 0.508, 83, 237),
    ("fb15k", "transe_mtp", "bern"): (0.752, 0.525, 160, 241),
}
# In the order of `_translations`.
_PUBLISHED_ACCURACY = {
    "wn11": (0.759, 0.759, 0.777, 0.788, 0.817, 0.813),
    "fb13": (0.709, 0.815, 0.765, 0.833, 0.798, 0.8486),
    "fb15k": (0.773, 0.798, 0.742, 0.799, 0.842, 0.836),
}


def _translations(data: str) -> dict[tuple[str, str, str], Row]:
    own, minutes = _DATA[data]
    return {
        (data, model, kind): Row(
            f"{data.upper()}, {name}, {kind}",
            f"{model}:{data}" + f",negatives.kind={kind}" * (kind != own),
            minutes,
        )
        for (model, name), kind in itertools.product(_MODELS.items(), ("unif", "bern"))
    }


_LINKS = _translations("wn18") | _translations("fb15k")
_TRANSE_MTP = {
    "link-prediction": Table(
        "The paper's Table 4. All three models take TransE-MTP's settings.",
        _RANKING,
        [
            row._replace(published=dict(zip(_RANKING, _PUBLISHED_RANKS.get(key, ()), strict=False)))
            for key, row in _LINKS.items()
        ],
    ),
    "relation-types": Table(
        "Filtered Hits@10 by the side that is asked for and the type of relation.",
        {
            f"{side} {kind}": f"test_breakdown.side_and_relation_type.{side} {kind}.hits@10"
            for side, kind in itertools.product(("head", "tail"), RelationType)
        },
        list(_LINKS.values()),
    ),
    "classification": Table(
        "The paper's Table 6. FB15K's false triples are generated, so it compares only loosely.",
        {"accuracy": "test.accuracy"},
        [
            row._replace(published={"accuracy": published})
            for data, figures in _PUBLISHED_ACCURACY.items()
            for row, published in zip(_translations(data).values(), figures, strict=True)
        ],
    ),
}

# AKD-KGC: the copy of the paper at hand has lost its tables, so no figure is published.

_INDUCTIVE_MINUTES = {
    "wn18rr-v1": 1,
    "wn18rr-v2": 2,
    "wn18rr-v3": 4,
    "wn18rr-v4": 1,
    "fb15k237-v1": 2,
    "fb15k237-v2": 8,
    "fb15k237-v3": 10,
    "fb15k237-v4": 15,
}
TEACHER_MINUTES = {f"nbfnet:{name}": minutes for name, minutes in _INDUCTIVE_MINUTES.items()} | {
    "nbfnet:wn18rr": 60,
    "nbfnet:wn18rr-short": 25,
    "nbfnet:fb15k237": 5000,
    "nbfnet:fb15k237-short": 70,
    "nbfnet:codex-m": 3300,
    "nbfnet:codex-m-short": 60,
}
_TAUGHT = {"MRR": "test.mrr", "the teacher's": "teacher_test.mrr", "Hits@10": "test.hits@10"}
_BENCHMARKS = {"WN18RR": ("wn18rr", 30), "FB15k-237": ("fb15k237", 40), "CoDEx-M": ("codex-m", 30)}
_STUDENT, _TEXT_ALONE = "akd_kgc:wn18rr-short", "akd_kgc:wn18rr-short,student.path=false"
_AKD_KGC = {
    "transductive": Table(
        "kgjax's default recipe and the paper's own, each beside its teacher.",
        _TAUGHT,
        [
            *(Row(name, f"akd_kgc:{data}", time) for name, (data, time) in _BENCHMARKS.items()),
            Row("WN18RR, short teacher", _STUDENT, 30),
            *(
                Row(
                    f"{name}, the paper's recipe",
                    f"akd_kgc:{data}-paper",
                    20_000,
                    needs=_ACCELERATOR,
                )
                for name, (data, _) in _BENCHMARKS.items()
            ),
        ],
    ),
    "inductive": Table(
        "Tested on a second graph of new entities.",
        _TAUGHT | {"Hits@10 of 50": "test_sampled.hits@10"},
        [Row(name, f"akd_kgc:{name}", 2 + time / 2) for name, time in _INDUCTIVE_MINUTES.items()],
    ),
    "ablations": Table(
        "The paper's ablations on WN18RR, with the short teacher.",
        {"MRR": "test.mrr", "Hits@10": "test.hits@10"},
        [
            Row("whole", _STUDENT, 30),
            Row("no distillation", f"{_STUDENT},loss.distill=false", 10, against="whole"),
            Row("no description", f"{_STUDENT},student.description=false", 6, against="whole"),
            Row("text alone", f"{_TEXT_ALONE},loss.distill=false", 10, against="whole"),
            Row("text, distilled", _TEXT_ALONE, 10, against="text alone"),
        ],
    ),
    "tau": Table(
        "The student that reads only text, on WN18RR. A τ of 1e10 fixes α at ½.",
        {"MRR": "test.mrr", "Hits@10": "test.hits@10"},
        [
            Row("τ = 0.1", _TEXT_ALONE, 10),
            *(
                Row(f"τ = {tau}", f"{_TEXT_ALONE},loss.tau={tau}", 10, against="τ = 0.1")
                for tau in ("0.01", "1", "1e10")
            ),
        ],
    ),
}

# ERMF: its Tables 3 and 4, and the ablations of its Figure 4.

_AMONG_LINKS = {
    "Hits@1": "test_paper.hits@1",
    "Hits@10": "test_paper.hits@10",
    "MRR": "test_paper.mrr",
}
_AMONG_ALL = {title: key.replace("test_paper", "test") for title, key in _AMONG_LINKS.items()}
_PAIRS = {"DB15K": "fb15k-db15k", "YAGO15K": "fb15k-yago15k", "emoji": "openmoji-emojione"}
_PUBLISHED_PAIRS = {
    ("DB15K", 20): (0.452, 0.748, 0.549),
    ("DB15K", 50): (0.635, 0.866, 0.736),
    ("DB15K", 80): (0.797, 0.934, 0.845),
    ("YAGO15K", 20): (0.412, 0.681, 0.497),
    ("YAGO15K", 50): (0.581, 0.837, 0.658),
    ("YAGO15K", 80): (0.732, 0.911, 0.796),
}
_PUBLISHED_THRESHOLDS = {0.0: 0.416, 0.2: 0.437, 0.4: 0.452, 0.6: 0.446, 0.8: 0.307}
_DB15K, _EMOJI = "ermf:fb15k-db15k", "ermf:openmoji-emojione"
_PLAIN = f"{_DB15K},model.waves=false"
# Each step from the paper's recipe to the default, with the paper's setting that it gives up.
_LADDER = {
    "18 epochs of four graph steps, at five times the rate": "",
    "MiniLM reads the attributes' names": "text.encoder=google-bert/bert-base-uncased",
    "values are not copied across seeds": "train.copy_attributes=true",
    "InfoNCE": "loss.kind=contrastive",
    "a random negative too": "negatives.uniform=0",
    "fusion weighed on validation": "fusion.weighed_on=seeds",
    "exact values": "model.waves=false",
    "CSLS": "eval.csls=0",
}
_PARTS = {
    "structure": "model.structure",
    "relations": "model.relations",
    "attributes": "model.attributes",
    "soft attention": "fusion.soft_attention",
    "cross attention": "fusion.cross_attention",
    "multi-layer fusion": "fusion.multi_layer",
    "guided negatives": "negatives.guided",
}


def _alignments(ending: str, minutes: float, needs: str = "") -> list[Row]:
    return [
        Row(
            f"{name}, {share}% seeds" + ", the paper's recipe" * bool(ending),
            f"ermf:{_PAIRS[name]}{ending}" + f",data.seed_fraction={share / 100}" * (share != 20),
            minutes * (1 + share / 50),
            dict(zip(_AMONG_LINKS, figures, strict=True)),
            needs=needs,
        )
        for (name, share), figures in _PUBLISHED_PAIRS.items()
    ]


def _ladder() -> list[Row]:
    rows = [Row("the paper's recipe, 10 epochs", f"{_DB15K}-paper,train.epochs=10", 15)]
    for step, label in enumerate(_LADDER):
        remaining = list(_LADDER.values())[step + 1 :]
        rows.append(Row(label, ",".join([_DB15K, *remaining]), 3, against=rows[-1].label))
    return rows


def _fusions() -> list[Row]:
    rows = []
    rankings = {"CSLS": "", "cosine": ",eval.csls=0"}
    for (name, pair), (ranking, setting) in itertools.product(_PAIRS.items(), rankings.items()):
        equal, minutes = f"{name}, {ranking}, equal weights", 1 if setting else 3
        rows += [
            Row(equal, f"ermf:{pair},fusion.multi_layer=false{setting}", minutes),
            Row(f"{name}, {ranking}, trained", f"ermf:{pair}{setting}", minutes, against=equal),
        ]
    return rows


_ERMF = {
    "alignment": Table(
        "The paper's Table 3, whose figures are with images. Candidates are the test links' own.",
        _AMONG_LINKS,
        _alignments("", 2) + _alignments("-paper", 1000, _ACCELERATOR),
    ),
    "ladder": Table(
        "From the paper's recipe to the default on DB15K: the schedule, then one setting a row.",
        _AMONG_ALL,
        _ladder(),
    ),
    "fusion": Table("The trained fusion against equal weights.", _AMONG_ALL, _fusions()),
    "ablations": Table(
        "The paper's ablations, on DB15K without exact values, and on the emoji for pictures.",
        _AMONG_ALL,
        [
            Row("DB15K", _PLAIN, 3),
            *(
                Row(f"no {x}", f"{_PLAIN},{key}=false", 3, against="DB15K")
                for x, key in _PARTS.items()
            ),
            Row("emoji", _EMOJI, 3),
            Row("emoji, no images", f"{_EMOJI},model.images=false", 1, against="emoji"),
            Row(
                "emoji, no guided negatives", f"{_EMOJI},negatives.guided=false", 1, against="emoji"
            ),
        ],
    ),
    "threshold": Table(
        "Part of the paper's Table 4: Θ caps how like the true one a negative's picture is.",
        _AMONG_LINKS,
        [
            Row(
                f"Θ = {x}", f"{_DB15K},negatives.threshold={x}", 4, {"Hits@1": hits}, needs="images"
            )
            for x, hits in _PUBLISHED_THRESHOLDS.items()
        ],
    ),
}

PAPERS = {"transe_mtp": _TRANSE_MTP, "akd_kgc": _AKD_KGC, "ermf": _ERMF}
