"""The `herit` command."""

import gc
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from herit.cli import cohort, individual, ldsc, report, study, summary, sumstats
from herit.cli.options import Group, command
from herit.cli.screen import tell
from herit.core.errors import InputError
from herit.core.fit import Results
from herit.core.version import VERSION
from herit.models.catalogue import lookup

PANELS: dict[str, Sequence[Callable[..., Results] | Group]] = {
    "Summary statistics": (*summary.COMMANDS, *sumstats.COMMANDS),
    "LD score regression": ldsc.COMMANDS,
    "Genotypes and phenotypes": (*individual.COMMANDS, *cohort.COMMANDS),
    "Simulation": study.COMMANDS,
    "Results": report.COMMANDS,
}


def _version(asked: bool) -> None:
    if asked:
        print(f"herit {VERSION}")
        raise typer.Exit


def _herit(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_version)
    ] = False,
) -> None:
    """SNP heritability from summary statistics or genotypes, under any heritability model."""


def application(chosen: str | None) -> typer.Typer:
    """The commands. Building flags takes time, so only the `chosen` command is built, if any."""
    app = typer.Typer(
        callback=_herit, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    entries = [(panel, function) for panel, functions in PANELS.items() for function in functions]
    for panel, function in [e for e in entries if e[1].__name__ == chosen] or entries:
        if isinstance(function, Group):
            app.add_typer(function.application(), rich_help_panel=panel)
        else:
            app.command(rich_help_panel=panel)(command(function))
    return app


def repeat_model_flag(arguments: Sequence[str]) -> list[str]:
    """Read `--model a b` and `--model a,b` as `--model a --model b`."""
    found: list[str] = []
    for argument in arguments:
        for word in argument.split("=", 1) if argument.startswith("--model=") else [argument]:
            names = [name for name in word.split(",") if name] or [word]
            if found[-1:] == ["--model"]:
                found.pop()
            elif not (found[-2:-1] == ["--model"] and all(map(lookup, names))):
                found.append(word)
                continue
            found += [item for name in names for item in ("--model", name)]
    return found


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input exits with status 2, and a fit that did not converge with 1."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        app = application(arguments[0] if arguments else None)
        app(repeat_model_flag(arguments), prog_name="herit", obj=arguments)
    except InputError as error:
        tell(f"error: {error}")
        sys.exit(2)


def program() -> None:
    """`main`, as a process of its own."""
    # A batch system ends a job with SIGTERM. As an exit, that too removes half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports make many objects and no garbage. Searching them, early and at exit, takes 0.2 s.
    gc.set_threshold(50_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        main()
    finally:
        gc.freeze()
