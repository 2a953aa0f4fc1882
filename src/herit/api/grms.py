"""Making GRMs from genotypes, and merging stored ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from herit.api.grm_files import notes_on_files
from herit.api.grm_inputs import MadeGrms, from_genotypes, stored_grms, with_models
from herit.api.steps import prepare_output
from herit.data.fit import Row
from herit.data.grm import Grm, StoredGrm
from herit.errors import InputError, counted
from herit.individual import merge as merging
from herit.individual.grm import require_grm_memory
from herit.io import gcta
from herit.io.chromosomes import chromosome_files, chromosomes_on_disk
from herit.io.gcta import MGRM
from herit.io.genotypes import wanted_chromosomes
from herit.io.grm_description import files_under
from herit.io.grm_sets import GRM_SUFFIXES, PAIRS, PEOPLE, SPARSE, VALUES, is_grm
from herit.io.lists import kept_people
from herit.io.output import file_endings, output_path
from herit.io.transaction import supersede, writes_files
from herit.models.catalogue import Models
from herit.results import Results
from herit.run import Run
from herit.settings.common import GenotypeInput, Location, ModelOptions, Source, check_kinds
from herit.settings.individual import GrmInput

Makers = dict[str, Callable[[], Grm]]
"""A function that makes each GRM of a set, by the GRM's name."""


@dataclass(frozen=True, kw_only=True)
class GrmResults(Results):
    """The results of `grm` and `merge_grms`.

    Attributes
    ----------
    grms
        Each has a `name`, its `values` and its `people`. With `out`, there are none.
    """

    grms: tuple[Grm, ...] = ()


@writes_files
def grm(
    genotypes: Source,
    models: Models,
    model_options: ModelOptions = ModelOptions(),
    *,
    x_chromosome: bool = False,
    dominance: bool = False,
    gz: bool = False,
    sparse: float | None = None,
    out: Location | None = None,
    run: Run = Run(),
) -> GrmResults:
    """Make the GRMs of each model, and of each member of a `+1fun` or `+alpha` model.

    Parameters
    ----------
    genotypes, models, model_options, run
        As for `reml`.
    x_chromosome, dominance
        Also make these GRMs, and list them with each model's.
    gz, sparse
        With `out`, also write GCTA's `.grm.gz`, or its `.grm.sp` of the pairs above `sparse`.
    out
        The prefix of GCTA's files. With it, no GRM is kept in memory.

    Returns
    -------
    GrmResults
        `reml`, `he` and `pcgc` take them as `grms`, as often as needed. They can be pickled.

    Examples
    --------
    >>> made = herit.grm(geno, "gcta")
    >>> made.grms[0].values.shape
    (300, 300)
    >>> herit.he(y, grms=made).fits[0].model
    'gcta'
    """
    genotypes, text = GenotypeInput.of(genotypes), _text_forms(gz, sparse, out)
    prepare_output(out, [MGRM], genotypes, model_options)
    terms = GrmInput(x_chromosome=x_chromosome, dominance=dominance)
    opened = from_genotypes(genotypes, models, run, terms)
    panel = opened.source.genotypes
    assert panel is not None
    require_grm_memory(panel, 1, run)
    opened = with_models(opened, models, model_options, run)
    source, everyone = opened.source, np.arange(panel.n_people)
    plans = {}
    for family in source.families:
        for design in family.designs:
            parts = [family.name] * (len(source.families) > 1) + [design.variant or ""]
            parts += [f"alpha{design.alpha:g}"] * family.fits_alpha
            plans["".join(f".{part}" for part in parts if part)] = source.plan(family.name, design)
    notes = (*opened.notes, *source.notes)
    if out is not None:
        sets: dict[str, Makers] = {
            ending: {
                t.name: partial(source.grm, plan, key, everyone, run)
                for key, t in plan.terms.items()
            }
            for ending, plan in plans.items()
        }
        return replace(
            _write(sets, out, text, genotypes, model_options, *opened.paths), notes=notes
        )
    distinct = {key: plan for plan in plans.values() for key in plan.terms}
    require_grm_memory(panel, len(distinct), run)
    stored = {key: source.grm(plan, key, everyone, run) for key, plan in distinct.items()}
    made = MadeGrms(
        replace(stored[key], **vars(term))
        for plan in plans.values()
        for key, term in plan.terms.items()
    )
    made.source = replace(source, stored=stored)
    if not any(family.fits_alpha for family in source.families):  # a fitted alpha needs new GRMs
        made.source = replace(made.source, genotypes=None, facts=source.facts.clear())
    return GrmResults(grms=made, notes=notes, summary=tuple(map(_row, made)))


