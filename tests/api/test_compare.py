"""`herit compare` and `herit screen`."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from herit.api.sumher import compare
from herit.models.catalogue import MODELS
from herit.run import Run
from herit.settings.common import GenotypeInput, ModelOptions
from herit.summary.comparison import lin_concordance
from herit.summary.screen import false_discovery_rates

NESTED = [
    ["gcta", "gcta-ms", "gcta-ldms-r"],
    ["gcta-ms", "gcta-ldms-i"],
    ["gcta", "gcta+1fun", "baseline", "baseline-ld"],
    ["ldak", "ldak-ms"],
    ["ldak", "ldak+1fun", "ldak+24fun"],
    ["ldak", "bld-ldak-lite", "bld-ldak", "bld-ldak+alpha"],
]


@pytest.fixture(scope="module")
def traits(data):
    return [data / "input" / f"trait{number}.sumstats.gz" for number in (1, 2)]


@pytest.fixture(scope="module")
def compared(toy, traits):
    options = ModelOptions(annot=f"{toy}.annot.gz")
    return compare(traits, GenotypeInput(bfile=toy), model_options=options, run=Run(threads=1))


def values(results, model, name):
    return np.array([getattr(fit, name) for fit in results.fits if fit.model == model])


def test_every_model_is_fitted_to_every_trait_in_input_order(compared):
    expected = [(trait, model.name) for trait in ("trait1", "trait2") for model in MODELS]
    assert [(fit.trait, fit.model) for fit in compared.fits] == expected
    assert all(fit.loco_r_se > 0 and fit.h2_se > 0 for fit in compared.fits)


@pytest.mark.parametrize("chain", NESTED, ids=lambda chain: chain[-1])
def test_a_model_never_has_a_lower_logl_than_one_nested_in_it(compared, chain):
    assert (np.diff([values(compared, model, "logl") for model in chain], axis=0) >= 0).all()


def test_a_1fun_model_reports_the_variant_with_the_best_mean_logl(compared):
    variants = pl.DataFrame(compared.tables["variants"]).filter(model="gcta+1fun")
    means = variants.group_by("variant").agg(pl.col("logl").mean()).sort("logl")
    assert means.height == 3
    assert set(values(compared, "gcta+1fun", "variant")) == {means["variant"][-1]}
    own = variants.filter(variant=means["variant"][-1])["enrichment_p"].to_numpy()
    chosen = [fit.components[1].enrichment_p for fit in compared.fits if fit.model == "gcta+1fun"]
    assert chosen == pytest.approx(np.minimum(3 * own, 1))


def test_the_ranking_sums_up_the_fits(compared):
    ranking = compared.tables["ranking"]
    heldout = np.array([values(compared, row["model"], "heldout_logl").mean() for row in ranking])
    assert (np.diff(heldout) <= 0).all()
    assert [row["behind_best"] for row in ranking] == pytest.approx(heldout[0] - heldout)
    gains = heldout - values(compared, "gcta", "heldout_logl").mean()
    assert [row["mean_heldout_gain"] for row in ranking] == pytest.approx(gains)
    assert sum(row["traits_best"] for row in ranking) == 2
    best = ranking[0]["model"]
    for row in ranking:
        logl, h2, loco_r = (values(compared, row["model"], n) for n in ("logl", "h2", "loco_r"))
        assert row["mean_logl_gain"] == pytest.approx(
            (logl - values(compared, "gcta", "logl")).mean()
        )
        assert row["relative_h2"] == pytest.approx(h2.mean() / values(compared, best, "h2").mean())
        assert row["mean_loco_r"] == pytest.approx(loco_r.mean())


def test_concordance_is_lins_over_mean_enrichments(compared):
    assert lin_concordance(np.array([1.0, 2, 3]), np.array([2.0, 3, 4])) == pytest.approx(4 / 7)
    means = [
        np.mean([[c.enrichment for c in fit.components[1:4]] for fit in own], axis=0)
        for model in ("baseline", "bld-ldak")
        for own in [[fit for fit in compared.fits if fit.model == model]]
    ]
    pairs = {(row["model"], row["model2"]): row for row in compared.tables["concordance"]}
    assert len(pairs) == 7 * 6 / 2
    assert pairs["baseline", "bld-ldak"]["concordance"] == pytest.approx(lin_concordance(*means))


def test_models_that_lack_annotations_are_named(herit, toy, traits):
    run = herit("compare", traits[0], "--bfile", toy, "--chr", 1)
    (note,) = (note for note in run.json["notes"] if note.startswith("Skipped"))
    skipped = note.removeprefix("Skipped ").split(", for lack of annotations")[0].split(", ")
    assert sorted(skipped + [fit["model"] for fit in run.fits]) == sorted(m.name for m in MODELS)
    assert "ten stretches" in run.stderr
    assert "There is no ranking" in run.stdout
    assert {row["rank"] for row in run.json["ranking"]} == {None}


def test_aic_ranks_when_asked(herit, toy, traits):
    run = herit("compare", *traits, "--bfile", toy, "--rank-by", "aic")
    changes = [row["mean_aic_change"] for row in run.json["ranking"]]
    assert changes == sorted(changes)
    assert run.json["ranking"][0]["preferred"]
    assert (
        "heldout, aic"
        in herit("compare", *traits, "--rank-by", "bic", "--bfile", toy, status=2).stderr
    )


@pytest.mark.real
def test_height_gives_ldaks_answers(herit, real):
    run = herit("compare", real / "height/ukb_height.fastGWA.gz", "--bfile", real / "height/chr22")
    fits = {fit["model"]: fit for fit in run.fits}
    assert fits["gcta"]["h2"] == pytest.approx(0.005095, abs=1e-6)
    assert fits["gcta"]["intercept"] == pytest.approx(1.1532, abs=1e-4)
    # LDAK thins at random. Another thinning moves its own answers this far.
    for model, h2, gain in (("ldak-thin", 0.004951, -14.8), ("ldak", 0.006489, -49.8)):
        assert fits[model]["h2"] == pytest.approx(h2, abs=3e-5)
        assert fits[model]["logl"] - fits["gcta"]["logl"] == pytest.approx(gain, abs=0.9)


@pytest.mark.parametrize("base", ["gcta", "ldak"])
def test_screening_a_function_indicator_is_the_1fun_model(herit, toy, traits, compared, base):
    flags = "--bfile", toy, "--model", base, "--candidates", f"{toy}.annot.gz"
    tests = herit("screen", *traits, *flags).json["candidates"]
    assert [test["candidate"] for test in tests] == 2 * ["Coding", "Conserved", "Enhancer", "Score"]
    by_name = {(test["trait"], test["candidate"]): test for test in tests}
    null = {fit.trait: fit.logl for fit in compared.fits if fit.model == base}
    for row in compared.tables["variants"]:
        if row["model"] == f"{base}+1fun":
            test = by_name[row["trait"], row["variant"]]
            assert test["logl_gain"] == pytest.approx(row["logl"] - null[row["trait"]], abs=1e-3)
            assert test["z"] == pytest.approx(row["tau"] / row["tau_se"], abs=1e-2)
            student = stats.t.sf(test["z"], test["informative_blocks"] - 1)
            if test["z"] > 0:
                assert test["p"] == pytest.approx(student)
            else:  # skewness weakens the evidence of a depletion
                assert 0.5 < test["p"] <= student + 1e-9
    p, fdr = ([test[name] for test in tests[:4]] for name in ("p", "fdr"))
    assert fdr == pytest.approx(stats.false_discovery_control(p))


def test_a_candidate_that_the_model_already_has_gets_no_test(herit, toy, traits):
    annot = f"{toy}.annot.gz"
    flags = "--bfile", toy, "--model", "baseline", "--annot", annot, "--candidates", annot
    run = herit("screen", traits[0], *flags)
    assert [test["p"] is None for test in run.json["candidates"]] == [True, True, True, False]
    assert "3 candidates added nothing" in run.stderr


def test_a_fit_of_too_many_columns_for_the_memory_is_refused(herit, toy, traits, tmp_path):
    columns = np.random.default_rng(1).integers(0, 2, (4800, 600))
    pl.DataFrame(columns).write_csv(tmp_path / "wide.annot", separator="\t")
    flags = "--bfile", toy, "--model", "baseline", "--annot", tmp_path / "wide.annot"
    run = herit("sumher", traits[0], *flags, "--memory", 0.08, status=2)
    assert "Fitting 601 columns" in run.stderr


def test_false_discovery_rates_are_benjamini_and_hochbergs():
    p = np.random.default_rng(1).random(50) ** 3
    np.testing.assert_allclose(false_discovery_rates(p), stats.false_discovery_control(p))
