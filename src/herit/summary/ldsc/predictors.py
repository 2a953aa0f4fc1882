"""The LD scores that a regression is on, at the SNPs of a GWAS, with their jackknife blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from herit.data.arrays import Index, Matrix, Vector
from herit.data.design import ANNOTATION, Design, Factor
from herit.data.tagging import Tagging
from herit.models.partition import SetSums
from herit.run import Run, spans
from herit.settings.ldsc import LdscOptions, RgOptions
from herit.summary.blocks import EqualBlocks, between, genome_places, jackknife_blocks, long_enough
from herit.summary.gls import HalfPanels
from herit.summary.loading import design_frame, design_sums
from herit.summary.regression import VALUES_PER_SOLVE, snps_in

LDSC_BLOCKS = 200


@dataclass(frozen=True)
class Predictors:
    """One design of a tagging, at its ascending `rows`, which `blocks` cut into runs.

    `columns` is a view of the design's `T`, and `place` has each SNP's place in windows. Both
    cover the whole tagging, so that all traits share them. So do `halves`, where the fit is GLS.
    `starts` are the rows at which blocks start, where all fits must have the same blocks.
    `compiled` says that there is one column, and enough work to repay loading Numba.
    """

    tagging: Tagging
    columns: pl.DataFrame
    sums: SetSums
    place: Vector
    options: LdscOptions
    run: Run
    rows: Index
    blocks: Sequence[slice] = ()
    halves: HalfPanels | None = None
    starts: Index | None = None
    compiled: bool = False

    @classmethod
    def of(cls, tagging: Tagging, design: Design, options: LdscOptions, run: Run) -> "Predictors":
        """At no rows yet. A continuous annotation has a share too, if the tagging has its sums."""
        columns, place = design_frame(tagging, design), genome_places(tagging.snps, tagging.window)
        sums = design_sums(tagging, _by_value(tagging, design) if tagging.scores else design)
        gls = isinstance(options, RgOptions) and options.solver == "gls"
        halves = HalfPanels.load(tagging, design, None, run) if gls else None
        return cls(tagging, columns, sums, place, options, run, np.zeros(0, int), (), halves)

    @property
    def as_ldsc(self) -> bool:
        """Whether the jackknife is LDSC's own, with no regard for LD or for small annotations."""
        return self.options.blocks is not None and not self.options.long_blocks

    def at(self, rows: Index, most: int = LDSC_BLOCKS) -> "Predictors":
        """The same at these rows, with their jackknife blocks. `most` is the default count."""
        if self.starts is not None:
            edges = np.unique(np.r_[rows.searchsorted(self.starts), len(rows)])
            return replace(self, rows=rows, blocks=between(edges.tolist()))
        equal: EqualBlocks = "always" if self.as_ldsc else "if long enough"
        blocks = jackknife_blocks(self.place[rows], self.options.blocks or most, equal)
        return replace(self, rows=rows, blocks=blocks)

    def block_notes(self) -> list[str]:
        """A warning, where the blocks are too few, or share much of their LD."""
        if len(self.blocks) < 2:
            return ["its SNPs span under four windows, too little for any SE"]
        if not self.as_ldsc or long_enough(self.place[self.rows], self.blocks):
            return []
        return [
            "the jackknife blocks span under two LD windows, so the standard errors may be too "
            "small. Without `blocks`, they are longer"
        ]

    def scores(self, snps: slice) -> Matrix:
        """`l` of a run of the SNPs, as columns by SNPs."""
        if self.columns.width == 1:  # slicing a frame would cost more than the sums do
            return self.total[None, snps]
        rows = self.rows[snps]
        span = self.columns.slice(rows[0], rows[-1] + 1 - rows[0]).to_numpy(order="fortran").T
        return span if span.shape[1] == len(rows) else span.take(rows - rows[0], axis=1)

    @cached_property
    def total(self) -> Vector:
        """`l`, summed over the columns."""
        if self.columns.width == 1:
            return self.columns.to_series().to_numpy()[self.rows].astype(np.float64)
        runs = spans(len(self.rows), snps_in(VALUES_PER_SOLVE, self.columns.width))
        sums = self.run.map(lambda snps: self.scores(snps).sum(0, np.float64), runs)
        return np.concatenate(list(sums))

    @cached_property
    def u(self) -> Vector:
        """`max(l_w, 1)`. SNPs in LD with each other repeat the same evidence."""
        return self.tagging.snps["u"].to_numpy()[self.rows]

    def tagged_share(self, n: Vector, ld: Vector | None = None) -> Vector:
        """`N max(l, 1) / M`: what a heritability of 1 adds to each expected statistic."""
        share = np.maximum(self.total if ld is None else ld, 1)
        share *= n
        share /= self.sums.h2.sum()
        return share


def _by_value(tagging: Tagging, design: Design) -> Design:
    """The design with LDSC's shares. Even that of the base is from its row of `A'A`, if read."""
    columns = [
        replace(column, category=(Factor(own),)) if own in tagging.categories else column
        for column in design.by_value().columns
        for own in [ANNOTATION + column.name]
    ]
    return replace(design, columns=tuple(columns))
