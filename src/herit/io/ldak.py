"""LDAK's `.tagging` files.

A row per regression SNP has nine fixed columns and then `T`. Below them, a line per column of `a`
gives its sum over the heritability SNPs of each column's category, which is where that column is
not 0. A last line counts the SNPs.

`ldak --merge-tagging` puts the columns of several files side by side, and keeps neither their names
nor their alphas. Its sums are 0 between the columns of two files.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from xopen import xopen

from herit.data.align import is_ascending
from herit.data.arrays import Mask, Matrix, Vector
from herit.data.collinear import without_rounding
from herit.data.design import Column, Design, Factor, Family, product_key
from herit.data.tagging import CategorySums, PartInMemory, Tagging
from herit.data.window import Window
from herit.errors import InputError, counted
from herit.io.table import Field, open_table
from herit.io.transaction import atomic
from herit.run import spans
from herit.settings.common import Location

FIXED = (
    "Predictor", "A1", "A2", "Neighbours", "Tagging", "Weight", "MAF", "Categories",
    "Exp_Heritability",
)  # fmt: skip
FIELDS = {
    "id": Field(0, required=True),
    "a1": Field(1),
    "a2": Field(2),
    "u": Field(4, "number", required=True),
    "weight": Field(5, "number"),
    "maf": Field(6, "number"),
    "expected": Field(8, "number"),
}
SUMS_LINE = "The relative contribution of"
COUNTS_LINE = re.compile(r"There are \d+ reference (\d+) regression (\d+) heritability predictors")
ROWS_PER_WRITE = 2**16
FEWEST_ALPHAS = 3
# A column's tagging at one alpha correlates with that at the next by more than this.
SAME_COLUMN = 0.95


@dataclass
class _Footer:
    """Gathers the lines below the table as the reader passes them."""

    text: str = ""

    def cut(self, lines: str) -> str:
        start = 0 if self.text else lines.find(SUMS_LINE)
        if start < 0:
            return lines
        self.text += lines[start:]
        return lines[:start]


def read_ldak_tagging(path: Location, powerfile: Location | None = None) -> Tagging:
    """A tagging with one model, which is named after the file.

    A merged file may hold that model at several alphas, which `powerfile` lists.
    """
    table = open_table(path, lambda cells: [cell.lower() for cell in cells[:1]] == ["predictor"])
    header = table.header or ()
    names = header[len(FIXED) :]
    if not names or header[4].lower() != "tagging":
        raise InputError(
            f"{path}: it is neither a herit tagging folder nor a tagging file of LDAK 5 or later, "
            f"whose header starts with {' '.join(FIXED)}. Check the path."
        )
    tagged = {str(k): Field(len(FIXED) + k, "number", required=True) for k in range(len(names))}
    footer = _Footer()
    batches = table.batches(FIELDS | tagged, footer.cut)
    rows = pl.concat((b.cast(dict.fromkeys(tagged, pl.Float32)) for b in batches), rechunk=False)
    sums, counts, n_h2_snps = _parse_footer(path, footer.text, len(names), rows.height)
    if header[6].upper() != "MAF":  # it is a variance, or a filler
        rows = rows.with_columns(maf=pl.lit(None, pl.Float64))
    merged, width = f"{SUMS_LINE} Category" in footer.text, len(names)
    powers = [] if powerfile is None else _read_powers(powerfile)
    size = _division_size(rows, sums, counts, len(powers)) if merged else width
    if powers and size * len(powers) != width:
        raise InputError(
            f"{powerfile}: it lists {len(powers)} alphas, and {path} is not one model merged at "
            "that many. Give the list that goes with the tagging, or drop `powerfile`."
        )
    has_base = size == 1 or f"{SUMS_LINE} the Base" in footer.text
    has_base |= size < width and counts[size - 1] == n_h2_snps
    base = size - 1 if has_base else None
    columns = _columns(names[:size], base, sums, counts < n_h2_snps)
    if merged and size == width > 1:  # it lacks one model's sums over another's categories
        columns = [replace(column, category=None) for column in columns]
    order = sorted(range(size), key=lambda k: k != base)
    sets = [k for k in order if columns[k].category]
    model = re.sub(r"(\.tagging)?(\.gz)?$", "", Path(path).name).lower()
    designs = _designs([columns[k] for k in order], width // size, powers or [_alpha(rows)])
    starts, values = range(0, width, size), dict[str, pl.Series]()
    for start, design in zip(starts, designs, strict=True):
        own = without_rounding(pl.DataFrame([rows.drop_in_place(str(start + k)) for k in order]))
        for key, name in zip(design.keys, own.columns, strict=True):
            values[key] = own.drop_in_place(name).rechunk()
    snps, window = _snps(rows)
    if window and not is_ascending(snps, "chrom", "pos"):
        sorting = snps.select(pl.arg_sort_by("chrom", "pos", maintain_order=True)).to_series()
        snps, values = snps[sorting], {key: v[sorting] for key, v in values.items()}
    blocks = [sums[start : start + size, start : start + size] for start in starts]
    totals = np.hstack([np.vstack([np.diag(own), own.T[sets]])[:, order] for own in blocks])
    notes = []
    if size < width and not powers:
        notes.append(
            f"{path}: it holds one model at {len(designs)} alphas, and does not say which. The "
            "division of highest logl is reported. To estimate alpha, list them in `powerfile`"
        )
    elif merged and size == width:
        notes.append(f"{path}: its merged models are fitted together, as one hybrid")
    if powers:
        model = model.removesuffix("+alpha") + "+alpha"
        designs.sort(key=lambda design: design.alpha)
    return Tagging(
        families={model: Family(model, tuple(designs), fits_alpha=bool(powers))},
        keys=tuple(values),
        categories=(product_key(()), *(product_key(columns[k].factors) for k in sets)),
        window=window,
        h2_maf=None,
        notes=tuple(notes),
        source=str(path),
        snps=snps,
        parts=((snps.height, PartInMemory(values)),),
        h2_sums=CategorySums(np.r_[n_h2_snps, counts[sets]], totals),
        all_sums=None,
    )


def _read_powers(path: Location) -> list[float]:
    table = open_table(path)
    powers = table.read({"alpha": Field(0, "number", required=True)})["alpha"].round(6)
    if table.width > 1 or len(powers) < FEWEST_ALPHAS or powers.is_duplicated().any():
        raise InputError(
            f"{path}: `powerfile` takes {FEWEST_ALPHAS} or more different alphas, one a line, in "
            "the order in which their taggings were merged."
        )
    return powers.to_list()


def _division_size(rows: pl.DataFrame, sums: Matrix, counts: Vector, n_alphas: int) -> int:
    """The columns of a merged file that belong to one alpha, or all if its models differ otherwise.

    At each alpha, the categories are the same. Where `n_alphas` does not vouch for it, the last
    column must also resemble itself at the next alpha.
    """
    width, sample = len(counts), rows.gather_every(max(1, rows.height // 10_000))

    def alike(k: int, other: int) -> bool:
        first, second = (sample[str(at)].to_numpy().astype(float) for at in (k, other))
        return bool(first @ second >= SAME_COLUMN * np.sqrt((first @ first) * (second @ second)))

    for size in range(1, width // 2 + 1):
        division = np.arange(width) // size
        if width % size or sums[division[:, None] != division].any():
            continue
        if (counts.reshape(-1, size) != counts[:size]).any():
            continue
        if size * n_alphas == width:
            return size
        if not n_alphas and all(alike(k, k + size) for k in range(size - 1, width - 1, size)):
            return size
    return width


def _designs(columns: Sequence[Column], divisions: int, alphas: Sequence[float]) -> list[Design]:
    """A design for each division. Those whose alphas are not known are variants of the model."""
    if len(alphas) == divisions:
        return [Design(tuple(columns), alpha) for alpha in alphas]
    names = [f"division {at + 1}" for at in range(divisions)]
    return [
        Design(tuple(replace(c, factors=(*c.factors, Factor(name))) for c in columns), np.nan, name)
        for name in names
    ]


def _parse_footer(path: Location, text: str, width: int, height: int) -> tuple[Matrix, Vector, int]:
    """The sum of each column (row) over each category, their sizes, and the heritability SNPs."""
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    last = COUNTS_LINE.match(lines[-1]) if lines else None
    try:
        cells = [line.split(" category ")[-1].split() for line in lines[:-1]]
        numbers = np.array([*cells, lines[-1][last.end() :].split()] if last else [], float)
    except ValueError:
        numbers = np.zeros(0)
    if not last or numbers.shape != (width + 1, width) or not np.isfinite(numbers).all():
        raise InputError(
            f"{path}: the {width + 1} lines of sums that end an LDAK tagging are missing or "
            "damaged, so the file may be cut short. Copy or download it again."
        )
    if int(last[1]) != height:
        raise InputError(
            f"{path}: its last line counts {int(last[1]):,} regression SNPs, and it has "
            f"{height:,}. Use the file as LDAK wrote it."
        )
    return numbers[:-1], numbers[-1], int(last[2])


def _columns(names: tuple[str, ...], base: int | None, sums: Matrix, some: Mask) -> list[Column]:
    """A 0/1 annotation sums over its own SNPs to what the base does. `some` SNPs are not all."""
    found = []
    for k, name in enumerate(names):
        factors = (Factor(f"ldak:{k + 1}"),)
        binary = some[k] if base is None else np.isclose(sums[k, k], sums[base, k], 1e-6, 2e-4)
        found.append(Column(name, factors, () if k == base else factors if binary else None))
    return found


def _alpha(rows: pl.DataFrame) -> float:
    """The file does not state alpha, but its `Exp_Heritability` is `w [2f(1-f)]^(1+alpha)`."""
    usable = rows.select("weight", "maf", "expected").head(10_000)
    usable = usable.filter(pl.min_horizontal(pl.all()) > 0.01).drop_nulls()
    weight, maf, expected = usable.to_numpy().T
    powers = np.log(expected / weight) / np.log(2 * maf * (1 - maf))
    if not len(powers) or np.ptp(np.quantile(powers, [0.25, 0.75])) > 0.01:
        return float("nan")
    return round(float(np.median(powers)) - 1, 2)


def _snps(rows: pl.DataFrame) -> tuple[pl.DataFrame, Window | None]:
    """The SNPs. They have positions only where IDs are `chr:pos`, as in the published files."""
    place = rows["id"].str.extract_groups(r"^(?:chr)?(\d{1,3})[:_](\d{1,10})(?:[:_]|$)")
    chrom, pos = place.struct.unnest()
    placed = not chrom.null_count()
    snps = rows.select(
        "id",
        name="id",
        chrom=pl.lit(chrom if placed else None).cast(pl.Int32),
        pos=pl.lit(pos if placed else None).cast(pl.Int64),
        cm=pl.lit(None, pl.Float64),
        a1=pl.col("a1").str.to_uppercase(),
        a2=pl.col("a2").str.to_uppercase(),
        freq=pl.lit(None, pl.Float64),  # the file does not tell which allele is the minor one
        maf="maf",
        u=pl.col("u").clip(lower_bound=1).cast(pl.Float32),
    )
    return snps.rechunk(), Window(1000, "kb") if placed else None


def write_ldak_tagging(path: Location, tagging: Tagging, design: Design) -> Path:
    """One design of a tagging, for `ldak --sum-hers` and `--sum-cors`.

    A tagging does not keep what those ignore, so `Neighbours`, `Weight` and `Categories` are 1.
    Indels get no row, and still count in the other rows and in the sums.
    """
    columns = sorted(design.columns, key=lambda column: column.category == ())  # the base is last
    keys = [column.key(design.alpha) for column in columns]
    rows = np.flatnonzero(_has_short_alleles(tagging.snps))
    footer = _footer(tagging, columns, keys, len(rows))
    if tagging.snps["a1"].null_count() or "nan" in footer:
        raise InputError(
            f"{tagging.source}: LDAK's layout needs alleles and the overlaps of annotations, which "
            "this reference lacks. Make the tagging from genotypes."
        )
    labels = ["_".join(column.name.split()) for column in columns]
    if columns[-1].category == ():
        labels[-1] = "Base"
    maf, one = pl.col("maf"), pl.lit(1)
    q = ((2 * maf * (1 - maf)) ** (1 + design.alpha)).fill_nan(1)
    fixed = (pl.col("name"), pl.col("a1"), pl.col("a2"), one, pl.col("u"), one, maf, one, q)
    snps = (
        tagging.snps[rows]
        .select(**dict(zip(FIXED, fixed, strict=True)))
        .cast({pl.Float64: pl.Float32})
    )
    with atomic(Path(path)) as draft, xopen(draft, "wb", threads=0) as file:
        file.write(" ".join([*FIXED, *labels]).encode() + b"\n")
        tagged = tagging.load(keys, rows)
        for span in spans(snps.height, ROWS_PER_WRITE):
            block = snps[span].hstack(pl.DataFrame(list(tagged[:, span])))
            text = block.write_csv(separator=" ", include_header=False, quote_style="never")
            file.write(text.encode())
        file.write(footer.encode())
    return Path(path)


def _has_short_alleles(snps: pl.DataFrame) -> Mask:
    """LDAK reads one character of an allele here, and skips longer ones in summary statistics."""
    short = pl.all_horizontal(pl.col("a1", "a2").str.len_bytes() == 1)
    return snps.select(short.fill_null(False)).to_series().to_numpy()


def export_notes(tagging: Tagging) -> list[str]:
    """What LDAK's files leave out of a tagging."""
    indels = int((~_has_short_alleles(tagging.snps)).sum())
    note = f"LDAK reads alleles of one letter only, so its files lack {counted(indels, 'indel')}"
    return [note] if indels else []


def _footer(tagging: Tagging, columns: list[Column], keys: list[str], height: int) -> str:
    # A continuous annotation's category is taken to be all SNPs.
    sets = [tagging.categories.index(product_key(column.category or ())) for column in columns]
    sums = tagging.h2_sums.totals[np.ix_(sets, [tagging.keys.index(key) for key in keys])].T
    kind = "Annotation" if columns[-1].category == () else "Partition"
    titles = [f"{kind} {k + 1}" for k in range(len(columns))]
    if kind == "Annotation":
        titles[-1] = "the Base"
    lines = [
        f"{SUMS_LINE} {title} to each category " + " ".join(f"{value:.10g}" for value in row)
        for title, row in zip(titles, sums, strict=True)
    ]
    counts, panel = tagging.h2_sums.counts, (tagging.all_sums or tagging.h2_sums).counts[0]
    lines.append(
        f"There are {panel:.0f} reference {height} regression {counts[0]:.0f} "
        "heritability predictors " + " ".join(f"{count:.0f}" for count in counts[sets])
    )
    return "\n".join(lines) + "\n"
