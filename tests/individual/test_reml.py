"""REML against a dense SciPy twin, on seeded random problems."""

from dataclasses import replace

import numpy as np
import pytest
from reference import greml as twin
from scipy.linalg import block_diag
from scipy.stats import chi2, norm

import herit
from herit import RemlOptions, Run


@pytest.fixture(autouse=True)
def small_pieces(small_chunks, force):
    """Cut small problems into as many bands, panels and tasks as large ones."""
    small_chunks(tiny=True)
    force("banded REML")


def fit_reml(grms, y, covariates=None, fitting=RemlOptions(), run=Run()):
    return herit.reml(y, grms=grms, covariates=covariates, fitting=fitting, run=run).fits


def problem(seed, variances, n=130, traits=1):
    rng = np.random.default_rng(seed)
    grms = twin.random_grms(rng, n, rng.integers(40, 90, len(variances)))
    covariates = rng.standard_normal((n, 2)) * [1, 30] + 5
    return grms, covariates, twin.draw(rng, grms, variances, traits) + covariates[:, :1]


def twin_of(grms, covariates, y):
    x = np.column_stack([np.ones(len(y)), covariates])
    return twin.Reml([*(grm.values for grm in grms), np.eye(len(y))], x, y.ravel())


def variances_of(fit):
    return np.array([*(part.variance for part in fit.components), fit.residual_variance])


@pytest.mark.parametrize("constrain", [False, True])
@pytest.mark.parametrize("truth", [(0.5,), (0.02,), (0.3, 0.3), (0.4, 0.02, 0.02)])
@pytest.mark.parametrize("seed", range(4))
def test_the_maximum_is_the_twins(seed, truth, constrain):
    grms, covariates, y = problem(seed, truth)
    (fit,) = fit_reml(grms, y, covariates, RemlOptions(constrain=constrain))
    slow = twin_of(grms, covariates, y)
    best = slow.maximise([*truth, 1 - sum(truth)], constrain)
    np.testing.assert_allclose(variances_of(fit), best, atol=1e-5)
    assert fit.logl == pytest.approx(slow.logl(best), abs=1e-7)
    gradient = (np.append(np.ones(len(grms)), 0) - fit.h2) / best.sum()
    assert fit.h2 == pytest.approx(1 - best[-1] / best.sum(), abs=1e-5)
    assert fit.h2_se == pytest.approx(np.sqrt(gradient @ slow.covariance(best) @ gradient), 1e-4)
    found = np.array([(effect.effect, effect.effect_se) for effect in fit.effects])
    np.testing.assert_allclose(found.T, slow.effects(best), rtol=1e-4, atol=1e-6)
    null = twin_of([], covariates, y)
    assert fit.logl0 == pytest.approx(null.logl(null.maximise([1.0])), abs=1e-7)


def test_negative_estimates_are_kept_and_never_significant():
    grms, covariates, y = problem(5, [0.0], traits=12)
    free = fit_reml(grms, y, covariates)
    held = fit_reml(grms, y, covariates, RemlOptions(constrain=True))
    negative = [(a, b) for a, b in zip(free, held, strict=True) if a.h2 < 0]
    assert len(negative) >= 3
    for a, b in negative:
        assert a.p == pytest.approx(norm.cdf(a.lrt**0.5))
        assert "not above 0" in a.notes[0]
        assert (b.h2, b.lrt, b.p) == (0, 0, 0.5)
        assert any("holds part1 at 0" in note for note in b.notes)


def test_chosen_grms_are_tested_against_the_rest():
    grms, covariates, y = problem(6, (0.3, 0.2, 0.2))
    (fit,) = fit_reml(grms, y, covariates, RemlOptions(reml_lrt=(1, 3)))
    assert fit.logl0 == pytest.approx(fit_reml(grms[1:2], y, covariates)[0].logl, abs=1e-7)
    assert (fit.df, fit.p) == (2, pytest.approx(chi2.sf(fit.lrt, 2)))


def test_many_traits_give_what_each_gives_alone(force):
    grms, covariates, y = problem(7, [0.4], traits=4)
    y[:20, 1] = y[:20, 3] = y[50:60, 2] = np.nan
    alone = [fit_reml(grms, column, covariates)[0] for column in y.T]
    force("diagonal REML")
    together = fit_reml(grms, y, covariates)
    assert [fit.n for fit in together] == [130, 110, 120, 110]
    for a, b in zip(alone, together, strict=True):
        assert (a.h2, a.h2_se, a.logl) == pytest.approx((b.h2, b.h2_se, b.logl), abs=1e-6)
        assert a.effects[1].effect == pytest.approx(b.effects[1].effect)


@pytest.mark.parametrize("truth", [(0.5,), (0.3, 0.1, 0.1)])
def test_single_precision_and_threads_change_nothing(force, truth):
    grms, covariates, y = problem(8, truth, n=300)
    (double,) = fit_reml(grms, y, covariates, run=Run(1))
    force("single precision", "threaded REML")
    (single,) = fit_reml(grms, y, covariates, run=Run(2))
    assert single.logl != double.logl
    assert single == fit_reml(grms, y, covariates, run=Run(1))[0]
    assert single.logl == pytest.approx(double.logl, abs=2e-4)
    assert (single.h2, single.h2_se) == pytest.approx((double.h2, double.h2_se), abs=2e-5)


