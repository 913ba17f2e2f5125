import json
import warnings
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, settings

import ppl_models as ppl
from ppl_models.cli import main

SHARED = Path(__file__).parents[2] / "shared"
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the suite runs a process on each core


@pytest.fixture(scope="session")
def shared():
    """Public data that may not be copied into the repository."""
    if not (SHARED / "cases").is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def expected(shared):
    return json.loads((shared / "cases" / "expected.json").read_text())


@pytest.fixture(scope="session")
def public(shared):
    return lambda name: pd.read_csv(shared / "data" / f"{name}.csv")


@pytest.fixture(scope="session")
def faults(shared):
    return shared / "faults"


@pytest.fixture(scope="session")
def case(shared):
    return lambda name, seed=1: ppl.load(shared / "cases" / f"{name}.toml").arguments() | {"seed": seed}


@pytest.fixture(scope="session")
def example():
    return lambda name, seed=1: ppl.example(name).arguments() | {"seed": seed}


@pytest.fixture(scope="session")
def go_no_go(example):
    """All six engines on the bundled example."""
    return ppl.compare(**example("go_no_go"))


@pytest.fixture
def command(capsys):
    """Run the command line in this process. Returns its status, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(each) for each in arguments])
        return stopped.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def no_worker(monkeypatch):
    """The command line's NUTS runs in this process, with its compiled models and its planted faults."""
    monkeypatch.setattr("ppl_models.comparing.compiling_worker", lambda _: nullcontext())


@pytest.fixture
def untrusted_is_fine():
    with warnings.catch_warnings(action="ignore", category=ppl.UntrustedFitWarning):
        yield
