"""LDAK weights."""

from herit.core.arrays import Vector
from herit.core.executor import Executor
from herit.core.genotypes import Genotypes


def ldak_weights(thinned: Genotypes, executor: Executor) -> Vector:
    raise NotImplementedError
