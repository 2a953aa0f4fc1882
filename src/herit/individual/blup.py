"""Best linear unbiased predictions (BLUPs) of genetic values, from REML's fits (Henderson 1975).

    u = sum_k s_k A_k P y,    over the additive terms

`Py` solves `MVM w = My`, where `M` projects out the covariates. That takes only products with the
GRMs, so it is the same for every solver. For a pair of traits, `s_k` is a 2 x 2 matrix.

People outside a trait's fit get their score on the SNP effects or, without genotypes, their rows
of the stored GRMs times `Py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from herit.data.arrays import Index, Matrix, Vector
from herit.data.design import Design
from herit.data.genotypes import Genotypes
from herit.data.grm import Term, times_by_rows
from herit.data.grm_fits import GrmFit, PairFit, RemlFit
from herit.data.grouping import grouped
from herit.data.phenotypes import Located, Phenotypes
from herit.errors import counted
from herit.individual.conjugate import least_residual
from herit.individual.grms import DenseGrms, Grms, MatrixFreeGrms
from herit.individual.plan import GrmPlan, ModelGrms
from herit.individual.snp_effects import Scorer
from herit.run import Run, spans

TRAITS_AT_ONCE, SNPS_AT_ONCE = 32, 2**14
TOLERANCES, MOST_STEPS = {"exact": 1e-8, "stochastic": 1e-4}, 2000
MOST_DIGITS = 150  # in a trait's SD, above or below 1
GAP_TO_NOTE = 1e-3  # of the BLUPs' size


def is_predicted(term: Term) -> bool:
    """Whether a term is additive and stands for SNPs."""
    return term.in_h2 and term.kind != "pedigree"


@dataclass(frozen=True)
class TraitSystem:
    """Some fits of the same GRMs, with a column for each of their standardised traits."""

    grms: Grms
    fits: Sequence[RemlFit]
    traits: Sequence[Located]
    n: int

    @cached_property
    def scales(self) -> Vector:
        return np.array([sample.scales[at] for sample, at in self.traits])

    @cached_property
    def variances(self) -> Matrix:
        """Terms by traits by traits, with the residual last."""
        if isinstance(fit := self.fits[0], PairFit):
            rows = [(c.variance, c.covariance, c.variance_trait2) for c in fit.components]
            shared = fit.residual_covariance or 0.0
            rows.append((fit.residual_variance, shared, fit.residual_variance_trait2))
            found = np.array(rows, float)[:, [[0, 1], [1, 2]]]
        else:
            each = [[*(c.variance for c in f.components), f.residual_variance] for f in self.fits]
            found = np.array([np.diag(own) for own in np.array(each, float).T])
        return found / self.scales / self.scales[:, None]

    @cached_property
    def has(self) -> Matrix:
        """1 where a person is in a trait's fit."""
        has = np.zeros((self.n, len(self.traits)))
        for column, (sample, _) in enumerate(self.traits):
            has[sample.people, column] = 1
        return has

    def solve(self) -> tuple[Matrix, Sequence[bool]]:
        """`Py`, which is 0 for those who lack the trait, and whether each column is accurate."""

        def times(w: Matrix) -> Matrix:
            found, every = np.zeros_like(w), range(len(self.grms.terms))
            product = self.genetic(w, every) + w @ self.variances[-1]
            for column, (sample, _) in enumerate(self.traits):
                own = product[sample.people, column]
                found[sample.people, column] = own - sample.basis @ (own @ sample.basis)
            return found

        y = np.zeros_like(self.has)
        for column, (sample, at) in enumerate(self.traits):
            y[sample.people, column] = sample.standardised[:, at]
        enough = np.full(len(self.traits), TOLERANCES[self.grms.solver] * self.n**0.5)
        py, solved = least_residual(times, y, enough, MOST_STEPS, isinstance(self.fits[0], PairFit))
        return py, solved.tolist()

    def genetic(self, w: Matrix, terms: Sequence[int]) -> Matrix:
        """`sum_k s_k A_k w`, over some terms."""
        grms, total = self.grms, np.zeros_like(w)
        if isinstance(grms, MatrixFreeGrms) and len(self.traits) == 1:  # one pass serves all terms
            chosen = np.isin(np.arange(len(grms.terms)), terms)
            return grms.products.times(self.variances[:-1, 0, 0] * chosen, w)
        for k in terms:
            if isinstance(grms, DenseGrms):
                total += times_by_rows(grms.matrices[k], w @ self.variances[k], grms.run)
            elif isinstance(grms, MatrixFreeGrms):
                total += grms.products.times(np.eye(len(grms.terms))[k], w @ self.variances[k])
        return total


