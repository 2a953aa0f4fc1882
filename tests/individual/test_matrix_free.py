"""Products with GRMs that are never formed, and the Lanczos runs on them, against dense algebra."""

import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from reference import greml as twin

from herit.data import packed
from herit.data.design import Column, Design, Factor
from herit.data.genotypes import Genotypes
from herit.individual import relatives, tiles
from herit.individual.coding import Coding, additive
from herit.individual.grm import kinship
from herit.individual.matrix_free import calls
from herit.individual.matrix_free.batches import find_batches
from herit.individual.matrix_free.dosages import Dosages
from herit.individual.matrix_free.lanczos import Lanczos, State, whole
from herit.individual.matrix_free.probes import ControlVariates, more_probes, signs
from herit.individual.matrix_free.products import GrmProducts, gcta_columns
from herit.individual.matrix_free.rare import RareCalls
from herit.individual.matrix_free.shared import side_by_side
from herit.kernels import lookup
from herit.models.columns import ModelColumns
from herit.run import Run


@dataclass(frozen=True)
class InMemory:
    counts: np.ndarray
    hard_calls: bool
    steps: int
    path: Path = Path("memory")

    @property
    def n_people(self):
        return self.counts.shape[1]

    def dosages(self, rows, people):
        return self.counts[rows][:, slice(None) if people is None else people].astype(np.float32)

    def packed(self, rows, people):
        return packed.pack(self.dosages(rows, people))


def drawn(rng, n, m, missing=0.0, hard=True):
    counts = rng.binomial(2, rng.uniform(0.05, 0.95, (m, 1)), (m, n)).astype(np.float32)
    if not hard:
        counts = (0.9 * counts + 0.2 * rng.random((m, n))).astype(np.float32)
    counts[rng.random((m, n)) < missing * 2 * rng.random(n) * (rng.random((m, 1)) < 0.8)] = np.nan
    return counts


def opened(counts, hard=True, kept=None, steps=0):
    own = counts[:, slice(None) if kept is None else kept].astype(float)
    facts = {"freq": np.nanmean(own, 1) / 2, "missing": np.isnan(own).sum(1)}
    snps = pl.DataFrame({"row": np.arange(len(own)), **facts}).with_columns(chrom=1, file=0)
    people = pl.DataFrame({"iid": np.arange(own.shape[1])})
    return Genotypes("memory", snps, people, snps, (InMemory(counts, hard, steps),), kept)


def implicit(genotypes, a, room=np.inf, people=None, threads=2, batched=False):
    facts = {"maf": genotypes.maf, **{str(at): row for at, row in enumerate(a)}}
    design = Design(tuple(Column(str(at), (Factor(str(at)),), None) for at in range(len(a))), -1)
    columns = ModelColumns.of([design], lambda name: pl.Series(facts[name]))
    labels = find_batches(genotypes, columns, people).labels if batched else None
    return GrmProducts(calls.Calls(genotypes, room, people, labels), columns, Run(threads))


def weights(rng, m):
    return np.array([np.ones(m), rng.random(m) * (rng.random(m) < 0.3), np.arange(m) > 0.8 * m])


@pytest.fixture(autouse=True)
def small_blocks(small_chunks):
    small_chunks(tiny=True)


@pytest.mark.parametrize(
    ("n", "m", "width"), [(1, 1, 1), (33, 31, 16), (290, 65, 17), (4200, 40, 3)]
)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_kernels_are_matrix_products(n, m, width, missing):
    rng = np.random.default_rng(n)
    counts, freq = drawn(rng, n, m + 3, missing), rng.random(m)
    rows = np.sort(rng.permutation(m + 3)[:m])
    words, gaps = packed.as_words(packed.pack(counts)), np.isnan(counts[rows]).any(1)
    block = calls.HardCalls(words, rows, freq, gaps)
    x = np.nan_to_num(counts[rows] - 2 * freq[:, None]) * np.where(freq > 0.5, -1, 1)[:, None]
    v, s = rng.standard_normal((n, width)), rng.standard_normal((m, width))
    columns = calls.LaidOut(lookup.PeopleColumns(v.astype(np.float32)), v.sum(0))
    np.testing.assert_allclose(block.scores(columns), x @ v, atol=2e-4)
    np.testing.assert_allclose(block.combined(s)[:n], x.T @ s, atol=2e-5)
    np.testing.assert_allclose(block.combined(s, 2)[:n], x.T**2 @ s, atol=5e-5)


