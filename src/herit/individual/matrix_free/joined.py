"""The products of a model's GRMs and of the further terms, behind one `Products`.

GxE is block diagonal, so its product is that of the model's GRMs within each environment. All the
environments together then cost about one pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from herit.data.arrays import Index, Matrix, Vector
from herit.data.genotypes import Genotypes
from herit.individual.coding import CodingRule, additive
from herit.individual.matrix_free.batches import find_batches
from herit.individual.matrix_free.calls import Calls
from herit.individual.matrix_free.products import GrmProducts, Products, gcta_columns
from herit.individual.plan import ModelGrms
from herit.models.columns import ModelColumns
from herit.run import Run


@dataclass(frozen=True)
class TermPart:
    """GRMs among some `people`. `shares` is GRMs by terms: how much of each goes into each."""

    products: Products
    people: Index | slice
    shares: Matrix


@dataclass
class JoinedProducts:
    """The `Products` of `count` terms, each a sum over the `parts`."""

    parts: Sequence[TermPart]
    n: int
    count: int

    def times(self, weights: Vector, columns: Matrix) -> Matrix:
        found = np.zeros(columns.shape)
        for part in self.parts:
            if (own := part.shares @ weights).any():
                found[part.people] += part.products.times(own, columns[part.people])
        return found

    def each_times(self, vector: Vector) -> Matrix:
        found = np.zeros((self.n, self.count))
        for part in self.parts:
            found[part.people] += part.products.each_times(vector[part.people]) @ part.shares
        return found

    def quadratics(self, columns: Matrix) -> Matrix:
        each = [p.products.quadratics(columns[p.people]) @ p.shares for p in self.parts]
        return np.sum(each, axis=0)

    @cached_property
    def diagonals(self) -> Matrix:
        found = np.zeros((self.n, self.count))
        for part in self.parts:
            found[part.people] += part.products.diagonals @ part.shares
        return found


class TermCalls:
    """The genotypes of every term among some `people`, held for as long as `room` lasts.

    `batches` are those of the models' GRMs. A further term weights SNPs otherwise, so has its own.
    """

    def __init__(
        self, source: ModelGrms, people: Index, batches: Index, room: float, run: Run
    ) -> None:
        assert source.genotypes is not None
        self.room, self.run = room, run
        self.calls = self._calls(source.genotypes, people, batches)
        self.further: list[GrmProducts] = []
        for own in source.further.values():
            columns = gcta_columns(own.genotypes)
            with run.serial().blas():
                found = find_batches(own.genotypes, columns, people)
            found.require_accurate(own.genotypes.source, "use `solver=exact`")
            calls = self._calls(own.genotypes, people, found.labels, own.coding)
            self.further.append(GrmProducts(calls, columns, run))
        self.environments: list[tuple[Index, Calls]] = []
        if source.environments is not None:
            for level in np.unique(levels := source.environments[people]):
                members = np.flatnonzero(levels == level)
                calls = self._calls(source.genotypes, people[members], batches)
                self.environments.append((members, calls))

    def products(self, a: ModelColumns) -> tuple[Products, Vector]:
        """Those of the columns of `a` and the further terms, and the weights that pool the GRMs."""
        model = GrmProducts(self.calls, a, self.run)
        count = model.count + len(self.further) + bool(self.environments)
        terms, shares = np.eye(count), model.weights / model.weights.sum()
        if count == model.count:
            return model, shares
        parts = [TermPart(model, slice(None), terms[: model.count])]
        for at, products in enumerate(self.further, model.count):
            parts.append(TermPart(products, slice(None), terms[[at]]))
        for members, calls in self.environments:
            within = GrmProducts(calls, a, self.run)
            parts.append(TermPart(within, members, np.outer(shares, terms[-1])))
        return JoinedProducts(parts, model.n, count), shares @ terms[: model.count]

    def _calls(
        self, genotypes: Genotypes, people: Index, batches: Index, coding: CodingRule = additive
    ) -> Calls:
        calls = Calls(genotypes, self.room, people, batches, coding)
        self.room -= calls.held_bytes
        return calls
