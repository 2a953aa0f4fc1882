"""The catalogue of models, and the thinning and weights that the LDAK models rest on."""

from dataclasses import dataclass

import polars as pl

from herit.api.facts import panel_facts
from herit.api.steps import prepare_output, write_lists
from herit.data.window import chosen_window
from herit.io.genotypes import open_genotypes
from herit.io.transaction import writes_files
from herit.ld import thinning
from herit.ld.windows import load_numba
from herit.models.catalogue import MODELS, Models, find_models
from herit.models.facts import FREQUENCIES
from herit.results import Results
from herit.run import Run
from herit.settings.common import (
    GenotypeInput,
    Lists,
    Location,
    ModelOptions,
    Source,
    WindowOptions,
    check_kinds,
)
from herit.settings.sumher import ThinOptions


@dataclass(frozen=True, kw_only=True)
class SnpResults(Results):
    """Results with a row per SNP."""

    snps: pl.DataFrame


def list_models(models: Models = MODELS) -> Results:
    """Describe the catalogue of heritability models.

    Parameters
    ----------
    models
        Names and `Model`s to describe in its place.

    Returns
    -------
    Results
        The table `models` has a row for each.

    Examples
    --------
    >>> herit.list_models().to_frame("models")["model"][0]
    'gcta'
    """
    rows = [
        {
            "model": model.name,
            "columns of a": model.formula,
            "alpha": "fitted" if model.fits_alpha else f"{model.alpha:g}",
            "needs": ", ".join(need for need in model.needs if need != FREQUENCIES) or None,
            "source": model.source,
        }
        for model in find_models(models)
    ]
    return Results(tables={"models": rows})


@writes_files
def thin(
    genotypes: GenotypeInput | Source,
    options: ThinOptions = ThinOptions(),
    *,
    out: Location | None = None,
    run: Run = Run(),
) -> SnpResults:
    """Drop SNPs until no near pair is in high LD.

    Parameters
    ----------
    genotypes
        A `GenotypeInput`, `Genotypes`, or the result of `simulate_genotypes`.
    options
        The highest r2 that may stay, and the window.
    out
        The prefix of the `.thin` file.
    run
        The threads, memory and progress callback.

    Returns
    -------
    Results
        `snps` has the `SNP` IDs that stay. The results go wherever a list of SNPs would.

    Examples
    --------
    >>> herit.thin(geno, herit.ThinOptions(r2=0.2)).snps.height < geno.n_snps
    True
    """
    check_kinds(options=(options, ThinOptions))
    prepare_output(out, [".thin"], genotypes)
    window = chosen_window(
        WindowOptions(options.window_cm, options.window_kb), thinning.LDAK_WINDOW
    )
    with run.meanwhile(load_numba):
        panel = open_genotypes(genotypes, run)
    kept = panel.snps.select(SNP="name").filter(thinning.thin(panel, run, options.r2, window))
    row = {"SNPs": panel.n_snps, "kept": kept.height, "r2": options.r2, "window": str(window)}
    return SnpResults(
        snps=kept, notes=panel.notes, summary=(row,), written=write_lists(out, {".thin": kept})
    )


@writes_files
def weights(
    genotypes: GenotypeInput | Source,
    *,
    weight_snps: Lists = None,
    out: Location | None = None,
    run: Run = Run(),
) -> SnpResults:
    """The LDAK weights, which are low where LD is high (Speed et al. 2012).

    Parameters
    ----------
    genotypes
        A `GenotypeInput`, `Genotypes`, or the result of `simulate_genotypes`.
    weight_snps
        Weight only these SNPs. The others get 0.
    out
        The prefix of the `.weights` file.
    run
        The threads, memory and progress callback.

    Returns
    -------
    Results
        `snps` has `SNP` and `weight` for every SNP. The results serve as `ModelOptions.weights`.

    Examples
    --------
    >>> herit.weights(geno).snps.columns
    ['SNP', 'weight']
    """
    options = ModelOptions(weight_snps=weight_snps)
    prepare_output(out, [".weights"], genotypes, options)
    facts = panel_facts(genotypes, options, run)
    panel = facts.genotypes
    table = panel.snps.select(SNP="name", weight=pl.Series(facts.weight))
    row = {
        "SNPs": panel.n_snps,
        "thinned": int(facts.thin.sum()),
        "above 0": int((facts.weight > 0).sum()),
        "sum of weights": float(facts.weight.sum()),
    }
    written = write_lists(out, {".weights": table}, separator=" ", float_precision=8)
    return SnpResults(
        snps=table, notes=(*panel.notes, *facts.notes), summary=(row,), written=written
    )
