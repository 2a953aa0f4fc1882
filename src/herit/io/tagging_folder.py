"""The tagging folder. docs/results.md describes the format.

Users keep these folders, so a change to what is written needs a new `FORMAT_VERSION`, and every
earlier version must still open.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from herit.data.chromosomes import NAMED, ChromosomeCode, named_chromosome, some_chromosomes
from herit.data.design import Column, Design, Family
from herit.data.quintiles import Ranges
from herit.data.tagging import CategorySums, TaggedChromosome, Tagging, TaggingHeader, stored_keys
from herit.data.window import Window
from herit.errors import InputError
from herit.io import checksums
from herit.io.transaction import atomic, reading
from herit.run import SERIAL, Run
from herit.version import VERSION

FORMAT_VERSION = 3
SUFFIX = ".tagging"
MANIFEST = "manifest.json"
SNP_COLUMNS = ("id", "name", "chrom", "pos", "cm", "a1", "a2", "freq", "maf", "u")
SUM_COLUMNS = ("snps", "category", "count")
DAMAGE_CURE = "Copy the folder again, whole, or make it anew with `herit.tagging`."


@dataclass(frozen=True)
class StoredPart:
    """A Parquet file, left on disk. Each column is checked as it is read, except in format 1."""

    path: Path
    checksums: Mapping[str, int] | None

    def columns(self, names: Sequence[str]) -> pl.DataFrame:
        with _undamaged(self.path):
            frame = pl.read_parquet(
                self.path, columns=list(names), glob=False, hive_partitioning=False
            ).rechunk()
            for column in frame if self.checksums is not None else ():
                if checksums.of_column(column) != (self.checksums or {})[column.name]:
                    raise _changed(self.path)
        return frame

    def read(self, keys: Sequence[str]) -> Sequence[pl.Series]:
        frame = self.columns(list(dict.fromkeys(keys)))
        return [frame[key] for key in keys]


def write_tagging(
    folder: Path,
    header: TaggingHeader,
    chromosomes: Iterable[TaggedChromosome],
    saved: Path | None = None,
    written: dict[int, pl.DataFrame] | None = None,
) -> Path:
    """Write each chromosome as it arrives. The folder gets its name once it is whole.

    With `saved`, chromosomes gather in that folder, where they outlast a run that is stopped.
    `written` gains each one's `snps`, so that `read_tagging` need not read them back.
    """
    check_replaceable(folder)
    with atomic(folder) as draft:
        (gathered := saved or draft).mkdir(exist_ok=True)
        for each in chromosomes:
            _write_chromosome(gathered, header, each)
            if written is not None:
                written[each.chrom] = each.snps.select(SNP_COLUMNS)
            del each  # or two chromosomes would be in memory while the next is computed
        receipts = {c: json.loads(path.read_bytes()) for c, path in _receipts(gathered).items()}
        manifest = {
            "format": FORMAT_VERSION,
            "herit": VERSION,
            "panel": header.panel,
            "window": header.window and asdict(header.window),
            "h2_maf": header.h2_maf,
            "regression_snps": {chrom: each["snps"] for chrom, each in receipts.items()},
            "settings": header.settings,
            "notes": header.notes,
            "keys": header.keys,
            "gls": header.gls,
            "categories": header.categories,
            "quintiles": header.quintiles,
            "models": [_family_entry(family) for family in header.families.values()],
            "checksums": {chrom: each["checksums"] for chrom, each in receipts.items()},
        }
        if names := [str(ChromosomeCode(chrom)) for chrom in receipts if chrom >= NAMED]:
            manifest["chromosome_names"] = names
        (gathered / MANIFEST).write_text(checksums.sealed(manifest))
        for path in _receipts(gathered).values():
            path.unlink()
        gathered.rename(draft)
    return folder


def finished_chromosomes(folder: Path, header: TaggingHeader, notes: list[str]) -> list[int]:
    """The chromosomes that a stopped run left whole and unchanged. Damaged ones get a note."""
    whole = []
    for chrom, path in _receipts(folder).items():
        try:
            with _undamaged(path):
                if not checksums.is_intact(receipt := json.loads(path.read_bytes())):
                    raise _changed(path)
            parts = _parts(folder, chrom, header, receipt["checksums"])
            for part in parts:
                part.columns(list(part.checksums or ()))
            whole.append(chrom)
        except InputError:
            notes.append(
                f"{folder}: the saved chromosome {ChromosomeCode(chrom)} is damaged, so is redone"
            )
    return whole


def record_exports(folder: Path, files: Mapping[str, Path]) -> None:
    """Add to the manifest the checksums of files, by their endings, that were made from it."""
    sums = {ending: checksums.of_file(path) for ending, path in files.items()}
    with atomic(folder / MANIFEST) as draft:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        draft.write_text(checksums.sealed(manifest | {"exports": sums}))


def recorded_exports(folder: Path) -> dict[str, int]:
    """What `record_exports` added to the tagging that is now in `folder`, if there is one."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return dict(json.loads((folder / MANIFEST).read_bytes())["exports"])
    return {}


