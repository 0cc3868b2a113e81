import os
import subprocess
import sys

import pytest

from support import CHECKOUT, environment, free_port, live, lookalike

NO_NETWORK = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_the_cases_on_a_real_ray(tmp_path, finished, pytestconfig):
    """Ray asks cloud metadata addresses where it runs, so it gets a network with nothing but loopback."""
    if subprocess.run([*NO_NETWORK, "true"]).returncode:
        pytest.skip("Ray needs a network namespace here")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    variables = environment(
        HOME=str(tmp_path), GLOO_SOCKET_IFNAME="lo", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0",
        PYTHONPATH=os.pathsep.join(sys.path), RAY_worker_niceness="0", ONE_PROCESS_WORKSPACE=str(finished),
    )  # fmt: skip
    cases = [
        sys.executable,
        "-m",
        "pytest",
        "tests/end_to_end/ray_cases.py",
        "--basetemp",
        tmp_path / "cases",
        "--durations=0",
        f"-m={pytestconfig.option.markexpr}",
    ]
    done = subprocess.run([*NO_NETWORK, *cases], cwd=CHECKOUT, env=variables, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr


def test_a_wrong_address_is_explained_and_loses_nothing(workspace):
    before = live(workspace)
    refused = lookalike("run", "--set", "cluster.address=ray://head", cwd=workspace, status=2)
    assert "must be a host and a port" in refused.stderr
    changes = "--set", f"cluster.address=127.0.0.1:{free_port()}", "--set", "audiences.top=7"
    assert "No Ray cluster answers" in lookalike("run", *changes, cwd=workspace, status=2).stderr
    assert live(workspace) == before
