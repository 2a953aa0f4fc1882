"""The page itself: one HTML file that holds all it needs."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources
from shlex import join
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from herit.data.fit import Fit, Row, components_and_sums
from herit.io.result_json import plain
from herit.report import tables
from herit.report.page import drawing
from herit.report.page.analyses import analyses, annotations, leading, maf_bins
from herit.report.page.answers import Answer
from herit.report.page.citations import citations
from herit.report.page.plots import plots
from herit.report.table import MOST_ROWS, ShownTable, get, one_line
from herit.results import Results
from herit.version import VERSION

# A note that holds these words tells of SNPs, people, columns or models that were left out.
LEFT_OUT = re.compile(
    r"\bdropp(ed|ing)\b|not fitted|not regression SNPs|left out|left the fit|Skipped|Thinning kept"
)
PIXELS_PER_INCH = 110
SYMBOLS = {"h2": "h²", "chi2": "χ²", "tau": "τ", "tau*": "τ*", "rg": "rg", "logl": "logl", "n": "N"}


def draw(runs: Mapping[str, Results], kind: str | None) -> tuple[list[Row], dict[str, bytes]]:
    """Every plot that the runs allow: for the page, and as a file of that `kind` by its ending.

    A second plot of one kind has `-2` after its name.
    """
    drawn: list[Row] = []
    saved, seen = dict[str, bytes](), Counter[str]()
    with drawing.styled():
        for plot in plots(runs, analyses(runs)):
            seen[plot.name] += 1
            name = plot.name + f"-{seen[plot.name]}" * (seen[plot.name] > 1)
            files = {
                each: drawing.rendered(plot.figure, each, name)
                for each in dict.fromkeys(["svg", kind or "svg"])
            }
            saved |= {f".{name}.{kind}": files[kind]} if kind else {}
            inches = plot.figure.get_figwidth()
            drawn.append(
                {"name": name, "title": plot.title, "caption": plot.caption}
                | {"pixels": round(inches * PIXELS_PER_INCH), "wide": inches > drawing.WIDTH}
                | {"svg": Markup(drawing.inline(files["svg"]))}  # Matplotlib has escaped its text
            )
    return drawn, saved


def render(
    title: str, runs: Mapping[str, Results], answers: Sequence[Answer], drawn: Sequence[Row]
) -> str:
    """The page's text."""
    environment = Environment(
        autoescape=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shell": join, "settings": _settings, "heading": _heading}
    environment.tests["left_out"] = LEFT_OUT.search
    folder = resources.files(__package__)
    template = environment.from_string((folder / "page.html.j2").read_text(encoding="utf-8"))
    page = template.render(
        title=title,
        version=VERSION,
        style=Markup((folder / "page.css").read_text(encoding="utf-8")),
        runs=runs,
        answers=answers,
        plots=drawn,
        components=list(_component_tables(runs)),
        citations=citations(runs.values()),
    )
    return page.encode(errors="replace").decode()


def _component_tables(runs: Mapping[str, Results]) -> Iterator[ShownTable]:
    """The numbers behind the plots of annotations and of the allelic spectrum."""
    every = analyses(runs)
    wanted: list[Callable[[Fit], Sequence[object]]]
    wanted = [annotations, maf_bins, _several_components]
    chosen = {id(analysis): analysis for parts in wanted for analysis in leading(every, parts)}
    for analysis in chosen.values():
        rows = [
            {"trait": fit.trait, "trait2": get(fit, "trait2"), **vars(part)}
            for fit in analysis.fits
            for part in components_and_sums(fit)
        ]
        title = f"Components of {analysis.label}"
        if len(rows) > MOST_ROWS:
            title, rows = f"{title}, most significant first", tables.by_p(rows, "enrichment_p")
        yield tables.components(title, rows)


def _several_components(fit: Fit) -> Sequence[object]:
    return fit.components if len(fit.components) > 1 else ()


def _heading(text: str) -> str:
    """A column's heading, with a capital or with the symbols that a terminal may lack."""
    first, *words = text.split(" ")
    capital = first[:1].upper() + first[1:] if first.isalpha() else first
    return " ".join([SYMBOLS.get(first, capital), *(SYMBOLS.get(word, word) for word in words)])


def _settings(settings: Mapping[str, Any]) -> list[tuple[str, str | None]]:
    """Each setting as text, or `None` if it is not set. A study's tables get a line per entry."""
    found: list[tuple[str, str | None]] = []
    for name, value in plain(settings).items():
        if isinstance(value, dict) and value and all(isinstance(v, dict) for v in value.values()):
            found += [(f"{name}: {key}", _text(own)) for key, own in value.items()]
        else:
            found.append((name, None if value in (None, []) else _text(value)))
    return found


def _text(value: Any) -> str:
    def single(item: Any) -> str:
        return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)

    if isinstance(value, dict):
        value = [f"{key} = {single(item)}" for key, item in value.items() if item not in (None, [])]
    return ", ".join(map(single, value)) if isinstance(value, list) else single(value)
