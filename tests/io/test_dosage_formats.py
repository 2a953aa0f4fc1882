"""PLINK 2, BGEN and VCF input. PLINK 2 exported `gaps120`: the first 120 SNPs of `gaps`."""

import gc
import gzip
import os
import pickle
import shutil
import sys

import numpy as np
import polars as pl
import pytest

from herit import InputError, Run, gwas, read_genotypes
from herit.data.window import Window
from herit.individual.grm import kinship
from herit.io import bgen_blocks
from herit.ld.sums import ld_scores

bgen, cyvcf2, pgenlib = map(pytest.importorskip, ("bgen", "cyvcf2", "pgenlib"))

ALL = slice(None)
ENDINGS = {"pfile": ".pgen", "bgen": ".bgen", "vcf": ".vcf.gz"}
FORMATS = pytest.mark.parametrize("flag", ENDINGS)
META = """##fileformat=VCFv4.2
##INFO=<ID=R2,Number=1,Type=Float,Description="Estimated accuracy, as r2">
##INFO=<ID=ER2,Number=1,Type=Float,Description="Another score">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
"""
DS = '##FORMAT=<ID=DS,Number=1,Type=Float,Description="Dosage">\n'
GP = '##FORMAT=<ID=GP,Number=G,Type=Float,Description="Probabilities">\n'
HDS = '##FORMAT=<ID=HDS,Number=2,Type=Float,Description="Haploid dosages">\n'
SITE = "#CHROM POS ID REF ALT QUAL FILTER INFO"


def opened(**settings):
    return read_genotypes(**settings, run=Run(2))


def write(path, preamble, *rows):
    path.write_text(preamble + "".join(row.replace(" ", "\t") + "\n" for row in rows))
    return path


def small_vcf(folder, *rows, people="a b c d", declared=DS + GP):
    """Each row is ALT, INFO, FORMAT and the calls."""
    sites = (f"chr1 {j + 1} s{j} G {row.replace(' ', ' . . ', 1)}" for j, row in enumerate(rows))
    return write(folder / "small.vcf", META + declared, f"{SITE} FORMAT {people}", *sites)


@pytest.fixture
def exported(data, tmp_path):
    for path in (data / "plink2" / "export").iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    return {flag: tmp_path / f"gaps120{ending}" for flag, ending in ENDINGS.items()}


@pytest.fixture(scope="module")
def plink1(data):
    genotypes = opened(bfile=data / "input" / "gaps")
    return genotypes.select(genotypes.snps["row"].to_numpy() < 120)


@pytest.fixture(scope="module")
def dosages(plink1):
    """Imputed-looking dosages, in sixteenths so that every format stores them closely."""
    calls = plink1.dosages(slice(40)).astype(float)
    quality = np.linspace(0.4, 1, 40)[:, None]
    return np.round(16 * (quality * calls + (1 - quality) * np.nanmean(calls, 1)[:, None])) / 16


