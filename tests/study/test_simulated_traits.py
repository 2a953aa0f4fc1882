"""Simulated traits follow their model, and the saved truth is the truth."""

import numpy as np
import polars as pl
import pytest

from herit import InputError, Model, TraitOptions, TraitSimulator, weights


@pytest.fixture(scope="module")
def cohort(genomes):
    return genomes.genotypes


@pytest.fixture
def model(cohort, genomes):
    def make(**options):
        return TraitSimulator(cohort, TraitOptions(annot=genomes, **options))

    return make


@pytest.fixture
def simulate(herit, genomes):
    def run(*flags, status=0):
        return herit(
            "simulate", "phenotypes", "--bfile", genomes.genotypes.source, *flags, status=status
        )

    return run


def values(results):
    return results.traits.drop("FID", "IID").to_numpy()


def table(done, suffix):
    return pl.read_csv(done.file(suffix), separator="\t", null_values="NA")


@pytest.mark.parametrize("causals", [0, 50])
def test_the_saved_effects_rebuild_the_trait(simulate, cohort, genomes, causals):
    flags = (
        "--h2",
        1,
        "--causals",
        causals,
        "--alpha",
        -0.25,
        "--annot",
        f"{cohort.source}.annot.gz",
    )
    done = simulate(*flags, "--replicates", 3)
    dhs = genomes.annotations.select("SNP", "DHS")
    snps = (
        cohort.snps.select(SNP="name", maf=pl.Series(cohort.maf)).with_row_index().join(dhs, "SNP")
    )
    share = snps.filter(pl.col("maf") >= 0.05)["DHS"].mean()
    for truth in table(done, ".truth.tsv").to_dicts():
        effects = table(done, ".effects.tsv.gz").filter(TRAIT=truth["trait"]).join(snps, "SNP")
        genetic = effects["BETA"].to_numpy() @ cohort.centred(effects["index"].to_numpy())
        np.testing.assert_allclose(table(done, ".pheno")[truth["trait"]], genetic, atol=1e-4)
        assert genetic.var() == pytest.approx(1, abs=1e-4)
        assert effects.height == truth["causals"] == (causals or cohort.n_snps)
        common = effects.filter(pl.col("maf") >= 0.05)
        assert common["H2"].sum() == pytest.approx(truth["h2"], abs=1e-5)
        enrichment = common.filter(DHS=1)["H2"].sum() / truth["h2"] / share
        assert enrichment == pytest.approx(truth["enrichment_DHS"], abs=1e-4)


def test_a_replicate_depends_only_on_its_number_and_the_seed(model):
    made = model(causals=100)
    together, alone = values(made.draw(5, 7)), values(made.draw([3], 7))
    np.testing.assert_allclose(together[:, 3], alone[:, 0], atol=1e-12)
    assert not np.allclose(values(made.draw([3], 8)), alone)
    for wrong in (0, [], [1, 1], [-1], 1.5):
        with pytest.raises(InputError, match="`replicates`"):
            made.draw(wrong)


@pytest.mark.parametrize("alpha", [-1, -0.25, 0])
def test_alpha_sets_how_heritability_follows_maf(model, cohort, alpha):
    traits, rare = model(causals=0, alpha=alpha).draw(20), cohort.maf < 0.05
    q = (2 * cohort.maf * (1 - cohort.maf)) ** (1 + alpha)
    assert traits.h2_in(rare).mean() == pytest.approx(0.5 * q[rare].sum() / q.sum(), rel=0.04)
    assert values(traits).var(0).mean() == pytest.approx(1, abs=0.05)


def test_causal_snps_come_from_the_range_and_the_annotation(model, cohort, genomes):
    made = model(causals=30, causal_maf=(0.01, 0.05), causal_annot="DHS")
    allowed = (
        (cohort.maf >= 0.01) & (cohort.maf < 0.05) & (genomes.annotations["DHS"] == 1).to_numpy()
    )
    assert not made.draw(9).h2_in(~allowed).any()


