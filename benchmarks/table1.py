"""Speed et al.'s Table 1 from raw files, on 10M SNPs: `python -m benchmarks.table1`."""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import genomes
from benchmarks.jobs import JOBS, RECORDED_RATE
from benchmarks.measure import multiply_rate, pin_to_cores, run
from benchmarks.workloads import COPY_BP, GWAS_H2, GWAS_N, prepare
from herit.formats.output import write_frame, write_frames
from herit.formats.plink import MAGIC
from herit.formats.tagging_folder import read_tagging

MODELS = (
    "gcta gcta-ldms-r gcta-ldms-i gcta+1fun baseline baseline-ld "
    "ldak ldak+1fun ldak+24fun bld-ldak bld-ldak+alpha ldak-thin"
)
FLOOR, GOAL, MOST_GB = 15, 50, 12
# What the peers would run: per copy of `panel`, one tagging (they need one per model), the LD
# scores and the weights; then one fit per model. That understates their time.
PEER_RUNS = {"tagging": "copy", "ldscore": "copy", "weights": "copy", "sumher": "model"}


def make(folder, name, copies, regression_snps):
    """`panel` laid end to end on 22 chromosomes, with a GWAS drawn from a model of alpha -0.25."""
    table = pl.read_csv(folder / "panel.annot", separator="\t", infer_schema_length=None)
    calls = (folder / "panel.bed").read_bytes()[len(MAGIC) :]
    rng = np.random.default_rng(4)
    every = np.sort(rng.choice(table.height, regression_snps // copies, replace=False))
    write_frame(folder / f"{name}.snps", table[every, ["SNP"]], include_header=False)
    flags = f"--annot panel.annot --alpha -0.25 --regression-snps {name}.snps --out {name}"
    run(f"herit tagging --bfile panel --model baseline-ld {flags}", folder)
    one = read_tagging(folder / f"{name}.tagging")
    totals = copies * one.h2_sums.totals[0]
    tau = rng.exponential(size=len(totals)) ** 2 / totals
    expected = 1.05 + GWAS_N * GWAS_H2 / (tau @ totals) * (tau @ one.load(one.keys))
    gwas = []
    for chrom, own in enumerate(np.array_split(np.arange(copies), min(copies, 22)), start=1):
        prefix = folder / f"{name}{chrom}"
        parts = [_moved(table, chrom, copy, at) for at, copy in enumerate(own)]
        write_frames(Path(f"{prefix}.annot.gz"), parts)
        bim = (p.select("CHR", "SNP", "CM", "BP", a1=pl.lit("A"), a2=pl.lit("G")) for p in parts)
        write_frames(prefix.with_suffix(".bim"), bim, include_header=False)
        prefix.with_suffix(".bed").write_bytes(MAGIC + calls * len(own))
        shutil.copy(folder / "panel.fam", prefix.with_suffix(".fam"))
        for part in parts:
            z = rng.normal(0, np.sqrt(expected)).round(3)
            alleles = {"A1": pl.lit("A"), "A2": pl.lit("G")}
            gwas.append(part[every].select("SNP", **alleles, Z=pl.Series(z), N=GWAS_N))
    write_frames(folder / f"{name}.sumstats.gz", gwas)


def _moved(table, chrom, copy, at):
    return table.with_columns(
        CHR=chrom,
        SNP=pl.col("SNP") + f"_{copy}",
        BP=pl.col("BP") + at * COPY_BP,
        CM=(pl.col("CM") + at * COPY_BP * genomes.CM_PER_MB / 1e6).round(6),
    )


def peer_seconds(folder, copies):
    """From the peers' times of the last benchmark here, or else from the scaled records."""
    runs, total = {"copy": copies, "model": len(MODELS.split())}, 0
    for job in (job for job in JOBS if job.name in PEER_RUNS):
        if (record := folder / "jobs" / job.name / "peer.timing").exists():
            seconds = json.loads(record.read_text())["seconds"]
        else:
            seconds = job.target.recorded * RECORDED_RATE / multiply_rate()
            print(f"{job.program} has not been timed on {job.name} here, so a record is scaled")
        total += runs[PEER_RUNS[job.name]] * seconds
    return total


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.table1", description=__doc__)
    parser.add_argument("--folder", type=Path, default="build/bench", help="for the workloads")
    parser.add_argument("--copies", type=int, default=85, help="of `panel`")
    parser.add_argument("--regression-snps", type=int, default=1_100_000)
    parser.add_argument("--memory", default=MOST_GB, help="passed on to herit")
    options = parser.parse_args()
    folder, copies = options.folder.resolve(), options.copies
    folder.mkdir(parents=True, exist_ok=True)
    pin_to_cores()
    prepare(folder, [genomes.panel])
    name = f"genome-{copies}-{options.regression_snps}-"
    if not (folder / f"{name}.sumstats.gz").exists():
        make(folder, name, copies, options.regression_snps)
    ours = run(
        f"herit compare {name}.sumstats.gz --bfile {name}@ --chr 1-{min(copies, 22)} "
        f"--annot {name}@.annot.gz --model {MODELS} --memory {options.memory} --out {name}table",
        folder,
    )
    print((folder / "last.log").read_text())
    peers = peer_seconds(folder, copies)
    print(
        f"{ours.seconds:.0f} s and {ours.peak_gb:.2f} GB, against the peers' {peers / 3600:.1f} h: "
        f"{peers / ours.seconds:.1f}x (floor {FLOOR}x, goal {GOAL}x). The true h2 is {GWAS_H2}."
    )
    sys.exit(peers / ours.seconds < FLOOR or ours.peak_gb > MOST_GB)


if __name__ == "__main__":
    main()
