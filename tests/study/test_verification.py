"""`make verify` and `make table1`: when a check fails, and that all of them run."""

from dataclasses import replace

import numpy as np
import pytest

import herit
from verification import __main__ as program
from verification import table1
from verification.genome import TINY, Genome, effects
from verification.regions import HOME
from verification.trials import Trials
from verification.verdicts import COVERAGE, coverage, each_tail, false_positives, rate, resampled


def of_1000(hits):
    return rate("h2", np.arange(1000) < hits, COVERAGE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("verify")


@pytest.mark.parametrize(("hits", "passed"), [(890, False), (905, True), (985, True), (995, False)])
def test_a_rate_fails_only_beyond_its_binomial_error(hits, passed):
    assert of_1000(hits).passed is passed


def test_hits_count_as_many_as_are_independent():
    hits = np.random.default_rng(1).random((100, 50)) < 0.89
    assert not rate("", hits, COVERAGE).passed
    copies, alone = rate("", hits[:, [0] * 50], COVERAGE), rate("", hits[:, 0], COVERAGE)
    assert copies.interval == pytest.approx(alone.interval)


@pytest.mark.parametrize(("bias", "passed"), [(0.03, True), (0.05, False), (np.nan, False)])
def test_a_mean_fails_only_beyond_its_error(bias, passed):
    errors = bias + np.resize([0.1, -0.1], 100)  # the mean has an SE of 0.01
    assert resampled("", np.mean, [errors], (-0.015, 0.015)).passed is passed


def test_a_missing_answer_counts_against_the_estimator():
    intervals = [(0.5, 0.1, 0.3, 0.7), (0.9, 0.1, 0.7, 1.1), (None, None, None, None)]
    found = coverage("", intervals, 0.5)
    assert (found.value, found.replicates, found.details["no interval"]) == (1 / 3, 3, 1)
    assert [each.value for each in false_positives("", [0.01, 0.5, None])] == [2 / 3, 1 / 3]


@pytest.mark.parametrize(("hits", "passed"), [(15, True), (30, False)])
def test_the_tail_has_a_limit_of_its_own(hits, passed):
    loose, tail = false_positives("", [1e-4] * hits + [0.5] * (5000 - hits))
    assert (loose.passed, tail.passed) == (True, passed)


@pytest.mark.parametrize(
    ("hits", "cause", "word"),
    [(950, None, "pass"), (950, "noise", "pass"), (800, None, "FAIL"), (800, "noise", "known")],
)
def test_a_miss_sets_the_status_unless_it_is_known(monkeypatch, capsys, hits, cause, word):
    verdict = replace(of_1000(hits), known_cause=cause)
    monkeypatch.setitem(program.CHECKS, "reml", lambda _: [verdict])
    assert program.main(["reml"]) == (word == "FAIL")
    shown = capsys.readouterr().out
    assert word in shown
    assert ("known: noise" in shown) is (word == "known")


def test_statistics_have_the_mean_and_the_ld_that_the_truth_assumes(folder):
    genome, rng = Genome.simulated(TINY, folder, herit.Run(1)), np.random.default_rng(1)
    h2 = np.full(genome.n_snps, 0.3 / genome.n_snps)
    n, betas = genome.sample_size(h2, 2), (effects(h2, 0.1, rng)[0] for _ in range(200))
    z = [n**0.5 * genome.marginal(beta) + genome.noise(rng) for beta in betas]
    assert np.mean(np.square(z)) == pytest.approx(2, abs=0.04)
    noise = np.reshape([genome.noise(rng) for _ in range(200)], (-1, 2, TINY.snps_per_region))
    assert np.cov(noise[:, 1].T) == pytest.approx(genome.regions[1].ld(HOME)[0], abs=0.15)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a weak trait may have no estimate
def test_every_check_runs(folder):
    trials = Trials(2, 1, "quick", folder, herit.Run(1))
    found = {name: list(check(trials)) for name, check in program.CHECKS.items()}
    assert [len(found.pop(name)) for name in ("further_terms", "bivariate", "blup")] == [12, 8, 2]
    counts = [len(verdicts) for verdicts in found.values()]
    assert counts == [28, 2, 10, 8, 2, 2, 2, 1, 76, 220, 110]
    # Two replicates show only a gross fault, such as a wrong truth.
    for each in (*found["reml"], *found["he"], *found["pcgc"]):
        assert abs(each.details["mean"] - each.details["truth"]) < 3 * each.details["mean SE"]
    covered = {each.subject: each.value for each in found["partition"]}
    for estimator in ("wls", "ldsc"):  # 65 columns on so few SNPs may leave `ml` without a maximum
        assert covered[f"coverage of h2, {estimator}, all"] == 1
        assert covered[f"coverage of enrichments, {estimator}, all"] > 0.9
    for name in ("screen", "sumher_tests", "ldsc_tests"):  # a missing test would count as a hit
        assert all(each.passed for each in found[name]), name


def test_table_1_has_the_papers_models_and_resumes(folder, capsys):
    arguments = ["--size", "quick", "--traits", "1", "--threads", "1", "--folder", str(folder)]

    def run():
        table1.main(arguments)
        rows = [line.split() for line in capsys.readouterr().out.splitlines()[-12:]]
        return rows, {path: path.stat().st_mtime_ns for path in folder.glob("table1-*/*")}

    rows, files = run()
    assert [int(row[1]) for row in rows] == [1, 20, 20, 2, 53, 75, 1, 2, 25, 66, 67, 1]
    assert run() == (rows, files)


def test_a_two_sided_test_fails_if_its_false_positives_all_have_one_sign():
    p = [0.01] * 50 + [0.5] * 950
    assert all(each.passed for each in false_positives("", p))
    assert [each.passed for each in each_tail("", p, [-1] * 1000)] == [False, True, True, True]
    assert all(each.passed for each in each_tail("", p, [-1, 1] * 500))