@writes_files
def merge_grms(
    sources: Sequence[Source],
    filters: GenotypeInput = GenotypeInput(),
    *,
    gz: bool = False,
    sparse: float | None = None,
    out: Location | None = None,
    run: Run = Run(),
) -> GrmResults:
    """Join GRMs of separate SNPs, column by column of their model.

    Parameters
    ----------
    sources
        Each is the results of `grm`, or the path of a GRM or of a list of them. `@` stands for
        the chromosome.
    filters
        Only `keep` and `remove` apply, and `chr` and `autosomes` for what `@` covers.
    gz, sparse, out, run
        As for `grm`.

    Returns
    -------
    GrmResults
        As from `grm`.

    Examples
    --------
    >>> halves = geno.select(slice(0, 1000)), geno.select(slice(1000, 2000))
    >>> herit.merge_grms([herit.grm(half, "gcta") for half in halves]).summary[0]["SNPs"]
    2000
    """
    check_kinds(filters=(filters, GenotypeInput))
    sources = sources if isinstance(sources, list | tuple) else [sources]
    text = _text_forms(gz, sparse, out)
    files = [own for source in sources for own in _parts(source, filters)]
    places = [
        own.paths[0].resolve() if isinstance(own, gcta.GrmFile) else id(vars(own)["values"])
        for own in files
    ]
    if len(files) < 2 or len(set(places)) < len(places):
        raise InputError("`merge` needs two or more GRMs, each given once. Check the list.")
    columns = merging.by_column(files)
    everyone, unshared = merging.shared_people(files)
    listed, unlisted = kept_people(files[0].source, everyone, filters)
    kept = everyone.filter(listed)
    n = max(file.people.height for file in files)
    held = 24 + 6 * len(columns) * (out is None)
    job = f"Merging GRMs of {n:,} people"
    run.require_memory(held * n * n, job, "Use a machine with more memory.")
    sums = merging.merged_sums(columns)

    def joined(name: str) -> Grm:
        parts = (file.read(kept, run, divisor=True) for file in columns[name])
        return replace(
            merging.merge(name, parts, kept), kind=columns[name][0].kind, sums=sums[name]
        )

    if out is None:
        made = tuple(map(joined, columns))
        results = GrmResults(grms=made, summary=tuple(map(_row, made)))
    else:
        results = _write(
            {"": {name: partial(joined, name) for name in columns}}, out, text, filters
        )
    notes = [
        *notes_on_files(files),
        *unshared,
        *unlisted,
        f"{counted(len(files), 'GRM')} merged into {len(columns)}",
    ]
    if any("ld_q" in name for name in columns):
        notes.append("LD quartiles are those of each part. For genome-wide ones, use @ in one run")
    return replace(results, notes=tuple(notes))


def _expanded(source: str, settings: GenotypeInput) -> list[str]:
    if "@" not in source:
        return [source]
    wanted = wanted_chromosomes(settings, chromosomes_on_disk(source, PEOPLE))
    for ending in (MGRM, VALUES, ""):
        if chromosomes_on_disk(source, ending):
            return [str(path) for path in chromosome_files(source, wanted, ending).values()]
    if any(map(is_grm, prefixes := [source.replace("@", str(chrom)) for chrom in wanted])):
        return prefixes
    raise InputError(f"{source}: no GRM has this name, for any chromosome. Check the path.")


def _parts(source: Source, filters: GenotypeInput) -> list[StoredGrm]:
    if not isinstance(source, str | PathLike):
        return list(stored_grms(source, "sources"))
    found: list[StoredGrm] = []
    for place in _expanded(str(source), filters):
        single = is_grm(place) or place.endswith(GRM_SUFFIXES)
        listed = (
            Path(place).is_file() or Path(place).is_fifo() or output_path(place, MGRM).is_file()
        )
        found += stored_grms(place, "sources", listed and not single)
    return found


def _text_forms(gz: bool, sparse: float | None, out: Location | None) -> gcta.TextForms:
    if sparse is not None and not 0 <= sparse < 1:
        raise InputError(f"`sparse` is {sparse:g}. Give a relationship from 0 to 1, such as 0.05.")
    forms = [(PAIRS, None)] * gz + [(SPARSE, sparse)] * (sparse is not None)
    if forms and out is None:
        raise InputError("`gz` and `sparse` choose files to write. Give `out` too.")
    return forms


def _write(
    sets: dict[str, Makers], out: Location, text: gcta.TextForms, *inputs: object
) -> GrmResults:
    """Make and write each GRM in turn. Each set has its own ending after `out`, and its list."""
    endings = {
        stem: [f"{stem}.{name}" for name in file_endings(makers)] if len(makers) > 1 else [stem]
        for stem, makers in zip(file_endings(sets), sets.values(), strict=True)
    }
    forms = *GRM_SUFFIXES, *(ending for ending, _ in text)
    suffixes = [e + s for each in endings.values() for e in each for s in forms]
    prepare_output(out, [*suffixes, *(stem + MGRM for stem in endings)], *inputs)
    supersede(lambda: files_under(out))
    rows, written = [], []
    for (stem, own), makers in zip(endings.items(), sets.values(), strict=True):
        prefixes = [output_path(out, ending) for ending in own]
        for prefix, ending, make in zip(prefixes, own, makers.values(), strict=True):
            each = make()
            files = gcta.write_grm(prefix, each, ending, stem + MGRM, text)
            rows.append({**_row(each), "files": f"{prefix}.grm.*"})
            del each
        listing = gcta.write_mgrm(output_path(out, stem + MGRM), prefixes)
        written += [*files, listing] if len(prefixes) == 1 else [listing]
    return GrmResults(summary=tuple(rows), written=tuple(map(str, written)))


def _row(made: Grm) -> Row:
    return {
        "GRM": made.name,
        "people": made.n_people,
        "SNPs": made.sums.n_snps if made.sums else None,
        "mean diagonal": float(made.values.diagonal().mean()),
    }
