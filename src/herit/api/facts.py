"""Reading what models are built from: annotations, weights and lists of SNPs."""

from dataclasses import replace
from typing import Any

from herit.data.arrays import Mask
from herit.data.chromosomes import check_every_chromosome
from herit.data.design import Column
from herit.data.genotypes import Genotypes
from herit.errors import InputError, counted
from herit.io.annot import read_all_annotations
from herit.io.genotypes import open_genotypes
from herit.io.lists import snps_in_list
from herit.io.snp_values import read_weights
from herit.ld.windows import load_numba
from herit.models.facts import FOR_SUMMARY_STATISTICS, Defaults, SnpFacts
from herit.models.roles import AnnotationColumns
from herit.run import Run
from herit.settings.common import ModelOptions, as_paths, check_kinds

CANDIDATE = "candidate:"


def snp_facts(
    genotypes: Any,
    options: ModelOptions = ModelOptions(),
    defaults: Defaults = FOR_SUMMARY_STATISTICS,
    run: Run = Run(),
) -> SnpFacts:
    """Open the genotypes, and read for their SNPs all that `options` names."""
    check_kinds(model_options=(options, ModelOptions))
    panel = genotypes if isinstance(genotypes, Genotypes) else open_genotypes(genotypes, run)
    annotations = tuple(read_all_annotations(options, panel))
    notes = [note for file in annotations for note in file.notes]
    weighted = None if options.weight_snps is None else _listed(options.weight_snps, panel, notes)
    known: dict[str, Any] = {}
    if options.thin_snps is not None:
        known["thin"] = _listed(options.thin_snps, panel, notes)
    if options.weights is not None:
        known["weight"], absent = read_weights(options.weights, panel)
        notes += [f"{options.weights}: {counted(absent, 'SNP')} not in it get 0"] * bool(absent)
    if weighted is not None:
        known = {name: values * weighted for name, values in known.items()}
    return SnpFacts(panel, options, defaults, run, annotations, known, weighted, tuple(notes))


def panel_facts(genotypes: Any, options: ModelOptions, run: Run) -> SnpFacts:
    """`snp_facts`, for a job that goes on to LD."""
    with run.meanwhile(load_numba):
        return snp_facts(genotypes, options, run=run)


def candidate_columns(facts: SnpFacts, candidates: Any) -> tuple[list[Column], list[str]]:
    """Further annotations, as columns that no model takes up by itself, and notes on them."""
    options = replace(facts.options, annot=candidates, gene_set=())
    files = read_all_annotations(options, facts.genotypes)
    if not files:
        raise InputError("`candidates` is empty. Give the annotations to test.")
    values = {column.name: column for file in files for column in file.values}
    names = [column.name for column in AnnotationColumns.of_values(files).roles]
    if not names:
        raise InputError(f"`candidates={files[0].source}`: it has only a base column. Check it.")
    columns = [facts.added(CANDIDATE + name, values[name]) for name in names]
    return columns, [note for file in files for note in file.notes]


def _listed(lists: Any, panel: Genotypes, notes: list[str]) -> Mask:
    """The SNPs of lists that together stand for the whole genome."""
    named = snps_in_list(lists, panel.snps, panel.listed, notes)
    source = ", ".join(map(str, as_paths(lists)))
    if not named.any():
        raise InputError(f"{source}: the filters leave none of its SNPs. Check them.")
    check_every_chromosome(source, panel.snps["chrom"], named, "SNP")
    return named