@dataclass
class Predictor:
    """Collects, by trait and model, the `values` of all `source.people` and the SNP `effects`."""

    source: ModelGrms
    run: Run
    values: dict[tuple[str, str], Vector] = field(default_factory=dict)
    effects: dict[tuple[str, str], Vector] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def panels(self) -> list[Genotypes]:
        """The SNPs that have effects: the autosomes', and then X's."""
        further = (own.genotypes for own in self.source.further.values() if is_predicted(own.term))
        return [] if self.source.genotypes is None else [self.source.genotypes, *further]

    def __call__(
        self,
        fits: Sequence[GrmFit],
        phenotypes: Phenotypes,
        people: Index,
        grms_of: Callable[[str, Design], Grms],
    ) -> None:
        """Predict from the fits that converged. `phenotypes` and the GRMs are of the `people`."""
        located = {s.traits[at].name: (s, at) for s, at in phenotypes.located}
        done = [fit for fit in fits if isinstance(fit, RemlFit) and fit.converged]
        for name in [
            name for name, (s, at) in located.items() if abs(np.log10(s.scales[at])) > MOST_DIGITS
        ]:
            self.notes.append(f"{name}: there is no BLUP, as its variance overflows. Rescale it")
            done = [fit for fit in done if name not in (fit.trait, getattr(fit, "trait2", None))]
        groups = grouped(done, lambda fit: (fit.model, self._design(fit)))
        for (model, design), own in reversed(groups.items()):  # the last GRMs are still held
            grms = grms_of(model, design)
            for some in (own[at] for at in spans(len(own), TRAITS_AT_ONCE)):
                names = [some[0].trait2] if isinstance(some[0], PairFit) else []
                traits = [located[name] for name in (*(fit.trait for fit in some), *names)]
                with self.run.serial().blas():
                    system = TraitSystem(grms, some, traits, len(people))
                    self._predict(system, self.source.plan(model, design), people)
            del grms, system  # they go before the next are made

    def _design(self, fit: GrmFit) -> Design:
        family = next(own for own in self.source.families if own.name == fit.model)
        design = family.variants()[fit.variant][0]
        if not family.fits_alpha:
            return design
        assert fit.alpha is not None
        return replace(design, alpha=fit.alpha)

    def _predict(self, system: TraitSystem, plan: GrmPlan, people: Index) -> None:
        terms = [k for k, term in enumerate(system.grms.terms) if is_predicted(term)]
        (py, solved), effects = system.solve(), None
        fitted = system.genetic(py, terms)
        if self.panels:
            effects = self._effects(system, plan, people, py, fitted)
            values = self._scorer.scores(effects)
        else:
            values = self._from_stored(system, plan, people, py, terms)
            values[people] = fitted
        model = system.grms.model
        for column, (sample, at) in enumerate(system.traits):
            name, scale = sample.traits[at].name, system.scales[column]
            if not solved[column]:
                self.notes.append(f"{name}, {model}: there is no BLUP, as V is nearly singular")
                continue
            own, rows = fitted[sample.people, column], people[sample.people]
            gap = np.linalg.norm(values[rows, column] - own) / (np.linalg.norm(own) or 1)
            values[rows, column] = own
            self.values[name, model] = values[:, column] * scale
            if effects is not None:
                self.effects[name, model] = effects[:, column] * scale
            variance = system.variances[terms, column, column].sum()
            notes = _notes(len(values) - len(rows), float(gap), variance)
            self.notes += [f"{name}, {model}: {note}" for note in notes]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.panels, self.run)

    def _effects(
        self, system: TraitSystem, plan: GrmPlan, people: Index, py: Matrix, fitted: Matrix
    ) -> Matrix:
        """Each term's variance is spread over its SNPs by `a`, and X's evenly."""
        by_snp = self._scorer.by_snp(people, py)
        effects, prior = np.zeros((2, *by_snp.shape))

        def add(snps: slice, shares: Matrix, terms: Sequence[int]) -> None:
            for share, variance in zip(shares[:, :, None], system.variances[terms], strict=True):
                effects[snps] += share * (by_snp[snps] @ variance)
                prior[snps] += share * np.abs(variance.diagonal())

        columns, count = self.source.columns([plan.design]), self.panels[0].n_snps
        weights = [
            [t.sums.weight] for key, t in plan.terms.items() if t.sums and key in columns.terms
        ]
        for snps in spans(count, SNPS_AT_ONCE):
            add(snps, columns.values(snps) / np.array(weights), list(range(len(weights))))
        for panel in self.panels[1:]:
            on_x = [k for k, term in enumerate(system.grms.terms) if term.kind == "x"]
            add(slice(count, None), np.full((1, panel.n_snps), 1 / panel.n_snps), on_x)
        if not self._scorer.any_missing:
            return effects
        return self._scorer.matched(effects, prior, people, fitted, system.has)

    def _from_stored(
        self, system: TraitSystem, plan: GrmPlan, people: Index, py: Matrix, terms: Sequence[int]
    ) -> Matrix:
        """The values of the people whom the GRMs in memory lack, from one whole GRM at a time."""
        n, keys = self.source.people.height, list(plan.terms)
        values, padded = np.zeros((2, n, py.shape[1]))
        padded[people] = py
        for k in terms if len(people) < n else ():
            whole = self.source.grm(plan, keys[k], np.arange(n), self.run).values
            values += times_by_rows(whole, padded @ system.variances[k], self.run)
            del whole
        return values


def _notes(outside: int, gap: float, variance: float) -> list[str]:
    notes = []
    if outside:
        notes.append(f"the BLUPs include {counted(outside, 'person', 'people')} outside the fit")
    if variance < 0:
        notes.append(
            "the genetic variance is below 0, so the BLUPs run against the trait and predict "
            "nothing. `constrain` sets them to 0"
        )
    if gap > GAP_TO_NOTE:
        notes.append(
            f"with missing calls, scores on the SNP effects differ from the BLUPs by {gap:.1%} "
            "of their size (root mean square)"
        )
    return notes
