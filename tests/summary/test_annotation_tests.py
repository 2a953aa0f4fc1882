"""P values of annotations: their formulas, and that they hold for small annotations."""

import numpy as np
import polars as pl
import pytest
from reference import sumher as twin
from scipy import stats
from score_files import TRAITS, read, write, write_scores

import herit

SNPS, N = 8000, 50_000


def scores_of(folder, ld, annotations, chi2):
    """A GWAS and its scores. Each SNP is in LD with no other that is annotated."""
    ids = pl.DataFrame({"CHR": 1, "SNP": [f"rs{j}" for j in range(SNPS)]})
    ids = ids.with_columns(BP=50_000 * np.arange(1, SNPS + 1))
    columns = {"base": np.ones(SNPS, int)} | {f"a{k}": a * 1 for k, a in enumerate(annotations)}
    scores = ids.with_columns(**{f"{name}L2": own * ld for name, own in columns.items()})
    write_scores(folder / "ld", scores, [own.sum() for own in columns.values()])
    write(folder / "ld.annot", ids.select("CHR", "BP", "SNP", CM=0, **columns))
    write(folder / "ld.frq", ids.select("CHR", "SNP", A1=pl.lit("A"), A2=pl.lit("G"), MAF=0.3))
    write_scores(folder / "w", ids.with_columns(L2=1), [SNPS])
    paths = [
        write(folder / f"t{t}.sumstats", ids.select("SNP", Z=np.sqrt(own), N=N))
        for t, own in enumerate(np.atleast_2d(chi2))
    ]
    files = {"ref_ld": folder / "ld", "w_ld": folder / "w", "frqfile": folder / "ld"}
    return paths, herit.ScoreInput(**files, overlap_annot=True)


def test_enrichment_is_tested_against_one_and_tau_against_zero(tmp_path):
    rng = np.random.default_rng(1)
    ld, inside = rng.integers(1, 9, SNPS), rng.random(SNPS) < 0.4
    chi2 = (1 + 0.3 * ld * (1 + 0.15 * inside)) * rng.chisquare(1, SNPS)
    paths, scores = scores_of(tmp_path, ld, [inside], chi2)
    options = herit.SumHerOptions(blocks=10)
    part = herit.sumher(paths, scores, "baseline", options=options).fits[0].components[1]
    tagged, values = np.array([ld, ld * inside]), []
    for block in [[], *np.arange(SNPS).reshape(10, -1)]:
        rest = np.delete(np.arange(SNPS), block)
        ones = np.ones(len(rest))
        _, base, tau = twin.fit(chi2[rest], N * ones, ones, tagged[:, rest], "additive")[0]
        per_snp = base + tau * inside
        values.append((tau, per_snp[inside].sum() - inside.mean() * per_snp.sum()))
    t = np.abs(values[0]) / twin.jackknife_se(np.array(values[1:]))
    assert part.informative_blocks == pytest.approx(10, abs=0.1)
    assert stats.t.isf([part.tau_p / 2, part.enrichment_p / 2], 9) == pytest.approx(t, rel=0.02)
    assert part.enrichment_p > 0.005, "against an h2 of 0, P would be tiny"


