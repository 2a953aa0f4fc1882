"""The values of `a`, a block of SNPs at a time. It is never held whole."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from herit.data.arrays import Index, Matrix, Vector
from herit.data.design import Design, Factor, Product, product_key
from herit.run import spans

SNPS_AT_ONCE = 2**14


@dataclass(frozen=True)
class ModelColumns:
    """The distinct columns and categories of some designs, by their keys. Picklable."""

    facts: pl.DataFrame
    terms: Mapping[str, tuple[Product, float]]
    categories: Mapping[str, Product]

    @classmethod
    def of(cls, designs: Iterable[Design], fact: Callable[[str], pl.Series]) -> "ModelColumns":
        terms: dict[str, tuple[Product, float]] = {}
        categories: dict[str, Product] = {product_key(()): ()}
        for design in designs:
            for column in design.columns:
                terms[column.key(design.alpha)] = column.factors, design.alpha
                if column.category is not None:
                    categories[product_key(column.category)] = column.category
        products = [*(factors for factors, _ in terms.values()), *categories.values()]
        names = dict.fromkeys(["maf", *(factor.fact for p in products for factor in p)])
        return cls(pl.DataFrame({name: fact(name) for name in names}), terms, categories)

    def select(self, snps: slice | Index) -> "ModelColumns":
        """The same columns for some of the SNPs."""
        return replace(self, facts=self.facts[snps])

    def combined(self, design: Design, tau: Iterable[float]) -> Vector:
        """`E[h2_j] = sum_k a_jk tau_k` of every SNP, for one of the designs."""
        weights = np.zeros(len(self.terms))
        np.add.at(weights, [list(self.terms).index(key) for key in design.keys], list(tau))
        blocks = spans(self.facts.height, SNPS_AT_ONCE)
        return np.concatenate([weights @ self.values(block) for block in blocks])

    def values(self, snps: slice) -> Matrix:
        """`a` as float32: a row for each of `terms`, a column for each SNP."""
        return self._products(snps, list(self.terms.values()))

    def memberships(self, snps: slice) -> Matrix:
        """1 where a SNP (column) is in one of `categories` (row). The first holds every SNP."""
        return self._products(snps, [(factors, -1.0) for factors in self.categories.values()])

    def values_and_memberships(self) -> tuple[Matrix, Matrix]:
        """Both, for all the SNPs. A category that is a column too is made once."""
        sets = [(factors, -1.0) for factors in self.categories.values()]
        rows = {term: at for at, term in enumerate(self.terms.values())}
        others = [term for term in sets if term not in rows]
        rows |= {term: len(self.terms) + at for at, term in enumerate(others)}
        both = self._products(slice(None), [*self.terms.values(), *others])
        return both[: len(self.terms)], both[[rows[term] for term in sets]]

    def _products(self, snps: slice, terms: list[tuple[Product, float]]) -> Matrix:
        block = self.facts[snps].to_dict()
        maf = block["maf"].to_numpy()
        q = cache(lambda alpha: ((2 * maf * (1 - maf)) ** (1 + alpha)).astype(np.float32))
        value = cache(lambda factor: _evaluate(factor, block[factor.fact].to_numpy()))
        products = np.empty((len(terms), len(maf)), np.float32)
        for row, (factors, alpha) in zip(products, terms, strict=True):
            parts = [value(factor) for factor in factors] + ([] if alpha == -1 else [q(alpha)])
            row[:] = parts.pop() if parts else 1
            for part in parts:
                row *= part
        return products


def _evaluate(factor: Factor, values: NDArray[Any]) -> NDArray[Any]:
    if factor.bounds is not None:
        low, high = np.array(factor.bounds)
        values = (values >= low) & (values < high)
    return values.view(np.uint8) if values.dtype == bool else values  # bytes convert faster
