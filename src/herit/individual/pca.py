"""Principal components, which are the leading eigenvectors of GCTA's GRM, and k-means clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from herit.data.arrays import Index, Matrix, Vector
from herit.data.genotypes import Genotypes
from herit.data.grm import times_by_rows
from herit.errors import InputError
from herit.individual.grm import grm_fits, grm_is_small, kinship
from herit.individual.matrix_free.batches import find_batches
from herit.individual.matrix_free.calls import Calls, pass_bytes, room_for_calls
from herit.individual.matrix_free.products import GrmProducts, gcta_columns
from herit.run import Run

TOLERANCE = 1e-5  # of |Av - lambda v|, relative to lambda
SPARE_VECTORS = 14  # a block wider than what is wanted converges in fewer passes
PEOPLE_PER_VECTOR = 250  # from here, passes over hard calls take less time than their GRM
BLOCKS_KEPT = 12
MOST_PASSES = 300
ENTRIES_PER_TASK = 2**20
LEAST_BLOCK = 64
PEOPLE_WORTH_FLOAT32 = 2000
KMEANS_STARTS, KMEANS_STEPS = 20, 50


@dataclass(frozen=True)
class Components:
    """Eigenvalues, largest first, and eigenvectors of unit length as people by components.

    The entry of each vector that is furthest from 0 is positive. `settled` marks the components
    that reached the `TOLERANCE`.
    """

    values: Vector
    vectors: Matrix
    settled: tuple[bool, ...]


def principal_components(
    genotypes: Genotypes, count: int, solver: str, run: Run, seed: int
) -> tuple[Components, list[str]]:
    """The leading components, from the GRM or without one as `solver` says, and notes."""
    n = genotypes.n_people
    # Without missing calls, passes give the components of the same GRM.
    complete = genotypes.hard_calls and not genotypes.snps["missing"].sum()
    quicker = complete and n >= PEOPLE_PER_VECTOR * (count + SPARE_VECTORS)
    if solver == "matrix-free" or (solver == "auto" and (quicker or not grm_is_small(n, run))):
        with run.serial().blas():
            batches = find_batches(genotypes, gcta_columns(genotypes), np.arange(n))
        if batches.accurate or solver != "auto" or not grm_fits(n, run):
            cure = "use `solver=grm`, with the memory for a GRM"
            batches.require_accurate(genotypes.source, cure)
            note = "The components come from passes over the SNPs, without a GRM"
            found = components_of_genotypes(genotypes, count, run, seed, batches.labels)
            return found, [*batches.notes, note]
    return components_of_grm(kinship(genotypes, run).values, count, run, seed), []


def components_of_grm(kinship: Matrix, count: int, run: Run, seed: int = 0) -> Components:
    """The leading components of a GRM in memory."""
    n = len(kinship)

    def times(kind: type, block: Matrix) -> Matrix:
        size = max(LEAST_BLOCK, ENTRIES_PER_TASK // n)
        return times_by_rows(kinship, block.astype(kind), run, size)

    # Quick passes in float32 come close. Sums in float64 add no noise to that of the entries.
    with run.serial().blas():
        near = None
        if n >= PEOPLE_WORTH_FLOAT32:
            near = _leading_eigenpairs(
                partial(times, np.float32), n, count, 1e-6, seed, TOLERANCE / 2
            ).vectors
        return _leading_eigenpairs(partial(times, np.float64), n, count, 1e-12, seed, start=near)


def components_of_genotypes(
    genotypes: Genotypes,
    count: int,
    run: Run,
    seed: int = 0,
    batches: Index | None = None,
) -> Components:
    """The same without a GRM, by passes over the SNPs. `batches` is as `Calls` takes it."""
    n, width = genotypes.n_people, count + SPARE_VECTORS
    n_batches = 1 if batches is None else int(batches.max()) + 1
    passing = pass_bytes(genotypes, n, width, run.threads, n_batches)
    needed = 8 * n * width * 3 * BLOCKS_KEPT + passing
    run.require_memory(
        needed,
        f"Finding {count} components of {n:,} people",
        "Ask for fewer with `pcs`, or use fewer people with `keep`.",
    )
    calls = Calls(genotypes, room_for_calls(run, needed), batches=batches)
    grm = GrmProducts(calls, gcta_columns(genotypes), run)
    with run.serial().blas():
        return _leading_eigenpairs(partial(grm.times, np.ones(1)), n, count, 1e-6, seed)


def _leading_eigenpairs(
    times: Callable[[Matrix], Matrix],
    n: int,
    count: int,
    noise: float,
    seed: int,
    tolerance: float = TOLERANCE,
    start: Matrix | None = None,
) -> Components:
    """Block Lanczos with thick restarts. `times(V)` is `A V`, to within `noise` of `|A|`.

    Each pass adds the residuals of the best vectors so far to the space that is searched. SciPy's
    `eigsh` takes one vector a pass, and so many times more passes over the data. `start` is a
    guess at the `count` vectors.
    """
    if count >= n:
        raise InputError(f"`pcs` is {count}, and {n} people have {n - 1} at most. Ask for fewer.")
    width = min(count + SPARE_VECTORS, n)
    basis, images, projected = np.empty((n, 0)), np.empty((n, 0)), np.empty((0, 0))
    fresh: Matrix = np.random.default_rng(seed).standard_normal((n, width))
    if start is not None:
        fresh[:, :count] = start
    fresh = _new_directions(fresh, basis)
    for _ in range(MOST_PASSES):
        basis, images = np.hstack([basis, fresh]), np.hstack([images, times(fresh)])
        # The projection of A on the basis gains rows. `eigh` reads the lower triangle only.
        projected = np.vstack([np.pad(projected, ((0, 0), (0, fresh.shape[1]))), fresh.T @ images])
        values, turn = np.linalg.eigh(projected)
        values, turn = values[::-1], turn[:, ::-1]
        vectors = basis @ turn[:, :width]
        residuals = images @ turn[:, :width] - vectors * values[:width]
        allowed = tolerance * np.abs(values[:width]) + noise * np.abs(values).max()
        settled = np.linalg.norm(residuals, axis=0) <= allowed
        if settled[:count].all():
            break
        if basis.shape[1] >= BLOCKS_KEPT * width:
            best = slice(BLOCKS_KEPT // 3 * width)
            basis, images = basis @ turn[:, best], images @ turn[:, best]
            projected = np.diag(values[best])
        fresh = _new_directions(residuals[:, ~settled], basis)
        if not fresh.size:
            break
    vectors = vectors[:, :count]
    signs = np.sign(vectors[np.abs(vectors).argmax(0), np.arange(count)])
    return Components(values[:count], vectors * signs, tuple(settled[:count].tolist()))


def _new_directions(block: Matrix, basis: Matrix) -> Matrix:
    """An orthonormal basis of what `block` adds to `basis`."""
    block = block / np.linalg.norm(block, axis=0)
    for _ in range(2):  # the second pass removes the rounding of the first
        block = block - basis @ (basis.T @ block)
        squares, turn = np.linalg.eigh(block.T @ block)
        block = block @ (turn[:, squares > 1e-10] / np.sqrt(squares[squares > 1e-10]))
    return block


def ancestry_clusters(components: Components, count: int, dimensions: int, seed: int = 0) -> Index:
    """Each person's k-means cluster, numbered from 0 by falling size.

    Distances are on the first `dimensions` components, each scaled by the root of its eigenvalue
    so that they follow distances between genomes. The best of several k-means++ starts is taken.
    """
    from scipy.cluster.vq import ClusterError, kmeans2

    points = (components.vectors * np.sqrt(np.abs(components.values)))[:, :dimensions]
    rng, best, least = np.random.default_rng(seed), None, np.inf
    for _ in range(KMEANS_STARTS if len(np.unique(points, axis=0)) >= count else 0):
        try:
            centres, labels = kmeans2(
                points, count, KMEANS_STEPS, minit="++", missing="raise", seed=rng
            )
        except ClusterError:  # a cluster ran empty from this start
            continue
        if (spread := ((points - centres[labels]) ** 2).sum()) < least:
            best, least = labels, spread
    if best is None:
        raise InputError(f"`clusters` is {count}, and the people form fewer. Ask for fewer.")
    return np.argsort(np.argsort(-np.bincount(best), kind="stable"))[best]
