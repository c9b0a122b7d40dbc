"""Times whole commands, from the start of the process to its end, with warm caches.

usage: python benchmarks/commands.py
"""

import subprocess
import sys
import tempfile
import time

from common import record

COMMANDS = {
    "help": ["--help"],
    "train world": ["train", "--data=world", "--workdir=world"],
    "predict world": ["predict", "--workdir=world", "--head=Honduras", "--relation=currency"],
    "train wn18": ["train", "--config=transe_mtp:wn18", "--workdir=wn18"],
    "evaluate wn18": ["evaluate", "--workdir=wn18"],
    "predict wn18": ["predict", "--workdir=wn18", "--head=02084071", "--relation=_hypernym"],
}


def time_commands() -> dict[str, float]:
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in COMMANDS.items():
            command = [sys.executable, "-m", "kgjax.launch.main", *arguments]
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            seconds[name] = time.perf_counter() - started
    return seconds


if __name__ == "__main__":
    time_commands()
    measured = time_commands()
    record("speed/commands", {"seconds": measured})
    print(measured)