def check_replaceable(folder: Path) -> None:
    """Refuse to replace anything but a tagging folder and what belongs in one."""
    if not folder.exists():
        return
    if not folder.is_dir() or any(
        path.name != MANIFEST and not path.match("chr*.parquet") for path in folder.iterdir()
    ):
        raise InputError(
            f"{folder} exists and holds more than a herit tagging, so it is not replaced. "
            "Move it, or choose another `out`."
        )


def read_tagging(
    folder: Path,
    chromosomes: Sequence[int] = (),
    run: Run = SERIAL,
    written: Mapping[int, pl.DataFrame] | None = None,
) -> Tagging:
    """Open a tagging folder, or some of its chromosomes. `T` stays on disk until it is needed."""
    reading(folder, folder / MANIFEST)
    with _undamaged(folder / MANIFEST):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT_VERSION:
            raise InputError(
                f"{folder}: herit {manifest['herit']} wrote it in format {manifest['format']}, "
                f"and this is herit {VERSION}, which reads up to {FORMAT_VERSION}. Upgrade herit."
            )
        checked = manifest["format"] != 1 or "checksums" in manifest
        if checked and not checksums.is_intact(manifest):
            raise _changed(folder / MANIFEST)
        header = TaggingHeader(
            families={entry["name"]: _family(entry) for entry in manifest["models"]},
            keys=tuple(manifest["keys"]),
            categories=tuple(manifest["categories"]),
            window=manifest["window"] and Window(**manifest["window"]),
            h2_maf=manifest["h2_maf"],
            panel=manifest["panel"],
            settings=manifest["settings"],
            notes=tuple(manifest["notes"]),
            gls=manifest.get("gls", False),
            quintiles=msgspec.convert(manifest.get("quintiles", {}), dict[str, Ranges]),
        )
        counts = {int(chrom): count for chrom, count in manifest["regression_snps"].items()}
        # The names are in the order of their stored codes, which may not be this process's.
        codes = [chrom for chrom in sorted(counts) if chrom < NAMED]
        codes += [int(named_chromosome(name)) for name in manifest.get("chromosome_names", ())]
        stored = dict(zip(codes, sorted(counts), strict=True))
    if absent := [chrom for chrom in chromosomes if chrom not in stored]:
        raise InputError(f"{folder}: it has no chromosome {some_chromosomes(absent)}. Check `chr`.")
    sums = manifest.get("checksums", {})

    def read(chrom: int) -> TaggedChromosome:
        code, snps = stored[chrom], (written or {}).get(chrom)
        own = _read_chromosome(folder, header, code, counts[code], sums.get(str(code)), snps)
        column = pl.lit(int(chrom), own.snps["chrom"].dtype)
        return replace(own, chrom=chrom, snps=own.snps.with_columns(chrom=column))

    return Tagging.joined(str(folder), header, run.map(read, sorted(chromosomes or stored)))


def _receipts(folder: Path) -> dict[int, Path]:
    """While a tagging is made, each chromosome's count and checksums are its last file."""
    return dict(sorted((int(path.stem[3:]), path) for path in folder.glob("chr*.json")))


def _parts(
    folder: Path, chrom: int, header: TaggingHeader, sums: Sequence[str] | None
) -> list[StoredPart]:
    """A chromosome's two files. `sums` has for each the checksums of its columns, in order."""
    paths = _paths(folder.absolute(), chrom)
    if sums is None:
        return [StoredPart(path, None) for path in paths]
    names = [*SNP_COLUMNS, *stored_keys(header.keys, header.gls)], [*SUM_COLUMNS, *header.keys]
    return [
        StoredPart(path, dict(zip(columns, map(int, own.split()), strict=True)))
        for path, columns, own in zip(paths, names, sums, strict=True)
    ]


