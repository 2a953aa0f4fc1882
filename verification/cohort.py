"""A simulated cohort for the checks on GRMs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from herit.core.executor import Executor
from herit.core.genotypes import Genotypes
from herit.formats.genotypes import open_genotypes
from herit.study.genomes import simulate_genomes
from herit.study.settings import GenomeOptions


@contextmanager
def sequenced_cohort(
    people: int, megabases: float, seed: int, executor: Executor
) -> Iterator[Genotypes]:
    """Unrelated people on 20 chromosomes. Whatever their length, they have about as many SNPs."""
    with TemporaryDirectory() as folder:
        options = GenomeOptions(
            people=people,
            chromosomes=20,
            length_mb=megabases / 20,
            mutation_rate=2.5e-7 / megabases,
            panel=0,
        )
        genomes = simulate_genomes(options, seed, Path(folder) / "cohort", executor)
        yield open_genotypes(genomes.views["sequence"], executor)
