"""The commands around SumHer, in the order of a workflow."""

from typing import TYPE_CHECKING, Annotated

import typer

from herit.cli.options import Out
from herit.core.fit import Results
from herit.core.settings import GenotypeInput
from herit.summary.settings import ThinOptions

if TYPE_CHECKING:
    from herit.workflows.run import Run


def thin(genotypes: GenotypeInput, options: ThinOptions, out: Out, run: "Run") -> Results:
    """Drop SNPs until no near pair is in high LD. Writes OUT.thin.

    Example: herit thin --bfile panel --out panel
    """
    from herit.workflows import panel

    return panel.thin(genotypes, options, out=out, run=run)


def weights(
    genotypes: GenotypeInput,
    out: Out,
    run: "Run",
    weight_snps: Annotated[
        str | None, typer.Option(help="Weight only the SNPs in this list.", metavar="PATH")
    ] = None,
) -> Results:
    """Compute LDAK weights. Writes OUT.weights.

    Example: herit weights --bfile panel --out panel
    """
    from herit.workflows import panel

    return panel.weights(genotypes, weight_snps=weight_snps, out=out, run=run)


COMMANDS = (thin, weights)