@pytest.mark.parametrize(("n", "width"), [(33, 16), (290, 17), (2100, 3), (3073, 35)])
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("share", [0.5, 1])
def test_lists_of_carriers_give_matrix_products(n, width, missing, share):
    """Every fourth SNP has the frequency of people among whom the other allele is the rare one."""
    rng = np.random.default_rng(n)
    counts = drawn(rng, n, 40, missing)
    freq = np.nanmean(counts, 1) / 2
    freq[::4] = 1 - freq[::4]
    words, rows = packed.as_words(packed.pack(counts)), np.arange(1, 40)
    rare = RareCalls.of(words, n, freq, rng.random(40) < share)
    assert rare.listed.sum() > 8
    block = calls.HardCalls(words, np.arange(40), freq, np.isnan(counts).any(1), rare=rare)
    x = (np.nan_to_num(counts - 2 * freq[:, None]) * np.where(freq > 0.5, -1, 1)[:, None])[rows]
    v, s = rng.standard_normal((n, width)), rng.standard_normal((39, width))
    columns = calls.LaidOut(lookup.PeopleColumns(v.astype(np.float32)), v.sum(0))
    for some in (np.arange(39), np.flatnonzero(rare.listed[rows])):
        own = block.select(rows[some])
        np.testing.assert_allclose(own.scores(columns), x[some] @ v, atol=2e-4)
        np.testing.assert_allclose(own.combined(s[some])[:n], x[some].T @ s[some], atol=2e-5)


def test_the_lists_count_in_the_memory_that_is_held():
    genotypes = opened(drawn(np.random.default_rng(0), 4000, 60))
    held = calls.Calls(genotypes, np.inf)
    block = held.stretches[0].block(slice(0, 60), np.arange(60))
    used = block.words.nbytes + sum(part.nbytes for part in block.rare.alleles)
    assert block.words.nbytes * 1.1 < used <= 60 * held.snp_bytes < 1.1 * used
    assert not calls.Calls(genotypes, used - 1).held_bytes


def test_the_stretches_that_fit_are_held():
    genotypes = opened(drawn(np.random.default_rng(0), 100, 500))
    whole = calls.Calls(genotypes, np.inf)
    part = calls.Calls(genotypes, whole.held_bytes / 2)
    held = [own.genotypes.n_snps for own in part.stretches if own.held is not None]
    assert 0 < sum(held) * part.snp_bytes == part.held_bytes <= whole.held_bytes / 2


@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize("room", [0, np.inf])
@pytest.mark.parametrize("some", [None, 90, 20])
def test_products_are_those_of_the_grms(hard, room, some):
    rng = np.random.default_rng(1)
    counts, a = drawn(rng, 101, 500, hard=hard), weights(rng, 500)
    people = None if some is None else rng.permutation(101)[:some]
    rows = np.arange(101) if some is None else people
    dense = np.array([twin.grm(counts.astype(float), row)[0][np.ix_(rows, rows)] for row in a])
    grms = implicit(opened(counts, hard), a, room, people)
    v, theta = rng.standard_normal((len(rows), 19)), np.array([0.3, -0.2, 0])
    np.testing.assert_allclose(grms.times(theta, v), np.tensordot(theta, dense, 1) @ v, atol=1e-5)
    np.testing.assert_allclose(grms.each_times(v[:, 0]), (dense @ v[:, 0]).T, atol=1e-5)
    np.testing.assert_allclose(grms.quadratics(v), (v * (dense @ v)).sum(1).T, rtol=1e-5)
    np.testing.assert_allclose(grms.diagonals, np.einsum("kii->ik", dense), rtol=1e-5)


@pytest.mark.parametrize("hard", [True, False])
def test_every_product_takes_another_coding(hard):
    def squared(freq):
        return Coding(freq > 0.5, np.array([0.5 - freq, 1 + freq]), 3 * freq, 2 + freq)

    counts, ones = drawn(np.random.default_rng(9), 70, 300, hard=hard), np.ones(300)
    genotypes, run = opened(counts, hard), Run(2)
    f = genotypes.freq[:, None]
    g = np.where(f > 0.5, 2 - counts, counts)
    x = ((0.5 - f) * g + (1 + f) * g * g - 3 * f) / np.sqrt(2 + f)
    free = GrmProducts(calls.Calls(genotypes, 0, coding=squared), gcta_columns(genotypes), run)
    for found in (
        kinship(genotypes, run, coding=squared).values,
        tiles.grm_in_tiles(genotypes, ones, run, "a", squared).values,
        free.times(np.ones(1), np.eye(70)),
    ):
        np.testing.assert_allclose(found, x.T @ x / 300, atol=1e-5)


def test_missing_calls_of_people_who_are_not_kept_do_no_harm():
    rng = np.random.default_rng(2)
    counts, kept = drawn(rng, 60, 200), np.delete(np.arange(60), [5, 58, 59])
    counts[::2, [5, 58]] = np.nan
    grms = implicit(opened(counts, kept=kept), np.ones((1, 200)))
    expected = twin.grm(counts[:, kept].astype(float), np.ones(200))[0]
    np.testing.assert_allclose(grms.times(np.ones(1), np.eye(57)), expected, atol=1e-5)


