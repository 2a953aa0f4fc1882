import numpy as np
import polars as pl
import pytest

from herit import InputError, merge_grms, pca, read_genotypes, thin
from herit.data import packed
from herit.individual import pca as solver
from herit.individual.grm import kinship
from herit.io.gcta import write_grm
from herit.io.plink import write_plink
from herit.run import Run
from herit.settings.common import GenotypeInput
from herit.settings.individual import PcaOptions


@pytest.fixture(scope="module")
def genotypes(toy):
    return read_genotypes(GenotypeInput(bfile=toy), run=Run(1))


@pytest.fixture(scope="module")
def grm(genotypes):
    return kinship(genotypes, Run(1))


def ids(path):
    return [line.split()[1] for line in path.read_text().splitlines()]


@pytest.mark.parametrize("route", ["auto", "matrix-free", "stored"])
def test_pca_gives_gctas_components(herit, toy, data, grm, tmp_path, route):
    write_grm(tmp_path / "g", grm)
    source = ("--grm", tmp_path / "g") if route == "stored" else ("--bfile", toy, "--solver", route)
    outcome, peer = herit("pca", *source), data / "gcta" / "toy.eigenvec"
    values = np.loadtxt(data / "gcta" / "top.eigenval")
    np.testing.assert_allclose(np.loadtxt(outcome.file(".eigenval")), values, atol=2e-5)
    ours, theirs = (np.loadtxt(p, usecols=range(2, 6)) for p in (outcome.file(".eigenvec"), peer))
    np.testing.assert_allclose(ours * np.sign((ours * theirs).sum(0)), theirs, atol=1e-4)
    assert ids(outcome.file(".eigenvec")) == ids(peer)


@pytest.mark.parametrize(("missing", "by_passes"), [(0, True), (0.01, False)])
def test_many_people_get_passes_only_where_those_give_the_same_components(
    monkeypatch, missing, by_passes
):
    rng = np.random.default_rng(0)
    calls = np.where(rng.random((200, 300)) < missing, np.nan, rng.binomial(2, 0.2, (200, 300)))
    geno = read_genotypes(calls)
    monkeypatch.setattr(solver, "PEOPLE_PER_VECTOR", 10)
    (found, notes), (exact, _) = (
        solver.principal_components(geno, 3, route, Run(1), 0) for route in ("auto", "grm")
    )
    assert any("without a GRM" in note for note in notes) == by_passes
    np.testing.assert_allclose(found.values, exact.values, rtol=1e-6)


