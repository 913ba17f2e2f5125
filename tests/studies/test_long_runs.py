import json
import subprocess
import sys
import threading
import time

import pytest

import ppl_models as ppl

SETTINGS = {"engines": ["torch-vi"], "trials": 2_000}


@pytest.fixture(scope="module")
def unbroken(example):
    return ppl.calibrate(**example("rare_disease"), **SETTINGS).table


def wait_for_a_chunk(out):
    for _ in range(6_000):
        if list(out.glob("chunks/*/*.npz")):
            return
        time.sleep(0.02)


def test_a_killed_run_resumes_to_the_same_results(example, unbroken, tmp_path):
    analysis = ppl.example("rare_disease").data.with_name("rare_disease.toml")
    flags = ["--out", tmp_path, "--seed", "1", "--engines", "torch-vi", "--trials", "200000"]
    run = subprocess.Popen(
        [sys.executable, "-m", "ppl_models", "calibrate", analysis, *flags], stderr=subprocess.DEVNULL
    )
    wait_for_a_chunk(tmp_path)
    run.kill()
    run.wait()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("chunks/*/*.npz")}
    assert kept
    next(iter(kept)).with_name("0-1750-250.npz").write_bytes(b"damaged")

    resumed = ppl.calibrate(**example("rare_disease", None), **SETTINGS, out=tmp_path)
    assert resumed.table.equals(unbroken)
    assert all(path.stat().st_mtime_ns == written for path, written in kept.items() if "1750" not in path.name)


def test_changed_settings_never_mix_with_old_chunks(example, tmp_path):
    arguments = example("rare_disease") | {"engines": ["torch-vi"], "trials": 20}
    ppl.calibrate(**arguments, out=tmp_path)
    for change in (
        {"seed": 2},
        {"data": arguments["data"][1:]},
        {"model": arguments["model"].replace(priors={})},
        {"engines": ["torch-vi:mean-field"]},
        {"trials": 30},
    ):
        assert ppl.calibrate(**arguments | change, out=tmp_path).table.equals(ppl.calibrate(**arguments | change).table)


@pytest.mark.slow
def test_dask_gives_the_same_results_though_a_worker_is_killed(example, unbroken, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, cluster.get_client() as client:
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        options = ["--nthreads", "1", "--host", "127.0.0.1", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen([*worker, *options], stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            threading.Thread(target=lambda: (wait_for_a_chunk(tmp_path), workers[0].kill())).start()
            study = ppl.calibrate(**example("rare_disease"), **SETTINGS, out=tmp_path, client=cluster.scheduler_address)
            assert workers[0].poll() is not None
            assert study.table.equals(unbroken)
            assert ppl.calibrate(**example("rare_disease"), **SETTINGS, client=client).table.equals(unbroken)
        finally:
            for each in workers:
                each.kill()


@pytest.mark.slow
def test_no_workers_and_then_a_lost_scheduler(tmp_path):
    scheduler = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0"]
    card, analysis = tmp_path / "scheduler.json", ppl.example("rare_disease").data.with_name("rare_disease.toml")
    with subprocess.Popen(
        [*scheduler, "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", card],
        stderr=subprocess.DEVNULL,
    ) as server:
        try:
            while not (card.exists() and card.read_text().endswith("}")):
                assert server.poll() is None
                time.sleep(0.1)
            flags = ["--out", tmp_path / "out", "--scheduler", json.loads(card.read_text())["address"]]
            run = subprocess.Popen(
                [sys.executable, "-m", "ppl_models", "calibrate", analysis, *flags], stderr=subprocess.PIPE, text=True
            )
            assert "no workers" in run.stderr.readline()
        finally:
            server.kill()
    errors = run.communicate(timeout=200)[1]
    assert run.returncode == 2
    assert "Traceback" not in errors
    assert "scheduler was lost" in errors
    assert "resume" in errors
