"""From each term's part of the variance to the fields of a fit.

A term's part is `tau_k sum_j a_jk`. Shares and enrichments come from `herit.models.partition`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from herit.data.arrays import Mask, Matrix, Vector
from herit.data.estimate import Estimate
from herit.data.fit import Component, chromosome_ranges
from herit.data.grm import ALL_SNPS, SnpSums, Term
from herit.data.grm_fits import ALL_TERMS, GrmComponent
from herit.data.phenotypes import Trait
from herit.data.tails import Z_95, liability_factor
from herit.models.partition import SetSums, partition
from herit.models.roles import is_custom

MONTE_CARLO_SHARE = 0.1  # of the SE, which random probes may add as an error of their own


@dataclass(frozen=True)
class TermSums:
    """How terms add up to the h2 of sets of SNPs.

    `shared` is one term's sums, if all that stand for SNPs are different columns of one design.
    Otherwise each term counts as a set of its own. `weights` has each `sum_j a_j`, or else 1.

    Only the terms that are `in_h2` count in h2: the additive ones, or all if there are none. Shares
    are of the autosomes' part, so that further terms change no enrichment's meaning.
    """

    terms: Sequence[Term]
    shared: SnpSums | None
    weights: Vector
    sets: SetSums
    in_h2: Mask

    @classmethod
    def of(cls, terms: Sequence[Term]) -> "TermSums":
        shared, names = _one_design(terms), [term.name for term in terms]
        weights = np.array([term.sums.weight if term.sums else 1.0 for term in terms])
        in_h2 = _or_all([term.in_h2 for term in terms])
        h2_all, unknown = weights * in_h2, np.full(len(terms), np.nan)
        total = {} if in_h2.all() else {ALL_TERMS: weights}
        if shared is None:
            of_snps = weights * _or_all([term.kind in ("additive", "pedigree") for term in terms])
            sets, names = np.vstack([np.diag(weights), *total.values()]), [*names, *total]
            snp_share = np.full(len(names), np.nan)
            sums = SetSums(names, h2_all, h2_all, sets, snp_share, of_snps, weights)
            return cls(terms, None, weights, sums, in_h2)
        further = np.array([term.kind != "additive" for term in terms])
        renamed = {term.sums.column: term.name for term in terms if term.sums}
        sizes = {renamed.get(name, name): size for name, size in shared.set_sizes.items()}
        rows = {
            renamed.get(name, name): np.array(
                [term.sums.set_weights.get(name, 0.0) if term.sums else 0.0 for term in terms]
            )
            for name in shared.set_sizes
        }
        covered = np.array([_covered(term) for term in terms])
        of_snps, own = rows.pop(ALL_SNPS) * ~further, np.diag(covered)
        rows |= {names[at]: own[at] for at in np.flatnonzero(further)} | total
        names += [name for name in rows if name not in names]
        sets = np.array([rows.get(name, unknown) for name in names])
        snp_share = np.array([sizes.get(name) or np.nan for name in names]) / sizes[ALL_SNPS]
        spread = np.array([term.sums.spread if term.sums else np.nan for term in terms])
        h2 = covered * in_h2
        sums = SetSums(names, h2, h2_all, sets, snp_share, of_snps, weights, spread=spread)
        return cls(terms, shared, weights, sums, in_h2)

    def describe(self, trait: Trait, y: Vector) -> dict[str, Any]:
        """The fields of a `GrmFit` that need no estimate."""
        model = [term for term in self.terms if term.kind in ("additive", "pedigree")] or self.terms
        known = [term.sums for term in model if term.sums is not None]
        fields: dict[str, Any] = {"trait": trait.name, "n": len(y), "k": len(self.terms)}
        if trait.binary:
            fields |= {"prevalence": trait.prevalence, "case_share": float(y.mean())}
            fields["scale"] = "observed"
        if (shared := self.shared) is not None:
            fields |= {"alpha": shared.alpha, "h2_maf": shared.h2_maf, "n_snps": shared.model_snps}
            fields["n_h2_snps"] = shared.set_sizes[ALL_SNPS]
            if shared.model and "+1fun" not in shared.model:  # one variant tells too little
                names = [*shared.set_sizes, *(str(sums.column) for sums in known)]
                fields["custom_annotations"] = is_custom(shared.model, names)
        elif len(known) == 1:
            fields["n_snps"] = known[0].n_snps
        if (shared or len(known) == len(model)) and all(s.chromosomes for s in known):
            fields["chromosomes"] = chromosome_ranges(c for s in known for c in s.chromosomes)
            if any(term.kind == "x" for term in self.terms):
                fields["chromosomes"] += ",X"
        elif {term.kind for term in self.terms if term.in_h2} == {"x"}:
            fields["chromosomes"] = "X"
        return fields

    def heritability(
        self,
        parts: Estimate,
        liability: float | None,
        noise: Estimate | None = None,
        least: Estimate | None = None,
    ) -> dict[str, Any]:
        """The fields of a `GrmFit` that follow from each term's part of the variance.

        `noise` has the same values, with only their Monte Carlo error. `least` has them with the
        least covariance that a null hypothesis allows, and no P value is lower than by that.
        """
        tau, k = parts * (1 / self.weights), len(self.terms)
        found = partition(self.sets.totals(tau), self.sets)
        components = [
            self._component(at, own, liability) for at, own in enumerate(found.components)
        ]
        fields = found.h2.fields("h2") | found.h2.interval("h2")
        fields |= scaled("h2_liability", (fields["h2"], fields["h2_se"]), liability)
        if not np.allclose(self.sets.h2 / self.weights, self.in_h2):
            fields |= found.h2_all.fields("h2_all")
        if noise is not None:
            errors = partition(self.sets.totals(noise * (1 / self.weights)), self.sets)
            fields["h2_mc_se"] = errors.h2.fields("h2")["h2_se"]
            pairs = zip(components, errors.components, strict=True)
            components = [replace(own, h2_mc_se=error.h2_se) for own, error in pairs]
        if least is not None:
            bounds = partition(self.sets.totals(least * (1 / self.weights)), self.sets)
            components = list(map(_no_lower_p, components, bounds.components))
        groups = {"components": tuple(components[:k]), "sums": tuple(components[k:])}
        return fields | groups | {"estimate": tau}

    def _component(self, at: int, own: Component, liability: float | None) -> GrmComponent:
        """Add what only GRMs have, and take away what has no meaning for this term."""
        fields = scaled("h2_liability", (own.h2, own.h2_se), liability)
        if at >= len(self.terms):
            fields["n_snps"] = self.shared and self.shared.set_sizes.get(own.name)
        elif (sums := self.terms[at].sums) is not None:
            fields["n_snps"] = sums.n_snps
        else:
            fields |= {"tau": None, "tau_se": None}
        whole = self.sets.of_snps
        assert whole is not None
        if self.sets.sets[at][whole == 0].any() and not np.isnan(self.sets.sets[at]).any():
            fields |= {"share": None, "share_se": None}
        elif own.share is None or np.array_equal(
            self.sets.sets[at], whole
        ):  # no error but rounding
            fields |= {"share_se": own.share and 0.0, "enrichment_se": own.enrichment and 0.0}
        return GrmComponent(**vars(own) | fields)


def _no_lower_p(own: GrmComponent, bound: Component) -> GrmComponent:
    def higher(p: float | None, least: float | None) -> float | None:
        return None if p is None else max(p, least or 0)

    tau_p, enrichment_p = (
        higher(own.tau_p, bound.tau_p),
        higher(own.enrichment_p, bound.enrichment_p),
    )
    return replace(own, tau_p=tau_p, enrichment_p=enrichment_p)


def _covered(term: Term) -> float:
    """A term's weight over the heritability SNPs."""
    return term.sums.set_weights.get(ALL_SNPS, term.sums.weight) if term.sums else 1.0


