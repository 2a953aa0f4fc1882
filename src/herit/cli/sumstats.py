"""The command that cleans a GWAS file."""

from typing import Annotated

from herit.cli.options import Argument, Out
from herit.core.fit import Results
from herit.core.run import Run
from herit.core.settings import Flag
from herit.formats.gwas.settings import GwasOptions


def sumstats(
    gwas: Annotated[str, Argument("Summary statistics, in any layout.")],
    options: GwasOptions,
    out: Out,
    run: Run,
    merge_alleles: Annotated[
        str | None,
        Flag("Keep only these SNPs: a list (SNP A1 A2) or a .bim.", metavar="PATH"),
    ] = None,
) -> Results:
    """Check a GWAS file. Writes LDSC's OUT.sumstats.gz, and the dropped rows with their reasons.

    Example: herit sumstats height.regenie.gz --merge-alleles w_hm3.snplist --out height
    """
    from herit.workflows import sumstats as workflow

    return workflow.sumstats(gwas, options, merge_alleles=merge_alleles, out=out, run=run)


COMMANDS = (sumstats,)
