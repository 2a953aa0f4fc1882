"""What tells one SNP from another: its ID, its position and its alleles."""

import polars as pl

from herit.data.align import KEY_HEADERS
from herit.data.chromosomes import chromosome_numbers
from herit.errors import InputError
from herit.io.gwas.cells import without_missing
from herit.io.table import Field, open_table
from herit.settings.common import Source

DTYPES = {"id": pl.String, "chrom": pl.Int32, "pos": pl.Int64, "a1": pl.String, "a2": pl.String}
# 1:123, chr1:123:A:G, 1_123_A_G_b38, 1-123-A-G and 1:123_A/G_name.
POSITIONAL = (
    r"(?i)^(?:chr)?(?<chrom>\d{1,2}|X|Y|XY|MT?)[:_-](?<pos>\d{1,12})"
    r"(?:[:_-](?<ref>[ACGT]+|[IDR])[:_/-](?<alt>[ACGT]+|[IDR]))?(?:[:_-]|$)"
)
# The columns of a list of SNPs without a header, by their number.
BY_WIDTH = {
    1: {"id": 0},
    3: {"id": 0, "a1": 1, "a2": 2},
    6: {"chrom": 0, "id": 1, "pos": 3, "a1": 4, "a2": 5},
}


def mostly_positional(ids: pl.Series) -> bool:
    """Whether most IDs spell out a position."""
    return 2 * ids.str.contains(POSITIONAL).sum() > ids.count()


def parse_positional(ids: pl.Series) -> pl.DataFrame:
    """The `chrom`, `pos`, `ref` and `alt` that IDs spell out, null where they do not."""
    parts = ids.str.extract_groups(POSITIONAL).struct.unnest()
    return parts.with_columns(
        chromosome_numbers(parts["chrom"]),
        pl.col("pos").cast(pl.Int64),
        pl.col("ref", "alt").str.to_uppercase(),
    )


def identify(batch: pl.DataFrame, alleles_in_variant: bool = False) -> pl.DataFrame:
    """`id`, `chrom`, `pos`, `a1` and `a2`, from a batch whose columns are named by role."""
    found = {role: batch[role] for role in batch.columns if role in (*DTYPES, "variant", "a2_else")}
    for role in found.keys() & {"id", "variant"}:
        found[role] = without_missing(found[role])
    if "chrom" in found and found["chrom"].dtype == pl.String:
        found["chrom"] = chromosome_numbers(without_missing(found["chrom"]))
    if "id" in found and "," in _joined(found["id"]):
        found["id"] = found["id"].str.replace(r"^(rs\d+),.*", "$1")  # FinnGen lists all rsIDs
    if "variant" in found:
        found["id"] = found["id"].fill_null(found["variant"])
        if alleles_in_variant or not found.keys() >= {"chrom", "pos"}:
            parts = parse_positional(found["variant"])
            found = {"chrom": parts["chrom"], "pos": parts["pos"]} | found
            if alleles_in_variant:
                found = {"a1": parts["alt"], "a2": parts["ref"], "a2_else": parts["alt"]} | found
    if "a1" in found:
        found |= _alleles(found)
    return with_every_key(pl.DataFrame(found))


def with_every_key(snps: pl.DataFrame) -> pl.DataFrame:
    """Just `id`, `chrom`, `pos`, `a1` and `a2`, null where `snps` lacks them."""
    given, unknown = snps.to_dict(), pl.Series([None]).new_from_index(0, snps.height)
    return pl.DataFrame(
        {name: given.get(name, unknown).cast(kind, strict=False) for name, kind in DTYPES.items()}
    )


def read_snp_list(path: Source) -> pl.DataFrame:
    """What `identify` gives, from LDSC's `w_hm3.snplist`, a `.bim` file, or bare IDs."""
    table = open_table(path, lambda cells: any(cell.upper() in KEY_HEADERS["id"] for cell in cells))
    if not (columns := table.find_each(KEY_HEADERS) or BY_WIDTH.get(table.width, {})):
        raise InputError(f"{path}: it has no SNP column. Give it the header SNP A1 A2.")
    fields = {
        role: Field(at, "number" if role == "pos" else "text") for role, at in columns.items()
    }
    return identify(table.read(fields))


def _alleles(found: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Alleles in upper case, unless the case is all that tells them apart, as in `d` and `D`."""
    a1, a2 = found["a1"], found.get("a2", found["a1"].clear(len(found["a1"])))
    if "a2_else" in found:
        a2 = a2.zip_with(a2.ne_missing(a1), found["a2_else"])
    if not (_joined(a1) + _joined(a2)).encode().translate(None, b"ACGT"):
        return {"a1": a1, "a2": a2}
    a1, a2 = without_missing(a1), without_missing(a2)
    upper1, upper2 = a1.str.to_uppercase(), a2.str.to_uppercase()
    alike = (upper1 == upper2).fill_null(False)
    return {"a1": a1.zip_with(alike, upper1), "a2": a2.zip_with(alike, upper2)}


def _joined(cells: pl.Series) -> str:
    """One text is searched in a fraction of the time of many."""
    return cells.str.join("").item()
