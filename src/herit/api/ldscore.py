"""`herit.ldscore`: a tagging's pass over LD, in the layout of LDSC's files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from herit.api.facts import panel_facts
from herit.api.reference import with_catalogue
from herit.api.steps import finish, prepare_output
from herit.data.arrays import Mask, Matrix, Vector
from herit.data.chromosomes import NAMED
from herit.data.design import ANNOTATION, Column, Family
from herit.data.genotypes import Genotypes
from herit.data.tagging import AS_GIVEN, ScoreColumns, Tagging
from herit.errors import InputError, counted
from herit.io import ldscore as files
from herit.io.genes import is_gmt
from herit.io.intervals import is_bed
from herit.io.lists import snps_in_list
from herit.io.records import record_files, recorded_files
from herit.io.transaction import supersede, writes_files
from herit.models.catalogue import find_models
from herit.models.facts import SnpFacts
from herit.models.model import INFO, THIN, WEIGHT, Model
from herit.models.roles import MissingAnnotations, Role
from herit.results import Results
from herit.run import Run, spans
from herit.settings.common import GenotypeInput, Lists, Location, ModelOptions, Source, as_lists
from herit.summary.tagging import TaggingPlan

SUFFIXES = (files.SCORES + ".gz", files.COUNTS, files.COMMON_COUNTS)
OVERLAP_SUFFIXES = (files.ANNOTATIONS + ".gz", files.FREQUENCIES)
OVERLAP_RECORD = ".annot.json"  # which tells those files from a user's own of the same names
SNPS_PER_BLOCK = 2**14
DECIMALS = 3
MOST_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class ScoreResults(Results):
    """`counts` has each score's `M` and `M_5_50`.

    `scores` has `CHR`, `SNP`, `BP` and the scores. It is `None` where they went to files.
    """

    scores: pl.DataFrame | None
    counts: pl.DataFrame
    _as_tagging: Callable[[], Tagging] = field(repr=False, compare=False)

    @cached_property
    def tagging(self) -> Tagging:
        """The scores as a reference. Their weights and overlaps are found when it is first used."""
        return self._as_tagging()


@writes_files
def ldscore(
    genotypes: GenotypeInput | Genotypes | Source,
    model: str | Model | None = None,
    model_options: ModelOptions = ModelOptions(),
    *,
    print_snps: Lists = None,
    out: Location | None = None,
    run: Run = Run(),
) -> ScoreResults:
    """Compute LD scores, `l_jc = sum_l r2[j, l] * a[l, c]`.

    Parameters
    ----------
    genotypes
        The reference panel.
    model
        Score its columns. By default, each annotation is scored as it is, with no base added.
    model_options
        The annotations, the window, and what else the model is built from.
    print_snps
        The SNPs that get scores. All SNPs still count in them.
    out
        The prefix of LDSC's files. With `@` in its name, each chromosome gets its own.
    run
        The resources to use.

    Returns
    -------
    Results
        With `.scores` and `.counts`. They serve as a reference, weights and overlaps included.

    Examples
    --------
    >>> herit.ldscore(geno).scores.columns
    ['CHR', 'SNP', 'BP', 'L2']
    """
    chosen, *more = [ANNOTATIONS_AS_GIVEN] if model is None else find_models(model)
    source, lists = (
        GenotypeInput.of(genotypes),
        None if print_snps is None else as_lists(print_snps, "print_snps"),
    )
    inputs = (source, model_options, *(lists if isinstance(lists, tuple) else [lists]))
    _check(chosen, more, model_options)
    prepare_output(out, SUFFIXES, *inputs)
    facts = panel_facts(source, model_options, run)
    panel, family, notes = facts.genotypes, chosen.family(facts), list(facts.genotypes.notes)
    columns, printed = facts.columns(family.designs), _printed(panel, lists, notes)
    common = files.maf_as_counted(panel) > files.COMMON_MAF
    plan = TaggingPlan(panel, [family], columns, printed, facts.window, files.COMMON_MAF, common)
    plan.require_memory(run, "print_snps")
    names, plain = _names(chosen, family)
    header = ["L2"] if names == ["base"] else [name + "L2" for name in names]
    with_overlap = plain and header != ["L2"] and not _is_one_file(facts, names)
    suffixes = SUFFIXES + (*OVERLAP_SUFFIXES, OVERLAP_RECORD) * with_overlap
    plans = _plans_by_prefix(plan, out)
    for prefix in plans:
        prepare_output(prefix, suffixes, *inputs)
    totals, counts, scores = np.zeros(len(names)), np.zeros((2, len(names))), None
    for prefix, own in plans.items():
        sums, decimals = _counts(own, run)
        counts += sums
        parts = _scores(own, header, totals, run)
        if prefix is None:
            scores = pl.concat(parts)
            continue
        files.write_scores(prefix, parts, decimals, sums[0], sums[1])
        supersede(partial(recorded_files, prefix, OVERLAP_RECORD))
        if with_overlap:
            files.write_overlap(prefix, own.genotypes, _annotations(own, names))
            record_files(prefix, OVERLAP_RECORD, OVERLAP_SUFFIXES)
    notes += facts.notes_on(family.designs)
    if plain and model is None and not (counts[0] == panel.n_snps).any():
        notes.append(
            "No annotation holds every SNP. Fit these scores beside others that have a base, as "
            "in `ref_ld=BASE,THESE`, or add one with `model=baseline-ld`"
        )
    if facts.annotations and model is not None and not any(ANNOTATION in key for key in plan.keys):
        notes.append(f"The model {chosen.name} does not use the annotations")
    table = pl.DataFrame({"score": header, "M": counts[0], "M_5_50": counts[1]})
    shown = table.with_columns(mean=totals / printed.sum()).head(MOST_SHOWN).to_dicts()
    extent = {"snps": int(printed.sum()), "window": str(facts.window), "scores": len(names)}
    results = ScoreResults(
        scores=scores,
        counts=table,
        notes=tuple(notes),
        summary=[extent, *shown],
        _as_tagging=partial(_tagging, plan, facts, header, plain and model is None, scores, run),
    )
    written = [] if out is None else [Path(f"{out}{suffix}") for suffix in suffixes]
    return finish(results, None, run, written)


def _annotations_as_given(snps: SnpFacts) -> list[Column]:
    """The annotations in their files' order, with no base added, as LDSC scores them."""
    columns = {snps.base.name: snps.base}
    with suppress(MissingAnnotations):
        columns |= {column.name: column for column in snps.annotated(*Role)}
    names = dict.fromkeys(name for file in snps.annotations for name in file.values.columns)
    return [columns[name] for name in names if name in columns] or [snps.base]


