"""Genetic correlation by cross-trait LD score regression (Bulik-Sullivan et al. 2015)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from herit.data.arrays import Index
from herit.data.estimate import Estimate, number, upper_tail
from herit.data.summary_fits import RgComponent, RgFit
from herit.models.partition import Support, partition
from herit.summary.blocks import with_blocks
from herit.summary.ldsc.heritability import lack_of_signal
from herit.summary.ldsc.pairs import SignedTrait, TraitPair, shared_snps
from herit.summary.ldsc.predictors import LDSC_BLOCKS, Predictors
from herit.summary.ldsc.regression import (
    Coefficients,
    covariance_regression,
    fit_covariance,
    fit_one_step,
)
from herit.summary.leverage import support
from herit.summary.statistics import left_out

FEWEST_BLOCKS = 10
MOST_FITS_KEPT = 2000
# The SEs by which a denominator must be away from 0, for a ratio to have a meaningful SE.
CLEAR_Z = 3


@dataclass(frozen=True)
class Entry:
    """An h2 or a covariance, on the liability scale where there is one, for a matrix of them.

    `blocks` are those of the common blocks that it has SNPs in.
    """

    total: Estimate
    intercept: float
    n: float
    blocks: Index


@dataclass(frozen=True)
class _Alone:
    """One trait of a pair: its fit, its fields, and any reason why it gives no rg."""

    found: Coefficients
    fields: dict[str, Any]
    obstacle: str | None


@dataclass
class PairFitter:
    """Fits pairs under one model, whose fields of a fit are `model`. Threads may share it.

    `intercepts` has those that are held fixed, under a trait's name or under the names of a pair.
    Files often have the same SNPs, and then the predictors and a trait's own fit serve many pairs.
    """

    x: Predictors
    intercepts: Mapping[str | tuple[str, str], float | None]
    model: Mapping[str, Any]
    _last: tuple[bytes, Predictors] | None = None
    _known: dict[tuple[str, bytes], _Alone] = field(default_factory=dict)

    def fit(self, first: SignedTrait, second: SignedTrait) -> tuple[RgFit, Entry | None]:
        """The pair's fit and, if the blocks are common to all fits, its entry."""
        pair = shared_snps(first, second, self.x.options.chisq_max)
        x, alone = self._each_alone(pair)
        (name, name2), products = (own.name for own in pair.traits), pair.z[0] * pair.z[1]
        traits = [own.found for own in alone]
        covariance = fit_covariance(x, products, pair.n, traits, self.intercepts.get((name, name2)))
        fields = _fields("gencov", "intercept", covariance, _liability_factor(pair))
        fields |= alone[0].fields | {f"trait2_{key}": own for key, own in alone[1].fields.items()}
        notes = [*self.model["notes"], *pair.notes, *left_out(x.sums.names, traits[0].free[1:])]
        notes += x.block_notes()
        obstacles = [own.obstacle for own in alone if own.obstacle]
        totals = Estimate.joined(covariance.total, traits[0].total, traits[1].total)
        if not obstacles:
            fields |= correlation(totals, notes)
        if x.columns.width > 1:
            weighted = covariance_regression(x, products, pair.n, traits, covariance)
            known = None if x.as_ldsc else support(weighted, covariance.free, x.u, x.sums)
            fields["components"] = _components(x, covariance, traits, known, notes)
        fields["notes"] = tuple(f"with {name2}, {note}" for note in notes + obstacles)
        tau = covariance.tau
        if x.options.jackknife:
            of_fit = {
                "rg": None if obstacles else _rg(totals),
                "gencov": covariance.total,
                "intercept": covariance.intercept if covariance.free[0] else None,
                "h2": traits[0].total,
                "trait2_h2": traits[1].total,
            }
            tau = with_blocks(tau, x.tagging.snps, x.rows, x.blocks, of_fit, x.sums.names)
        fit = RgFit(
            **{**self.model, **fields},
            trait=name,
            trait2=name2,
            method="rg",
            n_snps=len(pair.rows),
            k=int(covariance.free[1:].sum()),
            mean_z1z2=float(products.mean()),
            blocks=len(x.blocks),
            estimate=tau,
        )
        return fit, None if x.starts is None else _entry(x, pair, covariance)

    def diagonal(self, trait: SignedTrait) -> Entry:
        """A trait's h2, on all of its own SNPs."""
        pair = shared_snps(trait, trait, self.x.options.chisq_max)
        x, alone = self._each_alone(pair)
        return _entry(x, pair, alone[0].found)

    def _each_alone(self, pair: TraitPair) -> tuple[Predictors, list[_Alone]]:
        snps, last, alone = blake2b(pair.snps.tobytes()).digest(), self._last, []
        x = last[1] if last and last[0] == snps else self.x.at(pair.rows)
        self._last = snps, x
        if len(self._known) > MOST_FITS_KEPT:
            self._known = {}
        for trait, z, n in zip(pair.traits, pair.z, pair.n, strict=True):
            if (own := self._known.get((trait.name, snps))) is None:
                found = fit_one_step(x, chi2 := z**2, n, self.intercepts.get(trait.name))
                fields = _fields("h2", "h2_intercept", found, trait.liability_factor)
                fields |= {"mean_chi2": float(chi2.mean()), "n": float(n.mean())}
                reason = lack_of_signal(found.total, chi2)
                obstacle = reason and f"there is no rg, since for {trait.name} {reason}"
                own = _Alone(found, fields | {"scale": trait.scale}, obstacle)
                self._known[trait.name, snps] = own
            alone.append(own)
        return x, alone


