"""One trait's LD score regression, and what is reported of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from herit.core.arrays import Vector
from herit.core.design import Column
from herit.core.errors import InputError
from herit.core.executor import Executor
from herit.core.fit import Component, Fit, Row
from herit.core.jackknife import interval
from herit.core.tails import student_tail
from herit.summary.estimates import (
    Estimates,
    components,
    left_out,
    one_sided_p,
    with_error,
    with_errors,
)
from herit.summary.ldsc import regression
from herit.summary.ldsc.blocking import Blocking
from herit.summary.ldsc.regression import Line, Predictors
from herit.summary.ldsc.scores import LdScores
from herit.summary.ldsc.settings import LdscOptions
from herit.summary.regression import FEWEST_SNPS, Regression

MEDIAN_CHI2 = 0.4549  # of one degree of freedom, rounded as in LDSC
FLAT_MEAN_CHI2 = 1.02
SOUND_Z = 4
SHARES = (
    "h2", "h2_se", "snp_share", "share", "share_se", "enrichment", "enrichment_se", "enrichment_p",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class LdscFit(Fit):
    """`h2` covers the `n_h2_snps` SNPs with a MAF over `h2_maf`, and `h2_all` the whole panel.

    `p` is one-sided, for `h2 > 0`. `ratio` is `(intercept - 1) / (mean_chi2 - 1)`: the share of
    the inflation that is not polygenic. A fixed intercept has no SE and no ratio.
    """

    p: float | None = None
    h2_all: float | None = None
    h2_all_se: float | None = None
    h2_maf: float | None = None
    n_h2_snps: int | None = None
    intercept: float | None = None
    intercept_se: float | None = None
    ratio: float | None = None
    ratio_se: float | None = None
    lambda_gc: float | None = None
    mean_chi2: float | None = None
    blocks: int | None = None


def fit_heritability(
    trait: Regression,
    scores: LdScores,
    intercept: float | None,
    options: LdscOptions,
    executor: Executor,
) -> tuple[LdscFit, list[Row]]:
    """The fit, and the rows of LDSC's `.results` table. A given `intercept` is held fixed."""
    several, cap = len(scores.columns) > 1, options.chisq_max
    if cap is None and several:
        cap = max(80, 0.001 * float(trait.n.max()))
    if cap is not None:
        trait = trait.select(trait.chi2 < cap, f"chi-square of {cap:g} or more (--chisq-max)")
    blocking, u = Blocking.of(scores.snps, scores.window, options), scores.snps["u"].to_numpy()
    x = Predictors(scores.values, scores.counts, u, trait.rows, blocking.cut(trait.rows), executor)
    with executor.serial().blas():  # a block is too small for BLAS's own threads
        if several:
            line = regression.fit_once(x, trait.chi2, trait.n, intercept)
        elif intercept is not None:
            line = regression.fit_one_step(x, trait.chi2, trait.n, intercept)
        else:
            _check_first_step(trait)
            line = regression.fit_two_steps(x, trait.chi2, trait.n, blocking)
    check_fitted(line, scores.source)
    parts = _components(scores, line)
    fit = _summary(trait, scores, line, intercept is None)
    names = [column.name for column in scores.columns]
    notes = (*fit.notes, *left_out(names, line.fitted), *blocking.notes(trait.rows))
    signed = scores.overlap.signed if scores.overlap else np.zeros(len(parts), bool)
    # LDSC prints a share for an annotation with negative values too, but it is a share of nothing.
    meaningful = [
        replace(part, **dict.fromkeys(SHARES)) if negative else part  # type: ignore[arg-type]
        for part, negative in zip(parts, signed, strict=True)
    ]
    table = [
        _result(column.label, part) for column, part in zip(scores.columns, parts, strict=True)
    ]
    return replace(fit, components=tuple(meaningful), notes=(*trait.notes, *notes)), table


def _check_first_step(trait: Regression) -> None:
    if np.count_nonzero(trait.chi2 < regression.FIRST_STEP_CHI2) < FEWEST_SNPS:
        raise InputError(
            f"{trait.trait}: almost every chi-square is over {regression.FIRST_STEP_CHI2}, so the "
            "intercept cannot be fitted. Give the whole GWAS, not only its significant SNPs."
        )


def check_fitted(line: Line, source: str) -> None:
    """Refuse scores that leave no slope to fit."""
    if not line.fitted.any():
        raise InputError(
            f"{source}: its scores do not vary over the GWAS's SNPs, so there is no slope to fit. "
            "Check the file, and the window that it was made with."
        )


