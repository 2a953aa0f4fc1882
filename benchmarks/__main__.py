"""`python -m benchmarks [PART...]` prints each part's figures, and fails if one misses a floor."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks import commands
from benchmarks.genomes import cohort, panel
from benchmarks.jobs import JOBS
from benchmarks.measure import environment, pin_to_cores
from benchmarks.workloads import prepare

# Modules of this package that run by themselves too, with the data that each takes.
FURTHER = {"kernels": (panel, cohort), "table1": (panel,), "biobank": ()}


def main():
    known = [*(job.name for job in JOBS), *FURTHER]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(known)}")
    parser.add_argument("--folder", type=Path, default="build/bench", help="for the workloads")
    parser.add_argument("--rounds", type=int, default=3, help="of each command and its peer")
    parser.add_argument("--reuse", action="store_true", help="keep the peers' last times")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(known):
        parser.error(f"no such part: {', '.join(unknown)}")
    wanted, folder = options.parts or known, options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    pin_to_cores()
    jobs = [job for job in JOBS if job.name in wanted]
    prepare(folder, [step for job in jobs for step in job.inputs])
    misses = commands.benchmark(jobs, folder, options.rounds, options.reuse) if jobs else []
    for name in (name for name in FURTHER if name in wanted):
        prepare(folder, FURTHER[name])
        print(f"\n{name}", flush=True)
        # In a process of its own, since BLAS reads its variables as it loads.
        module = [sys.executable, "-m", f"benchmarks.{name}", "--folder", folder]
        if subprocess.call(module, env=environment()):
            misses.append(f"{name}: see above")
    sys.exit("\n".join(["", *misses]) if misses else 0)


if __name__ == "__main__":
    main()
