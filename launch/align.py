"""Lists the entities of two files, or of a trained pair, that are the same.

usage: kgjax align --left=FILE --right=FILE [--links=FILE] [--workdir=DIR] [--config.KEY=VALUE]
       kgjax align --workdir=DIR [--links=FILE] [--review=N | --schema]

Both take --min_probability=P and --output=FILE.tsv|FILE.csv|FILE.nt.
"""

from absl import flags
from kgjax.launch import common

_SIDES = ("left", "right")
_FILES = [
    flags.DEFINE_string(side, None, "A table of records, a file of triples, or RDF.")
    for side in _SIDES
]
_IDS = [
    flags.DEFINE_string(f"{side}_id", "", "The column that identifies a record, if not `id`.")
    for side in _SIDES
]
common.reading_flags()
_LINKS = flags.DEFINE_string("links", None, "Known pairs, or a filled review. It refits a model.")
_WORKDIR = flags.DEFINE_string("workdir", None, "A work folder or model folder.")
_CONFIG = flags.DEFINE_string("config", None, "matcher, which is the default, ermf, or a file.")
_REVIEW = flags.DEFINE_integer("review", None, "List the N pairs most worth a look.", lower_bound=1)
_SCHEMA = flags.DEFINE_bool("schema", False, "List the columns and relations that correspond.")
_LEAST = flags.DEFINE_float("min_probability", 0.5, "Leave out less likely pairs (default 0.5).")
_BASES = [
    flags.DEFINE_string(f"{side}_base", f"urn:{side}:", "For .nt: what makes a label an IRI.")
    for side in _SIDES
]


def check_format(output: str) -> None:
    from kgjax.data.formats.files import user_path
    from kgjax.data.formats.links import is_filled_review
    from kgjax.reports.ntriples import is_ntriples
    from kgjax.reports.output import check_table_path

    if user_path(output).is_file() and not is_ntriples(output) and is_filled_review(output):
        common.fail(f"The output {output} is a review that has been filled in. Choose another.")
    if _REVIEW.value or _SCHEMA.value or not is_ntriples(output):
        check_table_path(output)


def main() -> None:
    from kgjax.aligning import fit_aligner
    from kgjax.api import load_aligner
    from kgjax.inference.options import check_probability
    from kgjax.reports.ntriples import is_ntriples, same_as_lines
    from kgjax.reports.output import write_table
    from kgjax.storage.outputs import write_text

    if _REVIEW.value and _SCHEMA.value:
        common.fail("Give --review or --schema, not both.")
    check_probability(_LEAST.value)
    sources, output = [flag.value for flag in (*_FILES, _LINKS)], common.OUTPUT.value
    overrides = common.config_overrides()
    if (
        any(flag.value for flag in (*_FILES, *_IDS, _LINKS, _CONFIG))
        or overrides
        or not _WORKDIR.value
    ):
        model = fit_aligner(
            *sources,
            workdir=_WORKDIR.value,
            config=_CONFIG.value,
            overrides=overrides,
            left_id=_IDS[0].value,
            right_id=_IDS[1].value,
        )
    else:
        model = load_aligner(_WORKDIR.value)
    if _REVIEW.value:
        write_table(model.review(_REVIEW.value), output)
    elif _SCHEMA.value:
        write_table(model.schema(), output)
    elif output and is_ntriples(output):
        lines = same_as_lines(model.align(_LEAST.value), *(base.value for base in _BASES))
        write_text(output, "".join(lines))
    else:
        write_table(model.align(_LEAST.value), output)


if __name__ == "__main__":
    common.run(main)
