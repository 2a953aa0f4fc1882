"""The SNPs that two traits share, with their signs aligned."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from herit.core.arrays import Index, Mask, Vector
from herit.core.errors import InputError, counted
from herit.core.sumstats import SumStats
from herit.summary.matching import Matched
from herit.summary.regression import FEWEST_SNPS, Regression, regression_of

COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}


@dataclass(frozen=True)
class SignedTrait:
    """A trait's statistics at the rows of `regression`, with signs that any other trait shares.

    `variant` is the same number for the same two alleles, in either order and on either strand.
    It is `None` where the file has no alleles.
    """

    source: str
    regression: Regression
    z: Vector
    variant: NDArray[np.uint64] | None

    @classmethod
    def of(cls, gwas: SumStats, matched: Matched) -> "SignedTrait":
        if not gwas.signed:
            raise InputError(
                f"{gwas.source}: it gives no direction of effect, which a genetic correlation "
                "needs. Give a file with signed effects or Z scores."
            )
        whole = regression_of(gwas, matched, {})
        snps = gwas.snps.select("a1", "a2", "z")[matched.gwas_rows]
        if snps["a1"].null_count() == snps.height:
            return cls(gwas.source, whole, snps["z"].to_numpy(), None)
        if snps["a2"].null_count() == snps.height:
            raise InputError(
                f"{gwas.source}: it gives only the effect allele, so its strand cannot be checked. "
                "Add the other allele, or name its column with --a2-col."
            )
        variant, sign = _canonical(snps)
        kept = (sign != 0) & matched.alignable
        found = whole.select(kept, "strand-ambiguous or unknown alleles, so no sign for rg")
        return cls(gwas.source, found, (sign * snps["z"].to_numpy())[kept], variant[kept])


def _canonical(snps: pl.DataFrame) -> tuple[NDArray[np.uint64], Index]:
    """Each pair of alleles as one number, and the sign of `a1` in it: 0 where none can be told."""
    a1, a2 = pl.col("a1"), pl.col("a2")
    # A SNP has a T on one strand only, unless it is A/T or C/G. It is read on the other.
    turn = (a1.str.len_bytes() + a2.str.len_bytes() == 2) & ((a1 == "T") | (a2 == "T"))
    distinct = snps.select("a1", "a2").unique()
    first, second = (pl.when(turn).then(a.replace(COMPLEMENT)).otherwise(a) for a in (a1, a2))
    ambiguous = (a1 + a2).is_in([one + other for one, other in COMPLEMENT.items()]) | (a1 == a2)
    ordered = pl.when(first < second).then(first + "/" + second).otherwise(second + "/" + first)
    sign = pl.when(ambiguous.fill_null(True)).then(0).when(first < second).then(1).otherwise(-1)
    coded = distinct.with_columns(variant=ordered.hash(), sign=sign.cast(pl.Int8))
    found = snps.join(coded, ["a1", "a2"], "left", nulls_equal=True, maintain_order="left")
    return found["variant"].to_numpy(), found["sign"].to_numpy()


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
    without = [trait.source for trait in traits if trait.variant is None]
    if len(without) == len(traits):
        return ["No GWAS file has alleles, so their effects are taken as already aligned"]
    if without:
        other = next(trait.source for trait in traits if trait.variant is not None)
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
    if first.variant is not None and second.variant is not None:
        same = first.variant[one] == second.variant[two]
        if 2 * same.sum() < len(same):
            raise InputError(
                f"{first.source} and {second.source} have different alleles at {(~same).sum():,} "
                f"of the {len(same):,} SNPs that they share. Check their columns of alleles."
            )
        pair = pair.select(same, "the two files' alleles differ")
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
