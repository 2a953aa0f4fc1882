"""One trait's LD score regression, and what is reported of it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from herit.data.arrays import Mask, Vector
from herit.data.estimate import Estimate
from herit.data.summary_fits import LdscFit
from herit.errors import InputError
from herit.models.partition import Partition, Support, partition
from herit.summary.blocks import with_blocks
from herit.summary.ldsc import regression
from herit.summary.ldsc.predictors import Predictors
from herit.summary.ldsc.regression import FIRST_STEP_CHI2, Coefficients
from herit.summary.leverage import plain_support, support
from herit.summary.statistics import (
    DEFLATED,
    FEWEST_SNPS,
    TraitStatistics,
    deflated,
    h2_fields,
    left_out,
)

MEDIAN_CHI2 = 0.4549  # of one degree of freedom, rounded as in LDSC
FLAT_MEAN_CHI2 = 1.02
SOUND_Z = 4


def fit_heritability(
    trait: TraitStatistics, x: Predictors, intercept: float | None, model: Mapping[str, Any]
) -> LdscFit:
    """A given `intercept` is held fixed. `model` has the fit's fields that describe the model."""
    several, known = x.columns.width > 1, None
    with x.run.serial().blas():  # a block is too small for BLAS's own threads
        trait = _without_outliers(replace(trait, notes=()), x)
        cut = x = x.at(trait.rows)
        if several:
            weighted = regression.with_first_weights(x, trait.chi2, trait.n, intercept)
            found = regression.solve(x, weighted, intercept)
            known = None if x.as_ldsc else support(weighted, found.free, x.u, x.sums)
        elif intercept is not None:
            found = regression.fit_one_step(x, trait.chi2, trait.n, intercept)
        else:
            trait, kept = _first_step(trait, x)
            found = regression.fit_two_steps(x, trait.chi2, trait.n, kept)
            cut = x.at(x.rows[kept])  # both steps have the blocks of the first
        parts = _partition(x, found, known)
    mean_chi2, fields = float(trait.chi2.mean()), h2_fields(trait, parts)
    fields |= found.intercept.fields("intercept") if intercept is None else {"intercept": intercept}
    of_fit = {"h2": parts.h2, "intercept": found.intercept if intercept is None else None}
    fields["estimate"] = with_blocks(
        parts.tau, x.tagging.snps, cut.rows, cut.blocks, of_fit, x.sums.names, parts.by_block
    )
    if intercept is None and mean_chi2 > 1:
        fields |= found.intercept.map(lambda a: (a - 1) / (mean_chi2 - 1)).fields("ratio")
    notes = [*trait.notes, lack_of_signal(found.total, trait.chi2)]
    if fields["h2"] > 1:
        notes.append("h2 is above 1. Check that N is right, and that the scores suit the GWAS")
    if intercept is None and deflated(found.intercept):
        both = Estimate.joined(found.total, found.intercept)
        fields |= both.map(lambda own: own[:, 0] / own[:, 1]).fields("h2_multiplicative")
        notes.append(DEFLATED)
    if (share := len(trait.rows) / x.tagging.snps.height) < 0.5:
        notes.append(
            f"it has {share:.0%} of the SNPs that have scores, and h2 is extrapolated from them to "
            "all that M counts"
        )
    notes += left_out(x.sums.names, found.free[1:]) + x.block_notes()
    if x.options.two_step is not None and (several or intercept is not None):
        notes.append("`two_step`: several scores, or a fixed intercept, take one step, as in LDSC")
    return LdscFit(
        **{**model, **fields, "notes": (*model["notes"], *filter(None, notes))},
        trait=trait.name,
        method="ldsc",
        scale=trait.scale,
        n=float(trait.n.mean()),
        n_snps=len(trait.rows),
        k=int(found.free[1:].sum()),
        n_h2_snps=x.tagging.n_h2_snps,
        lambda_gc=float(np.median(trait.chi2)) / MEDIAN_CHI2,
        mean_chi2=mean_chi2,
        blocks=len(found.tau.replicates),
    )


def chi2_limit(n: Vector) -> float:
    """The least chi-square that LDSC leaves out of a fit of several columns."""
    return max(80, 0.001 * float(n.max()))


def _without_outliers(trait: TraitStatistics, x: Predictors) -> TraitStatistics:
    """With several columns, LDSC has a limit on chi-square even if none is asked for."""
    if (limit := x.options.chisq_max) is None and x.columns.width == 1:
        return trait
    may_rise = limit is None and x.options.two_step is None
    limit = chi2_limit(trait.n) if limit is None else limit
    kept, rose = trait.chi2 < limit, False
    if may_rise:
        kept, rose = regression.ordinary(replace(x, rows=trait.rows), trait.chi2, trait.n, limit)
    times = " times its expectation" * rose
    return trait.select(kept, f"chi-square of {limit:g}{times} or more (`chisq_max`)")


def _first_step(trait: TraitStatistics, x: Predictors) -> tuple[TraitStatistics, Mask]:
    """The SNPs that the intercept is fitted to, with a note if they are not those of LDSC."""
    if (limit := x.options.two_step) is not None:
        if np.count_nonzero(trait.chi2 < limit) < FEWEST_SNPS:
            raise InputError(
                f"{trait.name}: almost every chi-square reaches `two_step={limit:g}`, so the "
                "intercept cannot be fitted. Raise it, or leave it out."
            )
        return trait, trait.chi2 < limit
    kept, rose = regression.ordinary(x, trait.chi2, trait.n, FIRST_STEP_CHI2)
    note = (
        f"{np.mean(trait.chi2 >= FIRST_STEP_CHI2):.1%} of the chi-squares reach "
        f"{FIRST_STEP_CHI2}, so that limit of the first step is multiplied by each SNP's "
        f"expectation. `two_step={FIRST_STEP_CHI2}` gives LDSC's fit"
    )
    return replace(trait, notes=(*trait.notes, note)) if rose else trait, kept


def _partition(x: Predictors, found: Coefficients, known: Support | None) -> Partition:
    """LDSC gives a test of enrichment that all blocks inform a degree of freedom for each."""
    blocks = len(found.tau.replicates)
    known = known or plain_support(x.sums, blocks)
    of_sets = np.arange(len(known.df)) >= x.columns.width
    known = replace(known, df=known.df + (of_sets & (known.df == blocks - 1)))
    return partition(x.sums.totals(found.tau), x.sums, found.free[1:], known)


def lack_of_signal(h2: Estimate, chi2: Vector) -> str | None:
    """Why an estimate of h2 says nothing, if that is so."""
    estimate, mean = h2.values.item(), float(chi2.mean())
    if not estimate > 0:
        return (
            f"h2 is not above 0, as happens by chance when a GWAS has little signal "
            f"(its mean chi-square is {mean:.3f})"
        )
    # Without any signal, the mean has an SD of at least `sqrt(2 / SNPs)`.
    flat = mean < max(FLAT_MEAN_CHI2, 1 + 3 * np.sqrt(2 / len(chi2)))
    if flat and estimate < SOUND_Z * h2.se.item():
        return f"the mean chi-square is {mean:.3f}, so near 1 that h2 is mostly noise"
    return None
