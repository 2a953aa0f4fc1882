"""The association scan: each trait regressed on each SNP and the covariates, by least squares.

With `Q` an orthonormal basis of the covariates and `y` a trait less its projection on them
(Frisch and Waugh 1933), the counts `x` of a SNP give

    sxx = x'x - |Q'x|^2,   beta = x'y / sxx,   se^2 = (y'y - beta x'y) / (df sxx),

so one matrix product serves a block of SNPs and every trait. As in `plink2 --glm`, a person whose
call is missing leaves that SNP's regression.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from herit.core.arrays import Index, Mask, Matrix, Vector
from herit.core.executor import Executor, spans
from herit.core.genotypes import Genotypes

CALLS_PER_TASK = 2**23
CALLS_IN_CACHE = 2**19
LEAST_BLOCK = 32
# A column with less than this share of its sum of squares left lies in the covariates' span.
COLLINEAR = 1e-10


@dataclass(frozen=True)
class Scan:
    """SNPs by traits: the effect of allele 1 and its SE, and the people behind them.

    `n` counts those people, `freq` is that of allele 1 among them, and `df` is the residual
    degrees of freedom. `beta` and `se` are NaN where the covariates leave the SNP no variance.
    """

    beta: Matrix
    se: Matrix
    n: Index
    freq: Matrix
    df: Index

    @property
    def z(self) -> Matrix:
        """The t statistics."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.beta / self.se


@dataclass(frozen=True)
class _Group:
    """Traits known in the same people. `columns` is `[Q, y]`, with rows of 0 for anyone else."""

    traits: Index
    known: Mask
    rank: int
    columns: Matrix
    syy: Vector


def scan(
    genotypes: Genotypes, traits: Matrix, covariates: Matrix | None, executor: Executor
) -> Scan:
    """Regress each column of `traits` on each SNP, the `covariates` and an intercept.

    Both have a row per person of `genotypes`, and NaN where a value is missing. Covariates that
    repeat others, or the intercept, cost no degree of freedom.
    """
    n = genotypes.n_people
    traits = np.asarray(traits, np.float64)
    if len(traits) != n or (covariates is not None and len(covariates) != n):
        raise ValueError(f"Traits and covariates need a row for each of {n} people.")
    traits = traits.reshape(n, -1)
    fixed = np.column_stack([np.ones(n), *([] if covariates is None else [covariates])])
    groups = _groups(traits, fixed)
    shape = (genotypes.n_snps, traits.shape[1])
    found = Scan(
        beta=np.empty(shape),
        se=np.empty(shape),
        n=np.empty(shape, np.int32),
        freq=np.empty(shape, np.float32),
        df=np.empty(shape, np.int32),
    )
    columns = np.hstack([group.columns for group in groups])
    known = np.column_stack([group.known for group in groups]).astype(np.float64)
    work = partial(_scan_snps, genotypes, groups, columns, known, found)
    tasks = spans(genotypes.n_snps, max(LEAST_BLOCK, CALLS_PER_TASK // n))
    for _ in executor.map(work, tasks, "Scanning"):
        pass
    return found


def _groups(traits: Matrix, fixed: Matrix) -> list[_Group]:
    usable = np.isfinite(traits) & np.isfinite(fixed).all(1)[:, None]
    alike: dict[bytes, list[int]] = {}
    for trait, known in enumerate(usable.T):
        alike.setdefault(known.tobytes(), []).append(trait)
    groups = []
    for members in alike.values():
        known = usable[:, members[0]]
        basis = _basis(fixed[known])
        y = traits[np.ix_(known, members)]
        y -= y[:1]
        residuals = y - basis @ (basis.T @ y)
        residuals[:, (residuals**2).sum(0) <= COLLINEAR**2 * (y**2).sum(0)] = 0
        columns = np.zeros((len(traits), basis.shape[1] + len(members)))
        columns[known] = np.hstack([basis, residuals])
        syy = (residuals**2).sum(0)
        groups.append(_Group(np.array(members), known, basis.shape[1], columns, syy))
    return groups


def _basis(fixed: Matrix) -> Matrix:
    """An orthonormal basis of the columns, whatever their scales. The first is the intercept."""
    if not len(fixed):
        return np.zeros((0, 1))
    varying = fixed[:, np.ptp(fixed, axis=0) > 0]
    varying = varying - varying.mean(0)
    vectors, values, _ = np.linalg.svd(varying / np.linalg.norm(varying, axis=0), False)
    return np.column_stack([fixed[:, 0] / np.sqrt(len(fixed)), vectors[:, values**2 > COLLINEAR]])


def _scan_snps(
    genotypes: Genotypes,
    groups: list[_Group],
    columns: Matrix,
    known: Matrix,
    found: Scan,
    snps: slice,
) -> None:
    products, squares, gaps = _products(genotypes, columns, known, snps)
    ends = np.cumsum([group.columns.shape[1] for group in groups])
    for group, xw, xx in zip(groups, np.hsplit(products, ends[:-1]), squares.T, strict=True):
        xq, sxy = xw[:, : group.rank], xw[:, group.rank :].copy()
        sxx = xx - np.einsum("jc,jc->j", xq, xq)
        syy = np.tile(group.syy, (len(xx), 1))
        n = np.full(len(xx), group.known.sum())
        rank = np.full(len(xx), group.rank)
        total = xq[:, 0] * np.sqrt(n)
        if gaps is not None:
            from herit.individual.scan_kernels import leave_out_gaps

            sums = (sxx, sxy, syy, n, rank)
            leave_out_gaps(gaps, group.known, group.columns, xq.copy(), COLLINEAR, *sums)
        df = n - rank - 1
        sxx[(sxx <= COLLINEAR * xx) | (df < 1)] = np.nan
        beta = sxy / sxx[:, None]
        where = (snps, group.traits)
        found.beta[where] = beta
        found.se[where] = np.sqrt(np.maximum(syy - beta * sxy, 0) / (df * sxx)[:, None])
        found.n[where], found.df[where] = n[:, None], df[:, None]
        found.freq[where] = (total / np.maximum(2 * n, 1))[:, None]


def _products(
    genotypes: Genotypes, columns: Matrix, known: Matrix, snps: slice
) -> tuple[Matrix, Matrix, Mask | None]:
    """`x'columns`, and `x'x` in each group, with 0 for a missing call; and where those are."""
    count, n = snps.stop - snps.start, genotypes.n_people
    products, squares = np.empty((count, columns.shape[1])), np.empty((count, known.shape[1]))
    whole = not genotypes.snps["missing"].to_numpy()[snps].any()
    gaps = None if whole else np.empty((count, n), bool)
    for part in spans(count, max(LEAST_BLOCK, CALLS_IN_CACHE // n)):
        x = genotypes.dosages(slice(snps.start + part.start, snps.start + part.stop))
        if gaps is not None:
            np.copyto(x, 0, where=np.isnan(x, out=gaps[part]))
        x = x.astype(np.float64)
        products[part] = x @ columns
        squares[part] = np.square(x, out=x) @ known
    return products, squares, gaps
