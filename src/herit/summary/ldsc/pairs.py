"""The SNPs that two traits share, with their signs aligned."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from herit.core.arrays import Index, Mask, Vector
from herit.core.errors import InputError, counted
from herit.core.sumstats import SumStats
from herit.summary.matching.alleles import align
from herit.summary.matching.pairing import match_snps
from herit.summary.regression import FEWEST_SNPS, Regression, regression_of


@dataclass(frozen=True)
class SignedTrait:
    """A trait's statistics at the rows of `regression`, with the alleles that their signs are for.

    `alleles` has each distinct `a1` and `a2` once, and `coded` is each SNP's row in it. It is
    `None` where the file has no alleles.
    """

    source: str
    regression: Regression
    z: Vector
    alleles: pl.DataFrame | None
    coded: Index

    @classmethod
    def of(cls, gwas: SumStats, reference: pl.DataFrame, source: str) -> "SignedTrait":
        if not gwas.signed:
            raise InputError(
                f"{gwas.source}: it gives no direction of effect, which a genetic correlation "
                "needs. Give a file with signed effects or Z scores."
            )
        matched = match_snps(gwas, reference, source)
        kept = matched.alignable
        found = regression_of(gwas, matched, {})
        found = found.select(kept, "strand-ambiguous or unknown alleles, so no sign for rg")
        if not gwas.snps["a1"].count():
            return cls(gwas.source, found, matched.z[kept], None, np.zeros(0, np.uint32))
        # Matching has turned the signs to the reference's alleles, if it has any.
        turned = "a1" in reference and reference["a1"].count()
        snps, rows = (reference, matched.rows) if turned else (gwas.snps, matched.gwas_rows)
        if not snps["a2"].count():
            raise InputError(
                f"{gwas.source}: it gives only the effect allele, so its strand cannot be checked. "
                "Add the other allele, or name its column with --a2-col."
            )
        own = snps.select("a1", "a2")[rows[kept]]
        _, first, coded = np.unique(own.hash_rows(), return_index=True, return_inverse=True)
        return cls(gwas.source, found, matched.z[kept], own[first], coded.astype(np.uint32))


@dataclass(frozen=True)
class Pair:
    """Two traits at the `rows` of the reference where both can be fitted."""

    rows: Index
    z: tuple[Vector, ...]
    n: tuple[Vector, ...]
    notes: tuple[str, ...] = ()

    def select(self, kept: Mask, reason: str) -> "Pair":
        if kept.all():
            return self
        note = f"{counted((~kept).sum(), 'SNP')} not fitted: {reason}"
        z, n = (tuple(values[kept] for values in both) for both in (self.z, self.n))
        return Pair(self.rows[kept], z, n, (*self.notes, note))


def check_alleles(traits: list[SignedTrait]) -> list[str]:
    """Either every file has alleles or, with a note, none."""
    without = [trait.source for trait in traits if trait.alleles is None]
    if len(without) == len(traits):
        return ["No GWAS file has alleles, so their effects are taken as already aligned"]
    if without:
        other = next(trait.source for trait in traits if trait.alleles is not None)
        raise InputError(
            f"{without[0]}: it has no alleles and {other} has, so their signs cannot be aligned. "
            "Add the effect allele and the other allele, as A1 and A2."
        )
    return []


def shared_snps(first: SignedTrait, second: SignedTrait, chisq_max: float | None) -> Pair:
    """The SNPs that both traits have, with the same alleles."""
    left, right = first.regression, second.regression
    place = np.full(max(left.rows[-1], right.rows[-1]) + 1, -1)
    place[right.rows] = np.arange(len(right.rows))
    one = np.flatnonzero(place[left.rows] >= 0)
    two = place[left.rows[one]]
    pair = Pair(left.rows[one], (first.z[one], second.z[two]), (left.n[one], right.n[two]))
    if alone := len(left.rows) + len(right.rows) - 2 * len(one):
        note = f"{counted(alone, 'SNP')} not fitted: in only one of the two files"
        pair = replace(pair, notes=(note,))
    if first.alleles is not None and second.alleles is not None and len(one):
        found = align(second.alleles, second.coded[two], first.alleles, first.coded[one])
        if 2 * found.certain.sum() < len(one):
            raise InputError(
                f"{first.source} and {second.source} have different alleles at "
                f"{(~found.certain).sum():,} of the {len(one):,} SNPs that they share. Check their "
                "columns of alleles."
            )
        pair = replace(pair, z=(pair.z[0], pair.z[1] * found.sign))
        pair = pair.select(found.certain, "the two files' alleles differ")
    if chisq_max is not None:
        # LDSC caps the product, not each statistic.
        small = np.abs(pair.z[0] * pair.z[1]) < chisq_max
        pair = pair.select(small, f"|z1 z2| of {chisq_max:g} or more (--chisq-max)")
    if len(pair.rows) < FEWEST_SNPS:
        raise InputError(
            f"{first.source} and {second.source} share {counted(len(pair.rows), 'SNP')} that can "
            "be fitted, which is too few. Check that both hold a whole GWAS."
        )
    return pair