def test_a_trait_with_hardly_any_noise_turns_to_double_precision(force):
    grms, covariates, y = problem(9, (0.5, 0.499), n=250)
    (double,) = fit_reml(grms, y, covariates)
    force("single precision")
    (single,) = fit_reml(grms, y, covariates)
    assert double.h2 == pytest.approx(0.999, abs=1e-3)
    assert single.logl == pytest.approx(double.logl, abs=1e-5)


@pytest.mark.parametrize("count", [1, 2])
def test_v_need_be_definite_only_beside_the_covariates(count):
    grms, covariates, y = problem(10, (0.2,) * count)
    x = covariates[:, 0]
    spiked = replace(grms[0], values=(grms[0].values - np.outer(x, x) / 4).astype(np.float32))
    plain, odd = (fit_reml([a, *grms[1:]], y, x)[0] for a in (grms[0], spiked))
    assert odd.h2 == pytest.approx(plain.h2, abs=1e-5)


def test_grms_that_cannot_be_told_apart_are_named():
    grms, _, y = problem(11, (0.2, 0.2, 0.2))
    mean = replace(grms[0], name="mean", values=(grms[0].values + grms[2].values) / 2)
    (fit,) = fit_reml([*grms, mean], y)
    assert (fit.converged, fit.h2) == (False, None)
    assert "part1 and part3 and mean cannot be told apart" in fit.notes[0]
    (fit,) = fit_reml([replace(mean, values=np.eye(130, dtype=np.float32))], y)
    assert "mean and the residual cannot be told apart" in fit.notes[0]


@pytest.mark.parametrize("count", [1, 2])
def test_no_interior_maximum_is_said_and_constraints_cure_it(count):
    rng = np.random.default_rng(12)
    grms, y = twin.random_grms(rng, 100, [3] * count), rng.standard_normal(100)
    x = np.column_stack([np.ones(100), *(grm.values[:, :3] for grm in grms)])
    y -= x @ np.linalg.lstsq(x, y)[0]  # the trait has nothing along the GRMs
    (fit,) = fit_reml(grms, y)
    assert (fit.converged, fit.h2, fit.logl) == (False, None, None)
    assert "no interior maximum. Use `constrain`" in fit.notes[0]
    assert fit_reml(grms, y, None, RemlOptions(constrain=True))[0].h2 == 0


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("gaps", [(0, 0), (15, 25), (80, 80)])
def test_bivariate_equals_its_twin(count, gaps):
    n, share = 160, 0.6 / count
    grms, covariates, y = problem(13, (share,) * count, n=n, traits=2)
    y[:, 1] = 0.6 * y[:, 0] + 0.8 * y[:, 1]
    y[: gaps[0], 0] = y[n - gaps[1] :, 1] = np.nan
    (fit,) = fit_reml(grms, y, covariates, RemlOptions(bivariate=True))
    has, x = ~np.isnan(y.T.ravel()), np.column_stack([np.ones(n), covariates])
    units = [[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]]]
    matrices = [*(grm.values for grm in grms), np.eye(n)]
    blocks = [np.kron(unit, a)[np.ix_(has, has)] for a in matrices for unit in units]
    blocks = [block for block in blocks if block.any()]
    slow = twin.Reml(blocks, block_diag(x, x)[has], y.T.ravel()[has])
    best = slow.maximise(([share, share, 0.6 * share] * count + [0.4, 0.4, 0.2])[: len(blocks)])

    def rg(theta):
        first, second, shared = theta[: 3 * count].reshape(count, 3).sum(0)
        return shared / np.sqrt(first * second)

    slope = np.array([rg(best + step) - rg(best) for step in 1e-7 * np.eye(len(best))]) / 1e-7
    assert fit.logl == pytest.approx(slow.logl(best), abs=1e-6)
    assert fit.rg == pytest.approx(rg(best), abs=1e-4)
    assert fit.rg_se == pytest.approx(np.sqrt(slope @ slow.covariance(best) @ slope), rel=1e-3)
    assert fit.components[0].covariance == pytest.approx(best[2], abs=1e-4)
    assert fit.h2_trait2 == pytest.approx(1 - best[3 * count + 1] / best[1::3].sum(), abs=1e-4)
    found = np.array([(effect.effect, effect.effect_se) for effect in fit.effects])
    np.testing.assert_allclose(found.T, slow.effects(best), rtol=1e-3, atol=1e-5)
    assert (fit.residual_correlation is None) == (fit.n_both == 0) == (gaps == (80, 80))
    assert fit.lrt > 0


def test_a_negative_variance_of_a_few_snps_is_not_significant_by_its_shrunken_se():
    rng = np.random.default_rng(0)
    grms, n = twin.random_grms(rng, 130, [200, 6]), 130
    fits = [own for own in fit_reml(grms, twin.draw(rng, grms, (0.3, 0), 60)) if own.converged]
    few = [fit.components[1] for fit in fits]
    assert min(own.h2 / own.h2_se for own in few) < -5
    assert min(own.tau_p for own in few if own.h2 < 0) > 0.01

    fit = min(fits, key=lambda own: own.components[1].h2 / own.components[1].h2_se)
    theta, centre = variances_of(fit), np.eye(n) - 1 / n
    terms = np.array([centre @ a @ centre for a in (*(grm.values for grm in grms), np.eye(n))])
    information = np.einsum("kij,lij->kl", terms, terms) / (2 * min(theta[-1], theta.sum()) ** 2)
    slope = (np.eye(3)[1] - theta[1] / theta.sum()) / theta.sum()
    z = theta[1] / theta.sum() / np.sqrt(slope @ np.linalg.solve(information, slope))
    assert fit.components[1].tau_p == pytest.approx(2 * norm.cdf(z), rel=1e-3)
