"""Each kernel against the machine's limit, on one thread and on two.

A kernel's share is the time that its arithmetic would take at the best rate of a large matrix
multiply, or of counting bits, over the time that it takes. It passes 100% where the kernel avoids
some of the arithmetic. The rates are measured between the kernel's own runs, and the least time of
each is kept, so that a busy moment spoils neither.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.measure import THREADS, line
from herit.data.phenotypes import Phenotypes
from herit.data.window import ONE_CM
from herit.individual.exact.band import rotate
from herit.individual.exact.dense import invert
from herit.individual.grm import kinship
from herit.individual.matrix_free.calls import Calls
from herit.individual.matrix_free.products import GrmProducts, gcta_columns
from herit.individual.scan import scanner_for
from herit.io.genotypes import open_genotypes
from herit.kernels import kernel
from herit.kernels.carriers import popcount
from herit.kernels.skyline import Skyline
from herit.ld.sums import r2_sums
from herit.ld.thinning import LDAK_WINDOW, thin
from herit.ld.weights import ldak_weights
from herit.ld.windows import neighbours
from herit.run import SERIAL, Run
from herit.settings.common import GenotypeInput
from herit.summary.likelihood import Likelihood

COLUMNS = ("Kernel", "Work", "1 thread", "2 threads", "Speed-up", "The limit's", "Share")
LEAST_SPEED_UP = 1.7
SECONDS_FOR_A_SPEED_UP = 40  # a shared machine can go many seconds without both cores free
SIDE, WORDS, SWEEPS = 2000, 2048, 200_000


@dataclass(frozen=True)
class Kernel:
    """`work` counts operations by the limit that they are held to. `scales` holds the speed-up."""

    name: str
    run: Callable
    work: dict
    scales: bool = False


@kernel
def _count_bits(words, sweeps):
    total = 0
    for sweep in range(np.uint64(sweeps)):
        for at in range(np.uint64(len(words))):
            total += popcount(words[at] ^ sweep)
    return total


def _multiply(kind):
    a = np.ones((SIDE, SIDE), kind)
    return partial(np.matmul, a, a.copy()), 2 * SIDE**3


# A task for each thread, and its operations.
LIMITS = {
    "float32": _multiply(np.float32),
    "float64": _multiply(np.float64),
    "popcounts": (partial(_count_bits, np.ones(WORDS, np.uint64), SWEEPS), WORDS * SWEEPS),
}


def on_panel(folder):
    panel = open_genotypes(GenotypeInput(bfile=folder / "panel"), SERIAL)
    near, per_pair = neighbours(panel, ONE_CM), 2 * -(-panel.n_people // 64)
    a, rows = np.ones((65, panel.n_snps), np.float32), np.arange(0, panel.n_snps, 2)
    pairs = (near.hi - np.arange(panel.n_snps)).sum()
    scores = partial(r2_sums, panel, ONE_CM, lambda snps: a[:1, snps])
    yield Kernel("r2, for LD scores", scores, {"popcounts": pairs * per_pair}, scales=True)
    pairs = (near.hi - near.lo)[rows].sum()
    tagging = partial(r2_sums, panel, ONE_CM, lambda snps: a[:, snps], rows=rows)
    work = {"popcounts": pairs * per_pair, "float32": 2 * pairs * len(a)}
    yield Kernel("r2 times 65 columns", tagging, work, scales=True)
    thinned = panel.select(thin(panel, SERIAL))
    work = _operations_of_weights(thinned)
    yield Kernel("LDAK weights", partial(ldak_weights, thinned), work, scales=True)


def _operations_of_weights(thinned):
    """The normal matrix and every Cholesky factor each take the squares of their rows' lengths."""
    near, solve = neighbours(thinned, LDAK_WINDOW), Skyline.solve
    work = Counter(float64=np.square(near.hi - near.lo).sum())

    def counting(solver, chosen, b, ridge):
        lengths = np.arange(len(chosen)) - np.searchsorted(chosen, solver.first[chosen])
        work[b.dtype.name] += np.square(lengths).sum()
        return solve(solver, chosen, b, ridge)

    with patch.object(Skyline, "solve", counting):
        ldak_weights(thinned, SERIAL)
    return work