@pytest.mark.parametrize("hard", [True, False])
def test_with_missing_calls_the_diagonal_is_exact_and_the_rest_close(hard):
    rng = np.random.default_rng(3)
    counts, a = drawn(rng, 80, 3000, 0.1, hard), weights(rng, 3000)
    grms, off = implicit(opened(counts, hard), a), ~np.eye(80, dtype=bool)
    for own, row in zip(np.eye(3), a, strict=True):
        found, expected = grms.times(own, np.eye(80)), twin.grm(counts.astype(float), row)[0]
        np.testing.assert_allclose(found.diagonal(), expected.diagonal(), rtol=1e-5)
        np.testing.assert_allclose(grms.quadratics(np.eye(80)) @ own, found.diagonal(), rtol=1e-5)
        np.testing.assert_allclose(found[off], expected[off], rtol=0.1, atol=1e-6)
        assert found[off] @ expected[off] == pytest.approx(expected[off] @ expected[off], rel=3e-3)


@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize("some", [None, 70, 30])
def test_where_batches_lack_whole_snps_products_are_exact(hard, some):
    rng = np.random.default_rng(8)
    counts, a, batch = drawn(rng, 90, 400, hard=hard), weights(rng, 400), np.arange(90) % 3
    lacking = np.arange(3) == rng.integers(4, size=(400, 1))
    lacking[a[2] > 0] = [True, False, False]  # one batch has no SNP of the last GRM
    counts[lacking[:, batch]] = np.nan
    people = np.arange(90) if some is None else rng.permutation(90)[:some]
    grms = implicit(opened(counts, hard), a, people=people, batched=True)
    dense = np.array([twin.grm(counts.astype(float), row)[0][np.ix_(people, people)] for row in a])
    v, theta = rng.standard_normal((len(people), 19)), np.array([0.3, -0.2, 0.1])
    assert grms.calls.batches.max() == 2
    np.testing.assert_allclose(grms.times(theta, v), np.tensordot(theta, dense, 1) @ v, atol=1e-5)
    np.testing.assert_allclose(grms.each_times(v[:, 0]), (dense @ v[:, 0]).T, atol=1e-5)
    np.testing.assert_allclose(grms.quadratics(v), (v * (dense @ v)).sum(1).T, rtol=1e-5)


def test_products_depend_on_neither_threads_nor_memory():
    rng = np.random.default_rng(4)
    genotypes, a, v = opened(drawn(rng, 90, 500, 0.02)), weights(rng, 500), rng.random((90, 5))
    one, other = implicit(genotypes, a, 0, threads=1), implicit(genotypes, a, threads=3)
    np.testing.assert_array_equal(one.times(np.ones(3), v), other.times(np.ones(3), v))


def test_lanczos_gives_functions_of_a_matrix():
    rng = np.random.default_rng(5)
    turn, values = np.linalg.qr(rng.standard_normal((200, 200)))[0], rng.exponential(3, 200)
    starts = np.column_stack([rng.standard_normal((200, 2)), np.zeros(200), turn[:, 0]])
    run = Lanczos(lambda v: turn * values @ (turn.T @ v), starts, whole)
    assert run.solve(0.5, 0.4, 1e-5) is State.SOLVED
    v, parts, quadrature = 0.5 * values + 0.4, turn.T @ starts, run.quadrature()
    found = run.applied(lambda nodes: (0.5 * nodes + 0.4) ** -0.5)
    np.testing.assert_allclose(found, turn * v**-0.5 @ parts, atol=1e-4)
    logs = quadrature.of(np.log(0.5 * quadrature.nodes + 0.4))
    np.testing.assert_allclose(logs, np.log(v) @ parts**2, rtol=1e-8)
    assert run.solve(-1.01, values.max(), 1e-5) is State.INDEFINITE


def test_controls_remove_the_noise_that_they_explain():
    rng = np.random.default_rng(6)
    means, variances = [], []
    for _ in range(1000):
        controls = rng.standard_normal((32, 4))
        values = 5 + 10 * controls.sum(1, keepdims=True) + rng.standard_normal((32, 1))
        variates = ControlVariates.of(np.column_stack([controls, controls[:, 0]]))
        means.append(variates.weights @ values)
        variances.append(variates.covariance(values))
    assert np.mean(means) == pytest.approx(5, abs=0.02)
    assert np.var(means) == pytest.approx(np.mean(variances), rel=0.15)
    assert np.var(means) < 1.3 / 32


