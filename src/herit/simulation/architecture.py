"""A genetic architecture: which SNPs may be causal, and the heritability expected of each."""

from dataclasses import replace

import numpy as np
import polars as pl

from herit.data.arrays import Mask, Vector
from herit.data.design import Design
from herit.errors import InputError, counted, examples
from herit.io.snp_values import read_per_snp
from herit.models.catalogue import find_models
from herit.models.facts import SnpFacts
from herit.settings.simulation import TraitOptions


def expected_h2(facts: SnpFacts, options: TraitOptions) -> tuple[Vector, list[str]]:
    """In proportion to each SNP's heritability if it is causal, and 0 if it cannot be. And notes.

    It is the effect's variance on the standardised genotype, `var(beta) [2f(1-f)]^(1+alpha)`.
    """
    notes = list(facts.notes)
    if options.model is not None:
        design = _design(facts, options)
        values = facts.columns([design]).combined(design, _coefficients(design, options))
        notes = facts.notes_on([design])
    elif options.per_snp is not None:
        values, absent = read_per_snp(options.per_snp, facts.genotypes)
        notes += [f"{options.per_snp}: {counted(absent, 'SNP')} not in it get 0"] * bool(absent)
    else:
        alpha = -1 if options.alpha is None else options.alpha
        values = (2 * facts.maf * (1 - facts.maf)) ** (1 + alpha)
        if options.ldak_effects:
            values = values * facts.weight
            notes = facts.notes_on(find_models("ldak")[0].family(facts).designs)
        values = values * facts.info if options.info else values
    if negative := int((values < 0).sum()):
        notes.append(f"The negative variances of {counted(negative, 'SNP')} count as 0")
    return np.maximum(values, 0), notes


def candidates(facts: SnpFacts, options: TraitOptions) -> Mask:
    """The SNPs that causal ones are drawn from."""
    low, high = options.causal_maf or (0, 0.5)
    found = (facts.maf >= low) & ((facts.maf < high) | (high == 0.5))
    if options.causal_annot is not None:
        columns = {c.name: c for file in facts.annotations for c in file.values}
        binary = [name for name, column in columns.items() if column.dtype == pl.Boolean]
        if options.causal_annot not in binary:
            cure = f"Choose from {examples(binary, 10)}." if binary else "Give one with `annot`."
            raise InputError(
                f"`causal_annot={options.causal_annot}`: there is no such 0/1 annotation. {cure}"
            )
        found &= columns[options.causal_annot].to_numpy()
    if found.sum() < max(options.causals, 1):
        raise InputError(
            f"{facts.genotypes.source}: {counted(found.sum(), 'SNP')} can be causal, and `causals` "
            f"is {options.causals:,}. Lower it, or widen `causal_maf` or `causal_annot`."
        )
    return found


def _design(facts: SnpFacts, options: TraitOptions) -> Design:
    model = find_models([options.model or ""])[0]
    if model.has_members:
        raise InputError(
            f"`model={model.name}` is a family of models, and a trait needs one. Name a single "
            "model, with `alpha` and `tau`."
        )
    design = model.family(facts).designs[0]
    return design if options.alpha is None else replace(design, alpha=options.alpha)


def _coefficients(design: Design, options: TraitOptions) -> list[float]:
    names, given = [column.name for column in design.columns], {}
    model = getattr(options.model, "name", options.model)
    for item in options.tau:
        name, _, value = item.rpartition("=")
        if name not in names or not _is_finite(value):
            raise InputError(
                f"`tau={item}`: give NAME=NUMBER, where NAME is a column of {model}: "
                f"{examples(names, 20)}."
            )
        given[name] = float(value)
    return [given.get(name, 0.0 if given else 1.0) for name in names]


def _is_finite(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False
