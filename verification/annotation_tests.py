"""How often an annotation that no trait depends on is significant, from one SNP to a fifth of all.

Each trait meets one draw of each size. `screen` adds them one at a time, and `sumher` and
`ldsc` fit one of each size together.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

import herit
from herit.run import spans
from herit.study.methods import only_candidates
from verification.genome import H2_MAF
from verification.trials import Trials, fit, sumher_arguments, values
from verification.verdicts import Verdict, each_tail, false_positives

# Each size, as its share of the SNPs (at least one), and the SNPs in each of its runs.
SIZES = {
    "one SNP": (0, 1),
    "a gene": (0.0005, 10),
    "0.1%, scattered": (0.001, 1),
    "0.5%, scattered": (0.005, 1),
    "2%, in runs": (0.02, 20),
    "20%, in runs": (0.2, 20),
}
DRAWS, TRAITS_OF_A_KIND, TRAITS_AT_ONCE = 100, 200, 50
# Each kind of trait: its scenario, and what is changed in that.
TRAITS = {
    "noise": ("gcta", {"h2": 0.0}),
    "all SNPs causal": ("gcta", {}),
    "100 causal": ("100 SNPs, h2 0.5", {}),
}
# Smaller annotations have too few false positives to be worth splitting by sign.
BY_TAIL = ("tau, 2%, in runs", "tau, 20%, in runs", "enrichment, 20%, in runs")
Tested = dict[str, tuple[float | None, float | None]]
Test = Callable[[Trials, str, herit.SumStats, int], Tested]
"""An estimator's tests of one draw, on one GWAS: each P value, and the estimate that it tests."""


def screen(trials: Trials) -> Iterator[Verdict]:
    """The one-sided test of `herit screen`."""
    return _rates(trials, _one_sided, ("ml", "gls"))


def sumher_tests(trials: Trials) -> Iterator[Verdict]:
    """SumHer's two-sided tests of coefficients and enrichments."""
    return _rates(trials, _two_sided, ("ml", "gls"))


def ldsc_tests(trials: Trials) -> Iterator[Verdict]:
    """Those of LD score regression."""
    return _rates(trials, _two_sided, ("ldsc",))


def _rates(trials: Trials, test: Test, estimators: Sequence[str]) -> Iterator[Verdict]:
    """Each test alone, then each estimator's tests together, which can show a smaller excess."""
    _ = trials.cohort  # simulated here, so that the workers only read it
    parts = list(spans(trials.scaled(TRAITS_OF_A_KIND), TRAITS_AT_ONCE))
    for estimator in estimators:
        pooled = []
        for kind in TRAITS:
            work = partial(_p_values, test, estimator, kind)
            rows = [row for part in trials.map(work, parts) for row in part]
            for name in rows[0]:
                subject = f"{estimator}, {name}, {kind}"
                p, estimates = zip(*(row[name] for row in rows), strict=True)
                yield from false_positives(subject, p)
                if name in BY_TAIL:
                    yield from each_tail(subject, p, estimates)
            pooled += [[p for p, _ in row.values()] for row in rows]
        yield from false_positives(f"{estimator}, all", pooled)


def _p_values(test: Test, estimator: str, kind: str, trials: Trials, part: slice) -> list[Tested]:
    (scenario, changes), numbers = TRAITS[kind], range(part.start, part.stop)
    traits = trials.simulator(scenario, **changes).draw(numbers, trials.seed_of(scenario, ""))
    scans = zip(numbers, trials.scan(values(traits)), strict=True)
    return [test(trials, estimator, gwas, number % DRAWS) for number, gwas in scans]


def _one_sided(trials: Trials, solver: str, gwas: herit.SumStats, draw: int) -> Tested:
    tagging = trials.memo.once(
        "null candidates", lambda: trials.tag("gcta", candidates=_annotations(trials))
    )
    found = herit.screen(gwas, only_candidates(tagging, _names(draw)), **sumher_arguments(solver))
    return {size: (test.p, test.tau) for size, test in zip(SIZES, found.tests, strict=True)}


def _two_sided(trials: Trials, estimator: str, gwas: herit.SumStats, draw: int) -> Tested:
    tagging = trials.memo.once("null annotations", lambda: _together(trials))
    found = fit(estimator, gwas, tagging, f"draw{draw}")
    tested: Tested = {}
    for at, size in enumerate(SIZES, start=1):
        own = found.components[at] if found.converged else None
        tested[f"tau, {size}"] = (own.tau_p, own.tau) if own else (None, None)
        tested[f"enrichment, {size}"] = (own.enrichment_p, own.excess) if own else (None, None)
    return tested


def _together(trials: Trials) -> herit.Tagging:
    """A model for each draw: the base, and an annotation of each size."""
    table = _annotations(trials)
    columns = (table.select("SNP", "base", *_names(draw)) for draw in _draws(trials))
    return trials.tag([herit.Model(f"draw{at}", own) for at, own in enumerate(columns)])


def _draws(trials: Trials) -> range:
    return range(min(DRAWS, trials.scaled(TRAITS_OF_A_KIND)))


def _annotations(trials: Trials) -> pl.DataFrame:
    """Every draw. Each run starts at a heritability SNP, so that it has an enrichment."""
    genotypes, rng, columns = trials.cohort.first, np.random.default_rng(trials.seed), {}
    common = np.flatnonzero(genotypes.maf >= H2_MAF)
    for draw in _draws(trials):
        for name, (share, run) in zip(_names(draw), SIZES.values(), strict=True):
            starts = rng.choice(common, max(round(share * genotypes.n_snps / run), 1))
            rows = starts[:, None] + np.arange(run)
            columns[name] = np.isin(np.arange(genotypes.n_snps), rows).astype("u1")
    keys = genotypes.snps.select(CHR="chrom", BP="pos", SNP="id", CM="cm", base=1)
    return keys.with_columns(**columns)


def _names(draw: int) -> list[str]:
    return [f"a{draw}_{at}" for at in range(len(SIZES))]
