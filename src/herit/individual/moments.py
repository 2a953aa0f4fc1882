"""Haseman-Elston regression, and PCGC regression for ascertained binary traits.

Both fit the sums of `herit.individual.pairs`. PCGC (Golan et al. 2014) first scales each person
by how their risk responds to liability.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, ndtri

from herit.data.arrays import Matrix, Vector
from herit.data.estimate import Estimate, upper_tail
from herit.data.grm_fits import MomentFit
from herit.data.phenotypes import Phenotypes, Sample
from herit.errors import InputError
from herit.individual import estimates
from herit.individual.grms import Grms
from herit.individual.likelihood import indistinct
from herit.individual.pairs import PairSums

LOGISTIC_STEPS = 25
LEAST_RISK = 1e-9


def fit_he(grms: Grms, phenotypes: Phenotypes) -> list[MomentFit]:
    """Haseman-Elston regression for each trait, in order. One pass serves a whole sample."""
    fits: dict[int, MomentFit] = {}
    for sample in phenotypes.samples:
        sums = grms.pair_sums(sample.people, sample.basis, sample.standardised)
        found = _fits(sums, sample, range(len(sample.traits)), grms, "he")
        fits.update(zip(sample.positions, found, strict=True))
    return [fits[position] for position in sorted(fits)]


def fit_pcgc(grms: Grms, phenotypes: Phenotypes) -> list[MomentFit]:
    """PCGC regression for each trait, in order. The estimate is `h2_liability`."""
    return [_pcgc_fit(grms, sample, at) for sample, at in phenotypes.located]


def _pcgc_fit(grms: Grms, sample: Sample, at: int) -> MomentFit:
    trait, y = sample.traits[at], sample.y[:, at]
    risk = _logistic_risk(y, sample.basis)
    slopes, threshold_variance = liability_slopes(y, risk, trait.prevalence or 0)
    sd = np.sqrt(risk * (1 - risk))
    z, basis = (y - risk) / sd, np.linalg.qr(sample.basis * sd[:, None])[0]
    z *= np.sqrt(sample.degrees_of_freedom / len(z))  # as HE's, its variance is over n - p
    # In these units the coefficients are on the observed scale, as those of HE are.
    slopes *= np.sqrt(estimates.to_liability(trait, y) or 1)
    sums = grms.pair_sums(sample.people, basis, z[:, None], slopes)
    (fit,) = _fits(sums, sample, [at], grms, "pcgc")
    liability, share = (fit.h2_liability, fit.h2_liability_se), 1 / (1 + threshold_variance)
    marginal = estimates.scaled("h2_liability_marginal", liability, share)
    return replace(fit, **marginal)


def _fits(
    sums: PairSums, sample: Sample, columns: Sequence[int], grms: Grms, method: str
) -> list[MomentFit]:
    """A fit for each of the sample's `columns`, which are those that `sums` has."""
    known = [grms.sums.describe(sample.traits[at], sample.y[:, at]) for at in columns]
    fit = partial(MomentFit, method=method, model=grms.model, solver=grms.solver)
    overlaps = sums.overlaps
    if obstacle := indistinct(overlaps, grms.names):
        return [fit(**own, converged=False, notes=(obstacle,)) for own in known]

    def completed(own: dict[str, Any], at: int, parts: Estimate) -> MomentFit:
        liability = estimates.to_liability(sample.traits[at], sample.y[:, at])
        if sums.by_probe is None:
            fields, notes = grms.sums.heritability(parts, liability), []
        else:
            noise, probes = sums.monte_carlo(parts.values), len(sums.by_probe)
            fields = grms.sums.heritability(parts.plus_error(noise.covariance), liability, noise)
            fields["probes"] = probes
            notes = estimates.monte_carlo_notes(estimates.monte_carlo_share(noise, parts), probes)
        name = "h2_liability" if method == "pcgc" else "h2"
        h2, se = fields[name], fields[f"{name}_se"]
        return fit(
            **own,
            **fields,
            p=float(upper_tail(h2, se, np.inf)) if se else None,
            **explained_fields(parts, overlaps),
            notes=(
                *estimates.cautions(h2, se, name),
                *notes,
                *estimates.scale_notes(sample.traits[at]),
            ),
        )

    return list(map(completed, known, columns, sums.estimates()))


def explained_fields(parts: Estimate, overlaps: Matrix) -> dict[str, Any]:
    """The fields of a `MomentFit` that say how well it fits."""
    fitted = parts.linear(overlaps @ parts.values)
    explained, variance = fitted.values.item(), np.nan_to_num(fitted.se).item() ** 2
    return {"explained": explained / 2, "dispersion": variance / explained if explained else 1.0}


def check_case_control(sample: Sample, at: int) -> None:
    """PCGC takes only a binary trait that has a prevalence, and that the covariates leave open."""
    trait, y = sample.traits[at], sample.y[:, at]
    if not trait.binary:
        raise InputError(
            f"{trait.name}: PCGC needs a binary trait, coded 0/1 or 1/2. Choose one with "
            "`mpheno` or `pheno_name`, or use `herit.he`."
        )
    if trait.prevalence is None:
        raise InputError(
            f"{trait.name}: PCGC needs the share of cases in the population. "
            "Give it with `prevalence`."
        )
    if np.abs(y - _logistic_risk(y, sample.basis)).max() < 1e-3:
        raise InputError(
            f"{trait.name}: The covariates separate all cases from all controls, which leaves "
            "nothing for the SNPs to explain. Remove the covariate that stands for the trait."
        )


def liability_slopes(y: Vector, risk: Vector, prevalence: float) -> tuple[Vector, float]:
    """Each `c_i` in `E[z_i z_j] = h2 A_ij c_i c_j`, and the variance of the thresholds.

    `risk` is a person's chance `P_i` of being a case in the sample, given the covariates, and
    `z_i = (y_i - P_i) / sqrt(P_i (1 - P_i))`. Controls were sampled `r` times as often as cases,
    so the chance in the population is `K_i`, and the threshold `t_i` (Golan et al. 2014).
    """
    share = y.mean()
    r = prevalence * (1 - share) / (share * (1 - prevalence))
    k = r * risk / (1 - risk + r * risk)
    thresholds = -ndtri(k)
    density = np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
    slopes = density * (1 - risk + r * risk) / (np.sqrt(risk * (1 - risk)) * (k + r * (1 - k)))
    weights = np.where(y == 1, r, 1.0)  # undo the ascertainment
    # The thresholds of people whom a covariate separates are infinite, and tell nothing.
    weights[np.minimum(risk, 1 - risk) < 1e3 * LEAST_RISK] = 0
    return slopes, float(np.cov(thresholds, aweights=weights, ddof=0))


def _logistic_risk(y: Vector, basis: Matrix) -> Vector:
    """The fitted values of a logistic regression, by Newton steps that never lower its logl."""

    def logl(score: Vector) -> float:
        return float(y @ score - np.logaddexp(0, score).sum())

    score = np.full(len(y), np.log(y.mean() / (1 - y.mean())))
    for _ in range(LOGISTIC_STEPS):
        risk = expit(score).clip(LEAST_RISK, 1 - LEAST_RISK)
        information = basis.T @ (basis * (risk * (1 - risk))[:, None])
        step = basis @ np.linalg.solve(information, basis.T @ (y - risk))
        while logl(score + step) < logl(score) - 1e-9:
            step /= 2
        if np.abs(step).max() < 1e-10:
            break
        score = score + step
    return risk