ANNOTATIONS_AS_GIVEN = Model("scaled", _annotations_as_given)


def _check(model: Model, more: Sequence[Model], options: Any) -> None:
    if getattr(options, "h2_maf", None) is not None:
        raise InputError(
            "`h2_maf` has no place in LDSC's files, which count the SNPs of MAF over 0.05 and all "
            "SNPs. Drop it, or use `herit.tagging`."
        )
    if more:
        raise InputError("A file of LD scores holds one model. Give one `model`.")
    if model.has_members:
        raise InputError(
            f"`model={model.name}` stands for many sets of scores, and a file holds one. Choose a "
            "model without +alpha or +1fun, or use `herit.tagging` and `herit.sumher`."
        )


def _names(model: Model, family: Family) -> tuple[list[str], bool]:
    """The columns' names, and whether they are plain: with no factor for MAF, LD or imputation."""
    (design,) = family.designs
    factors = {factor for column in design.columns for factor in column.factors}
    plain = design.alpha == -1 and not factors & {WEIGHT, THIN, INFO}
    # A reader takes a column named base for that of every SNP alike, so others say whose it is.
    ending = "" if plain else ".own" if model.is_own else f".{model.name}"
    # LDSC splits a header at any space.
    return ["_".join(column.name.split()) + ending for column in design.columns], plain


def _printed(panel: Genotypes, lists: Lists, notes: list[str]) -> Mask:
    if lists is None:
        return np.ones(panel.n_snps, bool)
    named = snps_in_list(lists, panel.snps, panel.listed, notes)
    source = ", ".join(map(str, lists)) if isinstance(lists, tuple) else lists
    if not named.any():
        raise InputError(f"{source}: the filters leave none of its SNPs. Check them.")
    notes.append(f"{source}: {counted((~named).sum(), 'SNP')} not in it count in the scores only")
    return named