def test_the_errors_of_a_small_annotation_are_those_of_the_formulas(tmp_path):
    rng = np.random.default_rng(2)
    ld, chi2 = rng.integers(1, 9, SNPS), rng.chisquare(1, SNPS)
    inside = np.isin(np.arange(SNPS), rng.choice(SNPS, 12, replace=False))
    chi2 *= np.where(inside, 0.01, 1 + 0.1 * ld)
    fit = herit.ldsc(*scores_of(tmp_path, ld, [inside], chi2)).fits[0]
    total = ld * (1 + inside)
    root = 1 / (1 + (chi2.mean() - 1) * total / total.mean()) / np.sqrt(2)
    x = np.c_[np.ones(SNPS), N * ld, N * ld * inside] * root[:, None]
    inverse = np.linalg.pinv(x)
    h, residuals = inverse[2], root * chi2 - x @ (inverse @ (root * chi2))
    starts = np.searchsorted(np.arange(SNPS) * fit.blocks // SNPS, range(fit.blocks))
    v, scores = (np.add.reduceat(own, starts) for own in (h**2, root * residuals))
    dispersion, blocks = np.sum(scores**2) / np.sum(root**2), v.sum() ** 2 / np.sum(v**2)
    part = fit.components[1]
    assert part.informative_blocks == pytest.approx(blocks, rel=1e-3)
    assert part.tau_se == pytest.approx(np.sqrt(0.6 * dispersion * v.sum()), rel=1e-3)
    assert part.tau_p == pytest.approx(
        2 * stats.t.sf(-part.tau / part.tau_se, blocks - 1), rel=1e-2
    )
    assert part.contribution_se == pytest.approx(12 * part.tau_se)


def sparse_trait(rng, ld, causal, effect):
    """Statistics in which each SNP is `causal` with that chance, and then has that much more."""
    return (1 + effect * ld * (rng.random(SNPS) < causal)) * rng.chisquare(1, SNPS)


@pytest.mark.parametrize(
    ("share", "causal", "change", "corrected"),
    [
        (0.2, 0.02, 0.3, True),
        (0.8, 0.02, 3, True),  # the rest is a depleted fifth
        (0.05, 1, 0.7, True),
        (0.2, 1, 0.7, False),  # too slight to part from LDSC
        (0.2, 0.02, 3, False),
    ],
)
def test_p_allows_for_skewness_on_the_short_side_alone(tmp_path, share, causal, change, corrected):
    rng = np.random.default_rng(5)
    ld, inside = rng.integers(1, 9, SNPS), rng.random(SNPS) < share
    chi2 = sparse_trait(rng, ld, causal, np.where(inside, change, 1) * (0.2 if causal == 1 else 3))
    chi2 = np.minimum(chi2, 79)  # LDSC leaves out larger ones
    fit = herit.ldsc(*scores_of(tmp_path, ld, [inside], chi2)).fits[0]
    total = ld * (1 + inside)
    root = 1 / (1 + (chi2.mean() - 1) * total / total.mean()) / np.sqrt(2)
    x = np.c_[np.ones(SNPS), N * ld, N * ld * inside] * root[:, None]
    inverse = np.linalg.pinv(x)
    h, residuals = inverse[2], root * chi2 - x @ (inverse @ (root * chi2))
    scores = (root * residuals).reshape(fit.blocks, -1).sum(1)
    pooled = np.sum(scores**3) / np.sum(root**3) / (np.sum(scores**2) / np.sum(root**2)) ** 1.5
    assert (pooled < 8**0.5) == (causal == 1), "both sides of the least skewness are tried"
    g = max(pooled, 8**0.5) * np.sum(h**3) / np.sum(h**2) ** 1.5
    part = fit.components[1]
    assert part.tau_se == pytest.approx(np.sqrt(fit.covariance[1, 1]))
    t = part.tau / part.tau_se
    assert (g * t < 0 and abs(g) > 0.1) == corrected
    t /= np.sqrt(1 - 2 * g * t / 3) if corrected else 1
    # LDSC's test of enrichment has a degree of freedom more.
    found = stats.t.isf([part.tau_p / 2, part.enrichment_p / 2], [fit.blocks - 1, fit.blocks])
    assert found == pytest.approx(abs(t), rel=1e-4)


def test_sumher_allows_for_even_a_slight_skewness(tmp_path):
    rng = np.random.default_rng(5)
    ld, inside = rng.integers(1, 9, SNPS), rng.random(SNPS) < 0.2
    chi2 = sparse_trait(rng, ld, 1, np.where(inside, 0.1, 0.2))
    fit = herit.sumher(*scores_of(tmp_path, ld, [inside], chi2), "baseline").fits[0]
    part = fit.components[1]
    t = part.tau / part.tau_se
    g = 1.5 * (1 - (t / stats.t.ppf(part.tau_p / 2, fit.blocks - 1)) ** 2) / t
    # The leverages of a fifth of the SNPs have a skewness of about 1.5.
    assert g == pytest.approx(8**0.5 * 1.5 / SNPS**0.5, rel=0.3)


def test_the_tests_of_a_covariance_do_not_depend_on_its_sign(tmp_path):
    rng = np.random.default_rng(6)
    ld, inside = rng.integers(1, 9, SNPS), rng.random(SNPS) < 0.2
    shared = rng.normal(size=SNPS) * np.sqrt(3 * ld * (rng.random(SNPS) < 0.04 - 0.03 * inside))
    z = shared + rng.normal(size=(2, SNPS))
    paths, scores = scores_of(tmp_path, ld, [inside], z**2)
    parts = []
    for sign in 1, -1:
        for path, own in zip(paths, (z[0], sign * z[1]), strict=True):
            write(path, read(path).with_columns(Z=own, A1=pl.lit("A"), A2=pl.lit("G")))
        parts.append(herit.rg(paths, scores).fits[0].components[1])
    plus, minus = parts
    assert (minus.tau, minus.tau_p) == pytest.approx((-plus.tau, plus.tau_p), rel=1e-4)
    assert stats.t.isf(plus.tau_p / 2, 199) < -0.9 * plus.tau / plus.tau_se


@pytest.mark.parametrize("estimator", ["ldsc", "sumher"])
def test_small_annotations_are_not_significant_for_noise(tmp_path, estimator):
    rng = np.random.default_rng(3)
    sizes = [1, 1, 2, 2, 3, 3, 5, 5, 10, 10, 20, 50]
    annotations = [np.isin(np.arange(SNPS), rng.choice(SNPS, size)) for size in sizes]
    given = scores_of(tmp_path, rng.integers(1, 9, SNPS), annotations, rng.chisquare(1, (20, SNPS)))
    results = herit.ldsc(*given) if estimator == "ldsc" else herit.sumher(*given, "baseline")
    p = np.array([(c.tau_p, c.enrichment_p) for fit in results.fits for c in fit.components[1:]])
    assert p.min() > 0.001
    assert np.mean(p < 0.05) < 0.05


def test_a_one_snp_gene_on_a_large_statistic_does_not_top_a_screen(toy, tmp_path):
    gwas, annot = read(TRAITS[0]), read(f"{toy}.annot.gz")
    top = gwas.sort(pl.col("Z").abs())["SNP"][-1]
    gene = write(tmp_path / "gene.annot", annot.with_columns(gene=(pl.col("SNP") == top) * 1))
    tests = herit.screen(TRAITS[0], herit.GenotypeInput(bfile=toy), "gcta", gene).tests
    assert tests[-1].informative_blocks < 2
    assert tests[-1].p > 0.05 > min(test.p for test in tests)


def test_a_fit_that_statistics_near_zero_hold_in_place_is_by_least_squares(tmp_path):
    rng = np.random.default_rng(4)
    ld, inside = rng.integers(1, 9, SNPS), np.arange(SNPS) % 2000 == 7
    chi2 = np.where(inside, 1e-4, (1 + 0.2 * ld) * rng.chisquare(1, SNPS))
    given = scores_of(tmp_path, ld, [inside], chi2)
    ml, wls = (
        herit.sumher(*given, "baseline", options=herit.SumHerOptions(solver=solver)).fits[0]
        for solver in ("ml", "wls")
    )
    assert (ml.h2, ml.h2_se, ml.components) == (wls.h2, wls.h2_se, wls.components)
    assert "from weighted least squares" in ml.notes[0]
