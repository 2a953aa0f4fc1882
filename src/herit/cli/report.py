"""The command that turns saved results into a page."""

from typing import TYPE_CHECKING, Annotated

import typer

from herit.cli.options import Out
from herit.core.fit import Results

if TYPE_CHECKING:
    from herit.workflows.run import Run


def report(
    results: Annotated[list[str], typer.Argument(help="The .json files of any commands.")],
    out: Out,
    run: "Run",
    plots: Annotated[
        str | None, typer.Option(help="Also save each plot as a file.", metavar="svg|pdf")
    ] = None,
    title: Annotated[str | None, typer.Option(help="Default: the name in --out.")] = None,
) -> Results:
    """Make one page of answers, plots and sources from saved results. Writes OUT.html.

    Example: herit report height.json height_reml.json --plots pdf --out height
    """
    from herit.workflows.report import report

    return report(results, out, plots=plots, title=title)


COMMANDS = (report,)
