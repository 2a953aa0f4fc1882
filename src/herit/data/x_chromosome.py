"""Calls on the X chromosome: males coded 0 or 2, and the checks of their sex."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from herit.data.arrays import Index, Mask, Matrix, Vector
from herit.data.genotype_files import CALLS_IN_CACHE, GenotypeFile
from herit.data.genotypes import Genotypes
from herit.data.people import FEMALE, MALE, UNKNOWN_SEX, pedigree_table, some_people
from herit.errors import InputError, counted
from herit.run import Run, spans

MOST_UNKNOWN, MOST_CONTRADICTED = 0.1, 0.01  # shares of the people
# Calls that take two alleles, as a share of those expected with two: under the first, there is
# one allele, and over the second there are two.
HAPLOID_BELOW, DIPLOID_ABOVE = 0.05, 0.3
FEWEST_EXPECTED = 20  # of such calls, to judge a person by
SNPS_SAMPLED = 500


@dataclass(frozen=True, eq=False)
class XCalls(GenotypeFile):
    """The `stored_calls`, with males as 0 to 2. `halved` ones are stored as 0 to 1."""

    stored_calls: GenotypeFile
    males: Mask
    halved: bool

    def dosages(self, rows: Index, people: Index | None) -> Matrix:
        values = self.stored_calls.dosages(rows, people)
        males = self.males if people is None else self.males[people]
        if self.halved:
            np.multiply(values, 2, out=values, where=males)
        values[males & (values > 2.05 if self.halved else values == 1)] = np.nan
        return np.minimum(values, 2, out=values)


def coded_by_sex(x: Genotypes, autosomal: Genotypes, run: Run) -> Genotypes:
    """X SNPs as they are stored, recoded. As in PLINK, a male's heterozygous call is missing.

    SNPs at which males have two alleles are pseudoautosomal, and are dropped.
    """
    sex = x.sex_and_founders["sex"].to_numpy()
    sex = np.where(sex == UNKNOWN_SEX, autosomal.sex_and_founders["sex"].to_numpy(), sex)
    if (unknown := sex == UNKNOWN_SEX).mean() > MOST_UNKNOWN:
        raise InputError(
            f"{x.source}: the X chromosome needs each person's sex, and {unknown.sum():,} of "
            f"{x.n_people:,} have none. Give 1 (male) or 2 (female) in column 5 of the .fam file, "
            "or as SEX in the .psam file, the .sample file or `people`. In a VCF file, males "
            "must be haploid on X, or convert it with plink2 --update-sex --make-pgen."
        )
    halved = _males_are_halved(_sample(x)[:, sex == MALE])
    diploid, found, expected = _diploid_calls(x, sex == MALE, halved, run)
    if diploid.mean() > 0.5:
        raise _contradiction(x, "males are heterozygous at most SNPs")
    # Inbred lines are homozygous on every chromosome.
    hets, chance = _signs_of_two_alleles(_sample(autosomal), halved=False)
    outbred = min(1.0, float(hets.sum() / chance.sum()))
    if_female = expected * (1 if halved else outbred)
    two, one = found > DIPLOID_ABOVE * expected, found < HAPLOID_BELOW * if_female
    clear = np.where(sex == MALE, expected, if_female) >= FEWEST_EXPECTED
    wrong = clear & np.where(sex == MALE, two, one) & ~unknown
    who = f"{counted(wrong.sum(), 'person', 'people')} ({some_people(x.people.filter(wrong))})"
    if wrong.mean() > MOST_CONTRADICTED:
        raise _contradiction(x, f"the heterozygosity of {who} is that of the other sex")
    sex = np.where(unknown, np.where(two, FEMALE, MALE), sex)

    n_stored = x.files[0].n_people
    of_all = np.zeros(n_stored, np.int8)
    of_all[slice(None) if x.kept_people is None else x.kept_people] = sex
    pedigree = pedigree_table(pl.DataFrame(), n_stored) if x.pedigree is None else x.pedigree
    files = tuple(
        XCalls(file, of_all == MALE, halved, n_people=n_stored, hard_calls=False)
        for file in x.files
    )
    notes = {
        f"{counted(diploid.sum(), 'SNP')} dropped: pseudoautosomal, as males have two alleles": (
            diploid.any()
        ),
        "males' calls run from 0 to 1, and are doubled": halved,
        f"{counted(found[sex == MALE].sum(), 'heterozygous call')} of males set to missing": (
            found[sex == MALE].any()
        ),
        f"for {counted(unknown.sum(), 'person', 'people')} of unknown sex, it is inferred from "
        "heterozygosity": unknown.any(),
        f"the heterozygosity of {who} is that of the other sex. Check them": wrong.any(),
    }
    x = replace(x, files=files, pedigree=pedigree.with_columns(sex=of_all), x_linked=True)
    return x.select(~diploid).noted(*(note for note, applies in notes.items() if applies))


def _contradiction(x: Genotypes, sign: str) -> InputError:
    return InputError(
        f"{x.source}: the genotypes contradict the sex that is given: {sign}. Check that 1 is male "
        "and 2 is female, and correct or `remove` those that plink2 --check-sex lists."
    )


def _sample(genotypes: Genotypes) -> Matrix:
    count = min(genotypes.n_snps, SNPS_SAMPLED, max(50, 16 * CALLS_IN_CACHE // genotypes.n_people))
    return genotypes.dosages(np.linspace(0, genotypes.n_snps - 1, count).astype(np.intp))


def _males_are_halved(calls: Matrix) -> bool:
    """Whether hardly any male's call is 2, as imputation servers write them."""
    return bool((calls > 1.5).sum() < HAPLOID_BELOW * (calls > 0.5).sum())


def _signs_of_two_alleles(calls: Matrix, halved: bool) -> tuple[Mask, Matrix]:
    """The calls that one allele cannot give, and the chance of each if there are two."""
    called = np.isfinite(calls)
    freq = (np.nansum(calls, 1) / np.maximum(2 * called.sum(1), 1))[:, None]
    if halved:
        return calls > 1.025, called * freq**2
    return calls == 1, called * (2 * freq * (1 - freq))


def _diploid_calls(x: Genotypes, males: Mask, halved: bool, run: Run) -> tuple[Mask, Index, Vector]:
    """The SNPs where males have two alleles. Over the rest, each one's signs: seen and expected."""
    diploid = np.zeros(x.n_snps, bool)

    def count(snps: slice) -> tuple[Index, Vector]:
        signs, chance = _signs_of_two_alleles(x.dosages(snps), halved)
        seen = signs[:, males].sum(1)
        diploid[snps] = seen > np.maximum(DIPLOID_ABOVE * chance[:, males].sum(1), 2)
        return signs[~diploid[snps]].sum(0), chance[~diploid[snps]].sum(0)

    found, expected = np.zeros(x.n_people, np.int64), np.zeros(x.n_people)
    pieces = spans(x.n_snps, max(1, 4 * CALLS_IN_CACHE // x.n_people))
    for seen, chance in run.map(count, pieces, "Checking sex"):
        found += seen
        expected += chance
    return diploid, found, expected
