"""`Run`: what it may use, and its ways to run tasks."""

import os
from threading import Event

import pytest

import herit
from herit.run import usable_cores, usable_memory


def machine(root, own_cgroups, files):
    """A file system that has only control groups."""
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": own_cgroups, **texts}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


def test_the_defaults_are_the_machines():
    assert (herit.Run().threads, herit.Run().memory_limit()) == (usable_cores(), usable_memory())


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/job", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_memory_is_the_jobs_limit(tmp_path, line, file):
    root = machine(tmp_path, f"1:cpu:/\n{line}", {file: "123456789", "memory.max": "max"})
    assert usable_memory(root) == 123456789


@pytest.mark.parametrize(
    ("files", "slurm", "cores"),
    [
        ({"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, "", 3),
        ({"cpu/job/cpu.cfs_quota_us": "50000", "cpu/job/cpu.cfs_period_us": "100000"}, "8", 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "8", 8),
        ({}, "100", 64),
        ({}, "0", 64),
    ],
)
def test_cores_are_the_jobs(tmp_path, monkeypatch, files, slurm, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    assert usable_cores(machine(tmp_path, "0::/job/step\n3:cpu,cpuacct:/job", files)) == cores


def test_large_tasks_get_all_threads_in_turn():
    heard = []
    run = herit.Run(3, progress=lambda *step: heard.append(step))
    assert list(run.each(lambda own, task: (own.threads, task), "ab", "Step")) == [
        (3, "a"),
        (3, "b"),
    ]
    assert heard == [("Step", done, 2) for done in range(3)]


def test_there_are_only_as_many_processes_as_fit_in_memory():
    def places(memory):
        return set(herit.Run(2, memory).in_processes(lambda _: os.getpid(), range(4), 2**30))

    assert places(memory=3) == {os.getpid()}
    assert os.getpid() not in places(memory=8)


def test_work_runs_beside_the_block_or_on_one_thread_before_it():
    entered = Event()
    with herit.Run(2).meanwhile(lambda: entered.wait(60)) as done:
        entered.set()
    assert done.result()
    with herit.Run(1).meanwhile(lambda: 3) as done:
        assert done.done() and done.result() == 3


@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_in_that_work_is_raised(threads):
    def fail():
        raise herit.InputError("bad")

    with pytest.raises(herit.InputError, match="bad"), herit.Run(threads).meanwhile(fail):
        pass
