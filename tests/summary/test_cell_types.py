"""`screen` from LD scores and an `.ldcts` list.

`cell_types.tsv` has what `ldsc.py --h2-cts GWAS --ref-ld-chr BASE. --w-ld-chr w.
--ref-ld-chr-cts list.ldcts` answers on the files of `write_study`.
"""

import shutil

import numpy as np
import polars as pl
import pytest
from scipy import stats
from score_files import DATA, TRAITS, WEIGHTS, partitioned, read

import herit as package

SCORES = read(DATA / "ldsc" / "annotated.l2.ldscore.gz")
M = dict(zip(SCORES.columns[3:], np.loadtxt(DATA / "ldsc" / "annotated.l2.M_5_50"), strict=True))
# LDSC reads 22 files, so the SNPs are dealt out to as many chromosomes.
SCORES = SCORES.with_columns(CHR=1 + pl.int_range(pl.len()) * 22 // pl.len()).with_columns(
    BP=10**6 * (1 + pl.int_range(pl.len()).over("CHR"))
)
LINES = {
    "coding": "coding.,control.",
    "enhancer": "enhancer.,control.",
    "alone": "coding.",
    "two": "two.",
}


def write_set(prefix, *names, rows=SCORES, counts=M):
    for (chrom,), own in rows.partition_by("CHR", as_dict=True).items():
        table = own.select("CHR", "SNP", "BP", *names)
        table.write_csv(f"{prefix}.{chrom}.l2.ldscore", separator="\t")
        sums = [counts[name] if chrom == 1 else 0 for name in names]
        np.savetxt(f"{prefix}.{chrom}.l2.M_5_50", [sums], fmt="%.9g")


def write_study(folder):
    sets = {"base": ["baseL2", "ScoreL2"], "plain": ["baseL2"], "control": ["ConservedL2"]}
    sets |= {"coding": ["CodingL2"], "enhancer": ["EnhancerL2"], "two": ["EnhancerL2", "CodingL2"]}
    for name, columns in sets.items():
        write_set(folder / name, *columns)
    weights = SCORES.join(read(DATA / "ldsc" / "weights.l2.ldscore.gz").select("SNP", "L2"), "SNP")
    write_set(folder / "w", "L2", rows=weights, counts={"L2": 1})
    (folder / "list.ldcts").write_text("".join(f"{k}\t{v}\n" for k, v in LINES.items()))
    gwas = read(TRAITS[0])
    gwas.write_csv(folder / "weak.sumstats", separator="\t")
    strong = SCORES.select("SNP", "baseL2", "CodingL2").join(gwas, "SNP", maintain_order="left")
    rng = np.random.RandomState(1)
    n = pl.Series(rng.randint(40_000, 50_000, strong.height))
    expected = 1.1 + n * (2e-5 * pl.col("baseL2") + 2e-4 * pl.col("CodingL2").clip(0))
    z = (expected.sqrt() * pl.Series(rng.standard_normal(strong.height))).round(3)
    strong.select("SNP", "A1", "A2", Z=z, N=n).write_csv(folder / "strong.sumstats", separator="\t")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    write_study(folder := tmp_path_factory.mktemp("study"))
    return folder


def screen(study, gwas="strong", base="base", listed=None, out=None, **options):
    scores = package.ScoreInput(ref_ld_chr=f"{study / base}.", w_ld_chr=f"{study}/w.")
    return package.screen(
        study / f"{gwas}.sumstats",
        scores,
        ref_ld_chr_cts=listed or study / "list.ldcts",
        options=package.SumHerOptions(**{"solver": "wls", **options}),
        out=out,
    )


@pytest.mark.parametrize("base", ["base", "plain"])
@pytest.mark.parametrize("gwas", ["weak", "strong"])
def test_least_squares_gives_the_coefficients_of_ldsc(study, gwas, base):
    recorded = read(DATA / "ldsc" / "cell_types.tsv").filter(gwas=gwas, base=base)
    tests = {test.candidate: test for test in screen(study, gwas, base).tests}
    assert list(tests) == list(LINES)
    assert recorded.height == len(LINES)
    for _, _, name, tau, se in recorded.rows():
        assert tests[name].tau == pytest.approx(tau, abs=0.01 * se)
        assert tests[name].tau_se == pytest.approx(se, rel=0.02)


def test_least_squares_allows_for_skewness_as_the_whole_regression_does(study):
    found = screen(study).tests[1]
    sets = [f"{study}/{name}." for name in ("base", "control", "enhancer")]
    scores = package.ScoreInput(ref_ld_chr=sets, w_ld_chr=f"{study}/w.")
    own = package.ldsc(study / "strong.sumstats", scores).fits[0].components[-1]
    shrunk = stats.t.isf(found.p, found.informative_blocks - 1) / found.z
    expected = stats.t.ppf(own.tau_p / 2, own.informative_blocks - 1) / (own.tau / own.tau_se)
    assert 1 - expected > 0.005
    assert 1 - shrunk == pytest.approx(1 - expected, rel=0.1)


def test_likelihood_gives_what_sumher_does_with_the_same_scores(study):
    found = screen(study, solver="ml", max_effect=1).tests[0]
    sets = [f"{study}/{name}." for name in ("base", "control", "coding")]
    fits = [
        package.sumher(
            study / "strong.sumstats",
            package.ScoreInput(ref_ld_chr=own, w_ld_chr=f"{study}/w."),
            "baseline-ld",
            options=package.SumHerOptions(max_effect=1),
        ).fits[0]
        for own in (sets[:2], sets)
    ]
    (own,) = (part for part in fits[1].components if part.name == "Coding")
    assert (found.tau, found.tau_se) == pytest.approx((own.tau, own.tau_se), rel=1e-3)
    assert found.logl_gain == pytest.approx(fits[1].logl - fits[0].logl, rel=1e-4)


