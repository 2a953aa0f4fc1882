"""Stochastic REML with several GRMs, where each point needs Lanczos runs of its own.

With `u = V^-1/2 z` for a probe `z`, `tr(P A_k)` is the mean of `u'A_k u`. The search starts at the
Haseman-Elston estimate and maximises with the few probes that share a pass with the trait. Near
the maximum, all probes are run once. What they add to the gradient changes little from there on, so
it is held fixed while the few finish the search. Far from that anchor it would be wrong, and could
rise without end, so a search that goes further is anchored again.

Two traits are fitted as one, with the terms of `herit.individual.matrix_free.stacked`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from herit.data.arrays import Mask, Matrix, Vector
from herit.individual.constraints import trait_matrices
from herit.individual.likelihood import (
    TRAIT_PAIRS,
    Adjustment,
    Failure,
    Maximum,
    MonteCarlo,
    Quadratic,
    RemlPoint,
    ascend,
    null_variances,
)
from herit.individual.matrix_free.lanczos import Lanczos, State, whole
from herit.individual.matrix_free.probes import (
    FEWEST_PROBES,
    PROBE_BATCH,
    PROBES_PER_CONTROL,
    ControlVariates,
    Probes,
    batch_width,
    covariate_tolerance,
    monte_carlo,
    more_probes,
    probe_tolerance,
    trait_tolerance,
)
from herit.individual.matrix_free.products import Projected
from herit.individual.matrix_free.stacked import to_weights
from herit.run import spans

FEW, SHARED_FEW = PROBE_BATCH - 1, 3
SHARED_WIDTH = 8  # probes in a run, where other searches fill the pass
LEAST_RESIDUAL = 0.2  # at the start, where a smaller one would only slow the solves
# The information has the square of this as its error. Among many traits, its solves cost the most.
INFORMATION_TOLERANCE, SHARED_INFORMATION_TOLERANCE = 0.02, 0.07
STEERING_TOLERANCE = 0.3  # of an information that only chooses the steps
LITTLE_CHANGE = 0.2  # in the lengths of the terms, within which the last information can steer
LAST_GAIN = 0.02  # a step of 0.2 SE, whose own error is a small part of that
ROUNDING = 2.0  # about the noise in the change of logl over a step
MOST_EVALUATIONS, MOST_ANCHORS = 40, 5


class LeftAnchor(Exception):
    """The latest point is too far from where all the probes were run."""


class OutOfReach(Exception):
    """The search would go on without end."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


@dataclass(frozen=True)
class Forms:
    """A row per probe: `u'T_t u` for each term, `z' log(V) z`, and `z'A_k z - tr(A_k)`."""

    traces: Matrix
    logs: Vector
    controls: Matrix

    def __add__(self, other: "Forms") -> "Forms":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Forms(*map(np.concatenate, pairs))

    def mean_traces(self, weights: Vector, mixing: Matrix) -> tuple[Vector, Matrix]:
        """The traces and their covariance.

        Where probes are too few for all the controls, each trace has its own and that of `V`.
        """
        if len(self.logs) >= PROBES_PER_CONTROL * len(weights):
            each = [ControlVariates.of(self.controls)] * len(weights)
        else:
            of_v, own = self.controls @ weights[:-1], self.controls @ mixing[:-1]
            each = [ControlVariates.of(np.column_stack([of_v, column])) for column in own.T]
        means = np.array([variates.weights for variates in each])
        rest = np.array([v.residuals(t) for v, t in zip(each, self.traces.T, strict=True)])
        return (means * self.traces.T).sum(1), (rest @ rest.T) * (means @ means.T)


