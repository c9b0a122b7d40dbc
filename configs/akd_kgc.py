"""AKD-KGC: NBFNet's paths and the entities' descriptions, joined by adaptive distillation."""

from kgjax.configs import nbfnet
from kgjax.configs._declaration import Key, Keys, Member, Method, Settings
from kgjax.configs._shared import COMPLETION, DESCENT, TEXT_ENCODER

# The student reads the teacher's states, so `model.*` describes both.
TEACHER = Member("teacher", nbfnet.METHOD, shares=("model", "eval.valid_queries"))

KEYS: Keys = DESCENT | {
    "text.encoder": TEXT_ENCODER,
    "text.tune": Key(
        "auto",
        "what learns to read the texts: `adapters` over one frozen BERT, the `top` layers of two "
        "BERTs at a tenth of the encoders' rates, or two BERTs in `full` at a twentieth. `auto` is "
        "`adapters` on a CPU and `full` on an accelerator.",
        choices=("auto", "adapters", "top", "full"),
    ),
    "text.top_layers": Key(1, "how many layers `top` trains", positive=True),
    "text.fine_tune": Key(False, "trains two whole BERTs at the encoders' rates as they are given"),
    "text.pools": Key(
        2, "how many weighted means of a text's words the adapters learn to take", at_most=16
    ),
    "text.tokens": Key(
        False,
        "learns a token for each entity, and with fine-tuning each relation. Such a model cannot "
        "rank new entities.",
    ),
    "text.pooling": Key(
        "mean",
        "`cls` reads a query at [CLS] and a candidate at its own token",
        choices=("mean", "cls"),
    ),
    "text.max_tokens": Key(64, "where a text is cut"),
    "text.adapter": Key(512, "the width of the residual networks", positive=True, at_most=2**16),
    "text.dropout": Key(0.1, "the encoders' dropout", at_most=0.99),
    "text.held_out": Key(
        0.05,
        "the share of the facts, at most 2,000, that the encoders are not shown, so as to learn "
        "how far to trust them on new entities",
        at_most=0.5,
    ),
    "text.learning_rate": Key(
        3e-4, "the encoders' rate in the last stage; `train.learning_rate` is the MLP's"
    ),
    "contrast.epochs": Key(10, "epochs that train the encoders alone; 0 skips that stage"),
    "contrast.epoch_size": Key(0, "the examples sampled for one of its epochs; 0 takes all"),
    "contrast.batch_size": Key(512, "its examples a step", positive=True),
    "contrast.learning_rate": Key(2e-3, "its rate", positive=True),
    "contrast.decay": Key(0.85, "multiplies its rate after each epoch", positive=True),
    "contrast.patience": Key(2, "its validations without a new best before stopping"),
    "student.hidden": Key(32, "the MLP's width", positive=True, at_most=2**16),
    "student.width": Key(
        16, "narrows the texts' vectors to this for the MLP; 0 leaves them whole", at_most=2**16
    ),
    "student.states": Key(
        False,
        "shows the MLP the teacher's states, and not just its logits. Those are too large to "
        "cache, so the teacher then runs at every step.",
    ),
    "student.trust": Key(
        True, "scales what the student adds to the teacher's logit, as suits held-out facts best"
    ),
    "cache.examples": Key(
        200_000,
        "the most examples for which the teacher's logits are kept. The student goes round those.",
        positive=True,
    ),
    "student.shortcuts": Key(
        True,
        "The student starts as the teacher's logit plus a multiple of the texts' cosine, and the "
        "MLP learns a correction. If no epoch beats that start on validation, the start is kept.",
    ),
    "student.cosine_weight": Key(8.0, "that multiple"),
    "student.description": Key(True, "shows the student the texts"),
    "student.path": Key(True, "shows the student the teacher's path features"),
    "negatives.nearby": Key(
        3, "candidates at the ends of short random walks from each head", at_most=2**10
    ),
    "negatives.uniform": Key(32, "random candidates for the whole batch", at_most=2**16),
    "loss.distill": Key(True, "learns from the teacher as well as from the facts"),
    "loss.weighting": Key(
        "adaptive",
        "what sets α, the facts' share",
        choices=("adaptive",),
        pluggable=True,
    ),
    "loss.tau": Key(0.1, "τ: the smaller, the more the better model decides α", positive=True),
    "loss.distill_temperature": Key(1.0, "the temperature of the two softmaxes", positive=True),
    "train.epoch_size": Key(0, "the examples sampled for an epoch; 0 takes all"),
    "train.warmup_steps": Key(0, "steps over which the rates rise from 0"),
    "train.weight_decay": Key(0.01, "AdamW's decay of matrices"),
}
DEFAULTS: Settings = {
    "train.epochs": 3,
    "train.batch_size": 64,
    "train.learning_rate": 2e-3,
    "train.patience": 2,
    "eval.valid_queries": 1000,
    "eval.fit_triples": 1000,
    "eval.fit_queries": 1000,
}
SHORT_NAMES = {
    f"teacher.{name}": f"teacher.train.{name}"
    for name in ("epochs", "batch_size", "learning_rate", "decay", "patience", "remove_one_hop")
} | {
    "teacher.negatives": "teacher.negatives.count",
    "teacher.temperature": "teacher.loss.temperature",
    "teacher.eval_every": "teacher.eval.every",
}