@pytest.mark.parametrize("solver", ["wls", "ml"])
def test_bad_lines_fail_alone_and_other_snps_are_lined_up(herit, study, tmp_path, solver):
    moved = SCORES.with_columns(BP=10**9 - pl.col("BP"))
    write_set(tmp_path / "turned", "CodingL2", rows=moved)
    write_set(tmp_path / "fewer", "CodingL2", rows=SCORES.filter(pl.int_range(pl.len()) % 50 > 0))
    write_set(tmp_path / "other", "CodingL2", rows=SCORES.with_columns(SNP="x" + pl.col("SNP")))
    write_set(tmp_path / "cut", "CodingL2")
    (tmp_path / "cut.7.l2.ldscore").write_text("CHR\tSNP\tBP\tCodingL2\n7\tsnp")
    lines = [f"{name} {name}." for name in ("turned", "fewer", "other", "cut", "absent")]
    lines += ["bare", f"same {study}/plain.", f"plain {study}/coding.", "plain turned."]
    (tmp_path / "l.ldcts").write_text("\r\n".join(lines))
    flags = "--ref-ld-chr", f"{study}/base.", "--w-ld-chr", f"{study}/w.", "--solver", solver
    flags += "--ref-ld-chr-cts", tmp_path / "l.ldcts", "--jackknife"
    run = herit("screen", study / "weak.sumstats", study / "strong.sumstats", *flags, status=1)
    table = read(tmp_path / "out.candidates.tsv").filter(trait="strong")
    turned, fewer, *_, same, plain, _ = table["tau"].cast(float, strict=False)
    assert turned == plain != fewer
    assert fewer == pytest.approx(plain, rel=0.1)
    assert same is None
    said = " ".join((run.stdout + run.stderr).split())
    for cause in ("line 3", "cut.7", "line 5", "no prefix", "also named", "62 SNPs"):
        assert cause in said
    assert {"turned", "plain"} < set(read(tmp_path / "out.jackknife.tsv.gz")["variant"])
    assert not list(tmp_path.glob(".herit*"))


@pytest.mark.parametrize("solver", ["wls", "ml"])
def test_a_known_indicator_has_tau_star(study, tmp_path, solver):
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)
    for chrom in range(1, 23):
        (tmp_path / f"coding.{chrom}.annot").write_text("ANNOT\n0\n1\n")
    coding, enhancer, *_ = screen(tmp_path, out=tmp_path / "o", solver=solver, jackknife=True).tests
    share = M["CodingL2"] / M["baseL2"]
    assert coding.snp_share == pytest.approx(share)
    h2 = read(tmp_path / "o.jackknife.tsv.gz").filter(variant="coding")["h2"].mean()
    expected = coding.tau * np.sqrt(share * (1 - share)) * M["baseL2"] / h2
    assert coding.tau_star == pytest.approx(expected, rel=0.01)
    assert enhancer.tau_star is enhancer.snp_share is None


def test_what_cannot_work_is_refused(study, tmp_path):
    with pytest.raises(package.InputError, match="needs the panel's LD"):
        screen(study, solver="gls")
    (tmp_path / "l.ldcts").write_text("a nowhere.\n")
    with pytest.raises(package.InputError, match=r"No line .* nowhere"):
        screen(study, listed=tmp_path / "l.ldcts")


def test_files_that_all_say_annot_are_named_after_themselves(herit, tmp_path):
    toy, annot = DATA / "input" / "toy", read(DATA / "input" / "toy.annot.gz")
    annot.select(ANNOT="Coding").write_csv(tmp_path / "liver.annot")
    for (chrom,), own in annot.partition_by("CHR", as_dict=True).items():
        own.select("CHR", "BP", "SNP", "CM", ANNOT="Enhancer").write_csv(
            tmp_path / f"brain.{chrom}.annot", separator="\t"
        )
    files = f"{tmp_path}/liver.annot,{tmp_path}/brain.@.annot"
    herit("screen", TRAITS[0], "--bfile", toy, "--model", "gcta", "--candidates", files)
    assert read(tmp_path / "out.candidates.tsv")["candidate"].to_list() == ["liver", "brain"]


def test_the_base_may_be_a_tagging(herit, tmp_path):
    herit("tagging", "--bfile", DATA / "input" / "toy", "--model", "gcta", out="t")
    (tmp_path / "l.ldcts").write_text(f"self {DATA / 'ldsc' / 'weights'}\n")
    flags = "--tagging", tmp_path / "t.tagging", "--ref-ld-chr-cts", tmp_path / "l.ldcts"
    for solver in ("ml", "wls"):
        herit("screen", TRAITS[0], *flags, "--solver", solver)
        assert read(tmp_path / "out.candidates.tsv")["tau_se"].item() > 0


@pytest.mark.parametrize("solver", ["wls", "ml"])
def test_overlaps_of_the_base_change_no_test(herit, tmp_path, solver):
    (tmp_path / "l.ldcts").write_text(f"self {DATA / 'ldsc' / 'weights'}\n")
    flags = "--ref-ld-chr-cts", tmp_path / "l.ldcts", "--solver", solver
    herit("screen", TRAITS[0], *partitioned(tmp_path), *flags, out="a")
    herit("screen", TRAITS[0], "--ref-ld", DATA / "ldsc" / "annotated", *WEIGHTS, *flags, out="b")
    one, other = (read(tmp_path / f"{out}.candidates.tsv")["z"].item() for out in "ab")
    assert one == pytest.approx(other, rel=1e-4)
