"""`python -m benchmarks [JOB...]` prints a row per job, and fails if one misses what it must."""

import argparse
import json
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.jobs import JOBS, RECORDED_RATE
from benchmarks.measure import Timing, multiply_rate, pin_to_cores, repeated, run
from benchmarks.workloads import prepare

COLUMNS = ("Job", "herit", "Peak", "Peer", "Peer's peak", "Ratio", "Floor", "Goal", "Difference")
PATIENCE = 20


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of: {', '.join(job.name for job in JOBS)}")
    parser.add_argument("--folder", type=Path, default="build/bench", help="for the workloads")
    parser.add_argument("--repeats", type=int, default=5, help="the most runs of each command")
    parser.add_argument("--reuse", action="store_true", help="keep the peers' last times")
    parser.add_argument("--cold", action="store_true", help="also time a run that compiles")
    options = parser.parse_args()
    if unknown := set(options.jobs) - {job.name for job in JOBS}:
        parser.error(f"no such job: {', '.join(unknown)}")
    jobs = [job for job in JOBS if job.name in options.jobs or not options.jobs]
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    pin_to_cores()
    for job in jobs:
        prepare(folder, job.inputs)
    rate = multiply_rate()
    print(f"Matrix multiply: {rate:.0f} GFLOPS in float32\n")
    print(_line([*COLUMNS, *["Cold"] * options.cold]))
    print(_line(["---"] * (len(COLUMNS) + options.cold)))
    misses = [miss for job in jobs for miss in _benchmark(job, folder, rate, options)]
    sys.exit("\n".join(["", *misses]) if misses else 0)


def _benchmark(job, inputs, rate, options):
    """Print the job's row, and return what it missed."""
    folder, target, agreement = _workspace(inputs, job), job.target, job.agreement
    command = f"{job.ours} --out ours"
    ours = run(command, folder)  # fills Numba's cache, and the system's of the files
    if ours.seconds < PATIENCE:
        ours = repeated(command, folder, options.repeats, PATIENCE)
    if shutil.which(job.program):
        peer, difference = _peer(job, folder, options), agreement.difference(folder)
        theirs = [f"{job.program} {peer.seconds:.3g} s", f"{peer.peak_gb:.2f} GB"]
    else:
        peer, difference = Timing(target.recorded * RECORDED_RATE / rate, 0), None
        theirs = [f"{job.program} is not on PATH; scaled from a record: {peer.seconds:.3g} s", "-"]
    theirs[0] += f", {job.peer_runs} times" if job.peer_runs > 1 else ""
    ratio = job.peer_runs * peer.seconds / ours.seconds
    cells = [job.name, f"{ours.seconds:.3g} s", f"{ours.peak_gb:.2f} GB", *theirs]
    cells += [f"{value:.3g}x" for value in (ratio, target.floor, target.goal)]
    cells += ["-" if difference is None else f"{difference:.1g}"]
    if options.cold:
        with TemporaryDirectory() as empty:
            cells += [f"{run(command, folder, NUMBA_CACHE_DIR=empty).seconds:.3g} s"]
    print(_line(cells), flush=True)
    checks = {
        f"{ratio:.3g}x is under {target.floor}x": ratio < target.floor,
        f"{ours.peak_gb:.2f} GB is over {job.most_gb} GB": ours.peak_gb > job.most_gb,
        "the answers differ": not (difference or 0) <= agreement.tolerance,
    }
    return [f"{job.name}: {problem}" for problem, missed in checks.items() if missed]


def _workspace(inputs, job):
    """A folder for the job's own outputs, with links to all inputs."""
    folder = inputs / "jobs" / job.name
    folder.mkdir(parents=True, exist_ok=True)
    for path in inputs.iterdir():
        if path.name not in ("jobs", "last.log") and not (folder / path.name).is_symlink():
            (folder / path.name).symlink_to(path)
    return folder


def _peer(job, folder, options):
    record = folder / "peer.timing"
    if not (options.reuse and record.exists()):
        timing = repeated(job.peer, folder, options.repeats, PATIENCE)
        record.write_text(json.dumps(asdict(timing)))
    return Timing(**json.loads(record.read_text()))


def _line(cells):
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
