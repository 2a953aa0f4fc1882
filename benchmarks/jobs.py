"""The jobs: our command, the fastest peer's, and the ratio of their times that we hold."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import answers
from benchmarks.genomes import cohort, panel
from benchmarks.workloads import genome_wide, one_grm, sixteen_grms

# The float32 matrix-multiply rate of the machine that `Target.recorded` was timed on, in GFLOPS.
RECORDED_RATE = 184


@dataclass(frozen=True)
class Target:
    """Ratios of the peer's time to ours. One under `floor` fails the benchmark.

    `recorded` is the peer's time on another machine, for where it is not installed.
    """

    recorded: float
    floor: float
    goal: float


@dataclass(frozen=True)
class Agreement:
    """How far the two answers are apart, and how far they may be."""

    difference: Callable
    tolerance: float


@dataclass(frozen=True)
class Job:
    """The peer would have to run `peer_runs` times to do the whole job."""

    name: str
    inputs: tuple[Callable, ...]
    ours: str
    peer: str
    target: Target
    agreement: Agreement
    most_gb: float = float("inf")
    peer_runs: int = 1

    @property
    def program(self):
        return self.peer.split()[0]


REGRESSION = "--annot panel.annot --regression-snps panel.regression"
TRAITS = "--pheno cohort.pheno --qcovar cohort.qcovar"
GCTA_REML = f"gcta64 --reml {TRAITS} --mpheno 1 --thread-num 2 --out peer"

JOBS = (
    Job(
        "tagging",
        (panel,),
        f"herit tagging --bfile panel --model baseline-ld {REGRESSION}",
        "ldsc.py --bfile panel --l2 --ld-wind-cm 1 --annot panel.annot "
        "--print-snps panel.regression --out peer",
        Target(recorded=35, floor=12, goal=25),
        Agreement(answers.tagging, 0.01),
        most_gb=1,
    ),
    Job(
        "ldscore",
        (panel,),
        "herit ldscore --bfile panel",
        "ldsc.py --bfile panel --l2 --ld-wind-cm 1 --out peer",
        Target(recorded=20, floor=7, goal=12),
        Agreement(answers.ld_scores, 0.01),
    ),
    Job(
        "thin",
        (panel,),
        "herit thin --bfile panel",
        "plink2 --bfile panel --indep-pairwise 100kb 0.98 --threads 2 --out peer",
        Target(recorded=4.2, floor=2, goal=3),
        Agreement(answers.thinning, 0.01),
    ),
    Job(
        "weights",
        (panel,),
        "herit weights --bfile panel",
        "ldak --thin peer --bfile panel --window-prune 0.98 --window-kb 100 --max-threads 1 && "
        "ldak --cut-weights sections --bfile panel --extract peer.in --no-thin YES && "
        "ldak --calc-weights-all sections --bfile panel --extract peer.in --max-threads 2",
        Target(recorded=490, floor=30, goal=100),
        Agreement(answers.weights, 0.01),
    ),
    Job(
        "sumher",
        (panel, genome_wide),
        "herit sumher wide.sumstats.gz --tagging wide.tagging --keep-mhc",
        "ldak --sum-hers peer --tagfile wide.ldak.tagging --summary wide.summaries "
        "--intercept YES --check-sums NO --max-threads 2",
        Target(recorded=52, floor=8, goal=15),
        Agreement(answers.sumher, 1e-4),
    ),
    Job(
        "ldsc-1",
        (panel, genome_wide),
        "herit ldsc wide.sumstats.gz --ref-ld single --w-ld weights",
        "ldsc.py --h2 wide.sumstats.gz --ref-ld single --w-ld weights --out peer",
        Target(recorded=6.8, floor=3, goal=6),
        Agreement(answers.ldsc, 1e-4),
    ),
    Job(
        "ldsc-65",
        (panel, genome_wide),
        "herit ldsc wide.sumstats.gz --ref-ld many --w-ld weights",
        "ldsc.py --h2 wide.sumstats.gz --ref-ld many --w-ld weights --out peer",
        Target(recorded=28, floor=3, goal=6),
        Agreement(answers.ldsc, 1e-4),
    ),
    Job(
        "grm",
        (cohort,),
        "herit grm --bfile cohort --model gcta",
        "gcta64 --bfile cohort --make-grm --thread-num 2 --out peer",
        Target(recorded=90, floor=2.3, goal=4),
        Agreement(answers.grm, 1e-5),
    ),
    Job(
        "reml",
        (cohort, one_grm),
        f"herit reml --grm cohort {TRAITS} --mpheno 1",
        f"{GCTA_REML} --grm cohort",
        Target(recorded=63, floor=3.5, goal=6),
        Agreement(answers.reml, 1e-4),
        most_gb=2,
    ),
    Job(
        "reml-20-traits",
        (cohort, one_grm),
        f"herit reml --grm cohort {TRAITS}",
        f"{GCTA_REML} --grm cohort",
        Target(recorded=63, floor=18, goal=30),
        Agreement(answers.reml, 1e-4),
        peer_runs=20,
    ),
    Job(
        "reml-16-grms",
        (cohort, sixteen_grms),
        f"herit reml --mgrm parts.mgrm {TRAITS} --mpheno 1",
        f"{GCTA_REML} --mgrm parts.mgrm --reml-no-constrain --reml-no-lrt",
        Target(recorded=107, floor=6, goal=15),
        Agreement(answers.reml_of_several, 1e-3),
    ),
    Job(
        "stochastic",
        (cohort,),
        f"herit reml --bfile cohort --model gcta {TRAITS} --mpheno 1 --solver stochastic",
        f"gcta64 --bfile cohort --make-grm --thread-num 2 --out peer && {GCTA_REML} --grm peer",
        Target(recorded=153, floor=3, goal=6),
        Agreement(answers.reml, 0.0057),  # a quarter of the SE
    ),
    Job(
        "gwas",
        (cohort,),
        f"herit gwas --bfile cohort {TRAITS}",
        "plink2 --bfile cohort --pheno cohort.pheno --covar cohort.qcovar "
        "--glm hide-covar omit-ref --threads 2 --out peer",
        Target(recorded=4.4, floor=0.7, goal=1.2),
        Agreement(answers.scan, 1e-3),
    ),
)
