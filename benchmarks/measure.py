"""Timing a command, and the machine."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

THREADS = 2
TURN, PATIENCE = 6, 60  # seconds
# These pin OpenBLAS to older kernels or fewer cores, which would slow each program differently.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
MULTIPLY = """
import time, numpy as np
a = np.ones((3000, 3000), np.float32)
def seconds():
    start = time.perf_counter(); a @ a.T.copy(); return time.perf_counter() - start
print(2 * len(a) ** 3 / min(seconds() for _ in range(5)) / 1e9)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float
    cpu_seconds: float = 0


def environment():
    """Ours, with this Python's commands first on PATH, and with bytecode as an install has it."""
    kept = {name: value for name, value in os.environ.items() if name not in UNSET}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{kept['PATH']}"}


def pin_to_cores():
    """Give this process and all that it starts the same two cores."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])


def run(command, folder, **variables):
    """The wall time of a shell command, and the peak resident memory of its largest process."""
    log = folder / "last.log"
    # A child starts with its parent's peak, so a small Python stands between it and this process.
    timer = [sys.executable, "-I", "-S", "-c", _TIMER, command, str(log)]
    done = subprocess.run(
        timer, cwd=folder, env=environment() | variables, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"`{command}` failed:\n{log.read_text()[-2000:]}{done.stderr}")
    seconds, peak, cpu = map(float, done.stdout.split())
    return Timing(seconds, peak / 2 ** (30 if sys.platform == "darwin" else 20), cpu)


_TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
with open(sys.argv[2], "w") as log:
    status = subprocess.call(sys.argv[1], shell=True, stdout=log, stderr=log)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_maxrss, used.ru_utime + used.ru_stime)
sys.exit(status)
"""


def side_by_side(commands, folder, rounds):
    """Each command's median time and highest peak.

    The commands take turns, since a shared machine's speed drifts. In each round, a short command
    runs several times. One that has had a minute sits out the later rounds.
    """
    runs = {command: [] for command in commands}
    for _ in range(rounds):
        for command, own in runs.items():
            earlier = len(own)
            while (
                _total(own) < PATIENCE and _total(own[earlier:]) < TURN and len(own) < earlier + 3
            ):
                own.append(run(command, folder))
    return [
        Timing(median(each.seconds for each in own), max(each.peak_gb for each in own))
        for own in runs.values()
    ]


def _total(runs):
    return sum(each.seconds for each in runs)


def multiply_rate():
    """GFLOPS of a float32 matrix multiply on the benchmark's cores."""
    return float(subprocess.check_output([sys.executable, "-c", MULTIPLY], env=environment()))


def line(cells):
    """A row of a Markdown table."""
    return f"| {' | '.join(cells)} |"
