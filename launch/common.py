"""What every launcher does around its library call."""

import atexit
import gc
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from absl import app, flags
from absl import logging as absl_logging

import kgjax
from kgjax.errors import KgjaxError, OutageError, is_full_disk

OUTPUT = flags.DEFINE_string("output", None, "A .tsv, .csv or .parquet file for the table.")
QUIET = flags.DEFINE_bool("quiet", False, "Show only errors on standard error.")
PLUGINS = flags.DEFINE_list("plugins", [], "Python files or modules with parts of your own.")

USER_ERROR, TRY_AGAIN = 2, 75
_OVERRIDE = "config."
_READING = {
    "columns": "The head, relation and tail columns, or the head and tail, by name or number.",
    "relation": "The relation of a table that has no column for one.",
    "where": "Keeps the rows that meet a condition, such as 'rating>=4'.",
    "ids": "shared or separate: whether an id in both columns is one entity or two.",
}
# The flags that name something to read, beside --workdir.
_INPUTS = (
    *("data", "entities", "triples", "queries", "candidates"),
    *("config", "sweep", "left", "right", "links"),
)


class _Notices(io.FileIO):
    """Standard error. A run must outlast its reader, as when an SSH connection drops."""

    def __init__(self) -> None:
        super().__init__(sys.stderr.fileno(), "w", closefd=False)

    def write(self, text: Any) -> int:
        try:
            return super().write(text)
        except OSError:
            return len(text)


def run(main: Callable[[], None]) -> NoReturn:
    """Runs a launcher. A user's mistake is one message and exit status 2."""
    module = sys.modules[main.__module__]
    # Imports make a million lasting objects, which the collector would walk again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

    def parse(arguments: list[str]) -> list[str]:
        if {"-h", "--help"} & set(arguments):
            owners = (sys.argv[0] if module.__name__ == "__main__" else module.__name__, __name__)
            by_module = flags.FLAGS.flags_by_module_dict()
            print(module.__doc__)
            for flag in (flag for owner in owners for flag in by_module[owner]):
                print(f"  --{flag.name:<16} {flag.help}")
            if "config" in flags.FLAGS:
                _print_keys(arguments)
            sys.exit(0)
        try:
            if "config" in flags.FLAGS:
                _define_overrides(flags.FLAGS.read_flags_from_files(arguments[1:]))
            program, *extra = flags.FLAGS(arguments)
        except flags.Error as error:
            fail(f"{error} (see --help)")
        if extra:
            fail(f"Unexpected argument {extra[0]!r}. Options are written --name=value.")
        return [program]

    def guarded(_arguments: list[str]) -> None:
        sys.stderr = io.TextIOWrapper(
            _Notices(),
            sys.stderr.encoding,
            "backslashreplace",
            line_buffering=True,
            write_through=True,
        )
        _show_own_logs()
        sys.unraisablehook = _unless_late_transfer
        # As a container's first process, it would otherwise ignore this outside the training loop.
        signal.signal(signal.SIGTERM, lambda number, _: _leave(128 + number))
        # Labels must come back as given, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        try:
            _check_output(module)
            _load_plugins(PLUGINS.value)
            main()
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Python must not flush again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OutageError as error:
            fail(str(error), TRY_AGAIN)
        except (KgjaxError, OSError) as error:
            if is_full_disk(error):
                fail(f"{error}. Make room, and run the same command again.")
            fail(str(error))
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
                raise
            # On an ordinary exit JAX would wait for the failed work, and raise its error again.
            atexit.register(os._exit, USER_ERROR)
            fail(f"Out of memory. Lower model.dim, train.batch_size or negatives.count. {error}")
        except KeyboardInterrupt:
            sys.exit(130)

    app.run(guarded, flags_parser=parse)


def reading_flags() -> None:
    """Defines the flags that say how to read a table of triples."""
    for name, meaning in _READING.items():
        flags.DEFINE_string(name, None, meaning)


def data_flag(*, required: bool = False) -> flags.FlagHolder:
    """Defines --data, and with it the flags that say how to read it."""
    reading_flags()
    return flags.DEFINE_string(
        "data", None, "A data set's name, a file of triples or a folder.", required=required
    )


def entities_flag() -> flags.FlagHolder:
    return flags.DEFINE_string("entities", None, "A table of labels with names, types and texts.")


def base_rate_flag() -> flags.FlagHolder:
    return flags.DEFINE_float(
        "base_rate", None, "The share of such triples that are true, if you know it."
    )


def reading_options() -> dict[str, str]:
    """The keywords of `load_data` that were given as flags."""
    return {name: value for name in _READING if (value := flags.FLAGS[name].value)}


def config_overrides() -> dict[str, str]:
    """The values given as --config.KEY=VALUE, and as flags such as --columns."""
    names = (name for name in flags.FLAGS if name.startswith(_OVERRIDE))
    reading = {f"data.{name}": value for name, value in reading_options().items()}
    return {name.removeprefix(_OVERRIDE): str(flags.FLAGS[name].value) for name in names} | reading


def _load_plugins(sources: list[str]) -> None:
    for source in sources:
        kgjax.load_plugins(source)


def _print_keys(arguments: list[str]) -> None:
    from kgjax.configs import declaration, has_config
    from kgjax.configs._manual import help_text

    for files in re.findall(r"--plugins[= ](\S+)", " ".join(arguments)):
        _load_plugins(files.split(","))
    given = re.search(r"--config[= ]([\w+]+)(?::(\S+))?(?!\S)", " ".join(arguments))
    if given and has_config(given[1]):
        method = declaration(given[1])
        print("\n" + help_text(method, given[2] if given[2] in method.presets else ""))
    else:
        print("\nWith --config=NAME, this also lists that method's keys.")


def _define_overrides(arguments: list[str]) -> None:
    """Which keys exist depends on the config, so any is a flag here and is checked later."""
    for name in {text[2:].partition("=")[0] for text in arguments if text.startswith("--config.")}:
        flags.DEFINE_string(name, None, "A config value.")


def fail(message: str, status: int = USER_ERROR) -> NoReturn:
    print(f"kgjax: {message}", file=sys.stderr)
    _leave(status)


def _leave(status: int) -> NoReturn:
    # On an ordinary exit JAX waits for the other hosts, which may be waiting for this one.
    if (distributed := sys.modules.get("jax.distributed")) and distributed.is_initialized():
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def _unless_late_transfer(report: "sys.UnraisableHookArgs") -> None:
    """After one of a checkpoint's arrays fails, each of the others finds its event loop closed."""
    if str(report.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(report)


def _check_output(launcher: ModuleType) -> None:
    """Finds a bad path before the work, not after.

    A launcher that writes something other than a table has a `check_format` of its own.
    """
    if (output := OUTPUT.value) is None:
        return
    from kgjax.reports.output import check_table_path

    check_unused(output)
    getattr(launcher, "check_format", check_table_path)(output)


def check_unused(output: str) -> None:
    """Refuses a path that belongs to an input, a model or a run."""
    from kgjax.storage.protection import check_output, run_sources

    sources = [flags.FLAGS[name].value for name in _INPUTS if name in flags.FLAGS]
    if "workdir" in flags.FLAGS and flags.FLAGS.workdir:
        sources += run_sources(flags.FLAGS.workdir)
    check_output(output, filter(None, sources + PLUGINS.value))


def _show_own_logs() -> None:
    logger = logging.getLogger("kgjax")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.ERROR if QUIET.value else logging.INFO)
    logger.propagate = False
    # absl would show the libraries' own progress too.
    if not flags.FLAGS["verbosity"].present:
        absl_logging.set_verbosity(absl_logging.WARNING)