_PAPER: Settings = {
    "text.encoder": "google-bert/bert-base-uncased",
    "text.fine_tune": True,
    "text.pooling": "cls",
    "text.max_tokens": 128,
    "text.held_out": 0.0,
    "text.learning_rate": 4e-5,
    "contrast.epochs": 0,
    "student.hidden": 768,
    "student.width": 0,
    "student.states": True,
    "student.shortcuts": False,
    "negatives.nearby": 0,
    "negatives.uniform": 0,
    "train.epochs": 12,
    "train.epoch_size": 0,
    "train.learning_rate": 2e-3,
    "train.warmup_steps": 1800,
    "train.patience": 0,
}

# The preset of NBFNet that teaches under each preset. On a CPU the dense graphs get short ones.
TEACHERS = {name: name for name in nbfnet.PRESETS} | {
    "wn18rr-short": "wn18rr-short",
    "fb15k237": "fb15k237-short",
    "codex-m": "codex-m-short",
}
_LARGE: Settings = {
    "contrast.epochs": 6,
    "contrast.batch_size": 1024,
    "contrast.learning_rate": 3e-3,
    "contrast.decay": 0.7,
    "train.epochs": 2,
    "train.decay": 0.4,
}
# On a dense graph the teacher takes as long over a query as the student over ten.
_DENSE: Settings = {
    "contrast.epoch_size": 200_000,
    "cache.examples": 32_768,
    "train.epoch_size": 32_768,
}


def _for_a_cpu(name: str) -> Settings:
    """A preset gives the same model on any machine, so it names what learns."""
    sizes = {} if "-v" in name else _LARGE if "wn18rr" in name else _LARGE | _DENSE
    return {"text.tune": "adapters"} | sizes


def _as_in_the_paper(name: str) -> Settings:
    return _PAPER | {
        "train.batch_size": 24 if "wn18rr" in name else 48,
        "text.tokens": "-v" not in name,
    }


_RECIPES = {name: _for_a_cpu(name) for name in TEACHERS}
_RECIPES |= {f"{name}-paper": _as_in_the_paper(name) for name in nbfnet.PRESETS}
TEACHERS |= {f"{name}-paper": name for name in nbfnet.PRESETS}
PRESETS = {
    name: TEACHER.nested(nbfnet.METHOD.presets[TEACHERS[name]]) | recipe
    for name, recipe in _RECIPES.items()
}


METHOD = Method(
    "akd_kgc",
    COMPLETION,
    KEYS,
    defaults=DEFAULTS,
    presets=PRESETS,
    members=(TEACHER,),
    reads_text=True,
    architecture=("text", "student"),
    short_names=SHORT_NAMES,
    validated=("trust",),
)
get_config = METHOD.get_config