@pytest.fixture(scope="module")
def imputed(dosages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("imputed")
    m, n = dosages.shape
    people = [f"p{i}" for i in range(n)]
    sites = [f"1 {100 * j + 1} s{j} G A . . ." for j in range(m)]
    with pgenlib.PgenWriter(bytes(folder / "d.pgen"), n, m, False, dosage_present=True) as file:
        file.append_dosages_batch(np.nan_to_num(dosages, nan=-9))
    write(folder / "d.pvar", META, SITE, *sites)
    write(folder / "d.psam", "", "#IID", *people)
    with bgen.BgenWriter(folder / "d.bgen", n, people) as file:
        for j, half in enumerate(dosages / 2):
            chances = np.column_stack([half**2, 2 * half * (1 - half), (1 - half) ** 2])
            file.add_variant("", f"s{j}", "01", 100 * j + 1, ["A", "G"], chances, bit_depth=24)
    calls = (" ".join(map(str, row)).replace("nan", ".") for row in dosages)
    rows = (f"{site} DS {row}" for site, row in zip(sites, calls, strict=True))
    write(folder / "d.vcf", META + DS, f"{SITE} FORMAT {' '.join(people)}", *rows)
    return {"pfile": folder / "d", "bgen": folder / "d.bgen", "vcf": folder / "d.vcf"}


# The same genotypes in every format


@FORMATS
def test_every_format_gives_the_same_grm_and_ld_scores(flag, exported, plink1):
    original = opened(**{flag: exported[flag]})
    found, run = pickle.loads(pickle.dumps(original)), Run(2)
    columns = ["chrom", "name", "pos", "a1", "a2", "freq", "missing", "info"]
    assert found.snps[columns].equals(plink1.snps[columns])
    assert found.people.equals(plink1.people) and found.hard_calls
    np.testing.assert_array_equal(*(kinship(g, run).values for g in (found, plink1)))
    scores = (ld_scores(g, Window(100, "kb"), run) for g in (found, plink1))
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(("flag", "m", "n"), [("bgen", 2**14 + 9, 4), ("vcf", 1100, 2000)])
def test_files_of_several_batches(flag, m, n, tmp_path):
    calls = np.random.default_rng(0).integers(0, 3, (m, n))
    calls[:, :2] = 0, 1
    people, path = [f"p{i}" for i in range(n)], tmp_path / f"long.{flag}"
    if flag == "vcf":
        cells = np.array(["0/0", "0/1", "1/1"], object)[calls].tolist()
        rows = (f"1 {j + 1} s{j} G A . . . GT {' '.join(row)}" for j, row in enumerate(cells))
        write(path, META, f"{SITE} FORMAT {' '.join(people)}", *rows)
    else:
        with bgen.BgenWriter(path, n, people, compression=None) as file:
            for j, chances in enumerate(np.eye(3)[2 - calls]):
                file.add_variant("", f"s{j}", "1", j + 1, ["A", "G"], chances)
        path.with_suffix(".bgen.bgi").unlink(missing_ok=True)
    found = opened(**{flag: path})
    assert found.snps["id"].to_list() == [f"s{j}" for j in range(m)]
    np.testing.assert_array_equal(found.dosages(ALL), calls)


@FORMATS
def test_any_snps_of_any_people(flag, exported, plink1):
    rng = np.random.default_rng(0)
    people = rng.permutation(150)[:61]
    found, expected = (g.select_people(people) for g in (opened(**{flag: exported[flag]}), plink1))
    for snps in (rng.permutation(plink1.n_snps), np.arange(0)):
        np.testing.assert_array_equal(found.dosages(snps), expected.dosages(snps))
        np.testing.assert_array_equal(found.packed(snps), expected.packed(snps))


@FORMATS
def test_dosages_reach_the_grm_the_ld_scores_and_the_scan(flag, imputed, dosages):
    found, run, n = opened(**{flag: imputed[flag]}), Run(2), dosages.shape[1]
    assert not found.hard_calls
    np.testing.assert_allclose(found.dosages(ALL), dosages, atol=1e-6)
    mean = np.nanmean(dosages, 1, keepdims=True)
    x, called = np.nan_to_num((dosages - mean) / np.sqrt(mean * (1 - mean / 2))), dosages >= 0
    grm = x.T @ x / (called.T.astype(float) @ called)
    np.testing.assert_allclose(kinship(found, run).values, grm, atol=1e-5)
    r2 = np.corrcoef(x) ** 2
    scores = (r2 - (1 - r2) / (n - 2)).sum(1)
    np.testing.assert_allclose(ld_scores(found, Window(100, "kb"), run), scores, rtol=1e-5)
    y = np.random.default_rng(3).normal(size=n)
    slopes = [np.polyfit(row[row >= 0], y[row >= 0], 1)[0] for row in dosages]
    np.testing.assert_allclose(gwas(found, y).snps["trait1"]["BETA"], slopes, atol=1e-5)


@FORMATS
def test_a_file_per_chromosome_and_a_list_without_fids(flag, exported, tmp_path):
    for path in list(tmp_path.iterdir()):
        path.rename(tmp_path / path.name.replace("gaps120", "c1"))
    keep = write(tmp_path / "keep", "", *(f"id{i}" for i in range(1, 51)))
    settings = {flag: tmp_path / f"c@{ENDINGS[flag]}", "keep": keep}
    assert opened(**settings, chr="1").n_people == 50
    with pytest.raises(InputError, match=r"lacks .*c2"):
        opened(**settings)


def write_bgen(path, depths, compression="zlib", phased=False, n=37):
    """A variant of each bit depth. The result is the library's dosages."""
    rng = np.random.default_rng(5)
    with bgen.BgenWriter(path, n, [f"p{i}" for i in range(n)], compression=compression) as file:
        for j, depth in enumerate(depths):
            chances = rng.dirichlet([0.3] * (2 if phased else 3), (n, 1 + phased)).reshape(n, -1)
            chances[j] = np.nan
            file.add_variant("v" * j, f"é{j}", "1", j + 1, ["A", "GT"], chances, 2, phased, depth)
    with bgen.BgenReader(path) as file:
        return 2 - np.array([variant.alt_dosage for variant in file])


@pytest.mark.parametrize("compression", [None, "zlib", "zstd", "zlib without libdeflate"])
@pytest.mark.parametrize("phased", [False, True])
@pytest.mark.parametrize("bits", [8, 16])
def test_usual_bgen_blocks_need_no_library(tmp_path, monkeypatch, compression, phased, bits):
    kind = compression and compression[:4]
    expected = write_bgen(tmp_path / "d.bgen", [bits] * 9, kind, phased)
    monkeypatch.delattr("herit.io.bgen.BgenFile._from_library")
    monkeypatch.setattr(bgen_blocks, "_decompressor", bgen_blocks._decompressor.__wrapped__)
    if kind != compression:
        monkeypatch.setitem(sys.modules, "deflate", None)
    found = pickle.loads(pickle.dumps(opened(bgen=tmp_path / "d.bgen")))
    for snps in (ALL, np.array([7, 2, 3])):
        np.testing.assert_allclose(found.dosages(snps), expected[snps], atol=3e-7)


@pytest.mark.parametrize(("depths", "error"), [([16, 8, 5], 3e-7), ([8, 16, 11], 1.6e-5)])
def test_bit_depths_may_differ_between_variants(tmp_path, depths, error):
    expected = write_bgen(tmp_path / "d.bgen", depths)
    np.testing.assert_allclose(opened(bgen=tmp_path / "d.bgen").dosages(ALL), expected, atol=error)


@pytest.mark.parametrize("bits", [8, 16])
def test_decoded_dosages_are_kept_if_they_fit(tmp_path, bits):
    path, people = tmp_path / "d.bgen", np.array([9, 0, 4])
    write_bgen(path, [bits] * 9)
    settings = {"bgen": path, "remove": ["p1", "p5"], "exclude": ["é2"]}
    kept, cramped = opened(**settings), read_genotypes(**settings, run=Run(2, memory=1e-6))
    expected = cramped.dosages(ALL), cramped.select_people(people).dosages(ALL)
    path.write_bytes(b"")
    np.testing.assert_array_equal(kept.dosages(ALL), expected[0])
    np.testing.assert_array_equal(kept.select_people(people).dosages(ALL), expected[1])
    with pytest.raises(InputError, match="truncated"):
        cramped.dosages(ALL)


@pytest.mark.parametrize("compression", ["zlib", "zstd"])
def test_a_damaged_bgen_block_is_refused(tmp_path, compression):
    write_bgen(path := tmp_path / "d.bgen", [8] * 3, compression)
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    with pytest.raises(InputError, match="damaged"):
        opened(bgen=path)


def test_a_bgen_header_must_count_the_variants(tmp_path):
    write_bgen(path := tmp_path / "d.bgen", [8] * 3)
    path.with_suffix(".bgen.bgi").unlink(missing_ok=True)
    whole = path.read_bytes()
    path.write_bytes(whole + whole)
    with pytest.raises(InputError, match=r"more data follows the 3 variants.*cat-bgen"):
        opened(bgen=path)
    path.write_bytes(whole[:8] + (2**31).to_bytes(4, "little") + whole[12:])
    with pytest.raises(InputError, match=r"damaged.*counts 2,147,483,648 variants"):
        opened(bgen=path)


# Imputation scores


@FORMATS
def test_scores_that_the_file_lacks_come_from_the_dosages(flag, imputed, dosages):
    mean = np.nanmean(dosages, 1)
    expected = np.minimum(np.nanvar(dosages, 1) / (mean * (1 - mean / 2)), 1)
    expected[~(dosages % 1 > 0).any(1)] = 1
    found = opened(**{flag: imputed[flag]}, min_info=0.5)
    np.testing.assert_allclose(found.snps["info"], expected[expected >= 0.5], atol=1e-5)
    dropped = f"{(expected < 0.5).sum()} SNPs dropped: estimated imputation score under `min_info`"
    assert any(note.endswith(dropped) for note in found.notes)


def test_scores_in_a_vcf(tmp_path):
    cells = ("ER2=0.1;R2=0.9", "R2=0.89", "ER2=0.1", "R2=1.02")
    path = small_vcf(tmp_path, *(f"A {cell} GT 0/0 0/1 1/1 0/0" for cell in cells))
    found = opened(vcf=path, min_info=0.9)
    assert found.snps.select("id", "info").rows() == [("s0", 0.9), ("s2", None), ("s3", 1)]
    assert f"{path}: `min_info` keeps 1 SNP without a score" in found.notes


def test_scores_in_a_compressed_pvar(exported, tmp_path):
    cells = ["ER2=0.1;R2=0.9", "R2=0.5;ER2=1", "."] * 40
    sites = (f"1 {j} s{j} G A . PASS {cell}" for j, cell in enumerate(cells))
    pvar = write(tmp_path / "gaps120.pvar", META, SITE, *sites)
    (tmp_path / "gaps120.pvar.gz").write_bytes(gzip.compress(pvar.read_bytes()))
    pvar.unlink()
    assert opened(pfile=exported["pfile"]).listed["info"].to_list() == [0.9, 0.5, None] * 40


@pytest.mark.parametrize(
    "rows",
    [
        ["snp2 0.3", "snp1 0.95", "snp3 NA", "other 1"],
        ["SNP REF(0) ALT(1) Rsq", "snp1 G A 0.95", "snp1 G T 0.1", "snp2 G A 0.3", "snp3 G A -"],
        ["1:1_G_A snp1 1 G A 0.1 A 0.95", "1:2_A_G snp2 2 A G 0.1 A 0.3"],
    ],
)
def test_a_table_of_scores_serves_any_format(toy, tmp_path, rows):
    found = opened(bfile=toy, info_file=write(tmp_path / "info", "", *rows), min_info=0.8)
    assert found.snps.select("id", "info").rows()[:2] == [("snp1", 0.95), ("snp3", None)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["snp1 95"], "line 1, column 2: a score lies between 0 and 1"),
        (["snp1 0.5", "snp1 0.6"], r"two scores \(snp1\)"),
        (["rs1 0.5"], "none of its SNPs"),
        (["snp1 1 0.5"], "not a table of imputation scores"),
    ],
)
def test_bad_tables_of_scores(toy, tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        opened(bfile=toy, info_file=write(tmp_path / "info", "", *rows))


# What each format allows


def test_vcf_calls_of_every_kind(tmp_path):
    path = small_vcf(
        tmp_path,
        "A . GT 0|1 ./1 1 0",
        "A . GT:DS 0/1:0.9 1/1 ./.:. ./.:0.123",
        "A . GT:GP 0/0:0.8,0.2,0 1/1:0,0.1,0.9 0/1:. ./.:0,0,0",
        "A . GT:DS:GP 0/0:0.3:1,0,0 1/1:.:0,0.5,0.5 0/1:.:. 0/0:2.001:.",
        "A,T R2=0.5,0.6 GT 0/2 0/1 1/2 0/0",
        ". . GT 0/0 0/0 0/0 0/0",
        "A . GT ./. ./. ./. ./.",
    )
    found = opened(vcf=path)
    expected = [[1, np.nan, 2, 0], [0.9, 2, np.nan, 0.123], [0.2, 1.9, 1, np.nan], [0.3, 1.5, 1, 2]]
    np.testing.assert_allclose(found.dosages(ALL), expected, atol=1e-6)
    assert f"{path}: 1 SNP dropped: more than two alleles" in found.notes


def test_bcf_is_read_like_vcf(exported, plink1, tmp_path):
    source = cyvcf2.VCF(str(exported["vcf"]))
    writer = cyvcf2.Writer(str(tmp_path / "x.bcf"), source, "wb")
    for variant in source:
        writer.write_record(variant)
    writer.close()
    np.testing.assert_array_equal(opened(vcf=tmp_path / "x.bcf").packed(ALL), plink1.packed(ALL))


@pytest.mark.parametrize("declared", ["", DS])
def test_the_scratch_file_lasts_as_long_as_the_genotypes(tmp_path, declared):
    path = small_vcf(tmp_path, "A . GT 0/0 0/1 1/1 0/0", declared=declared)
    some = opened(vcf=path).select(slice(1))
    pickle.loads(pickle.dumps(some))
    gc.collect()
    assert some.dosages(ALL).tolist() == [[0, 1, 2, 0]]
    scratch = some.files[0].path
    del some
    gc.collect()
    assert not scratch.exists()


@pytest.mark.parametrize(
    ("people", "delimiter", "first"),
    [
        ("007 b c d", None, ("0", "007")),
        ("a_1_a_1 b_b c_c d_d", None, ("a_1", "a_1")),
        ("a_a b_b c_c d_d", "", ("0", "a_a")),
        ("f_a f_b f_c f_d", None, ("0", "f_a")),
        ("f_a f_b f_c f_d", "_", ("f", "a")),
    ],
)
def test_one_id_becomes_fid_and_iid(tmp_path, people, delimiter, first):
    path = small_vcf(tmp_path, "A . GT 0/0 0/1 1/1 0/0", people=people)
    assert opened(vcf=path, id_delim=delimiter).people.row(0) == first


def test_the_columns_of_a_psam_are_found_by_name(exported):
    write(
        exported["pfile"].with_suffix(".psam"),
        "",
        "#IID SEX FID",
        *(f"p{i} 1 f" for i in range(150)),
    )
    assert opened(pfile=exported["pfile"]).people.row(0) == ("f", "p0")


def test_multiallelic_variants_leave_a_pgen(tmp_path):
    with pgenlib.PgenWriter(bytes(tmp_path / "m.pgen"), 3, 2, False, allele_ct_limit=3) as file:
        file.append_alleles(np.array([0, 2, 1, 2, 0, 0], np.int32))
        file.append_alleles(np.array([0, 1, 1, 1, -9, -9], np.int32))
    write(tmp_path / "m.pvar", "", "1 s1 1 A,T G", "1 s2 2 A G")
    write(tmp_path / "m.fam", "", *(f"f {i} 0 0 0 -9" for i in "abc"))
    found = opened(pfile=tmp_path / "m")
    np.testing.assert_array_equal(found.dosages(ALL), [[1, 2, np.nan]])
    assert found.snps.select("id", "a1").rows() == [("s2", "A")]


def test_phased_multiallelic_and_unnamed_variants_in_a_bgen(tmp_path):
    with bgen.BgenWriter(tmp_path / "m.bgen", 3) as file:
        haplotypes = np.array([[1, 0, 1, 0], [0.2, 0.8, 0, 1], [0, 1, 1, 0]])
        file.add_variant("v1", ".", "1", 1, ["A", "G"], haplotypes, phased=True)
        file.add_variant("v2", "s2", "1", 2, ["A", "G", "T"], np.eye(6)[:3])
    with pytest.raises(InputError, match=r"does not name its people.*`sample`"):
        opened(bgen=tmp_path / "m.bgen")
    sample = write(tmp_path / "people", "", "ID missing", "0 0", "a 0", "0 0", "c 0")
    found = opened(bgen=tmp_path / "m", sample=sample)
    np.testing.assert_allclose(found.dosages(ALL), [[2, 0.2, 1]], atol=1e-6)
    assert found.snps["id"].to_list() == ["v1"]
    assert found.people.equals(pl.DataFrame({"fid": ["0"] * 3, "iid": ["a", "0", "c"]}))


# Bad input


@pytest.mark.parametrize(
    ("flag", "name"), [("pfile", "pgenlib"), ("bgen", "bgen"), ("vcf", "cyvcf2")]
)
def test_a_missing_library_gives_the_install_line(flag, name, exported, herit, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    error = herit("thin", f"--{flag}", exported[flag], status=2).stderr
    assert name in error and f"pip install {name}" in error


@FORMATS
@pytest.mark.parametrize("size", [0, 10, 30, 2500, -28, -3])
def test_a_truncated_file_exits_with_status_2(flag, size, exported, herit):
    exported[flag].write_bytes(exported[flag].read_bytes()[:size])
    error = herit("thin", f"--{flag}", exported[flag], status=2).stderr
    assert f"{exported[flag]}: it is truncated" in error


@FORMATS
def test_a_file_of_another_format_or_none(flag, exported, toy):
    shutil.copyfile(toy.with_suffix(".bim"), exported[flag])
    with pytest.raises(InputError, match="in another format"):
        opened(**{flag: exported[flag]})
    exported[flag].unlink()
    with pytest.raises(InputError, match="there is no such file"):
        opened(**{flag: exported[flag]})


@pytest.mark.parametrize(
    ("flag", "ending", "change", "message"),
    [
        ("pfile", ".pvar", lambda rows: rows[:-1], "120 variants and 150 people, but .* 119"),
        ("pfile", ".psam", lambda rows: rows[:-1], "psam 149"),
        ("pfile", ".pvar", lambda rows: [rows[0].replace("ALT", "B"), *rows[1:]], "lacks ALT"),
        ("bgen", ".sample", lambda rows: rows[:-1], "lists 149 people"),
        ("bgen", ".sample", lambda rows: rows[2:], "not a .sample file"),
        ("bgen", ".sample", lambda rows: rows[:2] + rows[:1:-1], "in another order"),
    ],
)
def test_companions_that_do_not_fit(flag, ending, change, message, exported):
    path = exported[flag].with_suffix(ending)
    path.write_text("\n".join(change(path.read_text().splitlines())))
    with pytest.raises(InputError, match=message):
        opened(**{flag: exported[flag]})


@pytest.mark.parametrize("size", [0, 5000])
def test_a_cut_index_is_named(imputed, tmp_path, size):
    shutil.copyfile(imputed["bgen"], tmp_path / "d.bgen")
    (tmp_path / "d.bgen.bgi").write_bytes(
        imputed["bgen"].with_suffix(".bgen.bgi").read_bytes()[:size]
    )
    with pytest.raises(InputError, match=r"d\.bgen\.bgi: this index is truncated"):
        opened(bgen=tmp_path / "d.bgen")


def test_haploid_dosages_add_up(tmp_path):
    row = "A . GT:HDS 0|1:0.25,0.5 1:0.75 1|1:. 0|1:0.25,."
    found = opened(vcf=small_vcf(tmp_path, row, declared=HDS))
    np.testing.assert_allclose(found.dosages(ALL), [[0.75, 1.5, 2, 1]])
    with pytest.raises(InputError, match="HDS, which the header does not declare"):
        opened(vcf=small_vcf(tmp_path, row))


def test_phred_scaled_gp_does_not_spoil_good_dosages(tmp_path):
    row = "A . GT:DS:GP 0/0:0.25:0,9,40 0/1:1:30,0,30 1/1:1.75:40,9,0 1/1:.:50,20,0"
    np.testing.assert_allclose(
        opened(vcf=small_vcf(tmp_path, row)).dosages(ALL), [[0.25, 1, 1.75, 2]]
    )


def test_a_vcf_may_come_through_a_pipe(exported, plink1):
    source, sink = os.pipe()
    os.write(sink, exported["vcf"].read_bytes())
    os.close(sink)
    np.testing.assert_array_equal(opened(vcf=f"/dev/fd/{source}").packed(ALL), plink1.packed(ALL))
    os.close(source)


@pytest.mark.parametrize("kept", [range(5), [0, 2, 4]])
def test_rows_of_one_rsid_in_an_mfi_file_are_told_apart(tmp_path, kept):
    sites = ["rs1 5 G A", "rs2 7 A AT", "rs2 7 AT A", "rs3 8 C T", "rs3 9 C T"]
    mfi = write(
        tmp_path / "mfi", "", *(f"v {site} 0.1 A 0.{at + 1}" for at, site in enumerate(sites))
    )
    rows = ("1 {1} {0} {2} {3} . . . GT 0/0 0/1 1/1".format(*sites[at].split()) for at in kept)
    path = write(tmp_path / "x.vcf", META, f"{SITE} FORMAT a b c", *rows)
    assert opened(vcf=path, info_file=mfi).snps["info"].to_list() == [(at + 1) / 10 for at in kept]


def test_samples_of_one_person_are_told_apart_by_sid(exported, tmp_path):
    people = ["p0 a", "p0 b", *(f"p{at} a" for at in range(2, 150))]
    write(exported["pfile"].with_suffix(".psam"), "", "#IID SID", *people)
    found = opened(pfile=exported["pfile"]).people
    assert found["iid"][:3].to_list() == ["p0::a", "p0::b", "p2"]
    for rows, left in (["p0"], 148), (["#IID SID", "p0 b"], 149):
        assert (
            opened(pfile=exported["pfile"], remove=write(tmp_path / "r", "", *rows)).n_people
            == left
        )
    genotypes, y = opened(pfile=exported["pfile"]), np.random.default_rng(0).normal(size=150)
    y[0] = np.nan
    rows = [f"{person} {value}" for person, value in zip(people, y, strict=True)][:0:-1]
    scan = gwas(genotypes, write(tmp_path / "y", "", "#IID SID y", *rows)).snps["y"]
    assert scan.equals(gwas(genotypes, {"y": y}).snps["y"])
    with pytest.raises(InputError, match="Add the SID column"):
        gwas(genotypes, write(tmp_path / "y", "", "#IID y", "p0 1", "p2 2"))


def test_the_index_of_another_bgen_is_refused(exported, imputed):
    shutil.copyfile(f"{imputed['bgen']}.bgi", f"{exported['bgen']}.bgi")
    with pytest.raises(InputError, match=r"\.bgi index belongs to another file"):
        opened(bgen=exported["bgen"])


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ("A . GT 0/0 0/1 1/1", {}, "variant 2 cannot be parsed"),
        ("A . DS 0 1 2 3", {}, "chr1:2 has a DS outside 0 to 2"),
        ("A . GP 0,30,255 0,9,9 0,9,9 0,9,9", {}, "not three probabilities"),
        ("A . GT 0/0/1 0/1/1 1/1/1 0/0/0", {}, "polyploid"),
        ("A . GT 0/0 0/1 1/1 0/0", {"id_delim": "_"}, "does not split every ID"),
    ],
)
def test_bad_vcf_rows(tmp_path, row, settings, message):
    with pytest.raises(InputError, match=message):
        opened(vcf=small_vcf(tmp_path, "A . GT 0/0 0/1 1/1 0/0", row), **settings)


@pytest.mark.parametrize(
    "line", ["\n", "\r\n", "\t\n", "# end\n", "chr2\n", "chr1\t5\n", "{whole}"]
)
def test_a_vcf_line_without_alleles_is_refused(tmp_path, line):
    path = small_vcf(tmp_path, "A . GT 0/0 0/1 1/1 0/0")
    whole = path.read_text()
    path.write_text(whole + line.format(whole=whole))
    with pytest.raises(InputError, match=r"variant 2 cannot be parsed.* no blank line"):
        opened(vcf=path)


def test_a_vcf_without_variants_or_people(tmp_path):
    with pytest.raises(InputError, match="no variants"):
        opened(vcf=small_vcf(tmp_path))
    with pytest.raises(InputError, match="no people"):
        opened(vcf=write(tmp_path / "sites.vcf", META, SITE, "1 1 s G A . . ."))
