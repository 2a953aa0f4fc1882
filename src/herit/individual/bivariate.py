"""The genetic correlation of two traits, by GREML (Lee et al. 2012) or HE regression.

Each GRM, and the residual, has a variance for each trait and a covariance. Summed over the
additive GRMs,

    rg = cov_g / sqrt(var_g1 * var_g2)

Each trait keeps all its own people. The residual covariance applies to those who have both.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc

from herit.data.arrays import Mask, Matrix
from herit.data.estimate import Estimate, number
from herit.data.grm_fits import MomentPairFit, PairComponent, PairFit
from herit.data.phenotypes import Located, Phenotypes
from herit.individual import estimates, moments, reml
from herit.individual.constraints import NEARLY_ONE
from herit.individual.estimates import inverse_information, scaled, variance_shares
from herit.individual.exact.banded import BandedSolver
from herit.individual.exact.dense import DenseSolver
from herit.individual.grms import DenseGrms, Grms, MatrixFreeGrms
from herit.individual.likelihood import Maximum, indistinct, maximise
from herit.individual.matrix_free.pairs import random_two_trait_sums
from herit.individual.matrix_free.probes import error_share
from herit.individual.matrix_free.products import Projected
from herit.individual.matrix_free.several_grms import SeveralGrms
from herit.individual.matrix_free.stacked import StackedProducts
from herit.individual.two_traits import two_trait_sums

Pair = Sequence[Located]
Fields = dict[str, Any]
Search = Callable[[Mask], Maximum]
"""Finds the maximum over the terms that are free."""


def fit_bivariate(grms: Grms, phenotypes: Phenotypes, constrain: bool = False) -> list[PairFit]:
    """REML for each pair of traits, in order."""
    rotated: dict[tuple[int, ...], BandedSolver | DenseSolver] = {}

    def fit(pair: Pair) -> PairFit:
        known = _described(pair, grms)
        fit = PairFit(method="reml-bivariate", converged=False, **known)
        overlaps, search = _reml_search(grms, pair, constrain, rotated)
        names = np.repeat([*grms.names, reml.RESIDUAL], len(overlaps) // (len(grms.terms) + 1))
        used = len(names) - (fit.n_both == 0)  # no one in common, so no residual covariance
        if obstacle := indistinct(overlaps[:used, :used], names.tolist()):
            return replace(fit, notes=(obstacle,))
        return replace(fit, **_reml_fields(search, pair, grms, fit.n_both > 0, constrain))

    return _each_pair(fit, phenotypes, grms, "Bivariate REML")


def fit_bivariate_he(grms: Grms, phenotypes: Phenotypes) -> list[PairFit]:
    """Haseman-Elston regression for each pair of traits, in order."""
    return _each_pair(partial(_he_fit, grms), phenotypes, grms, "Bivariate HE")


def _each_pair(
    fit: Callable[[Pair], PairFit], phenotypes: Phenotypes, grms: Grms, label: str
) -> list[PairFit]:
    pairs = list(combinations(phenotypes.located, 2))
    fits: list[PairFit] = []
    with grms.run.serial().blas():
        for pair in pairs:
            grms.run.report(label, len(fits), len(pairs))
            fits.append(fit(pair))
    grms.run.report(label, len(fits), len(pairs))
    return fits


def _described(pair: Pair, grms: Grms) -> Fields:
    """The fields that need no estimate."""
    (first, a), (second, b) = pair
    both, other = len(np.intersect1d(first.people, second.people)), second.traits[b]
    known = grms.sums.describe(first.traits[a], first.y[:, a])
    known |= {"model": grms.model, "solver": grms.solver, "k": 3 * len(grms.terms)}
    known |= {"trait2": other.name, "scale_trait2": "observed" if other.binary else None}
    return known | {"n_trait2": len(second.people), "n_both": both}


def _reml_search(
    grms: Grms, pair: Pair, constrain: bool, rotated: dict[Any, BandedSolver | DenseSolver]
) -> tuple[Matrix, Search]:
    """The overlaps of the terms, and the search. `rotated` keeps what pairs can share."""
    (first, a), (second, b) = pair
    y = np.concatenate([sample.standardised[:, [at]] for sample, at in pair])
    people, bases = [first.people, second.people], [first.basis, second.basis]
    if isinstance(grms, MatrixFreeGrms):
        products, p = StackedProducts(grms.products, people), first.basis.shape[1]
        stacked = Projected(products, np.arange(len(y)), block_diag(*bases))
        sampled = SeveralGrms(stacked, y, grms.probes, [slice(p), slice(p, None)])
        return sampled.overlaps, partial(sampled.maximise, 0, constrain=constrain)
    assert isinstance(grms, DenseGrms)
    if len(grms.terms) == 1 and first is second:
        if first.positions not in rotated:
            rotated[first.positions] = grms.reml_solver(first)
        solver, columns = rotated[first.positions], [a, b]
    else:
        solver, columns = DenseSolver(grms.matrices, people, bases, y, grms.run), [0]
    likelihood = solver.likelihood(columns)
    return solver.overlaps, partial(maximise, likelihood, constrain=constrain, traits=2)


def _reml_fields(search: Search, pair: Pair, grms: Grms, overlap: bool, constrain: bool) -> Fields:
    k = len(grms.terms)
    free = np.arange(3 * k + 3) < 3 * k + 2 + overlap
    maximum = search(free)
    if maximum.failure is not None:
        return reml.failure_fields(maximum, can_constrain=not constrain)
    point, error, covariance = maximum.point, maximum.error, np.zeros((len(free), len(free)))
    covariance[np.ix_(free, free)] = inverse_information(point.average[np.ix_(free, free)])
    joint, noise = Estimate(point.theta, sampling=covariance), None
    if error is not None:
        noise = Estimate(point.theta, sampling=error.covariance)
        joint = joint.plus_error(error.covariance)
    one, two = (
        reml.variance_fields(joint[t::3], *pair[t], grms, noise and variance_shares(noise[t::3]))
        for t in range(2)
    )
    fields = _genetic_fields(one, two, joint, noise, pair, grms)
    fields |= _of_trait2(two, "residual_variance", "total_variance")
    if overlap:
        fields |= _correlation("residual_correlation", joint[-3:])
        fields |= scaled("residual_covariance", joint[-1], _units(pair))
    notes = _notes(fields, pair) + constrain * _bound_notes(point.theta.reshape(-1, 3), grms)
    if error is not None:
        fields |= {"probes": error.probes, "logl_mc_se": error.logl_se}
        notes += estimates.monte_carlo_notes(error.share, error.probes)
    logl = point.logl + sum(reml.logl_offset(*trait) for trait in pair)
    tested = np.append(_additive(grms)[2], [0, 0, 0]) > 0
    if (lrt := reml.likelihood_ratio(maximum, search(free & ~tested))) is None:
        notes.append("there is no LRT: the model without genetic covariance has no proper maximum")
    else:
        df = int(tested.sum())
        fields |= {"lrt": lrt, "df": df, "logl0": logl - lrt / 2, "p": float(chdtrc(df, lrt))}
    adjusted = zip(pair, point.adjustments(), strict=True)
    return fields | {
        "converged": True,
        "logl": logl,
        "aic": 6 * k - 2 * logl,
        "evaluations": maximum.evaluations,
        "effects": tuple(e for trait, change in adjusted for e in reml.effects(*trait, change)),
        "notes": tuple(notes),
    }


def _he_fit(grms: Grms, pair: Pair) -> PairFit:
    if isinstance(grms, MatrixFreeGrms):
        sums = random_two_trait_sums(grms.products, grms.probes, pair)
    else:
        assert isinstance(grms, DenseGrms)
        sums = two_trait_sums(grms.matrices, pair, grms.run)
    fit = partial(MomentPairFit, method="he-bivariate", **_described(pair, grms))
    if obstacle := indistinct(sums.overlaps, np.repeat(grms.names, 3).tolist()):
        return fit(converged=False, notes=(obstacle,))
    (joint,) = sums.estimates()
    fields, noise, notes = moments.explained_fields(joint, sums.overlaps), None, []
    if sums.by_probe is not None:
        noise, fields["probes"] = sums.monte_carlo(joint.values), len(sums.by_probe)
        notes = estimates.monte_carlo_notes(error_share(noise, joint, 2), fields["probes"])
        joint = joint.plus_error(noise.covariance)
    liabilities = [estimates.to_liability(own.traits[at], own.y[:, at]) for own, at in pair]
    one, two = (
        grms.sums.heritability(joint[t::3], liabilities[t], noise and noise[t::3]) for t in range(2)
    )
    fields |= _genetic_fields(one, two, joint, noise, pair, grms)
    shared = joint.linear(_additive(grms)[2])
    p = number(chdtrc(1, (shared.values / shared.se).item() ** 2))
    return fit(**fields, p=p, notes=(*_notes(fields, pair), *notes))


def _genetic_fields(
    one: Fields, two: Fields, joint: Estimate, noise: Estimate | None, pair: Pair, grms: Grms
) -> Fields:
    """Each trait's own fields together, with what the two share. `joint` starts with the GRMs."""
    components = tuple(
        PairComponent(
            **vars(own),
            **_of_trait2(vars(other), "h2", "contribution", "variance"),
            **scaled("covariance", joint[3 * at + 2], _units(pair)),
            **_correlation("rg", joint[3 * at : 3 * at + 3]),
        )
        for at, (own, other) in enumerate(zip(one["components"], two["components"], strict=True))
    )
    sums, genetic = _additive(grms), slice(3 * len(grms.terms))
    fields = one | _of_trait2(two, "h2", "h2_liability") | {"components": components}
    fields |= _correlation("rg", joint[genetic].linear(sums))
    if noise is not None and fields["rg"] is not None:
        # Where the error cancels in the ratio, rounding can take its variance below 0.
        fields["rg_mc_se"] = _correlation("rg", noise[genetic].linear(sums))["rg_se"] or 0.0
    return fields


