"""Chromosomes with names give what the same genome gives with numbers."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import herit

TOY = Path(__file__).parents[1] / "data" / "input" / "toy"
WHEAT = ["1A", "1B", "1D", "2A", "2B", "2D", "10A", "10B"]
PHENO = f"{TOY}.pheno"


def genome(names):
    snps = pl.DataFrame({"CHR": names, "BP": 5, "A1": "A", "A2": "G", "SNP": "."})
    return herit.Genotypes.from_array(np.tile([[0], [1], [2]], len(names)), snps)


def names_of(genotypes):
    return [str(chrom) for chrom, _ in genotypes.chromosomes()]


@pytest.fixture(scope="module")
def wheat(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("wheat") / "w"
    rows = [line.split(None, 1) for line in Path(f"{TOY}.bim").read_text().splitlines(True)]
    Path(f"{prefix}.bim").write_text("".join(f"{WHEAT[int(c) - 1]}\t{rest}" for c, rest in rows))
    for ending in (".bed", ".fam"):
        shutil.copy(f"{TOY}{ending}", f"{prefix}{ending}")
    return prefix


@pytest.mark.parametrize(
    "names",
    [
        WHEAT,
        ["I", "IV", "V", "IX", "X", "XI"],
        ["NC_037328.1", "NC_037329.1"],
        ["scaffold_2", "scaffold_10"],
        ["1", "3", "2A", "2B"],
    ],
)
def test_names_are_kept_in_order(names):
    assert names_of(genome([*names[::-1], "MT", "chrUn"])) == names


def test_human_contigs_are_dropped():
    others = ["X", "chrY", "PAR1", "chr1_KI270706v1_random", "GL000192.1", "HLA-A*01:01", "chrEBV"]
    assert names_of(genome(["22", *others])) == ["22"]
    assert genome([*map(str, range(1, 23)), "anything"]).n_snps == 22


def test_chr_and_regions(wheat):
    some = herit.read_genotypes(wheat, chr=["1B,chr2A"], exclude_region=["1B:1-999999999"])
    assert names_of(some) == ["2A"]
    with pytest.raises(herit.InputError, match="no chromosome 9A"):
        herit.read_genotypes(wheat, chr=["9A"])


def test_a_file_per_chromosome(wheat, tmp_path):
    bim, bed = Path(f"{wheat}.bim").read_text().splitlines(True), Path(f"{wheat}.bed").read_bytes()
    for chrom, run in herit.read_genotypes(wheat, chr=WHEAT[:2]).chromosomes():
        (tmp_path / f"chr{chrom}.bim").write_text("".join(bim[run]))
        calls = bed[3 + 151 * run.start : 3 + 151 * run.stop]
        (tmp_path / f"chr{chrom}.bed").write_bytes(bed[:3] + calls)
        shutil.copy(f"{TOY}.fam", tmp_path / f"chr{chrom}.fam")
    for pattern in ("chr@", "@", "/chr@"):
        assert names_of(herit.read_genotypes(f"{tmp_path}/{pattern}")) == WHEAT[:2]


def test_a_stored_tagging_knows_its_names(wheat, tmp_path):
    herit.tagging(herit.read_genotypes(wheat, chr=WHEAT[:2]), "gcta", out=tmp_path / "t")
    code = f"import herit; print(herit.open_tagging({str(tmp_path / 't.tagging')!r}).chromosomes)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "1A,1B"


def test_gwas_to_sumher_shows_names_and_fits_as_with_numbers(wheat, tmp_path):
    fits = []
    for name, prefix in (("named", wheat), ("numbered", TOY)):
        herit.gwas(prefix, PHENO, out=tmp_path / name)
        path = tmp_path / f"{name}.trait1.gwas"
        fits.append(herit.sumher(path, herit.read_genotypes(prefix), "gcta").fits[0])
    table = pl.read_csv(tmp_path / "named.trait1.gwas", separator="\t")
    assert table["CHR"].unique(maintain_order=True).to_list() == WHEAT
    assert [fit.chromosomes for fit in fits] == [",".join(WHEAT), "1-8"]
    assert fits[0].h2 == pytest.approx(fits[1].h2)


@pytest.mark.parametrize(("other", "kept"), [("7", 600), ("7A", 1200)])
def test_only_humans_have_an_mhc(other, kept):
    toy = herit.read_genotypes(TOY, chr=[6, 7])
    name = pl.when(chrom=6).then(pl.lit("6")).otherwise(pl.lit(other))
    snps = toy.snps.select("id", "cm", "a1", "a2", CHR=name, BP=25_000_000 + pl.col("index"))
    panel = herit.Genotypes.from_array(toy.dosages(slice(None)).T, snps)
    assert herit.tagging(panel, "gcta").tagging.snps.height == kept


def test_scaffolds_that_share_a_hash_stay_apart(tmp_path, monkeypatch):
    names = ["NODE_41907_length_32533", "NODE_61061_length_63059"]
    toy = herit.read_genotypes(TOY, chr=[1, 2])
    name = pl.col("chrom").replace_strict([1, 2], names)
    snps = toy.snps.select("id", "cm", "a1", "a2", CHR=name, BP="pos")
    panel = herit.Genotypes.from_array(toy.dosages(slice(None)).T, snps)
    assert names_of(panel) == names
    assert np.diff([chrom for chrom, _ in panel.chromosomes()]) == [1]
    herit.tagging(panel, "gcta", out=tmp_path / "t")

    # A later process meets the second name first.
    monkeypatch.setattr("herit.data.chromosomes._names", {})
    ((second, _),) = genome(names[1:]).chromosomes()
    opened = herit.open_tagging(tmp_path / "t.tagging").snps.filter(chrom=int(second))
    assert opened["id"].to_list() == snps.filter(CHR=names[1])["id"].to_list()
