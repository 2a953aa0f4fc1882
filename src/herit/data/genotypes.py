"""Genotypes, in memory or on disk in any format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from herit.data.allele_counts import count_alleles, minor_frequency
from herit.data.arrays import Bytes, Index, Mask, Matrix, Vector
from herit.data.chromosomes import ROMAN_NINE, ChromosomeCode, X
from herit.data.decoded import decoded_files, room_for_dosages
from herit.data.frames import as_frame
from herit.data.genotype_files import GenotypeFile, common_steps, copied_calls, dosage_matrix
from herit.data.people import MALE, numbered_people, pedigree_table, people_table, refuse_repeats
from herit.data.snps import LOW_INFO, SnpFilter, snps_of_frame, unique_names
from herit.errors import InputError, counted
from herit.run import Run, spans
from herit.settings.common import GenotypeInput

CALLS_AT_ONCE, FEWEST_SNPS_AT_ONCE = 2**22, 64


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes:
    """The people and SNPs that passed the filters. The calls of files stay on disk.

    They come from `Genotypes.from_array`, `herit.read_genotypes` or `herit.simulate_genotypes`.

    Attributes
    ----------
    snps : polars.DataFrame
        The SNPs that are kept, sorted by chromosome and position: the columns of `listed`, with
        `freq` (of `a1`) and `missing` (the count of missing calls).
    people : polars.DataFrame
        `fid` and `iid`, as text. Where the source has no FID, everyone's is 0.
    listed : polars.DataFrame
        Every variant of the source, kept or not, in its order: `chrom`, `id`, `name` (the ID, made
        unique), `pos`, `cm`, `a1`, `a2`, `info` (null where there is none), `file`, `row` (in that
        file), `index` (in `listed`) and `sex_chrom`. A chromosome with a name has a code in
        `chrom`, which `chromosomes()` gives in a form that prints as the name.
    notes : tuple of str
        What was dropped, and why.

    Examples
    --------
    >>> geno.n_people, geno.n_snps
    (300, 2000)
    >>> geno.dosages(slice(0, 10)).shape
    (10, 300)
    """

    source: str
    snps: pl.DataFrame
    people: pl.DataFrame
    listed: pl.DataFrame
    files: tuple[GenotypeFile, ...]
    kept_people: Index | None = None
    paths: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    pedigree: pl.DataFrame | None = None  # `sex` and `founder` of everyone in the files
    filters: tuple[GenotypeInput, ...] = ()  # those applied so far, which X must pass too
    x_linked: bool = False  # males have one allele, and their calls are 0 or 2
    codes: tuple[ChromosomeCode, ...] = ()  # of `listed`, so that a pickle keeps their names

    @classmethod
    def from_array(
        cls, dosages: Any, snps: Any = None, people: Any = None, *, autosomes: int | None = None
    ) -> "Genotypes":
        """Genotypes from a matrix of allele counts, which is copied.

        As with a file, SNPs are sorted by position, and those that are monomorphic or not on an
        autosome are dropped. `herit.read_genotypes` applies further filters.

        Parameters
        ----------
        dosages : array, people x SNPs
            Counts of A1 from 0 to 2, and NaN where missing. Whole counts take two bits each.
        snps : data frame, optional
            A row per SNP: CHR, SNP, BP, A1, A2, and optionally CM and INFO. Without it, the SNPs
            have no positions, which serves only the methods that need no LD window.
        people : list or data frame, optional
            IIDs, or the columns FID and IID. Default: person1, person2 and so on. The X chromosome
            needs a column SEX (1 or M, 2 or F). PAT and MAT tell `hwe` who is a founder.
        autosomes : int, optional
            Their number, for species other than humans.

        Examples
        --------
        >>> snps = pl.DataFrame({"CHR": 1, "SNP": ["a", "b"], "BP": [9, 5], "A1": "A", "A2": "G"})
        >>> made = herit.Genotypes.from_array([[0, 1], [2, np.nan], [1, 0]], snps)
        >>> made.snps.select("id", "freq", "missing").rows()
        [('b', 0.25, 1), ('a', 0.5, 0)]
        """
        values = dosage_matrix(dosages)
        n, m = values.shape
        if snps is None:
            name = pl.format("snp{}", pl.int_range(1, m + 1))
            snps = pl.select(SNP=name, CHR=1, BP=0, A1=pl.lit("."), A2=pl.lit("."))
        table = snps_of_frame(snps)
        ids = numbered_people(n) if people is None else people_table(people)
        if (ids.height, table.height) != (n, m):
            raise InputError(
                f"`dosages` has {n:,} rows and {m:,} columns, for {ids.height:,} `people` and "
                f"{table.height:,} `snps`. Give a row per person and a column per SNP."
            )
        refuse_repeats("`people`", ids)
        whole = cls.unfiltered("<genotypes>", [table], ids, [copied_calls(values)])
        if people is not None:
            whole = replace(whole, pedigree=pedigree_table(as_frame(people, "`people`"), n))
        return whole.filtered(GenotypeInput(autosomes=autosomes), Run())

    @classmethod
    def unfiltered(
        cls,
        source: str,
        tables: list[pl.DataFrame],
        people: pl.DataFrame,
        files: Sequence[GenotypeFile],
    ) -> "Genotypes":
        """Every variant of some files, not yet counted. `tables`, one for each file, is emptied."""
        pieces = pl.concat(
            tables.pop(0).with_columns(file=pl.lit(at, pl.UInt16)).with_row_index("row")
            for at in range(len(files))
        )
        # One column at a time, so that a table of ten million SNPs is never held twice.
        columns = {name: pieces.drop_in_place(name).rechunk() for name in pieces.columns}
        listed = pl.DataFrame(columns).with_row_index("index")
        if int(ROMAN_NINE) in listed["chrom"]:
            tenth = pl.when(sex_chrom="X").then(int(X)).otherwise("chrom")
            listed = listed.with_columns(chrom=tenth.cast(pl.Int32))
        listed = listed.with_columns(unique_names(listed))
        codes = tuple(map(ChromosomeCode, listed["chrom"].unique()))
        return cls(source, listed, people, listed, tuple(files), codes=codes)

    def filtered(
        self,
        settings: GenotypeInput,
        run: Run,
        by_lists: Callable[[SnpFilter], None] | None = None,
        keep_dosages: bool = True,
    ) -> "Genotypes":
        """Apply the filters on SNPs, counting alleles. `by_lists` applies any before that.

        With `keep_dosages`, those that are slow to decode stay in memory if they fit.
        """
        kept = np.zeros(self.listed.height, bool)
        kept[self.snps["index"].to_numpy()] = True
        chosen = SnpFilter(self.source, self.listed, settings, kept)
        chosen.keep_biallelic_autosomal()
        if by_lists:
            by_lists(chosen)
        if (least := settings.min_info) is not None:
            chosen.keep((self.listed["info"] >= least).fill_null(True), LOW_INFO)
        order, places = chosen.genome_order(), self.listed.select("file", "row")
        read = replace(self, snps=places if order is None else places[order])
        decoded = (
            room_for_dosages(self.files, read.n_snps, self.n_people, run) if keep_dosages else None
        )
        counts = count_alleles(read, self._haploid, run, "Counting alleles", decoded)
        snps = chosen.by_counts(order, counts, self.n_people)
        files = self.files
        if decoded is not None:
            files = decoded_files(files, decoded, read.snps, self.listed, self.kept_people)
        if counts.whole.all():
            files = tuple(replace(file, hard_calls=True) for file in files)
        done = replace(self, snps=snps, files=files, filters=(*self.filters, settings))
        return done.noted(*chosen.notes)

    def noted(self, *notes: str) -> "Genotypes":
        """The genotypes with further notes."""
        return replace(self, notes=(*self.notes, *(f"{self.source}: {note}" for note in notes)))

    def __repr__(self) -> str:
        people = counted(self.n_people, "person", "people")
        return f"Genotypes({self.source}: {people}, {counted(self.n_snps, 'SNP')})"

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_people, self.n_snps

    @property
    def n_snps(self) -> int:
        return self.snps.height

    @property
    def n_people(self) -> int:
        return self.people.height

    @property
    def hard_calls(self) -> bool:
        return all(file.hard_calls for file in self.files)

    @property
    def sex_and_founders(self) -> pl.DataFrame:
        """`sex` (1 male, 2 female, 0 unknown) and `founder`, a row for each of `people`."""
        if self.pedigree is None:
            return pedigree_table(pl.DataFrame(), self.n_people)
        return self.pedigree if self.kept_people is None else self.pedigree[self.kept_people]

    @property
    def males(self) -> Mask:
        return self.sex_and_founders["sex"].to_numpy() == MALE

    @property
    def _haploid(self) -> Index | None:
        return np.flatnonzero(self.males) if self.x_linked else None

    @property
    def freq(self) -> Vector:
        return self.snps["freq"].to_numpy()

    @property
    def maf(self) -> Vector:
        return minor_frequency(self.freq)

    def packed(self, snps: slice | Index) -> Bytes:
        """Two-bit calls of some SNPs. Unless `hard_calls`, uncertain ones are missing."""
        return self._gather(snps, lambda file, rows: file.packed(rows, self.kept_people))

    def dosages(self, snps: slice | Index) -> Matrix:
        """Counts of allele 1 as float32, SNPs by people, NaN where missing."""
        return self._gather(snps, lambda file, rows: file.dosages(rows, self.kept_people))

    @property
    def steps_per_allele(self) -> int:
        """Each dosage is a whole number of so many steps to an allele. It is 0 if none will do."""
        return common_steps(self.files)

    def in_steps(self, snps: slice | Index) -> NDArray[Any]:
        """`dosages` as uint16 counts of `steps_per_allele`, `MISSING_STEPS` where missing."""
        return self._gather(snps, lambda file, rows: file.in_steps(rows, self.kept_people))

    def centred(self, snps: slice | Index) -> Matrix:
        """`g - 2f` as float32, SNPs by people. A missing call takes the mean, so it is 0."""
        values = self.dosages(snps)
        values -= 2 * self.freq[snps, None].astype(np.float32)
        if self.snps["missing"].to_numpy()[snps].any():
            values[np.isnan(values)] = 0
        return values

    def _gather(
        self, snps: slice | Index, read: Callable[[GenotypeFile, Index], NDArray[Any]]
    ) -> NDArray[Any]:
        file, row = (self.snps[name].to_numpy()[snps] for name in ("file", "row"))
        if not len(row):
            return read(self.files[0], row)
        # A file decodes all its people, into far more bytes than the result may have.
        size = max(FEWEST_SNPS_AT_ONCE, CALLS_AT_ONCE // self.files[0].n_people)
        pieces = [piece for run in runs(file) for piece in spans(run, size)]
        parts = (read(self.files[file[piece.start]], row[piece]) for piece in pieces)
        first = next(parts)
        if len(pieces) == 1:
            return first
        whole = np.empty((len(row), first.shape[1]), first.dtype)
        for piece, part in zip(pieces, chain([first], parts), strict=True):
            whole[piece] = part
        return whole

    def select(self, snps: Mask | slice) -> "Genotypes":
        """Some of the SNPs."""
        chosen = self.snps[snps] if isinstance(snps, slice) else self.snps.filter(snps)
        return replace(self, snps=chosen.rechunk())

    def portable(self) -> "Genotypes":
        """Only what reading the calls needs, for a worker. Of the people, that is their count."""
        snps = self.snps.select("chrom", "file", "row", "freq", "missing")
        nameless = pl.select(pl.repeat(None, self.n_people))
        return replace(self, snps=snps, people=nameless, listed=pl.DataFrame(), filters=())

    def select_people(self, people: Index) -> "Genotypes":
        """Some of the people, in the order given. `freq` and `missing` stay those of all."""
        kept = people if self.kept_people is None else self.kept_people[people]
        return replace(self, people=self.people[people], kept_people=kept)

    def recounted(self, run: Run) -> tuple["Genotypes", Mask]:
        """The same with `freq` and `missing` of these people, and the SNPs that vary in them."""
        counts = count_alleles(self, self._haploid, run)
        snps = self.snps.with_columns(freq=counts.freq, missing=counts.missing)
        return replace(self, snps=snps), counts.varies

    def chromosomes(self) -> Iterator[tuple[int, slice]]:
        """Each chromosome, with its stretch of `snps`."""
        chrom = self.snps["chrom"].to_numpy()
        return ((ChromosomeCode(chrom[run.start]), run) for run in runs(chrom))


def runs(values: NDArray[Any]) -> list[slice]:
    """The stretches over which `values` stays the same."""
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()]
    return list(map(slice, starts, [*starts[1:], len(values)])) if len(values) else []