def _paths(folder: Path, chrom: int) -> tuple[Path, Path]:
    return folder / f"chr{chrom:d}.parquet", folder / f"chr{chrom:d}.sums.parquet"


def _write_chromosome(folder: Path, header: TaggingHeader, each: TaggedChromosome) -> None:
    keys = stored_keys(header.keys, header.gls)
    tagged = pl.DataFrame(dict(zip(keys, each.part.read(keys), strict=True)))
    sums = pl.concat(
        pl.DataFrame({"category": header.categories, "count": sums.counts})
        .select(pl.lit(scope).alias("snps"), pl.all())
        .hstack(pl.DataFrame(sums.totals, header.keys, orient="row"))
        for scope, sums in (("h2", each.h2_sums), ("all", each.all_sums))
    )
    if (scatter := each.h2_sums.scatter) is not None:
        row = ["scatter", header.categories[0], each.h2_sums.counts[0], *scatter]
        sums = sums.vstack(pl.DataFrame([row], sums.schema, orient="row"))
    frames = each.snps.select(SNP_COLUMNS).hstack(tagged), sums
    for path, frame in zip(_paths(folder, each.chrom), frames, strict=True):
        # Sums of r2 hardly compress, and reading them is most of a fit's time.
        with atomic(path) as draft, draft.open("wb") as file:
            try:
                frame.write_parquet(file, compression="uncompressed", statistics=False)
            except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
                raise OSError(str(error).rpartition(": ")[2]) from None
    columns = [" ".join(str(checksums.of_column(column)) for column in frame) for frame in frames]
    with atomic(folder / f"chr{each.chrom:d}.json") as draft:
        draft.write_text(checksums.sealed({"snps": each.snps.height, "checksums": columns}))


def _read_chromosome(
    folder: Path,
    header: TaggingHeader,
    chrom: int,
    count: int,
    own: Sequence[str] | None,
    snps: pl.DataFrame | None,
) -> TaggedChromosome:
    part, of_sums = _parts(folder, chrom, header, own)
    if snps is None:
        snps = part.columns([name for name in SNP_COLUMNS if own or name != "freq"])
    if not own:  # format 1
        snps = snps.with_columns(freq=pl.lit(None, pl.Float64)).select(SNP_COLUMNS)
    frame, scatter = of_sums.columns([*SUM_COLUMNS, *header.keys]), None
    sums = frame.drop("snps", "category").to_numpy()
    if "scatter" in frame["snps"]:  # from format 3
        sums, scatter = sums[:-1], sums[-1, 1:]
    if (
        snps.height != count
        or (snps["chrom"] != chrom).any()
        or len(sums) != 2 * len(header.categories)
    ):
        raise InputError(f"{part.path}: it does not belong with {MANIFEST}. {DAMAGE_CURE}")
    h2_sums, all_sums = (CategorySums(half[:, 0], half[:, 1:]) for half in np.split(sums, 2))
    return TaggedChromosome(chrom, snps, part, replace(h2_sums, scatter=scatter), all_sums)


def _changed(path: Path) -> InputError:
    return InputError(
        f"{path}: this part of the tagging has changed since it was written, as its checksum "
        f"shows. {DAMAGE_CURE}"
    )


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    of_libraries = pl.exceptions.PolarsError, pl.exceptions.PanicException, msgspec.MsgspecError
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, AttributeError, *of_libraries):
        problem = "damaged or cut short" if path.exists() else "missing"
        raise InputError(f"{path}: this part of the tagging is {problem}. {DAMAGE_CURE}") from None


def _family_entry(family: Family) -> dict[str, Any]:
    variants = family.variants()
    return {
        "name": family.name,
        "fits_alpha": family.fits_alpha,
        "alphas": sorted({design.alpha for design in family.designs}),
        "variants": [
            {"name": name, "columns": [asdict(column) for column in designs[0].columns]}
            for name, designs in variants.items()
        ],
    }


def _family(entry: dict[str, Any]) -> Family:
    designs = [
        Design(columns, alpha, variant["name"])
        for variant in entry["variants"]
        for columns in [msgspec.convert(variant["columns"], tuple[Column, ...])]
        for alpha in entry["alphas"]
    ]
    return Family(entry["name"], tuple(designs), entry["fits_alpha"])
