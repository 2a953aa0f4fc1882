"""What a study measures of one method on simulated traits: its bias, or a check of its likelihood.

The checks are those of Speed et al. 2020.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from herit.api.facts import snp_facts
from herit.data.arrays import Mask, Matrix, Vector
from herit.data.design import ANNOTATION, Column, Design, Product, product_key
from herit.data.fit import Fit, Row, components_and_sums
from herit.data.genotypes import Genotypes
from herit.data.grm import ALL_SNPS
from herit.data.tails import liability_factor
from herit.io.gwas.reader import SumStats
from herit.study.cohort import OpenCohort
from herit.study.methods import Method
from herit.study.toml import as_keys

# Each kind of useless annotation, and the bases in a stretch that it takes or leaves whole.
USELESS_KINDS = {"scattered": 1, "100 kb": 100_000}
USELESS_SHARE = 0.2
USELESS_PER_KIND = 50


@dataclass(frozen=True)
class Replicates:
    """Simulated traits: each has a column of `y`, a scenario and a number, and maybe a GWAS.

    A measure of bias has one scenario, with its `prevalence`, and the true h2 in sets of SNPs.
    GWAS that are drawn from LD have `tables` and the `case_share` in place of `y`.
    """

    y: Matrix | None
    labels: Sequence[tuple[str, int]]
    prevalence: float | None = None
    truth: Mapping[str, Vector] = field(default_factory=dict)
    gwas: Sequence[SumStats] = ()
    tables: Sequence[pl.DataFrame] = ()
    case_share: float | None = None
    notes: Sequence[str] = ()


Measured = Iterator[tuple[int, Row]]
"""Rows, each with the place of its trait among the replicates."""


def _bias(method: Method, traits: Replicates) -> Measured:
    """The components are the sets whose truth is known, or both parts of a threshold's total."""
    options, truth = method.options, traits.truth
    if options.on_grms:
        assert traits.y is not None
        fits = method.on_grms(options.estimator, traits.y, traits.prevalence)
    else:
        fits = list(map(method.on_gwas, traits.gwas))
    for at, fit in enumerate(fits):
        cases = traits.case_share if traits.y is None else np.nanmean(traits.y[method.people, at])
        scale = _to_liability(fit, float(cases or 0), traits.prevalence)
        components = [
            {
                "component": part.name,
                "truth": truth[part.name][at] if part.name in truth else None,
                **_scaled(part, scale, "h2", "h2_se"),
            }
            for part in components_and_sums(fit)
            if part.h2 is not None and (part.name in truth or options.threshold is not None)
        ]
        row = {
            "truth": truth[ALL_SNPS][at],
            **_scaled(fit, scale, "h2", "h2_se", "h2_low", "h2_high"),
            "logl": fit.logl,
            "intercept": getattr(fit, "intercept", None),
            "alpha": fit.alpha if method.data.family.fits_alpha else None,
            "variant": fit.variant,
            "n": fit.n,
            "failure": None if fit.converged else as_keys(" ".join(fit.notes)),
            "components": components,
        }
        yield at, row


def _to_liability(fit: Fit, case_share: float, prevalence: float | None) -> float:
    """Binary traits are judged on the liability scale, also where `reml` would withhold it."""
    if fit.h2 and fit.h2_liability is not None:
        return fit.h2_liability / fit.h2
    return 1.0 if prevalence is None else liability_factor(prevalence, case_share)


def _scaled(found: object, scale: float, *names: str) -> Row:
    return {name: value and scale * value for name, value in _fields(found, *names).items()}


def _ranking(method: Method, traits: Replicates) -> Measured:
    assert traits.y is not None
    for at, exact in enumerate(method.on_grms("reml", traits.y)):
        yield at, {"logl": method.on_gwas(traits.gwas[at]).logl, "reml_logl": exact.logl}


def _useless(method: Method, traits: Replicates) -> Measured:
    """`screen`'s test of an annotation of each kind. Replicates take the annotations in turn."""
    for at, (_, number) in enumerate(traits.labels):
        kinds = {_useless_name(kind, number % USELESS_PER_KIND): kind for kind in USELESS_KINDS}
        found = method.screen(traits.gwas[at], kinds)
        base = _fields(found.fits[0], "mean_chi2")
        for test in found.tests:
            yield (
                at,
                {"annotation": kinds[test.candidate], **base, **_fields(test, "logl_gain", "p")},
            )


def _solvers(method: Method, traits: Replicates) -> Measured:
    for at, gwas in enumerate(traits.gwas):
        ml, wls = (method.on_gwas(gwas, solver=solver) for solver in ("ml", "wls"))
        yield at, {"logl": ml.logl, "wls_logl": wls.logl}


def _selection(method: Method, traits: Replicates) -> Measured:
    fits = (method.on_gwas(gwas, predict=True) for gwas in traits.gwas)
    return enumerate(_fields(fit, "logl", "heldout_logl", "aic", "loco_r") for fit in fits)


def _alpha(method: Method, traits: Replicates) -> Measured:
    names = "alpha", "alpha_se", "alpha_se_curvature", "alpha_low", "alpha_high", "alpha_bound"
    return enumerate(_fields(method.on_gwas(gwas), *names) for gwas in traits.gwas)


def _fields(found: object, *names: str) -> Row:
    return {name: getattr(found, name) for name in names}


MEASURES: dict[str | None, Callable[[Method, Replicates], Measured]] = {
    None: _bias,
    "ranking": _ranking,
    "useless": _useless,
    "solvers": _solvers,
    "selection": _selection,
    "alpha": _alpha,
}


def true_sets(cohort: OpenCohort, method: Method) -> dict[str, Mask]:
    """A model's MAF bins and annotations, as heritability SNPs of the view that is causal.

    LD bins are left out, since each view draws them differently.
    """
    sets: dict[str, Product] = {ALL_SNPS: ()}
    for column in (column for design in method.data.family.designs for column in design.columns):
        first = (column.category or ())[:1]  # of crossed bins, this is the MAF bin
        if first and (first[0].fact == "maf" or first[0].fact.startswith(ANNOTATION)):
            sets[column.name if first == column.category else column.name.split(":")[0]] = first
    facts = snp_facts(cohort.first, cohort.annotations_of(method.options), run=cohort.run)
    columns = facts.columns([Design(tuple(Column(n, (), on) for n, on in sets.items()), -1)])
    members = dict(zip(columns.categories, columns.memberships(slice(None)) > 0, strict=True))
    covered = facts.maf >= method.data.h2_maf
    return {name: members[product_key(on)] & covered for name, on in sets.items()}


def useless_annotations(genotypes: Genotypes, seed: int) -> pl.DataFrame:
    """Annotations that no trait depends on, each on about a fifth of the SNPs."""
    rng, snps, columns = np.random.default_rng(seed), genotypes.snps, {}
    for kind, bases in USELESS_KINDS.items():
        stretch = snps.select(pl.struct("chrom", pl.col("pos") // bases).rle_id()).to_series()
        for number in range(USELESS_PER_KIND):
            taken = rng.random(stretch[-1] + 1) < USELESS_SHARE
            columns[_useless_name(kind, number)] = taken[stretch.to_numpy()].astype(np.uint8)
    return snps.select(CHR="chrom", BP="pos", SNP="id", CM="cm", base=1).with_columns(**columns)


def _useless_name(kind: str, number: int) -> str:
    return f"useless_{USELESS_KINDS[kind]}_{number}"
