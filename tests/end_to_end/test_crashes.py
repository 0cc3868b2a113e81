"""Whatever happens to a run, what is live stays whole, and the next run needs no help."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

import lookalike as library
from lookalike.config import params
from lookalike.pipeline.registry import STAGES, STUDIES
from support import audiences, drop, environment, further_events, live, lookalike, stages_run, start, summary, wait_for


def assert_whole(folder):
    found = audiences(folder)
    assert len(found) == 6
    assert all(content.count(b"\n") == 1 + 75 for content in found.values())
    assert library.load(folder).predict(further_events(rows=20)).ctr.between(0, 1).all()


def is_running(process, stage):
    import psutil

    try:
        children = psutil.Process(process.pid).children(recursive=True)
        return any(child.cmdline()[-2:] == ["lookalike.pipeline", stage] for child in children)
    except psutil.Error:
        return False


@pytest.mark.slow
def test_a_kill_in_every_stage_leaves_the_release_whole_and_training_resumes(workspace):
    changes = {"simulator": {"seed": 1}, "prior": {"epochs": 30, "patience": 0}}
    params.edit(workspace / "params.yaml", changes)
    first = live(workspace)["model"]
    objects = workspace / "state/store/objects"
    stored = len(list(objects.iterdir()))
    for stage in (name for name in STAGES if name not in STUDIES):
        with start("run", cwd=workspace) as process:
            wait_for(lambda: is_running(process, stage) or process.poll() is not None)  # noqa: B023
            if stage == "scan":
                # In the middle of the intake, with some of the new market's days stored.
                wait_for(lambda: len(list(objects.iterdir())) > stored + 15)
            elif stage == "prior":
                wait_for(lambda: list((workspace / ".lookalike/checkpoints").glob("[!.]*")))
            elif stage != "feedback":
                time.sleep(0.3)
            assert process.poll() is None, process.stderr.read()
            # Half of the time the stage outlives its runner, as after `kill -9` of the one process.
            (os.kill if stage in ("validate", "evaluate", "customize") else os.killpg)(process.pid, signal.SIGKILL)
        assert_whole(workspace)
    lookalike("run", cwd=workspace)
    assert live(workspace)["model"] != first
    assert summary(workspace, "encode")["events"] == 20_000
    assert not list(objects.glob(".*"))
    assert summary(workspace, "prior")["resumed_at_epoch"] > 0
    assert json.loads(lookalike("status", "--json", cwd=workspace).stdout)["stale"] == []


ON_A_SMALL_DISK = """
mount -t tmpfs -o size=80m none disk && cp -a copy disk && cd disk/copy || exit
"$0" -m lookalike status >/dev/null
head -c $(($(df --output=avail -B1 . | tail -1) - $1)) /dev/zero >../filler
"$0" -m lookalike run 2>../../failure.txt && exit 1
cp -a . ../../failed && rm ../filler && "$0" -m lookalike run && cp -a . ../../recovered
"""


@pytest.mark.parametrize("free_bytes", [pytest.param(0, marks=pytest.mark.slow), 150_000])
def test_a_full_disk_fails_the_run_and_loses_nothing(workspace, tmp_path, free_bytes):
    if subprocess.run("unshare -rm true", shell=True).returncode:
        pytest.skip("A small disk needs a mount namespace")
    drop(workspace, "day.csv", further_events(rows=300))
    (tmp_path / "disk").mkdir()
    command = ["unshare", "-rm", "sh", "-c", ON_A_SMALL_DISK, sys.executable, str(free_bytes)]
    subprocess.run(command, cwd=tmp_path, env=environment(), check=True)
    assert "Free some space" in (failure := (tmp_path / "failure.txt").read_text())
    assert "Traceback" not in failure
    assert_whole(tmp_path / "failed")
    assert live(tmp_path / "recovered")["feedback"]
    assert summary(tmp_path / "recovered", "scan")["events"] == 20_300


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_two_runs_wait_for_each_other_and_the_second_gets_the_file_dropped_during_the_first(workspace):
    drop(workspace, "first.csv", further_events(28))
    with start("run", cwd=workspace) as first:
        wait_for(lambda: is_running(first, "feedback"))
        drop(workspace, "second.csv", further_events(29))
        assert json.loads(lookalike("status", "--json", cwd=workspace).stdout)["running"]
        second = lookalike("run", cwd=workspace)
    assert first.returncode == 0
    assert "Waiting for another run" in second.stderr
    assert "customize" in stages_run(second)
    assert len(live(workspace)["feedback"]) == 2
