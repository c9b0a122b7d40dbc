"""Trains a model and prints its metrics. The same command resumes an interrupted run.

usage: kgjax train --data=DATA --workdir=DIR [--config=NAME[:PRESET]|FILE.py] [--config.KEY=VALUE]
                   [--start_from=DIR] [--dry_run=t4|l4|a100|h100]
"""

import logging
from typing import Any

from absl import flags
from kgjax.configs import config_names
from kgjax.launch import common

import kgjax

_DATA = common.data_flag()
_ENTITIES = common.entities_flag()
_WORKDIR = flags.DEFINE_string("workdir", None, "The folder for this run.")
_CONFIG = flags.DEFINE_string(
    "config",
    None,
    f"{', '.join(config_names())}, or a file. The default is blend, or for a pair matcher.",
)
_START_FROM = flags.DEFINE_string(
    "start_from", None, "An earlier run, whose weights, split and settings this one starts from."
)
_DRY_RUN = flags.DEFINE_string("dry_run", None, "Only compile for this card, and say if it fits.")

_ACCELERATOR = flags.DEFINE_bool("accelerator", False, "Stop if there is no GPU or TPU.")
_DISTRIBUTED = flags.DEFINE_bool(
    "distributed", False, "Detect a Slurm, TPU or MPI cluster's hosts."
)
_CLUSTER = (
    flags.DEFINE_string("coordinator", None, "Instead: HOST:PORT of process 0."),
    flags.DEFINE_integer("num_processes", None, "With --coordinator: how many processes run."),
    flags.DEFINE_integer("process_id", None, "With --coordinator: this one's number, from 0."),
)


def main() -> None:
    import jax

    from kgjax.reports.output import write_table
    from kgjax.reports.summaries import metrics_table
    from kgjax.runtime import hardware, hosts

    if _DRY_RUN.value:
        # The card is not there, and any that is must not be taken for it.
        jax.config.update("jax_platforms", "cpu")
        write_table(_train(dry_run=_DRY_RUN.value), common.OUTPUT.value)
        return
    address, count, index = (flag.value for flag in _CLUSTER)
    if _DISTRIBUTED.value or any(flag.present for flag in _CLUSTER):
        hosts.connect(address, count, index)  # type: ignore[arg-type]
    if _ACCELERATOR.value:
        hardware.require_accelerator()
    if not hosts.is_lead():
        logging.getLogger("kgjax").setLevel(logging.ERROR)
    run = _train()
    if hosts.is_lead():
        write_table(metrics_table(run.results), common.OUTPUT.value)
        logging.getLogger("kgjax").info("The report is %s/report.html.", run.workdir)


def _train(**options: Any) -> Any:
    return kgjax.train(
        _CONFIG.value,
        _DATA.value,
        workdir=_WORKDIR.value,
        overrides=common.config_overrides(),
        entities=_ENTITIES.value or None,
        start_from=_START_FROM.value,
        **options,
    )


if __name__ == "__main__":
    common.run(main)