def lack_of_signal(h2: Vector, chi2: Vector) -> str | None:
    """Why an estimate of h2 (row 0, then its jackknife) says nothing, if that is so."""
    estimate, se = with_error(h2)
    mean = float(chi2.mean())
    if not estimate or estimate < 0:
        return (
            f"h2 is not above 0, as happens by chance when a GWAS has little signal "
            f"(its mean chi-square is {mean:.3f})"
        )
    # Without any signal, the mean has an SD of at least `sqrt(2 / SNPs)`.
    flat = mean < max(FLAT_MEAN_CHI2, 1 + 3 * np.sqrt(2 / len(chi2)))
    if flat and estimate < SOUND_Z * (se or 0):
        return f"the mean chi-square is {mean:.3f}, so near 1 that h2 is mostly noise"
    return None


def _summary(trait: Regression, scores: LdScores, line: Line, free: bool) -> LdscFit:
    mean_chi2, blocks = float(trait.chi2.mean()), len(line.total) - 1
    values = {"h2": line.total}
    if scores.all_counts is not None:
        values["h2_all"] = line.tau @ scores.all_counts
    if trait.liability_factor is not None:
        values["h2_liability"] = trait.liability_factor * line.total
    if free:
        values["intercept"] = line.intercept
    if free and mean_chi2 > 1:
        values["ratio"] = (line.intercept - 1) / (mean_chi2 - 1)
    fields: dict[str, Any] = {"intercept": float(line.intercept[0])} | with_errors(values)
    fields["h2_low"], fields["h2_high"] = interval(fields["h2"], fields["h2_se"], blocks)
    notes = [lack_of_signal(line.total, trait.chi2)]
    if fields["h2"] > 1:
        notes.append("h2 is above 1. Check that N is right, and that the scores suit the GWAS")
    if fields.get("ratio", 0) < 0 and fields["intercept"] < 1 - 2 * fields["intercept_se"]:
        notes.append("the intercept is under 1, as after genomic control, which also lowers h2")
    if 2 * len(trait.rows) < scores.snps.height:
        notes.append(
            f"it has {len(trait.rows) / scores.snps.height:.0%} of the SNPs that have scores, and "
            "h2 is extrapolated from them to all that M counts"
        )
    return LdscFit(
        trait=trait.trait,
        method="ldsc",
        model=scores.model,
        n=float(trait.n.mean()),
        n_snps=len(trait.rows),
        k=int(line.fitted.sum()),
        p=one_sided_p(line.total),
        h2_maf=scores.h2_maf,
        n_h2_snps=scores.n_h2_snps,
        lambda_gc=float(np.median(trait.chi2)) / MEDIAN_CHI2,
        mean_chi2=mean_chi2,
        blocks=blocks,
        notes=tuple(filter(None, notes)),
        **fields,
    )


def _components(scores: LdScores, line: Line) -> list[Component]:
    """An annotation's h2 is `sum_d O_cd tau_d`, with `O = A'A` (Finucane et al. 2015)."""
    size = len(scores.columns)
    products, snp_share = np.full((size, size), np.nan), np.full(size, np.nan)
    if scores.overlap:
        products, snp_share = scores.overlap.products, scores.counts / scores.overlap.n_snps
    elif scores.base is not None:
        products[scores.base], snp_share[scores.base] = scores.counts, 1
    category_h2 = line.tau @ products.T
    estimates = Estimates(
        line.intercept, line.total, line.total, line.tau, line.tau * scores.counts, category_h2
    )
    columns = [Column(column.name, (), None) for column in scores.columns]
    parts = components(columns, estimates, snp_share, line.fitted)
    excess = category_h2 - np.outer(line.total, snp_share)
    return [
        replace(part, enrichment_p=None if at == scores.base else _enrichment_p(excess[:, at]))
        for at, part in enumerate(parts)
    ]


def _enrichment_p(excess: Vector) -> float | None:
    """The two-sided P value of the h2 beyond a fair share. LDSC gives t one degree per block."""
    estimate, se = with_error(excess)
    if estimate is None or not se:
        return None
    return 2 * student_tail(abs(estimate) / se, len(excess) - 1)


def _result(label: str, part: Component) -> Row:
    return {
        "Category": label,
        "Prop._SNPs": part.snp_share,
        "Prop._h2": part.share,
        "Prop._h2_std_error": part.share_se,
        "Enrichment": part.enrichment,
        "Enrichment_std_error": part.enrichment_se,
        "Enrichment_p": part.enrichment_p,
        "Coefficient": part.tau,
        "Coefficient_std_error": part.tau_se,
        "Coefficient_z-score": part.tau / part.tau_se if part.tau and part.tau_se else None,
    }
