"""One small simulation that the tests of this folder share."""

import pytest

from herit.core.executor import Executor
from herit.study.genomes import simulate_genomes
from herit.study.settings import GenomeOptions


@pytest.fixture(scope="session")
def genome_options():
    return GenomeOptions(
        people=400,
        chromosomes=6,
        length_mb=0.4,
        mac=2,
        structure="most",
        families=30,
        panel=100,
        imputer="noise",
    )


@pytest.fixture(scope="session")
def genomes(genome_options, tmp_path_factory):
    return simulate_genomes(genome_options, 1, tmp_path_factory.mktemp("sim") / "sim", Executor(2))