class SeveralGrms:
    """What the columns of `y` share. `covariates` has each trait's columns of the basis.

    `mixing @ theta` has the weights of the products in `V`, and last that of `I`.
    """

    def __init__(
        self,
        grms: Projected,
        y: Matrix,
        draws: Probes,
        covariates: Sequence[slice] = (slice(None),),
    ) -> None:
        self.grms, self.y, self.draws, self.covariates = grms, y, draws, covariates
        self.traits = len(covariates)
        self.mixing = to_weights(grms.products.count, self.traits)
        self.few = draws.projected(grms, 0, SHARED_FEW if draws.shared else FEW)
        self._controls: dict[tuple[int, int], Matrix] = {}
        self.overlaps, self.traces = self._overlaps(), grms.traces()

    def _overlaps(self) -> Matrix:
        k = self.grms.products.count
        z = self.draws.projected(self.grms, 0, PROBE_BATCH * (1 + k // (2 * PROBE_BATCH)))
        images = np.empty((k + 1, *z.shape), np.float32)
        for image, own in zip(images, np.eye(k), strict=False):
            image[:] = self.grms.times(own, z)
        images[-1] = z
        parts = (images[:, :, at].astype(np.float64) for at in range(z.shape[1]))
        return self.mixing.T @ np.mean([part @ part.T for part in parts], axis=0) @ self.mixing

    def controls(self, first: int, z: Matrix) -> Matrix:
        """The control variates of the probes `z`, of which the first has the number `first`."""
        if (key := (first, z.shape[1])) not in self._controls:
            self._controls[key] = self.grms.quadratics(z) - self.traces
        return self._controls[key]

    def maximise(self, trait: int, free: Mask, constrain: bool) -> Maximum:
        """The maximum for one column of `y`."""
        likelihood = Sampled(self, self.y[:, trait])
        if not free[:-1].any():
            return Maximum(likelihood.null(), 0)
        try:
            maximum = likelihood.maximise(free, constrain)
        except OutOfReach as stop:
            maximum = Maximum(likelihood.null(), 0, stop.failure)
        return replace(maximum, evaluations=likelihood.evaluations)


class Sampled:
    """One trait's likelihood, by the few probes and what all of them add to the gradient."""

    def __init__(self, solver: SeveralGrms, y: Vector) -> None:
        self.solver, self.grms, self.y = solver, solver.grms, y
        self.k, self.evaluations = solver.grms.products.count, 0
        self.traits, self.mixing = solver.traits, solver.mixing
        self.tolerance = float(self.k)
        # What all probes add to the logl of the few is `level + slope @ theta`.
        self.level, self.slope = 0.0, np.zeros(self.k + 1)
        self.latest: tuple[RemlPoint, Forms]
        self._null: RemlPoint | None = None
        self._anchored: RemlPoint | None = None
        self._noise: tuple[Matrix, float, int]  # what `monte_carlo` needs of the probes
        self._met_edge = False
        # The last information that was solved for, over the lengths of its terms, and those.
        self._known: tuple[Matrix, Vector] | None = None
        # What solves for the information of the latest point, if that only has a rough one.
        self._postponed: Callable[[], Matrix | None] | None = None

    def maximise(self, free: Mask, constrain: bool) -> Maximum:
        null = self.null()
        moments = Quadratic.of(null, null.expected, free, constrain=True, traits=self.traits)
        start = moments.moved(moments.step(np.inf))
        least = np.linalg.eigvalsh(trait_matrices(start, self.traits)[-1])[0]
        start += max(LEAST_RESIDUAL - least, 0) * null.theta
        variance = trait_matrices(start, self.traits).sum(0).diagonal().mean()
        if (point := self.at(start / variance)) is None:
            raise OutOfReach(Failure.SLOW)
        maximum = ascend(self, point, free, constrain, self.traits)
        self.tolerance = LAST_GAIN
        if maximum.failure is None:
            maximum = self._finish(maximum.point.theta, free, constrain)
        if maximum.failure is None and self._postponed is not None:
            if (average := self._postponed()) is None:
                raise OutOfReach(Failure.SLOW)
            point = replace(maximum.point, average=average)
            maximum = replace(maximum, point=point, error=self._error(point, free))
        return maximum

    def _finish(self, theta: Vector, free: Mask, constrain: bool) -> Maximum:
        """The maximum near `theta`, with all the probes.

        Beside a singular `V` that can take a thousand, and there may be no maximum. So a search
        that has met one goes on with the fewest, until it has found a maximum.
        """
        self.at(theta)  # if that is no valid point, `latest` is still near
        for _ in range(MOST_ANCHORS):
            anchor, enough = self._anchor(free)
            self._anchored = anchor.point
            with suppress(LeftAnchor):
                maximum = ascend(self, anchor.point, free, constrain, self.traits)
                if enough or maximum.failure is not None:
                    return replace(maximum, error=anchor.error)
                self._met_edge = False
        raise OutOfReach(Failure.SLOW)

    def null(self) -> RemlPoint:
        if self._null is None:
            terms, p = self._terms(self.y), self.grms.basis.shape[1]
            traces = np.append(self.solver.traces, self.grms.degrees_of_freedom) @ self.mixing
            self._null = RemlPoint(
                null_variances(self.k // len(TRAIT_PAIRS[self.traits]), self.traits),
                logl=-0.5 * float(self.y @ self.y),
                gradient=(self.y @ terms - traces) / 2,
                average=terms.T @ terms / 2,
                expected=self.solver.overlaps / 2,
                adjustments=lambda: self._by_trait(np.zeros(p), np.eye(p)),
            )
        return self._null

    def at(self, theta: Vector) -> RemlPoint | None:
        self.evaluations += 1
        if self.evaluations > MOST_EVALUATIONS:
            raise OutOfReach(Failure.EDGE)
        starts, weights = np.column_stack([self.y, self.solver.few]), self.mixing @ theta
        if (run := self._run(weights, starts, trait_tolerance(len(self.y)))) is None:
            self._met_edge = True
            return None
        py = run.applied(lambda nodes: 1 / (nodes + weights[-1]))[:, 0]
        forms = self._forms(weights, run, 0, self.solver.few)
        del run
        terms = self._terms(py)
        if (average := self._steering(weights, py, terms)) is None:
            return None
        logl = -0.5 * float(forms.logs.mean() + self.y @ py)
        point = RemlPoint(
            theta,
            logl=logl + self.level + float(self.slope @ theta),
            gradient=(py @ terms - forms.traces.mean(0)) / 2 + self.slope,
            average=average,
            expected=average,
            adjustments=lambda: self._by_trait(*self._adjustment(weights, py)),
            rounding=ROUNDING,
            tolerance=self.tolerance,
        )
        self.latest = point, forms
        if self._anchored is not None:
            step = theta - self._anchored.theta
            if max(step @ own.average @ step for own in (point, self._anchored)) > len(theta):
                raise LeftAnchor
        return point

    def _anchor(self, free: Mask) -> tuple[Maximum, bool]:
        """The latest point with many probes, and whether they are as many as it takes."""
        (point, few), n = self.latest, len(self.y)
        theta, weights, forms = point.theta, self.mixing @ point.theta, few
        draws = self.solver.draws
        more = max(draws.fewest, FEWEST_PROBES) - 1 - len(few.logs)
        while more:
            for some in spans(more, SHARED_WIDTH if draws.shared else batch_width(n)):
                first = len(forms.logs)
                z = draws.projected(self.grms, first, some.stop - some.start)
                if (run := self._run(weights, z, probe_tolerance(n))) is None:
                    raise OutOfReach(Failure.EDGE)
                forms += self._forms(weights, run, first, z)
                del run
            # The noise of `log|V|` should depend on `V` alone.
            logs = ControlVariates.of(forms.controls @ weights[:-1, None])
            traces, covariance = forms.mean_traces(weights, self.mixing)
            self._noise = covariance, logs.covariance(forms.logs[:, None]).item(), len(forms.logs)
            error = self._error(point, free)
            more = more_probes(error.probes + 1, error.share, draws.batch)
            if self._met_edge:
                break
        slope = (few.traces.mean(0) - traces) / 2
        added = float(few.logs.mean() - logs.weights @ forms.logs) / 2
        point = replace(
            point,
            logl=point.logl - self.level - float(self.slope @ theta) + added,
            gradient=point.gradient - self.slope + slope,
            tolerance=self.tolerance,
        )
        self.level, self.slope = added - float(slope @ theta), slope
        self.latest = point, few
        return Maximum(point, 0, error=error), not more

    def _error(self, point: RemlPoint, free: Mask) -> MonteCarlo:
        return monte_carlo(point, free, *self._noise, self.traits)

    def _terms(self, vector: Vector) -> Matrix:
        return np.column_stack([self.grms.each_times(vector), vector]) @ self.mixing

    def _by_trait(self, shift: Vector, covariance: Matrix) -> list[Adjustment]:
        return [(shift[own], covariance[own, own]) for own in self.solver.covariates]

    def _run(self, weights: Vector, starts: Matrix, tolerance: float) -> Lanczos | None:
        run = Lanczos(partial(self.grms.times, weights[:-1]), starts, whole)
        state = run.solve(1, weights[-1], tolerance)
        if state is State.UNFINISHED:
            raise OutOfReach(Failure.SLOW)
        return run if state is State.SOLVED else None

    def _forms(self, weights: Vector, run: Lanczos, first: int, z: Matrix) -> Forms:
        """The quadratic forms of the probes `z`, which are the last columns of a run."""
        own = slice(-z.shape[1], None)
        u = run.applied(lambda nodes: (nodes + weights[-1]) ** -0.5)[:, own]
        quadrature = run.quadrature()[own]
        traces = np.column_stack([self.grms.quadratics(u), (u * u).sum(0)]) @ self.mixing
        logs = quadrature.of(np.log(quadrature.nodes + weights[-1]))
        return Forms(traces, logs, self.solver.controls(first, z))

    def _solved(self, weights: Vector, columns: Matrix, tolerance: float) -> Matrix | None:
        """`columns' P columns`."""
        found = []
        for some in spans(columns.shape[1], batch_width(len(columns))):
            times = partial(self.grms.times, weights[:-1])
            run = Lanczos(times, columns[:, some], lambda basis: columns.T @ basis)
            if run.solve(1, weights[-1], tolerance) is not State.SOLVED:
                return None
            found.append(run.applied(lambda nodes: 1 / (nodes + weights[-1])))
        return (np.hstack(found) + np.hstack(found).T) / 2

    def _steering(self, weights: Vector, py: Vector, terms: Matrix) -> Matrix | None:
        """The information. Where passes are shared, a rough one serves until the search ends.

        That is the last one rescaled, if the terms have changed little.
        """
        solve = partial(self._information, weights, py, terms)
        if not self.solver.draws.shared:
            return solve(INFORMATION_TOLERANCE)
        self._postponed = partial(solve, SHARED_INFORMATION_TOLERANCE)
        lengths = np.linalg.norm(terms, axis=0)
        if self._known and np.allclose(lengths, self._known[1], LITTLE_CHANGE):
            return self._known[0] * np.outer(lengths, lengths)
        if (average := solve(STEERING_TOLERANCE)) is not None and lengths.all():
            self._known = average / np.outer(lengths, lengths), lengths
        return average

    def _information(
        self, weights: Vector, py: Vector, terms: Matrix, tolerance: float
    ) -> Matrix | None:
        """`terms' P terms / 2`.

        The terms are nearly collinear, so the solves are for an orthonormal basis of them. They
        span `y = terms @ theta`, whose solve is done.
        """
        length = np.linalg.norm(self.y)
        unit = self.y / length
        rest = np.linalg.svd(terms - np.outer(unit, unit @ terms), full_matrices=False)[0][:, :-1]
        if (among := self._solved(weights, self.grms.project(rest), tolerance)) is None:
            return None
        basis = np.column_stack([unit, rest])
        inner = np.pad(among, ((1, 0), (1, 0)))
        inner[0] = inner[:, 0] = py @ basis / length
        return terms.T @ basis @ inner @ (basis.T @ terms) / 2

    def _adjustment(self, weights: Vector, py: Vector) -> Adjustment:
        basis = self.grms.basis
        moved = self.grms.unprojected(weights[:-1], basis)
        coupling = self.grms.project(moved)
        tolerance = probe_tolerance(len(py))
        if self.solver.draws.shared:
            longest = np.linalg.norm(coupling, axis=0).max()
            tolerance = covariate_tolerance(len(py), longest, weights[-1])
        among = self._solved(weights, coupling, tolerance) if coupling.any() else 0
        corner = basis.T @ moved + weights[-1] * np.eye(basis.shape[1])
        return coupling.T @ py, corner - (np.nan if among is None else among)
