"""Turns a function over settings into a command.

A parameter whose type is a `Settings` class becomes one flag per field, and `run` becomes
the `RESOURCES`. The function returns `Results`, which are printed.
"""

import inspect
import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from herit.cli.screen import progress_bars, show
from herit.core.errors import InputError
from herit.core.fit import Results
from herit.core.settings import Settings

Out = Annotated[str, typer.Option(help="Prefix of the output files.", metavar="PREFIX")]
Models = Annotated[
    list[str] | None,
    typer.Option("--model", help="One or more heritability models. See `herit models`."),
]
Gwas = Annotated[list[str], typer.Argument(help="Summary statistics, one file per trait.")]
Seed = Annotated[int, typer.Option(help="Seed of the random numbers.", min=0)]

Threads = Annotated[
    int | None,
    typer.Option(help="Default: the cores that may be used.", min=1, rich_help_panel="Resources"),
]
Memory = Annotated[
    float | None,
    typer.Option(help="GB to plan for. Default: all there is.", rich_help_panel="Resources"),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        help="A Dask scheduler to send large work to.",
        metavar="ADDRESS",
        rich_help_panel="Resources",
    ),
]
RESOURCES = {"threads": Threads, "memory": Memory, "scheduler": Scheduler}
THREAD_VARIABLES = ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def command(function: Callable[..., Results]) -> Callable[..., None]:
    """The function as Typer needs it. Its `run` parameter needs no type."""
    parameters = inspect.signature(function).parameters
    groups = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, Settings)
    }

    def wrapper(context: typer.Context, **flags: Any) -> None:
        threads, memory, scheduler = map(flags.pop, RESOURCES)
        if threads is not None:  # these libraries fix their pools when they are imported
            os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
        from herit.workflows.run import Run

        settings = {name: _settings(group, flags) for name, group in groups.items()}
        with progress_bars() as progress:
            run = Run(threads, memory, progress, tuple(context.obj or ()), scheduler)
            results = function(**flags, **settings, run=run)
        show(results)
        if not results.converged:
            raise typer.Exit(1)

    flat = [_parameter("context", typer.Context)]
    for name, parameter in parameters.items():
        if name in groups:
            flat += _flags(groups[name])
        elif name != "run":
            flat.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    flat += [_parameter(name, kind, None) for name, kind in RESOURCES.items()]
    wrapper.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    wrapper.__name__, wrapper.__doc__ = function.__name__, function.__doc__
    return wrapper


class Group:
    """Commands under one name, as in `herit simulate genotypes`."""

    def __init__(self, name: str, summary: str, *functions: Callable[..., Results]) -> None:
        self.__name__, self.summary, self.functions = name, summary, functions

    def application(self) -> typer.Typer:
        app = typer.Typer(name=self.__name__, help=self.summary, no_args_is_help=True)
        for function in self.functions:
            app.command()(command(function))
        return app


def _parameter(name: str, kind: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _flags(group: Any) -> list[inspect.Parameter]:
    defaults = {field.name: field.default for field in fields(group)}
    found = []
    for name, (kind, spelling, flag) in group.flags().items():
        default, metavar = defaults[name], None
        if get_origin(kind) is tuple:
            metavar = "PATH" if flag.file else "A,B,..."
            kind, default = list[str] | None, None
        elif get_origin(kind) is Literal:
            kind, metavar = str, "|".join(get_args(kind))
        elif Path in get_args(kind):
            kind, metavar = str | None, "PATH"
        option = typer.Option(
            spelling, help=flag.help, metavar=metavar, rich_help_panel=group.TITLE
        )
        found.append(_parameter(name, Annotated[kind, option], default))
    return found


def _settings(group: Any, flags: dict[str, Any]) -> Settings:
    """Take a group's flags out of `flags`. Numbers in a list may be parted by commas."""
    values = {}
    for name, (kind, spelling, _) in group.flags().items():
        value = flags.pop(name)
        if get_origin(kind) is not tuple:
            values[name] = value
        elif value:
            values[name] = _several(get_args(kind)[0], spelling, value)
    return group(**values)


def _several(kind: Any, spelling: str, texts: list[str]) -> tuple[Any, ...]:
    if Path in get_args(kind):
        return tuple(
            p for text in texts for p in ([text] if Path(text).exists() else text.split(","))
        )
    optional = NoneType in get_args(kind)
    convert = get_args(kind)[0] if optional else kind
    try:
        return tuple(
            None if optional and item.strip().upper() in ("NA", "NAN") else convert(item.strip())
            for item in ",".join(texts).split(",")
        )
    except ValueError:
        raise InputError(f"{spelling} {' '.join(texts)}: give numbers, parted by commas.") from None
