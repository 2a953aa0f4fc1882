"""BGEN files, with their `.sample` files. The counted allele is the first."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from herit.data.arrays import Index, Mask, Matrix
from herit.data.chromosomes import HUMAN_AUTOSOMES
from herit.data.frames import as_frame
from herit.data.genotype_files import GenotypeFile, from_steps, to_steps
from herit.data.people import NO_FID, pedigree_table, people_table
from herit.data.snps import SNP_COLUMNS, snp_table
from herit.errors import InputError, counted, examples
from herit.io.bgen_blocks import bits, first_allele_dosages
from herit.io.fileset import Fileset, Handle, damage_reported, damaged, first_bytes, library
from herit.io.lists import read_ids, read_pedigree
from herit.io.table import open_table
from herit.run import spans
from herit.settings.common import InMemory, Source

MAGIC_AT, MAGICS = slice(16, 20), (b"bgen", bytes(4))
VARIANTS_PER_BATCH, FEWEST_BYTES_PER_VARIANT = 2**14, 16
STEPS_OF_8_BITS = 255 * 128  # as fine as 16 bits allow, in case later variants have more bits
FOREIGN_INDEX = "its .bgi index belongs to another file"
# The library holds the GIL, so more readers would only take memory.
_library_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class BgenFile(GenotypeFile):
    """The expected allele counts of a BGEN file.

    `places` has a row per variant: the offsets of its start, of its block of probabilities, and
    of its end. `usual` is false for BGEN 1.1, which only the library reads.
    """

    path: Path
    handle: Handle
    places: Index
    autosomal: Mask
    compression: str | None
    usual: bool
    compressed = True

    def dosages(self, rows: Index, people: Index | None) -> Matrix:
        values = None
        if self.usual and len(rows):
            blocks = _blocks(self.path, self.places[rows])
            values = first_allele_dosages(blocks, self.compression, self.n_people)
        if values is None:
            values = from_steps(to_steps(self._from_library(rows), self.steps), self.steps)
        return values if people is None else values.take(people, axis=1)

    def _from_library(self, rows: Index) -> Matrix:
        values = np.empty((len(rows), self.n_people), np.float32)
        with _library_lock, _damage_reported(self.path), self.handle.reader() as reader:
            for row, out in zip(rows.tolist(), values, strict=True):
                variant = reader[row]
                if variant.fileoffset != self.places[row, 0]:
                    raise ValueError(FOREIGN_INDEX)
                second = variant.alt_dosage
                if not self.autosomal[row]:  # a haploid call counts twice
                    second = second * np.where(variant.ploidy == 1, 2, 1)
                np.subtract(2, second, out=out)
        # Decoding in float32 leaves a certain call slightly off its whole number.
        whole = np.rint(values)
        np.copyto(values, whole, where=np.abs(values - whole) < 1e-6)
        return values


def _blocks(path: Path, places: Index) -> list[bytes]:
    with path.open("rb", buffering=0) as file:
        if (places[1:, 0] != places[:-1, 2]).any():
            return [os.pread(file.fileno(), end - at, at) for _, at, end in places.tolist()]
        first = places[0, 0]
        stretch = os.pread(file.fileno(), places[-1, 2] - first, first)
    return [stretch[at:end] for _, at, end in (places - first).tolist()]


def read_bgen(path: Path, sample: Source | None = None) -> Fileset:
    """People come from `sample`, else from a `.sample` file beside the file, else from the file."""
    if first_bytes(path, MAGIC_AT.stop)[MAGIC_AT] not in MAGICS:
        raise damaged(path, "it lacks the header of a BGEN file")
    if sample is None and path.with_suffix(".sample").exists():
        sample = path.with_suffix(".sample")
    with _damage_reported(path), _open(path) as reader:
        n_people, compression = reader.header.nsamples, reader.header.compression
        own = reader.samples if reader.header.has_sample_ids else None
        snps, places = _variants(path, reader)
        if len(reader) != len(places):
            raise ValueError(FOREIGN_INDEX)
        usual = reader.header.layout == 2
    handle = Handle(partial(_open, path.absolute()))
    autosomal = snps["chrom"].is_between(1, HUMAN_AUTOSOMES).to_numpy()
    steps = (
        STEPS_OF_8_BITS
        if usual and bits(_blocks(path, places[:1])[0], compression, n_people) == 8
        else 0
    )
    calls = BgenFile(
        path,
        handle,
        places,
        autosomal,
        compression,
        usual,
        n_people=n_people,
        hard_calls=False,
        steps=steps,
    )
    if sample is not None:
        people, pedigree = _read_sample(sample)
        _check_sample(sample, people, path, n_people, own)
        paths = (path, sample) if isinstance(sample, Path) else (path,)
        return Fileset(snps, people, calls, paths, pedigree=pedigree)
    if own is None:
        raise InputError(f"{path}: it does not name its people. Give their file with `sample`.")
    return Fileset(snps, people_table(own), calls, (path,), single_id=True)


@contextmanager
def _damage_reported(path: Path) -> Iterator[None]:
    import sqlite3

    try:
        with damage_reported(path):
            yield
    except sqlite3.Error as error:
        raise InputError(
            f"{path}.bgi: this index is truncated or damaged ({error}). "
            "Delete it, copy it again, or make it anew with bgenix -index."
        ) from None


def _open(path: Path) -> Any:
    return library("bgen", path).BgenReader(str(path.absolute()), delay_parsing=True)


def _variants(path: Path, reader: Any) -> tuple[pl.DataFrame, Index]:
    count, size = reader.header.nvariants, path.stat().st_size
    if not count:
        raise InputError(f"{path}: it has no variants. Check that this is the right file.")
    if count * FEWEST_BYTES_PER_VARIANT > size:
        raise damaged(path, f"its header counts {count:,} variants, too many for its size")
    schema = {name: SNP_COLUMNS[name] for name in ("chrom", "id", "pos", "a1", "a2")}
    places, batches = np.empty((count, 3), np.int64), []
    for batch in spans(count, VARIANTS_PER_BATCH):
        rows, offsets = [], []
        for variant in islice(reader, batch.stop - batch.start):
            rsid, varid = variant.rsid, variant.varid
            chrom, alleles = variant.chrom, variant.alleles
            name = rsid if rsid not in ("", ".") else varid or "."
            rows.append((chrom, name, variant.pos, ",".join(alleles[:-1]), alleles[-1]))
            # Before the block come these texts and their lengths, and 10 bytes of other numbers.
            start, texts = variant.fileoffset, "".join([rsid, varid, chrom, *alleles]).encode()
            block = start + len(texts) + 2 * 3 + 4 * len(alleles) + 10
            offsets.append((start, block, variant.next_variant_offset))
        places[batch] = offsets
        batches.append(pl.DataFrame(rows, schema, orient="row"))
    if (end := int(places[:, 2].max())) > size:
        raise damaged(path, "its last variant is cut short")
    if end < size:
        raise InputError(
            f"{path}: more data follows the {counted(count, 'variant')} that its header counts. "
            "Join BGEN files with cat-bgen, not with cat. If it is damaged, copy it again."
        )
    return snp_table(batches), places


def _read_sample(path: Source) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A header, a row of column types, and then the people: FID and IID, or one ID."""
    if isinstance(path, InMemory):
        people = people_table(path.value)
        return people, pedigree_table(as_frame(path.value, "`sample`"), people.height)
    table = open_table(path, lambda cells: cells[0].upper() in ("ID", "ID_1", "ID1", "FID", "IID"))
    if table.header is None or table.sample[0][0] != "0":
        raise InputError(
            f"{path}: this is not a .sample file, which starts with the two lines "
            "'ID_1 ID_2 missing' and '0 0 0'. Add them, or give another file."
        )
    second = table.find("ID_2", "ID2", "IID")
    people = read_ids(table, {"fid": 0, "iid": second or 0}).slice(1).drop("line")
    pedigree = read_pedigree(table, people.height + 1).slice(1)
    return people if second else people.with_columns(fid=pl.lit(NO_FID)), pedigree


def _check_sample(
    sample: Source, people: pl.DataFrame, path: Path, n_people: int, own: list[str] | None
) -> None:
    if people.height != n_people:
        raise InputError(
            f"{sample}: it lists {people.height:,} people, and {path} has {n_people:,}. "
            "Give the .sample file that came with it."
        )
    # The file's own IDs may be placeholders. But the same IDs in another order are a mistake.
    for spelling in (people["iid"], people["fid"] + "_" + people["iid"]):
        if own and (ids := spelling.to_list()) != own and set(ids) == set(own):
            raise InputError(
                f"{sample}: it has the people of {path} in another order ({examples(ids)}, not "
                f"{examples(own)}). Give the .sample file that came with it."
            )
