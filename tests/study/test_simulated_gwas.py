"""Simulated statistics have the moments of a dense twin, and those of a scan of people."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import herit
from herit import GwasDesign, InputError, Run, TraitOptions, simulate_gwas

POLYGENIC = TraitOptions(h2=0.2, causals=0)


def population(people, cm, persistence=0.8, seed=0):
    """SNPs of frequency 0.3, whose correlation `k` SNPs apart is `persistence^k`."""
    rng = np.random.default_rng(seed)
    alleles = rng.random((len(cm), 2, people)) < 0.3
    for snp, kept in enumerate(rng.random(alleles[1:].shape) < persistence, start=1):
        alleles[snp][kept] = alleles[snp - 1][kept]
    names = [f"rs{number}" for number in range(len(cm))]
    snps = {
        "CHR": 1,
        "SNP": names,
        "CM": cm,
        "BP": (1e6 * cm).astype(int) + 1,
        "A1": "A",
        "A2": "G",
    }
    return herit.Genotypes.from_array(alleles.sum(1).T, pl.DataFrame(snps))


def z_of(made):
    return np.array([table["Z"] for table in made.snps.values()], float)


@pytest.fixture(scope="module")
def small():
    """A region of 12 cM, which has three stretches, and after a gap a region that has one."""
    return population(60, np.r_[np.linspace(0, 12, 25), np.linspace(14, 16, 5)], 0.95)


@pytest.fixture(scope="module")
def dense_ld(small):
    cm = small.snps["cm"].to_numpy()
    distance = np.abs(cm.clip(2, 10)[:, None] - [2, 6, 10]).clip(max=4)
    weights = np.c_[np.cos(np.pi * distance / 8) * (cm < 13)[:, None], cm > 13]
    return np.corrcoef(small.dosages(slice(None))) * (weights @ weights.T)


@pytest.fixture(scope="module")
def genome():
    return population(200, np.arange(3000) * 0.05)


@pytest.mark.parametrize("causals", [0, 4])
def test_the_mean_is_the_dense_twins(small, dense_ld, causals):
    options, study = TraitOptions(h2=0.3, causals=causals), GwasDesign(n=10**9, raw_ld=True)
    made = simulate_gwas(small, options, study, replicates=3)
    people = herit.simulate_phenotypes(small, options, replicates=3).batches[0]
    for z, rows, effects in zip(z_of(made), people.causal, people.effects, strict=True):
        scale = np.sqrt(0.3 / (effects @ dense_ld[np.ix_(rows, rows)] @ effects))
        assert np.abs(z - np.sqrt(1e9) * scale * dense_ld[:, rows] @ effects).max() < 4


def test_the_noise_is_the_dense_twins(small, dense_ld):
    study = GwasDesign(intercept=1.5, inflation=0.8, rg=0, overlap=0.75, re=0.8)
    made = simulate_gwas(small, TraitOptions(h2=0, causals=0), study, replicates=1600)
    pairs = z_of(made).reshape(800, -1)
    error = pairs.T @ pairs / 800 - np.kron([[1.2, 0.48], [0.48, 1.2]], dense_ld)
    assert np.abs(error).max() < 0.2 and np.sqrt(np.mean(error**2)) < 0.055
    truth = made.tables["truth"][0]
    assert (truth["intercept"], truth["cross_intercept"]) == pytest.approx((1.2, 0.48))


def test_few_people_give_the_moments_of_a_scan_of_many_others(genome):
    many = population(3000, genome.snps["cm"].to_numpy(), seed=1)
    scans = herit.gwas(many, herit.simulate_phenotypes(many, POLYGENIC, replicates=60)).snps
    real = np.array([table["BETA"] / table["SE"] for table in scans.values()])
    drawn = z_of(simulate_gwas(genome, POLYGENIC, GwasDesign(n=3000), replicates=60))
    for lag in (0, 1, 3, 10, 30):
        scanned, simulated = ((z[:, lag:] * z[:, : 3000 - lag]).mean() for z in (real, drawn))
        assert simulated == pytest.approx(scanned, abs=0.04)


def test_chance_ld_is_cancelled_or_reported():
    unlinked = population(50, np.arange(4000) * 0.05, persistence=0)

    def unexplained(n, **design):
        made = simulate_gwas(unlinked, POLYGENIC, GwasDesign(n, **design), replicates=40)
        truth = made.to_frame("truth").mean().row(0, named=True)
        return truth["mean_chi2"] - 1 - n * 0.2 / 4000, truth["chance_chi2"], made.notes

    assert unexplained(4000, raw_ld=True)[0] > 0.3
    assert unexplained(4000) == (pytest.approx(0, abs=0.015), pytest.approx(0, abs=1e-3), ())
    excess, reported, notes = unexplained(30_000)
    assert excess > 1 and reported == pytest.approx(excess, rel=0.03)
    assert "Chance LD among 50 people" in notes[0]


def test_pairs_with_uneven_n_have_the_truths_moments(genome):
    study = GwasDesign(3000, n_spread=0.6, intercept=1.3, rg=-0.6, overlap=0.5, re=0.7)
    made = simulate_gwas(genome, POLYGENIC, study, replicates=120)
    z, truth = z_of(made), made.to_frame("truth").mean().row(0, named=True)
    n = np.array([table["N"] for table in made.snps.values()], float)
    per_person = 0.2 / 3000 * (1 + 0.8**2) / (1 - 0.8**2)
    assert 1200 <= n.min() < 1210 and n.max() == 3000
    assert truth["rg"] == pytest.approx(-0.6, abs=0.015)
    for some in (n < 2000, n > 2000):
        expected = 1 + n[some].mean() * (per_person + 0.3 / 3000)
        assert np.mean(z[some] ** 2) == pytest.approx(expected, rel=0.015)
    assert truth["mean_chi2"] == pytest.approx(truth["intercept"] + 2100 * per_person, rel=0.015)
    genetic = -0.6 * per_person * np.sqrt(n[::2] * n[1::2]).mean()
    assert np.mean(z[::2] * z[1::2]) == pytest.approx(truth["cross_intercept"] + genetic, abs=0.025)


def test_a_binary_trait_has_its_h2_on_the_observed_scale(genome):
    binary = TraitOptions(h2=0.1, prevalence=0.01, case_share=0.5)
    made = simulate_gwas(genome, binary, GwasDesign(2000))
    same = simulate_gwas(genome, TraitOptions(h2=0.1 / 0.551907), GwasDesign(2000))
    np.testing.assert_allclose(z_of(made), z_of(same), atol=2e-4)
    assert made.to_frame("truth")["h2_all", "cases"].row(0) == (0.1, 1000)


def test_the_truth_is_that_of_phenotypes(genomes):
    options = TraitOptions(annot=genomes, model="gcta", causal_annot="enhancer", causals=50)
    made = simulate_gwas(genomes, options, replicates=2, seed=4)
    people = herit.simulate_phenotypes(genomes, options, replicates=2, seed=4)
    truth = people.to_frame("truth").drop("n")
    assert_frame_equal(made.to_frame("truth")[truth.columns], truth)
    np.testing.assert_allclose(made.h2_in(genomes.genotypes.maf >= 0.05), truth["h2"])


@pytest.mark.parametrize("rg", [None, 1])
def test_a_replicate_depends_on_no_thread_or_batch(genome, rg):
    study = GwasDesign(5000, n_spread=0.2, missing=0.2, rg=rg, overlap=rg or 0)
    simulator = herit.GwasSimulator(genome, TraitOptions(causals=100), study)
    together = simulator.draw(6, run=Run(3)).snps
    apart = simulator.draw([5, 0, 2, 1], run=Run(1, memory=0.0006)).snps
    assert list(apart) == ["trait6", "trait1", "trait3", "trait2"]
    assert all(table.equals(together[name]) for name, table in apart.items())
    assert apart["trait1"].height == 2400
    assert not simulator.draw(seed=2).snps["trait1"].equals(apart["trait1"])


def test_files_and_results_give_the_same_fits(genome, tmp_path):
    held = simulate_gwas(genome, POLYGENIC, GwasDesign(3000), replicates=2)
    saved = simulate_gwas(genome, POLYGENIC, GwasDesign(3000), replicates=2, out=tmp_path / "z")
    ld = herit.tagging(genome, "gcta")
    first, second = (herit.ldsc(made, ld).to_frame()["trait", "h2"] for made in (held, saved))
    assert_frame_equal(first, second, rel_tol=1e-4)
    assert herit.load_results(tmp_path / "z.gwas.json").tables == held.tables
    with pytest.raises(InputError, match="effects are not kept"):
        saved.h2_in(genome.maf > 0)


def test_the_command_writes_a_file_per_trait(herit, genomes):
    command = "simulate", "gwas", "--bfile", genomes.genotypes.source
    done = herit(*command, "--n", 500, "--h2", 0.1, "--replicates", 2, "--rg", 0.5)
    table = pl.read_csv(done.file(".trait2.sumstats.gz"), separator="\t")
    assert table.height == genomes.genotypes.n_snps and set(table["N"]) == {500}
    assert pl.read_csv(done.file(".truth.tsv"), separator="\t")["pair"][0] == "trait2"
    assert "as --intercept" in herit(*command, "--ancestry-effect", 0.1, status=2).stderr


@pytest.mark.parametrize(
    ("trait", "design", "cause"),
    [
        ({"family_effect": 0.1}, {}, "needs people"),
        ({"prevalence": 0.1}, {"rg": 0, "overlap": 0.5}, "does not go with `prevalence`"),
        ({}, {"overlap": 0.5}, "needs pairs"),
        ({}, {"rg": 0.5, "re": 0.5}, "only through shared people"),
        ({}, {"intercept": 0.9}, "`intercept` is 0.9"),
    ],
)
def test_a_design_without_meaning_is_refused(genome, trait, design, cause):
    with pytest.raises(InputError, match=cause):
        simulate_gwas(genome, TraitOptions(**trait), GwasDesign(**design))


def test_bad_inputs_are_refused(genome):
    with pytest.raises(InputError, match=r"Give a `herit\.GwasDesign`"):
        simulate_gwas(genome, study=1000)
    with pytest.raises(InputError, match="position is 0"):
        simulate_gwas(herit.Genotypes.from_array(np.eye(4)))
    with pytest.raises(InputError, match="or give `out`"):
        simulate_gwas(genome, replicates=10_000, run=Run(memory=0.1))
