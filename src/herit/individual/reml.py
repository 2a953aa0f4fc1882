"""GREML: variance components by restricted maximum likelihood (Yang et al. 2010).

    y = X b + noise,    V = sum_k s_k A_k + s_e I,    h2_k = s_k / sum(s)
    logl = -1/2 (log|V| + log|X'V^-1 X| + y'Py)

Standard errors come from the average information, by the delta method.
"""

from collections.abc import Mapping
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr

from herit.data.arrays import Matrix, Vector
from herit.data.estimate import Estimate, number
from herit.data.grm_fits import Effect, GrmFit, RemlFit
from herit.data.phenotypes import Phenotypes, Sample, Trait
from herit.data.tails import liability_factor
from herit.errors import InputError, counted
from herit.individual import estimates
from herit.individual.estimates import inverse_information, scaled, variance_shares
from herit.individual.grms import Grms
from herit.individual.likelihood import Adjustment, Failure, Maximum, RemlSolver, indistinct
from herit.settings.individual import RemlOptions

RESIDUAL = "the residual"
# A bias counts where it is above both this share of the estimate and so many SEs.
MOST_SHARE, MOST_SES = 0.05, 0.5


def fit_reml(
    grms: Grms, phenotypes: Phenotypes, options: RemlOptions = RemlOptions()
) -> list[RemlFit]:
    """A fit per trait, in order. Traits that the same people have share the costly work."""
    if (last := max(options.reml_lrt, default=0)) > len(grms.terms):
        raise InputError(
            f"`reml_lrt={last}`: {grms.model} has {counted(len(grms.terms), 'GRM')}. "
            "Count them from 1."
        )
    fits: dict[int, RemlFit] = {}
    with grms.run.serial().blas():
        for sample, solver in grms.reml_solvers(phenotypes.samples):
            obstacle = indistinct(solver.overlaps, [*grms.names, RESIDUAL])
            for at, position in enumerate(sample.positions):
                grms.run.report("REML", len(fits), len(phenotypes.traits))
                fields = grms.sums.describe(sample.traits[at], sample.y[:, at])
                fields |= {"converged": False, "notes": (obstacle,)}
                if not obstacle:
                    fields |= _fit(solver, sample, at, grms, options)
                fits[position] = RemlFit(
                    method="reml", model=grms.model, solver=grms.solver, **fields
                )
            del solver  # its copies of the GRMs go before the next sample's are made
    grms.run.report("REML", len(fits), len(fits))
    return [fits[position] for position in sorted(fits)]


def _fit(
    solver: RemlSolver, sample: Sample, at: int, grms: Grms, options: RemlOptions
) -> dict[str, Any]:
    k = len(grms.terms)
    maximum = solver.maximise(at, np.ones(k + 1, bool), options.constrain)
    if maximum.failure is not None:
        return failure_fields(maximum, can_constrain=not options.constrain)
    point, error = maximum.point, maximum.error
    variances = Estimate(point.theta, sampling=inverse_information(point.average))
    noise, least = None, _least_error(point.theta, solver.overlaps)
    if error is not None:
        noise = variance_shares(Estimate(point.theta, sampling=error.covariance))
        variances = variances.plus_error(error.covariance)
    fields = variance_fields(variances, sample, at, grms, noise, least)
    logl = point.logl + logl_offset(sample, at)
    notes = estimates.cautions(fields["h2"], fields["h2_se"]) + _binary_notes(sample, at)
    if options.constrain and not point.theta.all():
        names = np.array([*grms.names, RESIDUAL])[point.theta == 0]
        notes.append(f"`constrain` holds {', '.join(names)} at 0, where SEs are only a guide")
    if error is not None:
        fields |= {"probes": error.probes, "logl_mc_se": error.logl_se}
        notes += estimates.monte_carlo_notes(error.share, error.probes)
    tested = np.isin(np.arange(k + 1) + 1, options.reml_lrt or np.flatnonzero(grms.sums.in_h2) + 1)
    if (lrt := likelihood_ratio(maximum, solver.maximise(at, ~tested, options.constrain))) is None:
        notes.append("there is no LRT: the model without the tested GRMs has no proper maximum")
    else:
        p = lrt_p(lrt, point.theta[tested], options.constrain)
        fields |= {"lrt": lrt, "df": int(tested.sum()), "logl0": logl - lrt / 2, "p": p}
    return fields | {
        "converged": True,
        "logl": logl,
        "aic": 2 * k - 2 * logl,
        "evaluations": maximum.evaluations,
        "effects": effects(sample, at, point.adjustments()[0]),
        "notes": tuple(notes),
    }


def _least_error(theta: Vector, overlaps: Matrix) -> Estimate:
    """The shares, with the covariance that they would have if `V` were the residual alone.

    Unless a true variance is negative, none is less than that. A negative estimate can have a far
    lower SE, as it takes `V` towards singular, and a test by that SE would be much too bold.
    """
    residual = np.clip(theta[-1], 0, theta.sum())
    sampling = residual**2 * inverse_information(overlaps / 2)
    return variance_shares(Estimate(theta, sampling=sampling))


def failure_fields(maximum: Maximum, can_constrain: bool) -> dict[str, Any]:
    """Why a search gave no estimate, and what to try."""
    assert maximum.failure is not None
    cure = "Use `constrain`, or fewer GRMs" if can_constrain else "Use fewer GRMs or more people"
    if maximum.failure is Failure.EDGE and not can_constrain:
        cure = "Check for duplicated people or traits, and for a trait without noise"
    if maximum.failure is Failure.SLOW:
        cure = "Use `constrain`, or `solver=exact`" if can_constrain else "Use `solver=exact`"
    note = f"no estimate: {maximum.failure.value}. {cure}"
    return {"notes": (note,), "evaluations": maximum.evaluations}


