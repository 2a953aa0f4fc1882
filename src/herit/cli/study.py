"""The commands that simulate."""

from typing import TYPE_CHECKING, Annotated

import typer

from herit.cli.options import Group, Out, Seed
from herit.core.fit import Results
from herit.core.settings import GenotypeInput
from herit.study.settings import GenomeOptions, TraitOptions

if TYPE_CHECKING:
    from herit.workflows.run import Run


def genotypes(out: Out, options: GenomeOptions, run: "Run", seed: Seed = 1) -> Results:
    """Simulate genomes: sequence, array and imputed PLINK files, with annotations.

    Example: herit simulate genotypes --people 2000 --structure some --families 100 --out sim
    """
    from herit.workflows.simulate import simulate_genotypes

    return simulate_genotypes(options, out=out, seed=seed, run=run)


def phenotypes(
    out: Out,
    genotypes: GenotypeInput,
    options: TraitOptions,
    run: "Run",
    replicates: Annotated[int, typer.Option(help="How many traits.", min=1)] = 1,
    seed: Seed = 1,
) -> Results:
    """Simulate traits on any genotypes. Writes OUT.pheno, a column per replicate, and the truth.

    Example: herit simulate phenotypes --bfile sim --h2 0.5 --causals 1000 --replicates 100 --out y
    """
    from herit.workflows.simulate import simulate_phenotypes

    return simulate_phenotypes(
        genotypes, options, replicates=replicates, seed=seed, out=out, run=run
    )


COMMANDS = (
    Group("simulate", "Simulate genomes, or traits on any genotypes.", genotypes, phenotypes),
)
