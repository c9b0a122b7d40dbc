"""ERMF: embeddings of structure, relations, attributes and pictures, fused to align two graphs."""

from kgjax.configs._declaration import Key, Keys, Method, Settings
from kgjax.configs._pairs import BENCHMARKS
from kgjax.configs._shared import ALIGNMENT, DESCENT, DIM, TEXT_ENCODER

KEYS: Keys = DESCENT | {
    "model.dim": DIM,
    "model.structure": Key(True, "uses graph attention over the neighbours"),
    "model.relations": Key(True, "uses TransE's vectors"),
    "model.attributes": Key(True, "uses the attributes' names and values"),
    "model.images": Key(True, "uses pictures, to guide the negatives too"),
    "model.waves": Key(
        True,
        "adds sines and cosines of each value's logarithm, so that equal values in the two graphs "
        "have equal vectors",
    ),
    "fusion.kind": Key(
        "three_levels", "what joins the modalities", choices=("three_levels",), pluggable=True
    ),
    "fusion.soft_attention": Key(True, "weighs the modalities by attention"),
    "fusion.cross_attention": Key(True, "attends between text and image"),
    "fusion.multi_layer": Key(True, "mixes the levels of fusion"),
    "fusion.weighed_on": Key(
        "validation",
        "the links that teach the weights of the modalities and of the levels. The tables learn "
        "the `seeds` by heart, so weights learned there come to ignore attributes and images.",
        choices=("validation", "seeds"),
    ),
    "eval.csls": Key(
        3,
        "lowers the scores of an entity by its cosine with so many nearest; 0 ranks by cosine",
        at_most=1000,
    ),
    "text.encoder": TEXT_ENCODER,
    "negatives.guided": Key(True, "gives each fact a negative that resembles the true entity"),
    "negatives.threshold": Key(
        0.4, "Θ: a negative's picture is less similar than this", at_most=0.999
    ),
    "negatives.pool": Key(
        5, "how many entities a guided negative is drawn from", positive=True, at_most=1000
    ),
    "negatives.refresh": Key(10, "epochs between searches for nearest entities", positive=True),
    "negatives.uniform": Key(
        1, "random negatives for each fact, besides the guided one", at_most=2**16
    ),
    "loss.kind": Key(
        "infonce", "in-batch negatives, or the paper's Eq. 24", choices=("contrastive", "infonce")
    ),
    "loss.temperature": Key(0.1, "the temperature of `infonce`", positive=True),
    "loss.margin": Key(2.0, "γ_cl, the margin of `contrastive`"),
    "loss.negative_weight": Key(
        30.0, "what the unlinked pairs' mean counts for in `contrastive`, beside the links' 1"
    ),
    "loss.structure_margin": Key(0.5, "ω, which the paper does not give"),
    "loss.relation_margin": Key(1.0, "γ_r, which the paper does not give"),
    "loss.nearest_margin": Key(0.1, "γ, which the paper does not give"),
    "loss.penalty": Key(1e-4, "ρ, the L2 regularisation of all but the tables"),
    "train.seed_batch": Key(2048, "seeds for each step of the encoders and fusion", positive=True),
    "train.graph_steps": Key(
        4, "the fewest such steps in an epoch; 0 is one for each batch of facts"
    ),
    "train.copy_attributes": Key(
        False,
        "copies values across the seeds, which makes their attribute vectors equal and leaves the "
        "loss nothing to teach",
    ),
    "train.fusion_rate": Key(1.0, "the fusion's share of the learning rate"),
}
DEFAULTS: Settings = {
    "model.dim": 200,
    "train.epochs": 18,
    "train.batch_size": 10_000,
    "train.learning_rate": 5e-3,
    "train.patience": 2,
    "eval.every": 3,
}

_PAPER: Settings = {
    "model.waves": False,
    "text.encoder": "google-bert/bert-base-uncased",
    "negatives.uniform": 0,
    "loss.kind": "contrastive",
    "train.epochs": 1000,
    "train.graph_steps": 0,
    "train.seed_batch": 10_000,
    "train.copy_attributes": True,
    "train.learning_rate": 1e-3,
    "fusion.weighed_on": "seeds",
    "eval.csls": 0,
    "train.patience": 0,
    "eval.every": 10,
}

PRESETS = BENCHMARKS | {
    "fb15k-db15k-paper": BENCHMARKS["fb15k-db15k"] | _PAPER,
    "fb15k-yago15k-paper": BENCHMARKS["fb15k-yago15k"] | _PAPER | {"loss.margin": 1.5},
}


METHOD = Method("ermf", ALIGNMENT, KEYS, defaults=DEFAULTS, presets=PRESETS)
get_config = METHOD.get_config