def _plans_by_prefix(plan: TaggingPlan, out: Location | None) -> dict[Location | None, TaggingPlan]:
    if out is None or "@" not in Path(out).name:
        return {out: plan}
    path, plans = Path(out), dict[Location | None, TaggingPlan]()
    for chrom, own in plan.by_chromosome():
        if not own.regression.any():
            raise InputError(
                f"`print_snps` names no SNP on chromosome {chrom}, so its file would be empty. "
                "Leave it out with `chr`."
            )
        plans[path.with_name(path.name.replace("@", str(chrom)))] = own
    return plans


def _is_one_file(facts: SnpFacts, names: list[str]) -> bool:
    """Whether the user already has the columns as one `.annot` file."""
    sources = facts.options.annot
    return (
        len(sources) == len(facts.annotations) == 1
        and isinstance(sources[0], str | Path)
        and not (is_bed(sources[0]) or is_gmt(sources[0]))
        and names == facts.annotations[0].values.columns
    )


def _counts(plan: TaggingPlan, run: Run) -> tuple[Matrix, int]:
    """`M` and `M_5_50` as two rows, and the decimals that the scores need."""

    def sums(snps: slice) -> list[Vector]:
        a = plan.columns.values(snps)
        return [a.sum(1, np.float64), a[:, plan.h2_snps[snps]].sum(1, np.float64), np.abs(a).max(1)]

    blocks = np.array(list(run.map(sums, spans(plan.genotypes.n_snps, SNPS_PER_BLOCK))))
    # LDSC's three decimals suit a column that reaches 1. One of small values needs more.
    smallest = min(filter(None, blocks[:, 2].max(0)), default=1)
    return blocks[:, :2].sum(0), DECIMALS + int(np.clip(-np.floor(np.log10(smallest)), 0, 12))


def _scores(
    plan: TaggingPlan, header: Sequence[str], totals: Vector, run: Run
) -> Iterator[pl.DataFrame]:
    """The table of each chromosome in turn. `totals` gains the sum of each score."""
    sums = plan.tagged(run, "LD scores")
    for (chrom, own), tagged in zip(plan.by_chromosome(), sums, strict=True):
        totals += [column.to_numpy().sum(dtype=np.float64) for column in tagged]
        snps = own.genotypes.snps.select(CHR="chrom", SNP="name", BP="pos").filter(own.regression)
        if plan.genotypes.snps["chrom"][-1] >= NAMED:
            snps = snps.with_columns(CHR=pl.lit(str(chrom)))
        yield snps.hstack(pl.DataFrame(dict(zip(header, tagged, strict=True))))


def _annotations(plan: TaggingPlan, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The columns of every SNP, a block at a time. 0 and 1 are whole, to print without decimals."""
    for snps in spans(plan.genotypes.n_snps, SNPS_PER_BLOCK):
        values = zip(names, plan.columns.values(snps), strict=True)
        yield pl.DataFrame(
            {name: a.astype(np.uint8) if ((a == 0) | (a == 1)).all() else a for name, a in values}
        )


def _tagging(
    plan: TaggingPlan,
    facts: SnpFacts,
    header: Sequence[str],
    as_given: bool,
    scores: pl.DataFrame | None,
    run: Run,
) -> Tagging:
    """The scores with their weights and overlaps. Those that went to files are computed again."""
    (family,), (design,) = plan.families, plan.families[0].designs
    if family.name == ANNOTATIONS_AS_GIVEN.name:
        family = replace(family, name="gcta" if header == ["L2"] else AS_GIVEN)
    # As in LDSC, a continuous annotation is a category too, in which each SNP counts by its value.
    plan = replace(plan, families=[family], columns=facts.columns([design.by_value()]))
    chromosomes = plan.chromosomes(run)
    if scores is not None:
        name = pl.col("CHR").cast(pl.String)
        chromosomes = (
            own.completed(chrom, scores.filter(name == str(chrom))[:, 3:].get_columns(), run)
            for chrom, own in plan.by_chromosome()
        )
    lowest = plan.columns.facts.select(pl.all().cast(pl.Float32).min()).row(0, named=True)
    negative = tuple(
        any(lowest[f.fact] < 0 and not f.bounds for f in c.factors) for c in design.columns
    )
    columns = ScoreColumns(family, tuple(f"{name}_0" for name in header), negative)
    made = Tagging.joined(
        plan.genotypes.source, replace(plan.header(), scores=columns), chromosomes
    )
    return with_catalogue(made) if as_given else made