def _additive(grms: Grms) -> Matrix:
    """The rows that sum the two variances, and the covariance, over the additive GRMs."""
    return np.kron([term.in_h2 for term in grms.terms], np.eye(3))


def _units(pair: Pair) -> float:
    (first, a), (second, b) = pair
    return float(first.scales[a]) * float(second.scales[b])


def _of_trait2(fields: Fields, *names: str) -> Fields:
    return {f"{name}_trait2{end}": fields.get(name + end) for name in names for end in ("", "_se")}


def _correlation(name: str, own: Estimate) -> Fields:
    """From two variances and their covariance. Both must be positive."""
    if own.values[:2].min() <= 0:
        return {name: None}
    fields = own.map(lambda v: v[:, 2] / np.sqrt(v[:, 0] * v[:, 1])).fields(name)
    if abs(abs(fields[name]) - 1) < 1e-12:  # at a bound, but for rounding
        fields[name] = float(np.sign(fields[name]))
    return fields


def _notes(fields: Fields, pair: Pair) -> list[str]:
    first, second = (sample.traits[at].name for sample, at in pair)
    notes = estimates.cautions(fields["h2"], fields["h2_se"])
    notes += estimates.cautions(fields["h2_trait2"], fields["h2_trait2_se"], f"h2 of {second}")
    if fields["rg"] is None:
        notes.append(f"there is no rg of {first} and {second}: a genetic variance is not above 0")
    elif abs(fields["rg"]) > 1:
        notes.append(
            f"rg with {second} is {fields['rg']:.3g}, beyond 1 in size, as sampling noise allows "
            "when it is near 1 or an h2 is small"
        )
    return notes


def _bound_notes(terms: Matrix, grms: Grms) -> list[str]:
    """What is at a bound, given each term's two variances and covariance."""
    held = []
    for name, (one, two, shared) in zip([*grms.names, reml.RESIDUAL], terms, strict=True):
        if one == 0 or two == 0:
            held.append(f"{'the variances' if one == two else 'a variance'} of {name} at 0")
        elif shared**2 > NEARLY_ONE * one * two:
            held.append(f"the correlation of {name} at {np.sign(shared):.0f}")
    note = f"`constrain` holds {', '.join(held)}, where SEs are only a guide"
    return [note] if held else []
