"""The public names: a function per command, the settings that it takes, and what it returns."""

from herit.core.errors import InputError
from herit.core.fit import Component, Fit, Results
from herit.core.run import Run
from herit.core.settings import GenotypeInput, ModelOptions
from herit.core.tagging import Tagging
from herit.formats.gwas.settings import GwasOptions
from herit.individual.settings import (
    GrmInput,
    MomentOptions,
    PcaOptions,
    PhenotypeInput,
    RemlOptions,
)
from herit.study.settings import GenomeOptions, TraitOptions
from herit.summary.ldsc.settings import LdscOptions, RgOptions, ScoreInput
from herit.summary.settings import RegressionOptions, SumHerOptions, ThinOptions
from herit.workflows.catalogue import models as list_models
from herit.workflows.demo import demo
from herit.workflows.greml import he, pcgc, reml
from herit.workflows.grms import grm, merge_grms
from herit.workflows.gwas import gwas
from herit.workflows.ldsc import ldsc
from herit.workflows.ldscore import ldscore
from herit.workflows.panel import thin, weights
from herit.workflows.pca import pca
from herit.workflows.reference import open_tagging
from herit.workflows.report import report as write_report
from herit.workflows.rg import rg
from herit.workflows.screen import screen
from herit.workflows.simulate_genotypes import simulate_genotypes
from herit.workflows.simulate_phenotypes import simulate_phenotypes
from herit.workflows.study import study as run_study
from herit.workflows.sumher import compare, sumher
from herit.workflows.sumstats import sumstats
from herit.workflows.tagging import tagging
from herit.workflows.unrelated import unrelated

__all__ = [
    "Component",
    "Fit",
    "GenomeOptions",
    "GenotypeInput",
    "GrmInput",
    "GwasOptions",
    "InputError",
    "LdscOptions",
    "ModelOptions",
    "MomentOptions",
    "PcaOptions",
    "PhenotypeInput",
    "RegressionOptions",
    "RemlOptions",
    "Results",
    "RgOptions",
    "Run",
    "ScoreInput",
    "SumHerOptions",
    "Tagging",
    "ThinOptions",
    "TraitOptions",
    "compare",
    "demo",
    "grm",
    "gwas",
    "he",
    "ldsc",
    "ldscore",
    "list_models",
    "merge_grms",
    "open_tagging",
    "pca",
    "pcgc",
    "reml",
    "rg",
    "run_study",
    "screen",
    "simulate_genotypes",
    "simulate_phenotypes",
    "sumher",
    "sumstats",
    "tagging",
    "thin",
    "unrelated",
    "weights",
    "write_report",
]