def variance_fields(
    variances: Estimate,
    sample: Sample,
    at: int,
    grms: Grms,
    noise: Estimate | None = None,
    least: Estimate | None = None,
) -> dict[str, Any]:
    """The fields of a `RemlFit` that follow from the variances of a standardised trait."""
    liability = estimates.to_liability(sample.traits[at], sample.y[:, at])
    fields = grms.sums.heritability(variance_shares(variances), liability, noise, least)
    units = float(sample.scales[at]) * float(sample.scales[at])
    fields["components"] = tuple(
        replace(component, **scaled("variance", variances[term], units))
        for term, component in enumerate(fields["components"])
    )
    fields |= scaled("residual_variance", variances[-1], units)
    return fields | scaled("total_variance", variances.map(lambda s: s.sum(1)), units)


def logl_offset(sample: Sample, at: int) -> float:
    """What a solver's logl lacks: it standardises the trait, and takes `X'X = I`."""
    sizes = np.abs(np.einsum("ij,ij->j", sample.basis, sample.covariates))
    return -float(sample.degrees_of_freedom * np.log(sample.scales[at]) + np.log(sizes).sum())


def likelihood_ratio(full: Maximum, reduced: Maximum) -> float | None:
    """Twice the logl that the reduced model loses, if it has a maximum under the full one."""
    loss = full.point.logl - reduced.point.logl
    if reduced.failure is not None or loss < -full.point.rounding - reduced.point.rounding:
        return None
    return max(2 * loss, 0.0)


def lrt_p(lrt: float, tested: Vector, constrain: bool) -> float:
    """One variance has a one-sided test, and several have chi-square's.

    Under constraints, the even mixture of chi-squares with `df - 1` and `df` degrees of freedom
    bounds the P value from above (Kodde and Palm 1986).
    """
    if len(tested) == 1:
        return float(ndtr(-np.sign(tested[0]) * lrt**0.5))
    return float(chdtrc(len(tested) - np.arange(1 + constrain), lrt).mean())


def effects(sample: Sample, at: int, adjustment: Adjustment) -> tuple[Effect, ...]:
    """`b = (X'V^-1 X)^-1 X'V^-1 y`, from its coordinates on the sample's basis."""
    (shift, covariance), scale = adjustment, float(sample.scales[at])
    to_effects = np.linalg.inv(np.triu(sample.basis.T @ sample.covariates))
    unit = Estimate(sample.basis.T @ sample.y[:, at] / scale - shift, sampling=covariance)
    sizes = np.abs(to_effects).max(1)  # taken out, so that no square overflows
    found = unit.linear(to_effects / sizes[:, None])
    rows = zip(
        sample.covariate_names,
        found.values.tolist(),
        found.se.tolist(),
        sizes.tolist(),
        strict=True,
    )
    return tuple(
        Effect(sample.traits[at].name, name, b * scale * size, number(se * scale * size))
        for name, b, se, size in rows
    )


def _binary_notes(sample: Sample, at: int) -> list[str]:
    trait, y = sample.traits[at], sample.y[:, at]
    if (k := trait.prevalence) is None:
        return estimates.scale_notes(trait)
    if abs(y.mean() - k) < max(3 * np.sqrt(k * (1 - k) / len(y)), 0.1 * k):
        return []
    return [
        f"cases are {y.mean():.1%} of the sample and {k:.1%} of the population. On such "
        "ascertained data REML runs low: use `herit.pcgc`"
    ]


def relative_bias(h2: float, se: float, n: float, prevalence: float, case_share: float) -> float:
    """The share of itself by which REML is low where cases are oversampled (Golan et al. 2014).

    Ascertainment multiplies the variance of liability by `1 + theta`, and so that of the genetic
    values by `1 + theta h2_l`. The GRM then varies more along them than the likelihood expects. To
    first order in `r`, the people per independent SNP, the estimate falls by a share of

        r h2 h2_l theta,    theta = m (t - m)

    where `t` is the threshold and `m` the sample's mean liability. `h2` is on the observed scale,
    and its `se` is about `sqrt(2 / (n r))`. Where `r` is above 1, the true bias is larger.
    """
    normal = NormalDist()
    threshold = normal.inv_cdf(1 - prevalence)
    mean = normal.pdf(threshold) * (case_share - prevalence) / (prevalence * (1 - prevalence))
    h2_liability = h2 * liability_factor(prevalence, case_share)
    return 2 / (n * se * se) * h2 * h2_liability * mean * (threshold - mean)


def without_biased_liability(fit: GrmFit, traits: Mapping[str, Trait]) -> GrmFit:
    """A REML fit, less its estimates on the liability scale if ascertainment biases those."""
    for ending, name in ("", fit.trait), ("_trait2", getattr(fit, "trait2", "")):
        h2, se, n = (getattr(fit, f.format(ending), None) for f in ("h2{}", "h2{}_se", "n{}"))
        if not (h2 and se and n) or (prevalence := traits[name].prevalence) is None:
            continue
        bias = abs(relative_bias(h2, se, n, prevalence, float(np.nanmean(traits[name].values))))
        if bias > MOST_SHARE and bias * h2 > MOST_SES * se:
            note = (
                f"there is no h2 of {name} on the liability scale: its cases are ascertained, "
                f"which biases REML here by {bias:.0%} or more. Use `herit.pcgc`"
            )
            none: dict[str, Any] = dict.fromkeys(
                [f"h2_liability{ending}", f"h2_liability{ending}_se"]
            )
            if not ending:
                none |= {
                    group: tuple(replace(part, **none) for part in getattr(fit, group))
                    for group in ("components", "sums")
                }
            fit = replace(fit, **none, notes=(*fit.notes, note))
    return fit