def _or_all(chosen: Sequence[bool]) -> Mask:
    return np.array(chosen) | (not any(chosen))


def _one_design(terms: Sequence[Term]) -> SnpSums | None:
    of_snps = [term.sums for term in terms if term.kind == "additive"]
    known = [sums for sums in of_snps if sums is not None and sums.set_sizes]
    if not known or len({sums.column for sums in known}) < len(of_snps):
        return None
    designs = [(sums.model, sums.alpha, sums.h2_maf, sums.set_sizes) for sums in known]
    return known[0] if all(design == designs[0] for design in designs) else None


def scaled(
    name: str, estimate: Estimate | tuple[float | None, float | None], factor: float | None = 1.0
) -> dict[str, Any]:
    """The fields `name` and `name_se` of a value and its SE, times a factor if there is one.

    The factor is never squared, so a trait's units cannot overflow.
    """
    if factor is None:
        return {}
    pair = estimate.fields(name).values() if isinstance(estimate, Estimate) else estimate
    value, se = (None if part is None else part * factor for part in pair)
    return {name: value, f"{name}_se": se}


def inverse_information(information: Matrix) -> Matrix:
    """The covariance of the estimates. It is NaN where the information is singular."""
    try:
        return np.linalg.inv(information)
    except np.linalg.LinAlgError:
        return np.full_like(information, np.nan)


def variance_shares(variances: Estimate) -> Estimate:
    """`h2_k = s_k / sum(s)` for each variance but the last, which is the residual's."""
    return variances.map(lambda s: s[:, :-1] / s.sum(1, keepdims=True))


def to_liability(trait: Trait, y: Vector) -> float | None:
    """What takes a trait's h2 to the liability scale, if it has a prevalence."""
    return None if trait.prevalence is None else liability_factor(trait.prevalence, float(y.mean()))


def monte_carlo_share(noise: Estimate, sampling: Estimate) -> float:
    """The largest ratio of Monte Carlo error to SE, over each term's part of h2 and their sum."""
    k = len(noise.values)
    own, se = (each.linear([np.ones(k), *np.eye(k)]).se for each in (noise, sampling))
    known = (own > 0) & (se > 0)
    return float(np.max(own[known] / se[known], initial=0))


def monte_carlo_notes(share: float, probes: int) -> list[str]:
    """A note if the probes ran out before their error was small."""
    note = f"after {probes:,} probes, the Monte Carlo error is still up to {share:.2f} of an SE"
    return [note] if share >= MONTE_CARLO_SHARE else []


def cautions(h2: float, se: float | None, name: str = "h2") -> list[str]:
    """Notes on an estimate that is out of range, or too uncertain to use."""
    notes, chance = [], se is not None and -3 * se <= h2 <= 1 + 3 * se
    if h2 <= 0:
        cause = "as sampling noise allows when it is small" if chance else "so the model fits badly"
        notes.append(f"{name} is {h2:.3g}, not above 0, {cause}")
    elif h2 >= 1 - 1e-9:
        cause = "from sampling noise, or " if chance else "from "
        notes.append(f"{name} is {h2:.3g}, not under 1, {cause}relatives or population structure")
    if se is None or 2 * Z_95 * se > 1:
        notes.append(
            f"the 95% interval of {name} is wider than 0 to 1, so it tells nothing: there are too "
            "few people for this many independent SNPs"
        )
    return notes


def scale_notes(trait: Trait) -> list[str]:
    """A note for a binary trait that has no prevalence."""
    note = "h2 is on the observed 0/1 scale. Give `prevalence` for the liability scale"
    return [note] if trait.binary and trait.prevalence is None else []
