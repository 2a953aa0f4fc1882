"""`herit.demo`: the whole tool on simulated data, with the truth beside the estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from herit.api.greml import reml
from herit.api.gwas import gwas
from herit.api.models import weights
from herit.api.report import PAGE, with_page
from herit.api.simulate_genotypes import ANNOT, simulate_genotypes, stored_view
from herit.api.simulate_phenotypes import PHENO, mean_of, simulate_phenotypes
from herit.api.steps import finish, prepare_output, require_msprime
from herit.api.sumher import compare
from herit.data.fit import Fit, Row
from herit.io.output import output_path
from herit.io.transaction import lock, writes_files
from herit.models.catalogue import MODELS
from herit.models.facts import LD_SCORES
from herit.results import Results, result_suffixes
from herit.run import Run
from herit.settings.common import Location, ModelOptions
from herit.settings.simulation import GenomeOptions, TraitOptions
from herit.settings.sumher import SumHerOptions
from herit.study.summaries import average, mean_error

GENOMES = GenomeOptions(
    people=2500, chromosomes=12, length_mb=2.1, mutation_rate=3e-9, maf=0.05, panel=0
)
TRAITS = 6
# The truth is the model ldak+1fun: LDAK's, with more heritability in one annotation.
TRUE_MODEL, ENRICHED = "ldak+1fun", "enhancer"
TRAIT = TraitOptions(h2=0.5, causals=0, model="ldak+24fun", tau=("base=1", f"{ENRICHED}=6"))
# A genome of 25 Mb is too short for the twenty columns of the LDMS models.
RANKED = tuple(model.name for model in MODELS if LD_SCORES not in model.needs)
GREML_MODELS = ("ldak", "gcta")
# Nothing confounds these traits, and in so short a genome ordinary loci explain over 1% each.
FITTING = SumHerOptions(confounding="none", max_effect=1)
DATA = ".data"


@writes_files
def demo(out: Location, *, seed: int = 1, run: Run = Run()) -> Results:
    """Simulate people and traits, rank the models on their GWAS, and fit GREML to the same people.

    Parameters
    ----------
    out
        The prefix of the results and the page. The simulated files stay in the folder
        `<out>.data`, for other commands to be tried on.
    seed
        Seed of the random numbers.
    run
        The resources.

    Returns
    -------
    Results
        With the fits and tables of `compare`, the fits of `reml`, and the table `truth`. The
        `summary` sets the mean estimates beside the truth.

    Examples
    --------
    >>> herit.demo("demo").tables["ranking"][0]["model"]  # doctest: +SKIP
    'ldak+1fun'
    """
    require_msprime()
    prepare_output(out, [*result_suffixes(["variants", "ranking", "concordance", "truth"]), PAGE])
    folder = output_path(out, DATA)
    lock(folder)
    prefix = folder / "sim"
    simulate_genotypes(GENOMES, seed=seed, out=prefix, run=run)
    # The analyses read the files, so that the commands give the same answers on them.
    genotypes, annot = stored_view(prefix, "sequence"), (output_path(prefix, ANNOT),)
    (weighted,) = weights(genotypes, out=prefix, run=run).written
    trait = replace(TRAIT, annot=annot, weights=weighted)
    made = simulate_phenotypes(genotypes, trait, replicates=TRAITS, seed=seed, out=prefix, run=run)
    truth, traits = made.tables["truth"], output_path(prefix, PHENO)
    scans = gwas(genotypes, traits, out=prefix, run=run).written
    named = {row["trait"]: path for row, path in zip(truth, scans, strict=True)}
    options = ModelOptions(annot=annot, weights=weighted)
    ranked = compare(named, genotypes, RANKED, model_options=options, options=FITTING, run=run)
    fits = (*ranked.fits, *reml(traits, genotypes, GREML_MODELS, options, run=run).fits)
    results = Results(
        fits=fits,
        notes=(
            f"{GENOMES.people:,} simulated people and {TRAITS} traits. They have no confounding, "
            "so SumHer is fitted with `confounding=none`",
        ),
        settings={**ranked.settings, "seed": seed, "true_model": TRUE_MODEL, "enriched": ENRICHED},
        tables={**ranked.tables, "truth": truth},
        summary=list(_beside_truth(fits, truth)),
    )
    return with_page(finish(results, out, run, [folder]), out)


def _beside_truth(fits: Sequence[Fit], truth: Sequence[Row]) -> Iterator[Row]:
    def of(method: str, model: str) -> list[Fit]:
        return [f for f in fits if (f.method, f.model) == (method, model) and f.converged]

    for method, models in ("sumher", (TRUE_MODEL, "gcta")), ("reml", GREML_MODELS):
        for model in models:
            yield _row(
                "h2", method, model, mean_of(truth, "h2"), [fit.h2 for fit in of(method, model)]
            )
    parts = [c for fit in of("sumher", TRUE_MODEL) for c in fit.components if c.name == ENRICHED]
    what, estimates = f"enrichment of {ENRICHED}", [part.enrichment for part in parts]
    yield _row(what, "sumher", TRUE_MODEL, mean_of(truth, f"enrichment_{ENRICHED}"), estimates)


def _row(what: str, method: str, model: str, truth: float, found: Sequence[float | None]) -> Row:
    values = np.array([value for value in found if value is not None])
    names = {"quantity": what, "method": method, "model": model}
    return names | {"truth": truth, "estimate": average(values), "estimate_se": mean_error(values)}
