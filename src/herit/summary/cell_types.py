"""Testing candidates that come as LD scores, each with its controls, beside a base model.

Under least squares this is LDSC's cell-type analysis (Finucane et al. 2018): its limit on
chi-square, its intercept and its weights. Other solvers start from the fit without the candidate.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from herit.data.arrays import Vector
from herit.data.candidates import ScoredCandidate, StoredScore
from herit.data.design import Column, Design, Factor, Family
from herit.data.summary_fits import SumHerFit
from herit.data.tagging import WITH_CANDIDATES, CategorySums, TaggedPart, Tagging
from herit.models.partition import partition
from herit.settings.ldsc import LdscOptions
from herit.summary.added_column import BaseRegression
from herit.summary.blocks import with_blocks
from herit.summary.fitter import Fitter, require_fit_memory
from herit.summary.ldsc.heritability import chi2_limit
from herit.summary.ldsc.predictors import Predictors
from herit.summary.ldsc.regression import MOST_OUTLIERS, with_first_weights
from herit.summary.leverage import plain_support
from herit.summary.loading import design_sums, load_design
from herit.summary.screen import Screened, candidate_test, screened
from herit.summary.statistics import TraitStatistics
from herit.summary.sumher import fit_variant

Fits = Iterator[tuple[SumHerFit, SumHerFit | None]]
"""For each candidate, its fit, and the fit without it if that has a logl."""


def screen_scores(fitter: Fitter, given: tuple[Family, Sequence[ScoredCandidate]]) -> Screened:
    """The base model's fit, and each candidate's test, in the order given."""
    (base, candidates), least_squares = given, fitter.options.solver == "wls"
    if least_squares:
        fitter = replace(fitter, trait=_within_limit(fitter.trait))
    base_fit, trait = fit_variant(fitter, base, None).fit, fitter.trait
    base_fit = replace(base_fit, notes=(*base_fit.notes, *trait.notes * least_squares))
    fitter.release()
    tests = [candidate_test(trait.name, base.name, own.name) for own in candidates]
    usable, kept = [at for at, own in enumerate(candidates) if own.tested], []

    def shared(at: int) -> tuple[list[str], bytes]:
        """Candidates with the same controls and SNPs share a fit."""
        own = candidates[at]
        absent = [np.isnan(score.load()) for score in own.scores if score.absent]
        return [score.name for score in own.controls], np.flatnonzero(sum(absent)).tobytes()

    done, by_controls = 0, sorted(usable, key=lambda at: [s.name for s in candidates[at].controls])
    for (_, absent), members in groupby(by_controls, shared):
        places = list(members)
        has = ~np.isin(trait.rows, np.frombuffer(absent, np.intp))
        on_snps = replace(fitter, trait=trait.select(has, "a candidate has no score"), solved={})
        solver = _by_least_squares if least_squares else _by_likelihood
        fits = solver(on_snps, base, [candidates[at] for at in places])
        for at, (fit, without) in zip(places, fits, strict=True):
            test = candidate_test(trait.name, base.name, candidates[at].name, fit, without)
            tests[at] = replace(test, snp_share=_share(candidates[at].scores[-1], fitter.tagging))
            kept += [fit] * fitter.options.jackknife
            fitter.run.report(f"Screening {trait.name}", done := done + 1, len(usable))
    return screened(base_fit, tests, kept)


def _within_limit(trait: TraitStatistics) -> TraitStatistics:
    kept = trait.chi2 < (limit := chi2_limit(trait.n))
    reason = f"chi-square of {limit:g} or more, as in LDSC"
    if 1 - kept.mean() > MOST_OUTLIERS:
        reason += ". That cuts into the signal, so h2 and tau are too low. `solver=ml` has no limit"
    own = replace(trait, notes=()).select(kept, reason)
    return replace(own, notes=tuple(note.removeprefix(f"{own.name}: ") for note in own.notes))


def _share(score: StoredScore, tagging: Tagging) -> float | None:
    return score.count / tagging.n_h2_snps if score.binary and tagging.n_h2_snps else None


def _by_likelihood(fitter: Fitter, base: Family, candidates: Sequence[ScoredCandidate]) -> Fits:
    tagging, controlled = _with_scores(fitter.tagging, base, candidates[0].controls, None)
    fitter = replace(fitter, tagging=tagging)
    without = fit_variant(fitter, controlled, None, multiplicative=False).fit
    solved = fitter.solve(controlled.designs[0])
    fitter.release()
    for own in candidates:
        wider, family = _with_scores(tagging, controlled, own.scores[-1:], own.name)
        starts = {family.designs[0]: np.append(solved.optimum.theta, 0)}
        sound = without.converged and not solved.at_spike
        each = replace(fitter, tagging=wider, solved={}, starts=starts if sound else {})
        yield fit_variant(each, family, own.name, multiplicative=False).fit, without


def _by_least_squares(fitter: Fitter, base: Family, candidates: Sequence[ScoredCandidate]) -> Fits:
    trait, options, run = fitter.trait, fitter.options, fitter.run
    tagging, controlled = _with_scores(fitter.tagging, base, candidates[0].controls, None)
    design, ldsc = controlled.designs[0], LdscOptions(blocks=options.blocks, long_blocks=True)
    require_fit_memory(len(design.columns), len(trait.rows), options.blocks, run)
    x = Predictors.of(tagging, design, ldsc, run).at(trait.rows)
    intercept, total = 1.0 if options.confounding == "none" else None, x.columns.sum_horizontal()
    first = with_first_weights(x, trait.chi2, trait.n, intercept)
    shared = BaseRegression.of(first, load_design(tagging, design, trait.rows))
    for own in candidates:
        wider, family = _with_scores(tagging, controlled, own.scores[-1:], own.name)
        sums, score = design_sums(wider, family.designs[0]), own.scores[-1].load()
        # LDSC's weights follow the sum of all the scores, the candidate's among them.
        summed = replace(x, columns=(total + pl.Series(score)).to_frame(), sums=sums)
        weight = with_first_weights(summed, trait.chi2, trait.n, intercept).weight
        theta, free, of_last = shared.with_column(score[trait.rows], weight, x.u)
        scaling = 1.0
        if options.confounding == "multiplicative":
            scaling, theta = theta.values[0], theta.map(lambda rows: rows / rows[:, :1])
        known, last = plain_support(sums, len(x.blocks)), len(sums.h2) - 1
        known.least_se[last] = of_last.least_se[0] / abs(scaling)
        known.informative_blocks[last] = of_last.informative_blocks[0]
        known.df[last], known.skewness[last] = of_last.df[0], of_last.skewness[0]
        found = partition(sums.totals(theta[1:]), sums, free[1:], known)
        estimate = with_blocks(
            found.tau, tagging.snps, x.rows, x.blocks, {"h2": found.h2}, sums.names, found.by_block
        )
        fields = {"trait": trait.name, "method": "sumher", "model": family.name}
        fields |= found.h2.fields("h2")
        fit = SumHerFit(**fields, variant=own.name, components=found.components, estimate=estimate)  # type: ignore[arg-type]
        yield fit, None


@dataclass(frozen=True)
class _WiderPart:
    part: TaggedPart
    added: Mapping[str, pl.Series]

    def read(self, keys: Sequence[str]) -> Sequence[pl.Series]:
        old = [key for key in keys if key not in self.added]
        columns = dict(zip(old, self.part.read(old), strict=True)) | dict(self.added)
        return [columns[key] for key in keys]


def _with_scores(
    tagging: Tagging, base: Family, scores: Sequence[StoredScore], candidate: str | None
) -> tuple[Tagging, Family]:
    """A tagging and a model with further columns, whose overlaps with the others are not known."""
    (first,), sums = base.designs, tagging.h2_sums
    added = [
        Column(candidate or own.name, (Factor(f"score:{len(first.columns) + at}"),), None)
        for at, own in enumerate(scores)
    ]
    design = Design((*first.columns, *added), first.alpha, candidate)
    keys, parts, start = design.keys[len(first.columns) :], [], 0
    values: dict[str, Vector] = {key: own.load() for key, own in zip(keys, scores, strict=True)}
    for count, part in tagging.parts:
        columns = {key: pl.Series(own[start : start + count]) for key, own in values.items()}
        parts.append((count, _WiderPart(part, columns)))
        start += count
    totals = np.full((len(sums.counts), len(scores)), np.nan)
    totals[0] = m = np.array([own.count for own in scores])
    scatter = np.where([own.binary for own in scores], m * (1 - m / sums.counts[0]), np.nan)
    known = np.full(len(tagging.keys), np.nan) if sums.scatter is None else sums.scatter
    h2_sums = CategorySums(sums.counts, np.hstack([sums.totals, totals]), np.r_[known, scatter])
    keys = [*tagging.keys, *keys]
    wider = replace(tagging, keys=tuple(keys), parts=tuple(parts), h2_sums=h2_sums, all_sums=None)
    return wider, Family(base.name + WITH_CANDIDATES * bool(candidate), (design,))