@pytest.mark.parametrize(("n", "m", "count"), [(3, 9, 2), (30, 4, 10), (40, 90, 39), (700, 900, 5)])
def test_the_truncated_solver_equals_a_full_one(n, m, count):
    x = np.random.default_rng(n).normal(size=(n, m))
    x[: n // 2] += 1  # one eigenvalue far above the rest
    matrix = (x @ x.T / m).astype(np.float32)
    found = solver.components_of_grm(matrix, count, Run(2))
    values = np.linalg.eigvalsh(matrix.astype(float))[::-1][:count]
    assert all(found.settled)
    np.testing.assert_allclose(found.values, values, atol=1e-6)
    np.testing.assert_allclose(found.vectors.T @ found.vectors, np.eye(count), atol=1e-9)
    np.testing.assert_allclose(matrix @ found.vectors, found.vectors * values, atol=1e-4)


def test_components_depend_on_neither_seed_nor_threads(toy, small_chunks):
    options = PcaOptions(pcs=3, solver="matrix-free")
    one = pca(GenotypeInput(bfile=toy, chr="1"), options, run=Run(1))
    small_chunks(tiny=True)
    other = pca(GenotypeInput(bfile=toy, chr="1"), options, seed=5, run=Run(3))
    np.testing.assert_allclose(one.people[:, 2:], other.people[:, 2:], atol=1e-4)


def test_components_that_did_not_settle_are_named(toy, force):
    force("few steps")
    assert pca(GenotypeInput(bfile=toy), PcaOptions(pcs=2)).notes[-1].startswith("PC1, PC2: approx")


def test_too_little_memory_for_a_grm_goes_matrix_free(toy):
    assert "without a GRM" in pca(GenotypeInput(bfile=toy, chr="1"), run=Run(memory=0.1)).notes[-1]


def test_pruning_uses_only_common_snps_in_low_ld(herit, toy, genotypes):
    pruned = herit("pca", "--bfile", toy, "--maf", 0.05, "--prune-r2", 0.2, "--prune-kb", 9000)
    names = pruned.file(".prune.in").read_text().split()
    used = genotypes.select(genotypes.snps["name"].is_in(names).to_numpy())
    assert used.maf.min() >= 0.05
    for _, run in used.chromosomes():
        assert (np.triu(np.corrcoef(used.dosages(run)), 1) ** 2).max() <= 0.2
    direct = herit("pca", "--bfile", toy, "--extract", pruned.file(".prune.in"), out="direct")
    assert direct.file(".eigenvec").read_text() == pruned.file(".eigenvec").read_text()


def test_clusters_find_populations_and_feed_other_commands(herit, genotypes, toy, tmp_path):
    rng = np.random.default_rng(4)
    population = rng.permutation(np.repeat([0, 1, 2], [400, 171, 30]))
    freq = rng.uniform(0.3, 0.7, (1000, 1)) + rng.uniform(-0.2, 0.2, (1000, 3))
    calls = packed.pack(rng.binomial(2, freq[:, population]))
    write_plink(tmp_path / "mixed", genotypes.snps[:1000], genotypes.people, [calls])
    found = herit("pca", "--bfile", tmp_path / "mixed", "--clusters", 3)
    for at in range(3):
        members = genotypes.people.filter(population == at)["iid"].to_list()
        assert ids(found.file(f".cluster{at + 1}.keep")) == members
    made = ("--keep", found.file(".cluster2.keep"), "--qcovar", found.file(".eigenvec"))
    scan = herit("gwas", "--bfile", tmp_path / "mixed", "--pheno", f"{toy}.pheno", *made)
    assert set(pl.read_csv(scan.file(".trait1.gwas"), separator="\t")["N"]) == {171}


def test_unrelated_keeps_at_least_as_many_as_gcta(herit, toy, data, grm):
    outcome = herit("unrelated", "--bfile", toy, "--cutoff", 0.25)
    kept, removed = ids(outcome.file(".keep")), ids(outcome.file(".remove"))
    assert len(kept) >= len(ids(data / "gcta" / "unrelated.grm.id"))
    assert sorted(kept + removed) == sorted(grm.people["iid"])
    rows = np.flatnonzero(grm.people["iid"].is_in(kept))
    assert np.triu(grm.select(rows).values, 1).max() <= 0.25
    assert "Chance" not in outcome.stderr


def test_unrelated_takes_a_stored_grm_and_a_list(herit, grm, tmp_path):
    write_grm(tmp_path / "g", grm)
    (tmp_path / "gone").write_text("".join(f"id{i}\n" for i in range(1, 81)))
    flags = ("--grm", tmp_path / "g", "--remove", tmp_path / "gone")
    outcome = herit("unrelated", *flags, "--cutoff", 0.25)
    assert len(ids(outcome.file(".keep"))) == 521 and not ids(outcome.file(".remove"))
    assert "Chance alone" in herit("unrelated", *flags).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pca"], "either genotypes"),
        (["pca", "TOY", "--grm", "g"], "either genotypes"),
        (["pca", "--grm", "g", "--maf", 0.1], "--maf cannot change a stored GRM"),
        (["pca", "--grm", "g", "--prune-r2", 0.1], "need genotypes"),
        (["pca", "TOY", "--pcs", 601], "600 at most"),
        (["pca", "TOY", "--prune-kb", 5], "--prune-r2 too"),
        (["pca", "TOY", "--cluster-pcs", 5], "--clusters too"),
        (["pca", "TOY", "--clusters", 2, "--cluster-pcs", 11], "Raise --pcs"),
        (["pca", "TOY", "--clusters", 700], "form fewer"),
        (["pca", "TOY", "--memory", 1e-4], "GB of memory"),
        (["unrelated", "TOY", "--memory", 1e-4], "GB of memory"),
        (["unrelated", "TOY", "--cutoff", 5], "--cutoff is 5"),
    ],
)
def test_bad_flags_exit_with_status_2(herit, toy, arguments, message):
    words = [w for word in arguments for w in (["--bfile", toy] if word == "TOY" else [word])]
    assert message in herit(*words, status=2).stderr


@pytest.mark.parametrize("function", [pca, thin, merge_grms])
def test_options_of_another_class_are_refused_by_name(toy, function):
    with pytest.raises(InputError, match=r"`(options|filters)` is a dict\. Give a `herit\."):
        function(toy, {"pcs": 2})
