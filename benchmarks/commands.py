"""Whole commands beside the peers: a row per job."""

import json
import shutil
from dataclasses import asdict
from tempfile import TemporaryDirectory

from benchmarks.jobs import RECORDED_RATE
from benchmarks.measure import Timing, line, multiply_rate, run, side_by_side

COLUMNS = (
    "Job", "herit", "Peak", "First run", "Cores on 1 thread", "Peer", "Peer's peak", "Ratio",
    "Floor", "Goal", "Difference",
)  # fmt: skip
START_UP = (
    "herit --help",
    "python -c 'import numpy, polars'",
    "python -c 'import numpy, polars, numba'",
)
MOST_CORES_ON_ONE_THREAD = 1.1


def benchmark(jobs, inputs, rounds, reuse):
    """Print the table, and return what was missed."""
    rate = multiply_rate()
    print(f"Matrix multiply: {rate:.0f} GFLOPS in float32")
    for command, timing in zip(START_UP, side_by_side(START_UP, inputs, rounds), strict=True):
        print(f"{command}: {timing.seconds:.2f} s")
    print("", line(COLUMNS), line(["---"] * len(COLUMNS)), sep="\n", flush=True)
    return [
        miss for job in jobs for miss in _row(job, _workspace(inputs, job), rate, rounds, reuse)
    ]


def _row(job, folder, rate, rounds, reuse):
    command, target = f"{job.ours} --out ours", job.target
    serial = run(f"{command} --threads 1", folder)  # also fills Numba's cache, and that of files
    with TemporaryDirectory() as empty:
        first = run(command, folder, NUMBA_CACHE_DIR=empty)
    if shutil.which(job.program):
        ours, peer = _beside_peer(command, job, folder, rounds, reuse)
        difference = job.agreement.difference(folder)
        theirs = [f"{job.program} {peer.seconds:.3g} s", f"{peer.peak_gb:.2f} GB"]
    else:
        (ours,), difference = side_by_side([command], folder, rounds), None
        peer = Timing(target.recorded * RECORDED_RATE / rate, 0)
        theirs = [f"{job.program} is not on PATH; scaled from a record: {peer.seconds:.3g} s", "-"]
    theirs[0] += f", {job.peer_runs} times" if job.peer_runs > 1 else ""
    ratio, cores = job.peer_runs * peer.seconds / ours.seconds, serial.cpu_seconds / serial.seconds
    cells = [job.name, f"{ours.seconds:.3g} s", f"{ours.peak_gb:.2f} GB", f"{first.seconds:.3g} s"]
    cells += [f"{cores:.2f}", *theirs, *(f"{x:.3g}x" for x in (ratio, target.floor, target.goal))]
    print(line([*cells, "-" if difference is None else f"{difference:.1g}"]), flush=True)
    checks = {
        f"{ratio:.3g}x is under {target.floor}x": ratio < target.floor,
        f"{ours.peak_gb:.2f} GB is over {job.most_gb} GB": ours.peak_gb > job.most_gb,
        f"--threads 1 used {cores:.2f} cores": cores > MOST_CORES_ON_ONE_THREAD,
        "the answers differ": not (difference or 0) <= job.agreement.tolerance,
    }
    return [f"{job.name}: {problem}" for problem, missed in checks.items() if missed]


def _beside_peer(command, job, folder, rounds, reuse):
    record = folder / "peer.timing"
    if reuse and record.exists():
        return *side_by_side([command], folder, rounds), Timing(**json.loads(record.read_text()))
    ours, peer = side_by_side([command, job.peer], folder, rounds)
    record.write_text(json.dumps(asdict(peer)))
    return ours, peer


def _workspace(inputs, job):
    """A folder for the job's own outputs, with links to all inputs."""
    folder = inputs / "jobs" / job.name
    folder.mkdir(parents=True, exist_ok=True)
    for path in inputs.iterdir():
        if path.name not in ("jobs", "last.log") and not (folder / path.name).is_symlink():
            (folder / path.name).symlink_to(path)
    return folder