def test_probes_do_not_depend_on_their_batch_and_run_out():
    np.testing.assert_array_equal(signs(1, 0, 9, 50)[:, 4:], signs(1, 4, 5, 50))
    wanted = [(32, 0.08), (32, 0.09), (32, 1), (1024, 1), (16, 0)]
    assert [more_probes(*case) for case in wanted] == [0, 16, 32, 0, 16]


@pytest.mark.parametrize("missing", [0, 0.05])
def test_tiles_give_the_grm_and_its_unrelated_people(missing):
    rng = np.random.default_rng(7)
    counts, a, pool = drawn(rng, 130, 1000, missing), weights(rng, 1000)[1], Run(2)
    counts[::2, 100:110] = counts[::2, :10]
    genotypes = opened(counts)
    found, expected = tiles.grm_in_tiles(genotypes, a, pool, "a"), kinship(genotypes, pool, a)
    np.testing.assert_allclose(found.values, expected.values, atol=1e-5)
    np.testing.assert_allclose(found.divisor, expected.divisor, rtol=1e-5)
    plain = kinship(genotypes, pool).values
    for cutoff in (0.05, 0.2, 1.5):
        kept, pairs = tiles.unrelated_in_tiles(genotypes, cutoff, pool)
        np.testing.assert_array_equal(kept, relatives.unrelated(plain, cutoff))
        assert pairs == relatives.related_pairs(plain, cutoff)


@pytest.mark.parametrize("steps", [0, 255, 16384, 65535])
@pytest.mark.parametrize(("n", "m", "width"), [(1, 1, 1), (129, 33, 16), (300, 70, 19)])
def test_held_dosages_are_matrix_products(steps, n, m, width):
    rng = np.random.default_rng(n)
    counts, grid = drawn(rng, n, m + 3, 0.1 * (n > 1)), steps or 1000
    change = rng.integers(grid, size=counts.shape) * (rng.random(counts.shape) < 0.4) / grid
    counts, rows = np.abs(counts - change), np.sort(rng.permutation(m + 3)[:m])
    genotypes = opened(counts, False, steps=steps)
    block = Dosages.read(genotypes, np.arange(m + 3), additive).select(rows)
    freq, lacking = genotypes.freq[rows, None], np.isnan(counts[rows])
    x = np.nan_to_num(counts[rows] - 2 * freq) * np.where(freq > 0.5, -1, 1)
    v, s = rng.standard_normal((n, width)), rng.standard_normal((m, width))
    columns = calls.Calls(genotypes, 0).laid_out(v)
    np.testing.assert_allclose(block.scores(columns), x @ v, atol=5e-5)
    np.testing.assert_allclose(block.missing(columns), lacking @ v, atol=5e-5)
    for power, expected in enumerate([~lacking, x, x * x]):
        np.testing.assert_allclose(block.combined(s, power)[:n], expected.T @ s, atol=5e-5)


def test_dosages_are_held_if_their_fractions_fit():
    rng = np.random.default_rng(10)
    counts = drawn(rng, 256, 200)
    counts[rng.random(counts.shape) < 0.25] = 0.5  # 2 bits for each call, and 16 for a quarter
    genotypes = opened(counts, False, steps=16384)
    tight, ample = (calls.Calls(genotypes, share * counts.size) for share in (0.7, 0.8))
    assert tight.stretches[-1].held is None and ample.stretches[-1].held is not None


@pytest.mark.parametrize("at_once", [1, 2, 5])
def test_fits_side_by_side_get_their_own_products(at_once):
    def fit(at, products):
        v, theta = np.random.default_rng(at).standard_normal((60, 1 + 9 * at)), np.arange(3.0) - at
        for _ in range(at):
            v = products.times(theta, v) / 9
        return np.vstack([products.quadratics(v), products.each_times(v[:, 0])])

    rng = np.random.default_rng(11)
    grms = implicit(opened(drawn(rng, 60, 150, 0.02)), weights(rng, 150), threads=1)
    fits = [partial(fit, at) for at in range(5)]
    found = dict(side_by_side(grms, fits, at_once))
    for at, own in enumerate(fits):
        np.testing.assert_allclose(found[at], own(grms), rtol=1e-4, atol=1e-4)


def test_a_fit_that_fails_ends_those_beside_it():
    def fit(fails, products):
        threads.append(threading.current_thread())
        products.times(np.ones(1), np.ones((20, 1)))
        if fails:
            raise ValueError("of one fit")
        products.quadratics(np.ones((20, 1)))

    grms, threads = implicit(opened(drawn(np.random.default_rng(12), 20, 30)), np.ones((1, 30))), []
    with pytest.raises(ValueError, match="of one fit"):
        list(side_by_side(grms, [partial(fit, fails) for fails in (False, True, False)], 3))
    for thread in threads:
        thread.join(5)
    assert [thread.is_alive() for thread in threads] == [False] * 3