def _liability_factor(pair: TraitPair) -> float | None:
    """A covariance takes the geometric mean of the factors. A quantitative trait's is 1."""
    factors = [own.liability_factor for own in pair.traits if own.liability_factor is not None]
    return math.sqrt(math.prod(factors)) if factors else None


def _entry(x: Predictors, pair: TraitPair, found: Coefficients) -> Entry:
    assert x.starts is not None
    blocks = x.starts.searchsorted(x.rows[[block.start for block in x.blocks]], "right") - 1
    total, n = found.total * (_liability_factor(pair) or 1), pair.n[0].mean() * pair.n[1].mean()
    return Entry(total, found.intercept.values.item(), math.sqrt(n), blocks)


def _components(
    x: Predictors,
    covariance: Coefficients,
    traits: Sequence[Coefficients],
    known: Support | None,
    notes: list[str],
) -> tuple[RgComponent, ...]:
    """The covariance by annotation. A ratio is left out unless its denominator is clearly not 0."""
    parts = partition(x.sums.totals(covariance.tau), x.sums, covariance.free[1:], known).components
    rho, h1, h2 = (own.tau.linear(x.sums.sets) for own in (covariance, *traits))
    blank = ["tau_star", "tau_star_se"]
    if not abs(covariance.total.values.item()) > CLEAR_Z * covariance.total.se.item():
        blank += ["share", "share_se", "enrichment", "enrichment_se"]
        notes.append(f"the covariance is within {CLEAR_Z} SEs of 0, so there are no shares of it")
    sound = (h1.values > CLEAR_Z * h1.se) & (h2.values > CLEAR_Z * h2.se)
    components = []
    for at, part in enumerate(parts):
        fields: dict[str, Any] = vars(part) | dict.fromkeys(blank)
        fields |= {"gencov": part.h2, "gencov_se": part.h2_se}
        fields |= h1[at].fields("h2") | h2[at].fields("trait2_h2")
        if sound[at]:
            fields |= _rg(Estimate.joined(rho[at], h1[at], h2[at])).fields("rg")
        components.append(RgComponent(**fields))
    return tuple(components)


def _rg(totals: Estimate) -> Estimate:
    return totals.map(lambda own: own[:, 0] / np.sqrt(own[:, 1] * own[:, 2]))


def _fields(total: str, intercept: str, own: Coefficients, factor: float | None) -> dict[str, Any]:
    fields = own.total.fields(total)
    fields |= own.intercept.fields(intercept) if own.free[0] else {intercept: own.point[0]}
    return fields if factor is None else fields | (own.total * factor).fields(f"{total}_liability")


def correlation(totals: Estimate, notes: list[str]) -> dict[str, Any]:
    """The fields of `rg = rho / sqrt(h1 h2)`, from those three. `notes` gets any warnings."""
    blocks = len(totals.replicates)
    if blocks > 1 and not (totals.replicates[:, 1:] > 0).all():
        totals = replace(totals, sampling=totals.covariance)
        notes.append(
            "an h2 falls to 0 when one block is left out, so rg is unstable. Its SE is from the "
            "delta method"
        )
    rg = _rg(totals)
    if blocks < 2:
        return rg.fields("rg")
    if abs(rg.values.item()) > 1 + 1e-9:
        notes.append("rg lies outside -1 to 1, as can happen by chance, since it is not bounded")
    if blocks < FEWEST_BLOCKS:
        notes.append(f"the SE is rough, since it is from only {blocks} jackknife blocks")
    # With LDSC's count of blocks, P is from the normal distribution, as there. Fewer need t.
    p = 2 * upper_tail(np.abs(rg.values), rg.se, np.inf if blocks >= LDSC_BLOCKS else blocks - 1)
    return rg.fields("rg") | rg.interval("rg", blocks - 1) | {"p": number(p.item())}
