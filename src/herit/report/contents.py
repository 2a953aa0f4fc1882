"""What the terminal and the page both look up in results, and how they name and rank models."""

from collections.abc import Mapping, Sequence
from typing import Any

from herit.data.fit import Component, Fit, Row
from herit.data.grm_fits import GrmFit
from herit.data.grouping import grouped
from herit.errors import counted, examples
from herit.io.result_json import check_names
from herit.report.table import FAILED, get
from herit.results import Results

METHODS = {
    "sumher": "SumHer",
    "ldsc": "LDSC",
    "rg": "LDSC",
    "reml": "GREML",
    "reml-bivariate": "bivariate GREML",
    "he": "HE",
    "he-bivariate": "bivariate HE",
    "pcgc": "PCGC",
}

PAIRS_ON_GRMS = ("reml-bivariate", "he-bivariate")
# The terms beside a model's own, by the names of their components.
FURTHER_TERMS = {"X": "the X chromosome", "dominance": "dominance", "gxe": "GxE"}


def setting(results: Results, *keys: str) -> Any:
    """A setting at any depth, or `None`."""
    found: Any = results.settings
    for key in keys:
        found = found.get(key) if isinstance(found, Mapping) else None
    return found


def rows_of(results: Results, table: str) -> Sequence[Row]:
    """A further table's rows, if the results have it. A study's check of that name is not it."""
    return () if table in check_names(results.settings) else results.tables.get(table, ())


def checks(results: Results) -> dict[str, list[Row]]:
    """The rows of a study's checks of the likelihood, by grid."""
    rows = (row for name in check_names(results.settings) for row in results.tables.get(name, ()))
    return grouped(rows, lambda row: row["grid"])


def study_rows(results: Results) -> list[Row]:
    """Every row of a study that counts its replicates and failures."""
    return [*rows_of(results, "cells"), *(row for own in checks(results).values() for row in own)]


def grid_title(results: Results, grid: str) -> str:
    title = setting(results, "grids", grid, "title")
    return f"{grid}: {title}" if title else grid


def is_pair(fit: Fit) -> bool:
    return get(fit, "trait2") is not None


def single_fits(results: Results) -> list[Fit]:
    """The fits that are of one trait's h2. A trait that failed in `rg` has none."""
    return [fit for fit in results.fits if not is_pair(fit) and fit.method != "rg"]


def pair_fits(results: Results) -> list[Fit]:
    """The fits of pairs, but for those that a failed trait's input stopped. `failures` has it."""
    stopped = {id(fit) for fit, names in _unconverged(results) if names and not fit.n}
    return [fit for fit in results.fits if is_pair(fit) and id(fit) not in stopped]


def failures(results: Results) -> list[str]:
    """A line for each trait that has no estimate, with its cause."""
    causes: dict[str, str] = {}
    # A pair of two bad traits does not tell whose cause it has, so it comes last.
    for fit, names in sorted(_unconverged(results), key=lambda own: len(own[1])):
        for name in names:
            cause = "; ".join(note.removeprefix(f"{name}: ") for note in fit.notes)
            causes.setdefault(name, cause or FAILED)
    return [f"{name}: {cause}" for name, cause in causes.items()]


def unexplained(results: Results) -> list[Fit]:
    """The fits that did not converge, but for those that a failed trait's input stopped."""
    return [fit for fit, names in _unconverged(results) if fit.n or not names]


def _unconverged(results: Results) -> list[tuple[Fit, list[str]]]:
    """Each such fit, with those of its traits that no other fit has an estimate for."""
    fitted = {name for fit in results.fits if fit.converged for name in traits_of(fit)}
    failed = (fit for fit in results.fits if not fit.converged)
    return [(fit, [name for name in traits_of(fit) if name not in fitted]) for fit in failed]


def traits_of(fit: Fit) -> list[str]:
    return [fit.trait, get(fit, "trait2")] if is_pair(fit) else [fit.trait]


def method_name(fit: Fit) -> str:
    return METHODS.get(fit.method, fit.method)


def further_terms(fit: Fit) -> list[Component]:
    """The components for X, dominance and GxE. An annotation of such a name has a share of SNPs."""
    parts = fit.components if isinstance(fit, GrmFit) and len(fit.components) > 1 else ()
    return [part for part in parts if part.name in FURTHER_TERMS and part.snp_share is None]


def model_name(fit: Fit) -> str:
    """A fit's model, marked if it has a published name but not that model's annotations."""
    variant = "" if fit.variant is None else f" ({fit.variant})"
    return fit.model + variant + " [custom]" * fit.custom_annotations


class Ranking:
    """The ranking of models in some results, with its fits. A bad file's trait is not ranked."""

    def __init__(self, results: Results) -> None:
        self.rows = rows_of(results, "ranking")
        self.models = [row["model"] for row in self.rows]
        read = (fit for fit in results.fits if fit.converged or fit.n_snps is not None)
        self.fits = [fit for fit in read if fit.method == "sumher" and fit.model in self.models]
        self.traits = list(grouped(self.fits, lambda fit: fit.trait))
        self.subject = self.traits[0] if len(self.traits) == 1 else f"the {len(self.traits)} traits"
        self.names = {m: m for m in self.models} | {f.model: model_name(f) for f in self.fits}
        self.by_heldout = setting(results, "rank_by") == "heldout"  # never, in format 1
        self.baseline = setting(results, "relative_to")
        self.preferred = next((at for at, row in enumerate(self.rows) if row.get("preferred")), 0)

    def aic_gap(self, row: Row) -> float | None:
        """How far a model's mean AIC is above the lowest."""
        if (own := row.get("mean_aic_change")) is None:
            return None
        return own - min(aic for r in self.rows if (aic := r.get("mean_aic_change")) is not None)

    def count(self, ranked: Sequence[Row]) -> str:
        some = len(ranked) < len(self.rows)
        return counted(len(ranked), "model") + " that converged throughout" * some

    def verdict(self) -> list[str]:
        """What the ranking by held-out logl says: the answer, and then any ties."""
        ranked = [row for row in self.rows if row.get("behind_best") is not None]
        if len(ranked) < 2:
            cause = "fewer than two models could be fitted to every trait, with part of it held out"
            return [f"There is no ranking, since {cause}."]
        chosen = next((row for row in ranked if row.get("preferred")), ranked[0])
        name, best, second = (self.names[row["model"]] for row in (chosen, *ranked[:2]))
        lead = f"Of {self.count(ranked)}, {name}"
        ties = [self.names[r["model"]] for r in ranked if r.get("tied_with_best") and r != chosen]
        if not ties:
            return [
                f"{lead} predicts {self.subject} best: the next, {second}, "
                f"is {_behind(ranked[1])} behind in held-out logl."
            ]
        behind = f", which {best} has, by {_behind(chosen)} over {name}" * (chosen != ranked[0])
        return [
            f"{lead} is the simplest of those that predict {self.subject} best.",
            f"It is tied with {examples(ties, 6)}: each is within two SEs of the highest "
            f"held-out logl{behind}.",
        ]


def _behind(row: Row) -> str:
    return f"{row['behind_best']:,.1f} (SE {row.get('behind_best_se') or 0:,.1f})"
