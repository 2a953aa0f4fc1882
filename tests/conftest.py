"""Fixtures that every test module may use."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from herit.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The simulated inputs, and the peers' answers on them."""
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def toy(data):
    return data / "input" / "toy"


@pytest.fixture(scope="session")
def real():
    """The folder of public data. Tests that use it carry the `real` marker."""
    folder = os.environ.get("HERIT_REAL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HERIT_REAL_DATA does not name a folder of public data")
    return Path(folder).resolve()


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    out: Path

    def file(self, suffix):
        return Path(f"{self.out}{suffix}")

    @property
    def json(self):
        return json.loads(self.file(".json").read_text())

    @property
    def fits(self):
        return self.json["fits"]


@pytest.fixture
def herit(tmp_path, capsys, monkeypatch):
    """Run a command in this process, with `--out` in a scratch folder, and check its status."""
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run(*arguments, status=0, out="out"):
        prefix = ["--out", str(tmp_path / out)] if out else []
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments), *prefix])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return Outcome(stop.value.code, printed.out, printed.err, tmp_path / (out or ""))

    return run
