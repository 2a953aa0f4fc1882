"""The commands that simulate."""

from typing import TYPE_CHECKING, Annotated

import typer

from herit.cli.options import Group, Out, Seed
from herit.core.errors import InputError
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


def study(
    source: Annotated[
        str,
        typer.Argument(
            help="A TOML file, or a packaged study: estimators, models.", metavar="STUDY"
        ),
    ],
    out: Out,
    run: "Run",
    quick: Annotated[bool, typer.Option("--quick", help="The same as --size quick.")] = False,
    size: Annotated[str | None, typer.Option(help="One of the study's sizes, as paper.")] = None,
    grid: Annotated[list[str] | None, typer.Option(help="Run only this grid. Repeats.")] = None,
    replicates: Annotated[int | None, typer.Option(help="For every grid.", min=1)] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the study's own.", min=0)] = None,
) -> Results:
    """Measure each method's bias over simulated traits. Run it again to resume.

    Example: herit study estimators --quick --out bias
    """
    from herit.workflows.study import study

    if quick and size not in (None, "quick"):
        raise InputError("--quick and --size were both given. Keep one.")
    size = "quick" if quick else size
    return study(
        source, out=out, size=size, grids=grid or (), replicates=replicates, seed=seed, run=run
    )


SIMULATE = Group("simulate", "Simulate genomes, or traits on any genotypes.", genotypes, phenotypes)
COMMANDS = (SIMULATE, study)
