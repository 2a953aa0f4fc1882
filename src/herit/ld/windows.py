"""Exact windows: which SNPs are near each SNP."""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from herit.data.arrays import Index, Vector
from herit.data.genotypes import Genotypes
from herit.data.window import Window
from herit.errors import InputError

CM_HINT = "Use `window_kb=1000`, or add positions with `genetic_map`."
# No species that is studied so has under 0.05 cM per Mb along a chromosome, or over 1,000.
PLAUSIBLE_CM_PER_MB = (0.05, 1000)
LONG_ENOUGH_MB = 20


@dataclass(frozen=True)
class Neighbours:
    """SNP `j` is near the SNPs from `lo[j]` up to, but without, `hi[j]`."""

    lo: Index
    hi: Index


def load_numba() -> None:
    """The first kernel of a process takes a while to load, which is best spent reading files."""
    # Numba imports parts of these first, which can deadlock with another thread's import of them.
    for package in ("numpy.random", "scipy.linalg"):
        import_module(package)
    from herit.kernels.windows import window_ends

    window_ends(np.zeros(0), 0.0, np.zeros(0, np.int64))


def neighbours(genotypes: Genotypes, window: Window) -> Neighbours:
    """The window of each SNP, which never leaves its chromosome."""
    from herit.kernels.windows import window_ends

    check_positions(genotypes, window)
    position = genotypes.snps[window.coordinate].to_numpy().astype(np.float64)
    hi = np.empty(genotypes.n_snps, np.int64)
    for _, run in genotypes.chromosomes():
        window_ends(position[run], float(window.reach), hi[run])
        hi[run] += run.start
    # Nearness is symmetric, so the first SNP near j is the first whose window reaches j.
    return Neighbours(np.bincount(hi, minlength=len(hi) + 1).cumsum()[:-1], hi)


def check_positions(genotypes: Genotypes, window: Window) -> None:
    """Refuse positions that would give windows of the wrong size."""
    cm, pos = genotypes.snps["cm"].to_numpy(), genotypes.snps["pos"].to_numpy()
    if genotypes.n_snps > 1 and not pos.any():
        raise InputError(
            f"{genotypes.source}: every base-pair position is 0, so there are no windows. "
            "Add positions, for instance with plink --update-map."
        )
    if window.unit != "cM":
        return
    if genotypes.n_snps > 1 and not cm.any():
        raise InputError(
            f"{genotypes.source}: every genetic position (cM, column 3 of a .bim file) is 0, "
            f"so a {window} window would span whole chromosomes. {CM_HINT}"
        )
    for chrom, run in genotypes.chromosomes():
        if problem := _cm_problem(cm[run], pos[run]):
            raise InputError(f"{genotypes.source}: on chromosome {chrom}, {problem}. {CM_HINT}")


def _cm_problem(cm: Vector, pos: Index) -> str | None:
    megabases = (pos[-1] - pos[0]) / 1e6
    if len(falls := np.flatnonzero(np.diff(cm) < 0)):
        return f"the genetic position (cM) falls at base pair {pos[falls[0] + 1]}"
    if megabases > 1 and not cm.any():
        return "every genetic position (cM) is 0"
    least, most = PLAUSIBLE_CM_PER_MB
    length = cm[-1] - cm[0]
    if length > most * max(megabases, 1) or (
        megabases > LONG_ENOUGH_MB and length < least * megabases
    ):
        return f"genetic positions span {length:.3g} over {megabases:.3g} Mb, so they are not in cM"
    return None
