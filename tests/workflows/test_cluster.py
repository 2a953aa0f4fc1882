"""Work on a real Dask cluster gives what it gives on threads."""

import socket

import numpy as np
import pytest

from herit.core import cluster as dask_cluster
from herit.core.errors import InputError
from herit.core.executor import Executor
from herit.core.settings import GenotypeInput, ModelOptions
from herit.ld import r2
from herit.workflows.run import Run
from herit.workflows.tagging import tagging


@pytest.mark.parametrize("kill", [None, "LDAK weights", "Tagging chromosome 1"])
def test_tagging(cluster, toy, monkeypatch, kill):
    monkeypatch.setattr(r2, "SNPS_PER_TASK", 40)
    monkeypatch.chdir(toy.parent)  # the workers are in another folder
    arguments = GenotypeInput(bfile="toy"), ["gcta-ldms-i", "bld-ldak"]
    options = ModelOptions(annot="toy.annot.gz")
    run = Run(scheduler=cluster.ready(), progress=kill and cluster.killing_a_worker(kill))
    there, here = (tagging(*arguments, options, run=own).tagging for own in (run, Run()))
    assert (cluster.workers[0].poll() is not None) == bool(kill)
    np.testing.assert_array_equal(there.load(here.keys), here.load(here.keys))
    np.testing.assert_array_equal(there.h2_sums.totals, here.h2_sums.totals)
    assert there.snps.equals(here.snps)


def test_traits(herit, cluster, data, toy):
    traits = [data / "input" / f"trait{number}.sumstats.gz" for number in (1, 2)]
    flags = "compare", *traits, "--bfile", toy, "--model", "gcta", "gcta+1fun"
    flags += "--annot", f"{toy}.annot.gz"
    cluster.ready()
    there, here = herit(*flags, "--scheduler", cluster.file).fits, herit(*flags).fits
    for name in ("h2", "h2_se", "logl", "loco_r"):
        assert [fit[name] for fit in there] == pytest.approx([fit[name] for fit in here], rel=1e-9)


def test_a_file_that_a_worker_cannot_see_is_named(cluster, tmp_path):
    with pytest.raises(InputError, match=r"absent\.bed: a worker cannot find"):
        list(Executor(scheduler=cluster.ready()).spread(open, [tmp_path / "absent.bed"]))


def test_a_worker_of_another_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(dask_cluster, "VERSION", "0.0.0")
    with pytest.raises(InputError, match="same environment"):
        list(Executor(scheduler=cluster.ready()).spread(abs, [1]))


def test_an_address_without_a_scheduler_is_refused(herit, toy, monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        message = herit("thin", "--bfile", toy, "--scheduler", address, status=2).stderr
    assert "no Dask scheduler answers" in message
