"""One pass over LD for any number of models (Speed et al. 2020)."""

import hashlib
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add

import numpy as np
import polars as pl

from herit.data.arrays import Mask, Matrix, Vector
from herit.data.design import Factor, Family, product_key
from herit.data.genotypes import Genotypes
from herit.data.quintiles import MOST_ANNOTATIONS, Ranges, quintile_factors, quintile_ranges
from herit.data.tagging import (
    WITH_CANDIDATES,
    CategorySums,
    PartInMemory,
    TaggedChromosome,
    TaggingHeader,
    stored_keys,
)
from herit.data.window import Window
from herit.errors import InputError
from herit.ld.sums import r2_sums, r2_sums_by_chromosome
from herit.models.columns import ModelColumns
from herit.models.facts import SnpFacts
from herit.run import Run, spans

SNPS_PER_SUM, CELLS_PER_SUM = 8192, 2**21
FEWEST_PEOPLE_FOR_GLS, SEED_OF_HALVES = 100, 0
LEAST_REDUNDANCY = 1
REGRESSION = "\nregression"  # no fact or key has such a name


@dataclass(frozen=True)
class TaggingPlan:
    """All that the pass over LD needs, once the facts and the genome-wide cut points are known.

    `regression` marks the SNPs that get a `T`, and `h2_snps` those that h2 covers. With `gls`,
    each half of the people gets its own `T` too, and the instruments of that.
    """

    genotypes: Genotypes
    families: Sequence[Family]
    columns: ModelColumns
    regression: Mask
    window: Window
    h2_maf: float
    h2_snps: Mask
    gls: bool = False
    quintiles: Mapping[str, Ranges] = field(default_factory=dict)

    @classmethod
    def of(
        cls, facts: SnpFacts, families: Sequence[Family], regression: Mask, gls: bool = False
    ) -> "TaggingPlan":
        genotypes = facts.genotypes
        if gls and genotypes.n_people < FEWEST_PEOPLE_FOR_GLS:
            raise InputError(
                f"{genotypes.source}: it has {genotypes.n_people} people, too few to split in two "
                f"for generalised least squares. Give {FEWEST_PEOPLE_FOR_GLS} or more."
            )
        if not (h2_snps := genotypes.maf >= facts.h2_maf).any():
            raise InputError(
                f"{genotypes.source}: no SNP has a MAF of {facts.h2_maf:g} or more, so h2 would "
                "cover nothing. Lower `h2_maf`."
            )
        columns = facts.columns(design for family in families for design in family.designs)
        quintiles = _quintiles(families, columns, h2_snps)
        sets = [(own,) for fact in quintiles for own in quintile_factors(fact, quintiles[fact])]
        categories = {**columns.categories, **{product_key(own): own for own in sets}}
        columns, window = replace(columns, categories=categories), facts.window
        return cls(
            genotypes, families, columns, regression, window, facts.h2_maf, h2_snps, gls, quintiles
        )

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(self.columns.terms)

    def bytes_by_chromosome(self) -> list[int]:
        """The size of each chromosome's `T`."""
        runs = self.genotypes.chromosomes()
        columns = len(self.keys) * (5 if self.gls else 1)
        return [4 * columns * int(self.regression[run].sum()) for _, run in runs]

    def by_chromosome(self) -> Iterator[tuple[int, "TaggingPlan"]]:
        """The plan of each chromosome."""
        for chrom, snps in self.genotypes.chromosomes():
            genotypes, columns = self.genotypes.select(snps), self.columns.select(snps)
            own = replace(self, genotypes=genotypes, columns=columns)
            yield chrom, replace(own, regression=self.regression[snps], h2_snps=self.h2_snps[snps])

    def require_memory(self, run: Run, fewer_snps: str = "regression_snps") -> None:
        """Only one chromosome's `T` need be in memory. The parameter `fewer_snps` shrinks it."""
        run.require_memory(
            2 * max(self.bytes_by_chromosome()),
            f"Summing the LD of {self.regression.sum():,} SNPs for {len(self.keys):,} columns",
            f"Give fewer models or annotations, or fewer SNPs with `{fewer_snps}`.",
        )

    def tagged(self, run: Run, label: str) -> Iterator[list[pl.Series]]:
        """The pass over LD: for each chromosome, `T` of each key at the regression SNPs."""
        plans = {label: self}
        if run.on_cluster:  # whose workers are sent the columns of one chromosome at a time
            plans = {f"{label} chromosome {chrom}": own for chrom, own in self.by_chromosome()}
        for step, own in plans.items():
            rows, columns = np.flatnonzero(own.regression), own.columns.values
            for sums in r2_sums_by_chromosome(own.genotypes, own.window, columns, run, rows, step):
                yield list(map(pl.Series, sums))
                del sums  # or two chromosomes would be in memory

    def of_halves(self, run: Run) -> Iterator[Vector]:
        """On one chromosome, the further columns of `stored_keys`."""
        from herit.ld.instruments import instruments  # LAPACK is slow to load

        shuffled = np.random.default_rng(SEED_OF_HALVES).permutation(self.genotypes.n_people)
        for people in np.array_split(shuffled, 2):
            half, varies = self.genotypes.select_people(np.sort(people)).recounted(run)
            # A SNP that does not vary in this half tags only itself.
            tagged = np.ones((1 + len(self.keys), self.regression.sum()), np.float32)
            alone = np.flatnonzero(self.regression & ~varies)
            tagged[1:, ~varies[self.regression]] = self.columns.select(alone).values(slice(None))
            if len(rows := np.flatnonzero(self.regression[varies])):
                columns = self.columns.select(np.flatnonzero(varies)).values
                sums = r2_sums(half.select(varies), self.window, columns, run, rows)
                tagged[1:, slice(None) if not len(alone) else varies[self.regression]] = sums
            yield from tagged[1:]
            yield from instruments(half.select(self.regression), tagged, run)

    def completed(
        self, chrom: int, tagged: Sequence[pl.Series], run: Run, u: Vector | None = None
    ) -> TaggedChromosome:
        """One chromosome's `T`, with its SNPs' `u` and the sums of its columns."""
        genotypes = self.genotypes
        if u is None:
            u = redundancy(genotypes, self.window, [self.regression], run)[0]
        snps = genotypes.snps.select("id", "name", "chrom", "pos", "cm", "a1", "a2", "freq")
        snps = snps.with_columns(maf=pl.Series(genotypes.maf))
        snps = snps.filter(self.regression).with_columns(u=pl.Series(u))
        size = min(SNPS_PER_SUM, max(256, CELLS_PER_SUM // len(self.keys)))
        # They are added as they come: with 1,000 annotations, a block's sums take 16 MB.
        parts = run.spread(
            partial(_sums, self.columns, self.h2_snps), spans(genotypes.n_snps, size)
        )
        h2_sums, all_sums = reduce(lambda total, more: list(map(add, total, more)), parts)
        keys = stored_keys(self.keys, self.gls)
        halves = map(pl.Series, self.of_halves(run)) if self.gls else ()
        part = PartInMemory(dict(zip(keys, [*tagged, *halves], strict=True)))
        return TaggedChromosome(chrom, snps, part, h2_sums, all_sums)

    def chromosomes(self, run: Run, skip: Container[int] = ()) -> Iterator[TaggedChromosome]:
        """Tag one chromosome after another. `u` is `T` of a column of the regression SNPs."""
        self.require_memory(run)
        wanted = self.regression.copy()
        for chrom, snps in self.genotypes.chromosomes():
            wanted[snps] &= chrom not in skip
        facts = self.columns.facts.with_columns(pl.Series(REGRESSION, wanted))
        terms = {**self.columns.terms, REGRESSION: ((Factor(REGRESSION),), -1.0)}
        columns = replace(self.columns, facts=facts, terms=terms)
        plans = self.by_chromosome()
        for *tagged, u in replace(self, columns=columns, regression=wanted).tagged(run, "Tagging"):
            chrom, own = next(plans)
            if chrom not in skip:
                yield own.completed(chrom, tagged, run, np.maximum(u.to_numpy(), LEAST_REDUNDANCY))
            del tagged, u

    def header(self) -> TaggingHeader:
        return TaggingHeader(
            families={family.name: family for family in self.families},
            keys=self.keys,
            categories=tuple(self.columns.categories),
            window=self.window,
            h2_maf=self.h2_maf,
            panel=fingerprint(self.genotypes),
            gls=self.gls,
            quintiles=self.quintiles,
        )


def redundancy(
    genotypes: Genotypes, window: Window, sets: Sequence[Mask], run: Run
) -> list[Matrix]:
    """`u` for the SNPs of each set: the sum of r2 with the set's near SNPs, and at least 1."""
    union = np.logical_or.reduce(sets)
    if not np.any(union):
        return [np.zeros(0, np.float32) for _ in sets]
    member = np.array([chosen[union] for chosen in sets])
    sums = r2_sums(genotypes.select(union), window, partial(_indicators, member), run)
    return [
        np.maximum(row[chosen], LEAST_REDUNDANCY) for row, chosen in zip(sums, member, strict=True)
    ]


def fingerprint(genotypes: Genotypes) -> str:
    """A digest of the panel: its size, and each SNP's place and MAF."""
    digest = hashlib.sha256(f"{genotypes.n_people} {genotypes.n_snps}".encode())
    for values in (genotypes.snps["chrom"], genotypes.snps["pos"], np.rint(1e6 * genotypes.maf)):
        digest.update(np.asarray(values, "<i8").tobytes())
    return digest.hexdigest()


def _indicators(member: Mask, snps: slice) -> Matrix:
    return member[:, snps].astype(np.float32)


def _quintiles(
    families: Sequence[Family], columns: ModelColumns, h2_snps: Mask
) -> dict[str, Ranges]:
    """Those of the models' continuous columns, each by the values of its first factor."""
    designs = [own.designs[0] for own in families if not own.name.endswith(WITH_CANDIDATES)]
    facts = {c.factors[0].fact: None for own in designs for c in own.columns if c.category is None}
    if len(facts) > MOST_ANNOTATIONS:
        return {}
    return {fact: quintile_ranges(columns.facts[fact].to_numpy()[h2_snps]) for fact in facts}


def _sums(columns: ModelColumns, counts_for_h2: Mask, snps: slice) -> list[CategorySums]:
    """The sums over a block's heritability SNPs, and over all of it."""
    a, member = columns.select(snps).values_and_memberships()
    outside = np.flatnonzero(~counts_for_h2[snps])
    others = _by_category(a.take(outside, 1), member.take(outside, 1))
    member *= counts_for_h2[snps].astype(np.float32)
    h2 = _by_category(a, member)
    a -= (h2.totals[0] / max(h2.counts[0], 1)).astype(np.float32)[:, None]
    a *= member[0]
    return [replace(h2, scatter=np.vecdot(a, a).astype(float)), h2 + others]


def _by_category(a: Matrix, member: Matrix) -> CategorySums:
    return CategorySums(member.sum(1).astype(float), (member @ a.T).astype(float))