def test_variances_follow_weights_models_and_fits(model, cohort, genomes, tmp_path):
    weight = weights(cohort).snps["weight"].to_numpy()
    q = (2 * cohort.maf * (1 - cohort.maf)) ** 0.75
    np.testing.assert_allclose(model(ldak_effects=True, alpha=-0.25).variance, weight * q)
    np.testing.assert_allclose(model(model="ldak").variance, weight * q, rtol=1e-5)
    age = genomes.annotations["allele_age"].to_numpy()
    made = model(model="baseline-ld", tau=("base=1", "allele_age=-1"))
    np.testing.assert_allclose(made.variance, np.maximum(1 - age, 0), atol=1e-6)
    assert "count as 0" in made.draw().notes[-1]
    fit = cohort.snps.select(h2=pl.Series(age), CHR="chrom", SNP="name")
    fit[10:].reverse().write_csv(tmp_path / "fit.tsv", separator="\t")
    made = model(per_snp=tmp_path / "fit.tsv")
    np.testing.assert_array_equal(made.variance, [0] * 10 + [*np.maximum(age[10:], 0)])
    np.testing.assert_array_equal(model(per_snp=fit[10:]).variance, made.variance)
    mine = Model("mine", columns=genomes.annotations.select("SNP", "DHS"), alpha=-0.25)
    np.testing.assert_allclose(
        model(model=mine).variance, genomes.annotations["DHS"] * q, rtol=1e-5
    )


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_cases_have_their_prevalence_and_are_sampled_to_their_share(model, share):
    everyone = values(model(prevalence=0.2).draw(40))
    sampled = values(model(prevalence=0.2, case_share=share).draw(40))
    assert everyone.mean() == pytest.approx(0.2, abs=0.01)
    np.testing.assert_allclose(np.nanmean(sampled, 0), share, atol=0.005)
    assert (sampled[everyone == (share > 0.2)] == (share > 0.2)).all()


def test_families_share_their_environment(model, cohort):
    y = values(model(h2=0, family_effect=0.3).draw(200))
    fid, covariance = cohort.people["fid"].to_numpy(), y @ y.T / 200
    kin, others = fid[:, None] == fid, ~np.eye(len(fid), dtype=bool)
    assert covariance[kin & others].mean() == pytest.approx(0.3, abs=0.03)
    assert covariance[~kin].mean() == pytest.approx(0, abs=0.005)


def test_the_ancestry_effect_follows_populations(model, genomes):
    home = genomes.populations["population"].rank("dense").to_numpy()
    y = values(model(h2=0, ancestry_effect=0.4, ancestry=genomes.populations).draw(20))
    assert np.mean(np.corrcoef(home, y.T)[0, 1:] ** 2) == pytest.approx(0.4, abs=0.03)
    assert values(model(h2=0, ancestry_effect=1).draw()).std() == pytest.approx(1)


def test_reml_reads_a_binary_trait_with_missing_values(simulate, herit, genomes):
    pheno = simulate("--prevalence", 0.3, "--case-share", 0.5).file(".pheno")
    flags = ("--pheno", pheno, "--model", "gcta", "--prevalence", 0.3)
    (fit,) = herit("he", "--bfile", genomes.genotypes.source, *flags, out="he").fits
    assert fit["case_share"] == 0.5
    assert fit["n"] < 400


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--causals 1000000", "can be causal"),
        ("--causal-maf 0.3,0.1", "two rising numbers"),
        ("--causal-annot DHS", "Give one with --annot"),
        ("--h2 0.8 --family-effect 0.3", "over 1"),
        ("--case-share 0.5", "needs --prevalence"),
        ("--model gcta --ldak-effects", "Keep one"),
        ("--model gcta --tau DHS=1", "NAME is a column of gcta"),
        ("--model gcta --tau base=NA", "give NAME=NUMBER"),
        ("--model gcta --tau base=-1", "variance of 0"),
        ("--model gcta+alpha", "family of models"),
        ("--prevalence 0.00001", "gives no cases"),
    ],
)
def test_bad_settings_are_refused(simulate, flags, cause):
    assert cause in simulate(*flags.split(), status=2).stderr


@pytest.mark.parametrize("tau", [{"base": 1, "DHS": 4}, "base=1,DHS=4", ["base=1", "DHS=4"]])
def test_coefficients_may_be_a_dict_or_one_text(tau):
    assert TraitOptions(model="baseline", tau=tau).tau == ("base=1", "DHS=4")
