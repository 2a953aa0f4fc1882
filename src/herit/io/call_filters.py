"""PLINK 2's `--mind`, `--geno` and `--hwe`. Like it, they look at hard calls."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from herit.data import packed
from herit.data.allele_counts import CALLS_PER_TASK
from herit.data.arrays import Index, Mask
from herit.data.chromosomes import parse_chromosomes
from herit.data.genotypes import Genotypes
from herit.data.snps import SnpFilter, on_sex_chromosome
from herit.errors import InputError, counted
from herit.run import Run, spans
from herit.settings.common import GenotypeInput

AT_EQUALITY = 1 + 2.0**-44  # a share that equals the limit passes, however it is rounded


def people_called(
    genotypes: Genotypes, settings: GenotypeInput, run: Run, by_lists: Callable[[SnpFilter], None]
) -> Genotypes:
    """Apply `mind`, over the SNPs of any chromosome that `chr` and the lists leave.

    Y counts for males only. Genotypes that were filtered before count the SNPs that they kept.
    """
    listed = genotypes.listed
    kept = np.ones(listed.height, bool)
    if any(_has_dropped_snps(earlier) for earlier in genotypes.filters):
        kept = np.isin(listed["index"], genotypes.snps["index"])
    chosen = SnpFilter(genotypes.source, listed, settings, kept)
    if wanted := parse_chromosomes(settings.chr):
        chosen.keep(listed["chrom"].is_in(wanted), "not in `chr`")
    by_lists(chosen)
    readable = np.array([file.calls_multiallelic for file in genotypes.files])[listed["file"]]
    kept &= readable | ~listed["a1"].str.contains(",", literal=True).to_numpy()
    on_y = on_sex_chromosome(listed, "Y", settings.autosomes)
    missing, total = np.zeros((2, genotypes.n_people), np.int64)
    for snps, counts_for in ((kept & ~on_y, True), (kept & on_y, genotypes.males)):
        some = replace(genotypes, snps=listed.select("file", "row").filter(snps))
        missing += counts_for * _missing_by_person(some, run)
        total += counts_for * some.n_snps
    passing = missing <= total * (settings.mind or 0) * AT_EQUALITY
    if passing.sum() < 3:
        raise InputError(
            f"{genotypes.source}: `mind={settings.mind:g}` leaves "
            f"{counted(passing.sum(), 'person', 'people') if passing.any() else 'no one'}, and at "
            f"least 3 are needed. The median share of missing calls is "
            f"{np.median(missing / np.maximum(total, 1)):.3g}. Raise `mind`."
        )
    note = f"{counted((~passing).sum(), 'person', 'people')} dropped: missing calls over `mind`"
    left = genotypes if passing.all() else genotypes.select_people(np.flatnonzero(passing))
    return left.noted(note)


def _has_dropped_snps(settings: GenotypeInput) -> bool:
    others = {"bfile", "pfile", "bgen", "vcf", "sample", "id_delim", "autosomes", "keep", "remove"}
    return bool(set(settings.given()) - others)


def _missing_by_person(genotypes: Genotypes, run: Run) -> Index:
    n = genotypes.n_people

    def count(snps: slice) -> Index:
        return np.bincount(packed.missing_calls(genotypes.packed(snps), n) % n, minlength=n)

    tasks = spans(genotypes.n_snps, max(1, 4 * CALLS_PER_TASK // n))
    return sum(run.map(count, tasks, "Counting missing calls"), np.zeros(n, np.int64))


def filter_calls(chosen: SnpFilter, genotypes: Genotypes, run: Run) -> None:
    """Apply `geno` and `hwe`."""
    geno, hwe = chosen.settings.geno, chosen.settings.hwe
    if geno is None and hwe is None:
        return
    rows, passing = np.flatnonzero(chosen.kept), np.ones(len(chosen.kept), bool)
    genotypes = replace(genotypes, snps=chosen.listed.select("file", "row")[rows])
    n, counts = genotypes.n_people, None
    if geno is not None:
        # A male's heterozygous call on X is not missing here.
        stored = tuple(getattr(file, "stored_calls", file) for file in genotypes.files)
        counts = _genotype_counts(replace(genotypes, files=stored), np.ones(n, bool), run)
        passing[rows] = n - counts.sum(1) <= n * geno * AT_EQUALITY
        chosen.keep(passing, "missing calls over `geno`", asked=True)
    if hwe is not None:
        from herit.kernels.hardy_weinberg import in_equilibrium

        founders = genotypes.sex_and_founders["founder"].to_numpy()
        males = genotypes.males & genotypes.x_linked
        if counts is None or genotypes.x_linked or not founders.all():
            counts = _genotype_counts(genotypes, founders & ~males, run)
        passing[rows] = in_equilibrium(
            counts, _genotype_counts(genotypes, founders & males, run), hwe
        )
        among = counted(founders.sum(), "founder")
        chosen.keep(passing, f"Hardy-Weinberg P under `hwe`, in {among}", asked=True)


def _genotype_counts(genotypes: Genotypes, people: Mask, run: Run) -> Index:
    """For each SNP, how many of some people have 0, 1 and 2 copies."""
    counts, n = np.zeros((genotypes.n_snps, 3), np.int64), genotypes.n_people
    # Marking the others as missing is far cheaper than picking the people out.
    others = packed.pack(np.where(people, 2, 0)[None])

    def count(snps: slice) -> None:
        calls = genotypes.packed(snps) & ~others
        calls |= others & np.uint8(0x55)
        called, total, squares = packed.moments(calls, n)
        two = (squares - total) / 2
        counts[snps] = np.column_stack([called - total + two, total - 2 * two, two])

    if people.any():
        list(run.map(count, spans(len(counts), max(1, CALLS_PER_TASK // n)), "Counting genotypes"))
    return counts
