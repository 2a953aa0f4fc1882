"""How far our answer is from the peer's, from the files that the timed commands left."""

import json
import re

import numpy as np
import polars as pl


def _table(path, separator="\t", **options):
    return pl.read_csv(path, separator=separator, infer_schema_length=None, **options)


def _number(path, label):
    return float(re.search(re.escape(label) + r"\s+(\S+)", path.read_text())[1])


def _h2(path):
    return json.loads(path.read_text())["fits"][0]["h2"]


def tagging(folder):
    """LDSC's default rounds its window up, so its scores are only near ours."""
    theirs = _table(folder / "peer.l2.ldscore.gz")["baseL2"].to_numpy()
    ours = pl.read_parquet(folder / "ours.tagging" / "chr1.parquet")["1@-1"].to_numpy()
    return float(np.abs(ours - theirs).mean() / theirs.mean())


def ld_scores(folder):
    ours, theirs = (_table(folder / f"{who}.l2.ldscore.gz")["L2"] for who in ("ours", "peer"))
    return (ours - theirs).abs().mean() / theirs.mean()


def thinning(folder):
    ours, theirs = ((folder / name).read_text().split() for name in ("ours.thin", "peer.prune.in"))
    return abs(len(ours) / len(theirs) - 1)


def weights(folder):
    """Each program thins for itself, so only the sums compare."""
    paths = folder / "ours.weights", folder / "sections" / "weights.short"
    ours, theirs = (_table(path, " ", has_header=False)[:, 1].sum() for path in paths)
    return abs(ours / theirs - 1)


def sumher(folder):
    return abs(_h2(folder / "ours.json") - _number(folder / "peer.hers", "Her_All"))


def ldsc(folder):
    return abs(_h2(folder / "ours.json") - _number(folder / "peer.log", "Total Observed scale h2:"))


def grm(folder):
    ours, theirs = (np.fromfile(folder / f"{who}.grm.bin", "<f4") for who in ("ours", "peer"))
    return float(np.abs(ours - theirs).max())


def reml(folder):
    return abs(_h2(folder / "ours.json") - _number(folder / "peer.hsq", "V(G)/Vp"))


def reml_of_several(folder):
    return abs(_h2(folder / "ours.json") - _number(folder / "peer.hsq", "Sum of V(G)/Vp"))


def scan(folder):
    ours = _table(min(folder.glob("ours*.gwas*"), key=lambda path: (len(path.name), path.name)))
    theirs = _table(folder / "peer.PHENO1.glm.linear")
    return (ours["BETA"] / ours["SE"] - theirs["T_STAT"]).abs().max()
