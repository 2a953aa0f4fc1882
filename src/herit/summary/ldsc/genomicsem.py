"""The matrices of multivariable LD score regression (Grotzinger et al. 2019), for GenomicSEM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from herit.data.arrays import Matrix, Vector
from herit.summary.ldsc.correlation import Entry
from herit.summary.ldsc.predictors import LDSC_BLOCKS


@dataclass(frozen=True)
class SemMatrices:
    """`S` has the genetic covariances of `traits`, and `I` the intercepts.

    `V` is the sampling covariance of the `elements` of `S`, which are its lower triangle by
    columns. `N` has their sample sizes, and `m` counts the SNPs that h2 covers.
    """

    traits: Sequence[str]
    elements: Sequence[tuple[str, str]]
    V: Matrix
    S: Matrix
    I: Matrix  # noqa: E741
    N: Vector
    m: float


def blocks_wanted(traits: int) -> int:
    """As in GenomicSEM, enough for `V` to have full rank even with a SNP added to the traits."""
    return max(LDSC_BLOCKS, (traits + 1) * (traits + 2) // 2 + 1)


def sem_matrices(
    traits: Sequence[str], entries: Mapping[tuple[str, str], Entry], blocks: int, m: float
) -> SemMatrices:
    """Leaving out a block does not move an element that has no SNPs in it."""
    elements = list(combinations_with_replacement(traits, 2))
    found = [entries[element] for element in elements]
    deviations = np.zeros((blocks, len(found)))
    for column, own in zip(deviations.T, found, strict=True):
        column[own.blocks] = own.total.deviations[:, 0]
    covariances, intercepts = np.empty((2, len(traits), len(traits)))
    upper = np.triu_indices(len(traits))
    covariances[upper] = covariances.T[upper] = [own.total.values.item() for own in found]
    intercepts[upper] = intercepts.T[upper] = [own.intercept for own in found]
    sizes = np.array([own.n for own in found])
    return SemMatrices(
        traits, elements, deviations.T @ deviations, covariances, intercepts, sizes, m
    )