def on_cohort(folder):
    cohort = open_genotypes(GenotypeInput(bfile=folder / "cohort"), Run(THREADS))
    (n, m), rng = (cohort.n_people, cohort.n_snps), np.random.default_rng(0)
    fifth = cohort.select(np.arange(m) % 5 == 0)
    yield Kernel("GRM", partial(kinship, fifth), {"float32": n * n * fifth.n_snps}, scales=True)
    calls, columns = Calls(cohort, room=np.inf), rng.standard_normal((n, 64))

    def one_pass(run):
        return GrmProducts(calls, gcta_columns(cohort), run).times(np.ones(1), columns)

    yield Kernel("Matrix-free pass", one_pass, {"float32": 4 * m * columns.size}, scales=True)

    def scan(run):
        scanner = scanner_for(cohort, Phenotypes.of(columns[:, :20], columns[:, 20:30]), run)
        return list(run.map(scanner.scan, scanner.tasks()))

    yield Kernel("Association scan", scan, {"float64": 2 * n * m * 31})
    grm, basis = kinship(fifth, Run(THREADS)).values, np.linalg.qr(columns[:, :11])[0]
    band = partial(rotate, grm, basis, columns[:, 11:12], False)
    yield Kernel("GRM to a band", band, {"float32": 4 / 3 * n**3})
    v = grm[: n // 2, : n // 2] + np.eye(n // 2, dtype=np.float32)

    def inverse(run):
        return invert(v.copy(), columns[: len(v), :15], run)

    yield Kernel("Inverse of V", inverse, {"float32": len(v) ** 3})


def on_statistics(_):
    m, k = 1_100_000, 65
    tagged, ones = np.random.default_rng(0).random((k, m), np.float32), np.ones(m)
    blocks = [slice(start, start + m // 200) for start in range(0, m, m // 200)]

    def information(run):
        return Likelihood(*[ones] * 4, tagged, blocks, run).derivatives(ones, "observed")

    yield Kernel("SumHer's information", information, {"float64": 2 * m * (k + 1) ** 2})


def _seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _at_the_limit(work, run):
    """The seconds that so many operations of each kind would take."""
    total = 0
    for kind, count in work.items():
        task, operations = LIMITS[kind]
        seconds = _seconds(list, run.map(lambda job: job(), [task] * run.threads))
        total += seconds * count / (operations * run.threads)
    return total


def _benchmark(each, repeats):
    """Print the kernel's row, and return what it missed."""
    resources = Run(1), Run(THREADS)
    runs, enough = [], time.perf_counter() + each.scales * SECONDS_FOR_A_SPEED_UP
    while len(runs) < repeats or time.perf_counter() < enough:
        runs.append([(_seconds(each.run, on), _at_the_limit(each.work, on)) for on in resources])
    (one, one_limit), (two, two_limit) = np.min(runs, axis=0)
    work = " + ".join(f"{count / 1e9:,.0f}G {kind}" for kind, count in each.work.items())
    times = f"{one:.3g} s", f"{two:.3g} s", f"{one / two:.2f}x", f"{one_limit / two_limit:.2f}x"
    print(line([each.name, work, *times, f"{two_limit / two:.0%}"]), flush=True)
    slow = each.scales and one / two < LEAST_SPEED_UP
    return [f"{each.name}: {times[2]} on two threads, where the limit has {times[3]}"] * int(slow)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default="build/bench", help="of the workloads")
    parser.add_argument("--repeats", type=int, default=5, help="the fewest runs")
    options = parser.parse_args()
    with SERIAL.blas():
        for kind in LIMITS:
            seconds = min(_at_the_limit({kind: 1e9}, Run(THREADS)) for _ in range(5))
            print(f"{kind}: {1 / seconds:.0f}G a second on {THREADS} threads")
        print("", line(COLUMNS), line(["---"] * len(COLUMNS)), sep="\n")
        kernels = (k for on in (on_panel, on_cohort, on_statistics) for k in on(options.folder))
        misses = [miss for each in kernels for miss in _benchmark(each, options.repeats)]
    sys.exit("\n".join(misses) or 0)


if __name__ == "__main__":
    main()
