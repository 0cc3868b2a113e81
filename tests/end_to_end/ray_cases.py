"""Tests on a local Ray of two workers. test_cluster.py runs them in a network namespace."""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lookalike.compute.executors import current_executor
from lookalike.config import params
from lookalike.config.scoring import CustomizeSettings
from lookalike.core.batches import Part
from lookalike.core.errors import InputError
from lookalike.core.files import read_json
from lookalike.evaluation.backtest import bundle_for_test, customize_for_test
from lookalike.pipeline.cluster import using_cluster
from lookalike.releases.state import State
from lookalike.training.checkpoints import Checkpoint
from lookalike.training.distributed import WorkerGroup
from lookalike.training.prior import train_prior
from lookalike.workspace.paths import METRICS, Workspace
from support import QUICK, SMALL, lookalike, options, summary

ADDRESS = "127.0.0.1:6379"
SET_INTERFACE_FLAGS = 0x8914
UP = 1


@pytest.fixture(scope="module")
def on_ray(tmp_path_factory):
    """A workspace that names the cluster. The cluster ends with the namespace."""
    assert os.getpid() == 1, "Run these through test_cluster.py."
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sh14x", b"lo", UP))
    ray = Path(sys.executable).with_name("ray")
    subprocess.run([ray, "get-auth-token", "--generate"], check=True, capture_output=True)
    start = [ray, "start", "--head", "--num-cpus=2", "--object-store-memory=200000000"]
    folder = tmp_path_factory.mktemp("on ray") / "workspace"
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        subprocess.run(
            [*start, "--include-dashboard=false", "--disable-usage-stats", f"--temp-dir={short}"], check=True
        )
        cluster = f"cluster.address={ADDRESS}", "cluster.workers=2"
        lookalike("init", folder, *options(*SMALL, *QUICK, *cluster), cwd=folder.parent)
        yield folder


@pytest.fixture
def cluster(on_ray):
    with using_cluster(Workspace(on_ray)):
        yield current_executor.get()


def test_a_run_on_two_workers_matches_one_process(on_ray):
    finished = Path(os.environ["ONE_PROCESS_WORKSPACE"])
    lookalike("run", cwd=on_ray)
    assert summary(on_ray, "prior")["workers"] == 2
    there, here = (read_json(folder / METRICS)["customized"] for folder in (on_ray, finished))
    assert there["logloss"] == pytest.approx(here["logloss"], abs=0.002)
    assert there["gauc"] == pytest.approx(here["gauc"], abs=0.015)
    live = State(Workspace(on_ray)).load()
    for path in (on_ray / "outputs/audiences").iterdir():
        sharded = pd.read_csv(path, dtype={"user_id": str})
        whole = live.audience(path.stem)
        assert set(sharded.user_id) == set(whole.user_id)
        np.testing.assert_allclose(sharded.ctr, whole.ctr, rtol=1e-4)


@pytest.mark.slow
def test_a_study_runs_its_trials_there(on_ray):
    budget = "studies.models=[lr, fm]", "studies.seeds=1", "studies.tries=1", "studies.max_events=4000"
    lookalike("study", "compare", *options(*budget), cwd=on_ray)
    assert (summary(on_ray, "compare")["variants"], summary(on_ray, "compare")["failed"]) == (2, 0)


@pytest.mark.slow
def test_training_survives_a_killed_worker_and_equals_one_process(cluster, log, settings, tmp_path):
    exact = replace(settings.prior, dropout=0, id_dropout=0, mixed_precision=False, epochs=2, batch_size=512)
    # The last batch has a single row, so one worker gets none.
    arguments = log.events, log.rows(Part.OFFLINE)[: 16 * 512 + 1], log.rows(Part.VALIDATION), exact
    killed = tmp_path / "killed"

    def train(rank, workers):
        def die_once(check, _):
            if rank == 1 and check.epoch > 1 and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        checkpoint = Checkpoint(tmp_path / "saved", 0)
        return train_prior(*arguments, WorkerGroup(rank, workers), on_check=die_once, checkpoint=checkpoint)

    (together, history) = cluster.together(train)
    alone = train_prior(*arguments)[0]
    assert killed.exists()
    assert history.resumed_at >= 1
    test = log.rows(Part.TEST)
    np.testing.assert_allclose(together.logits(log.events, test), alone.logits(log.events, test), atol=0.02)


@pytest.mark.slow
def test_a_killed_task_runs_again_and_a_deadly_one_is_lost_alone(cluster, tmp_path):
    def work(folder, job):
        if job == "deadly" or (job == "unlucky" and not (folder / job).exists()):
            (folder / job).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if job == "bad":
            raise InputError("A message for the user.")
        return job.upper()

    assert list(cluster.map(work, tmp_path, ["a", "unlucky", "deadly", "b"], lost="?")) == ["A", "UNLUCKY", "?", "B"]
    with pytest.raises(InputError, match="^A message for the user.$"):
        list(cluster.map(work, tmp_path, ["a", "bad"]))


@pytest.mark.parametrize("method", ["filter", "finetune"])
def test_campaigns_are_customized_as_in_one_process(method, on_ray, log, prior):
    bundle = bundle_for_test(prior, log, 1.0)
    settings = CustomizeSettings(method=method, epochs=1)
    here = customize_for_test(bundle, log, settings)
    with using_cluster(Workspace(on_ray)):
        there = customize_for_test(bundle, log, settings)
    assert there.fits.keys() == here.fits.keys()
    for code, fit in here.fits.items():
        assert there.fits[code].gain == pytest.approx(fit.gain, abs=1e-4)
    np.testing.assert_allclose(there.corrections.mean, here.corrections.mean, atol=1e-4)


@pytest.mark.slow
def test_a_large_log_is_caught_up_on_and_measured_there_too(on_ray, log, prior, monkeypatch):
    monkeypatch.setattr("lookalike.training.prior.CLUSTER_ROWS", 1)
    monkeypatch.setattr("lookalike.uncertainty.variance.TASK_ROWS", 5000)
    here = bundle_for_test(prior, log, 0.03)
    test = log.rows(Part.TEST)
    with using_cluster(Workspace(on_ray)):
        there = bundle_for_test(prior, log, 0.03)
    assert 0 < np.std(there.logits(log.events, test) - here.logits(log.events, test)) < 0.03
    np.testing.assert_allclose(there.variance.information, here.variance.information, rtol=0.1)


def test_a_wrong_token_is_explained(on_ray):
    refused = lookalike("run", "--set", "audiences.top=7", cwd=on_ray, status=2, RAY_AUTH_TOKEN="0" * 64)
    assert "token" in refused.stderr


def test_more_workers_than_cores_are_refused(on_ray):
    params.edit(on_ray / "params.yaml", {"cluster": {"workers": 3}})
    with pytest.raises(InputError, match="has 2 cores"), using_cluster(Workspace(on_ray)):
        pass
