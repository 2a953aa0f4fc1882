"""The LD engine against dense matrices."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import ld as twin

from herit import read_genotypes
from herit.data.genotypes import Genotypes
from herit.data.window import Window
from herit.ld import r2
from herit.ld.sums import ld_scores, r2_sums
from herit.ld.windows import neighbours
from herit.run import Run
from herit.settings.common import GenotypeInput


def opened(prefix):
    return read_genotypes(GenotypeInput(bfile=prefix), run=Run(1))


@given(
    seed=st.integers(0, 10**6),
    people=st.sampled_from([5, 31, 64, 65, 256, 257, 530]),
    missing=st.sampled_from([0, 0.0005, 0.1, 0.4]),
    window=st.sampled_from([Window(0.5, "cM"), Window(0.001, "kb"), Window(5000, "kb")]),
    sizes=st.sampled_from([(8192, 128), (37, 5), (1, 1)]),
    every=st.sampled_from([1, 3, 50]),
    as_dosages=st.booleans(),
    sparse_columns=st.sampled_from([0, 70]),
)
def test_sums_equal_the_dense_product(
    tmp_path_factory, seed, people, missing, window, sizes, every, as_dosages, sparse_columns
):
    prefix = tmp_path_factory.mktemp("panel") / "p"
    g = twin.write_panel(prefix, seed, people, 300, missing)
    panel = opened(prefix)
    rng = np.random.default_rng(seed)
    a = rng.normal(size=(3 + sparse_columns, 300)).astype(np.float32)
    a[2:-1] *= rng.random((sparse_columns, 300)) < np.linspace(0, 0.4, sparse_columns)[:, None]
    rows = np.arange(0, 300, every)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(r2, "SNPS_PER_TASK", sizes[0])
        patch.setattr(r2, "FEWEST_SNPS_PER_PART", 4 * sizes[0])
        patch.setattr(r2, "ROWS_PER_TILE", sizes[1])
        patch.setattr(Genotypes, "hard_calls", not as_dosages)
        found = r2_sums(panel, window, lambda snps: a[:, snps], Run(2), rows)
    dense = twin.window_r2(g, panel.snps["chrom"], panel.snps[window.coordinate], window.reach)
    np.testing.assert_allclose(found, (a @ dense)[:, rows], atol=5e-5)


@pytest.mark.parametrize(
    ("people", "steps", "missing"), [(33, 255, 0), (4131, 255, 0), (70, 32640, 0), (70, 255, 0.01)]
)
def test_dosages_in_steps_equal_the_dense_product(tmp_path, monkeypatch, people, steps, missing):
    """Those of 8 bits are multiplied as integers, even near 2, unless some are finer or missing."""
    g = twin.write_panel(tmp_path / "p", 2, people, 150, missing)
    g[:9, 2:] = 2
    g = np.rint(steps * np.abs(g - np.random.default_rng(2).random(g.shape) / 50)) / steps
    snps = opened(tmp_path / "p").snps.select(CHR="chrom", SNP="id", BP="pos", A1="a1", A2="a2")
    panel = Genotypes.from_array(g.T, snps)
    panel = replace(panel, files=(replace(panel.files[0], steps=255 * 128),))
    if steps == 255 and not missing:
        monkeypatch.delattr(r2, "_from_dosages")
    a, dense = np.eye(150, dtype=np.float32), twin.window_r2(g, snps["CHR"], snps["BP"], 200_000)
    for rows in (np.arange(150), np.arange(1, 150, 7)):
        found = r2_sums(panel, Window(200, "kb"), lambda own: a[:, own], Run(1), rows)
        np.testing.assert_allclose(found, dense[:, rows], atol=5e-6)


@pytest.mark.parametrize("people", [31, 1024, 1025, 2100])
@pytest.mark.parametrize("missing", [0, 0.02, 0.6])
def test_hard_calls_give_exact_r2_at_the_largest_sums(people, missing):
    """Half of the people have two copies at nearly every SNP, in several blocks and strips."""
    rng = np.random.default_rng(people)
    g = np.tile(2.0 * (np.arange(people) < people // 2), (300, 1))
    g[100:] = rng.binomial(2, rng.uniform(0.1, 0.9, (200, 1)), (200, people))
    g[:, :2], g[:, 2:][rng.random((300, people - 2)) < missing] = (2, 0), np.nan
    (found,) = r2.r2_matrices(Genotypes.from_array(g.T), slice(0, 300), [slice(3, 300)])
    imputed = np.where(np.isnan(g), np.nanmean(g, 1, keepdims=True), g)
    np.testing.assert_allclose(found, np.corrcoef(imputed[3:]) ** 2, atol=1e-7)


def test_a_short_chromosome_makes_tasks_of_equal_work():
    hi = np.minimum(np.arange(4550) + 2275, 4550)
    first, second = (
        np.sum(hi[own] - np.arange(4550)[own]) for own in r2.stretches(slice(0, 4550), hi)
    )
    assert first == pytest.approx(second, rel=0.01)


def test_scores_are_the_same_on_any_number_of_threads(tmp_path):
    twin.write_panel(tmp_path / "p", 1, people=20, snps=3 * r2.SNPS_PER_TASK, chromosomes=1)
    one, three = (ld_scores(opened(tmp_path / "p"), Window(500, "kb"), Run(n)) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_window_includes_its_edge_and_stays_on_its_chromosome(tmp_path):
    twin.write_panel(tmp_path / "p", 1, snps=60, chromosomes=3, spacing=2)
    panel = opened(tmp_path / "p")
    found = neighbours(panel, Window(0.004, "kb"))
    others = np.arange(60)
    inside = (others >= found.lo[:, None]) & (others < found.hi[:, None])
    np.testing.assert_array_equal(inside, twin.near(panel.snps["chrom"], panel.snps["pos"], 4))
