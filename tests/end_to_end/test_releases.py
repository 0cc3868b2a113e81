"""Rollback, forgetting, the outputs and MLflow, through the commands, on a workspace that has had two models."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import chdir, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

import lookalike as library
from lookalike.cli.main import app
from lookalike.config import params
from lookalike.uncertainty.intervals import COLUMNS
from support import (
    audiences,
    drop,
    environment,
    free_port,
    further_events,
    live,
    lookalike,
    mlflow_client,
    read_text_table,
    stages_run,
    start,
    wait_for,
)

BEHIND = re.compile("MLflow is (behind|slow)")
"""On a busy machine, a command may stop waiting before it learns that the server is down."""


def wait_for_sync(folder):
    """Waits for any process that a command has left to catch up in the background."""
    ending = ["lookalike.releases.mlflow_store", str(folder)]
    wait_for(lambda: not any((each.info["cmdline"] or [])[-2:] == ending for each in psutil.process_iter(["cmdline"])))


class Unavailable(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_error(503)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def two_models(finished, tmp_path_factory):
    """Its retrain ran while the tracking server answered 503, so its runs are still queued."""
    folder = shutil.copytree(finished, tmp_path_factory.mktemp("two") / "original", symlinks=True)
    drop(folder, "day.csv", further_events())
    params.edit(folder / "params.yaml", {"promote": {"gate": False}})
    with HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        done = lookalike("retrain", cwd=folder, MLFLOW_TRACKING_URI=f"http://127.0.0.1:{server.server_port}")
        wait_for_sync(folder)
        server.shutdown()
    assert len(BEHIND.findall(done.stderr)) == server.requests == 1
    assert live(folder)["model"] != live(finished)["model"]
    return folder


@pytest.fixture
def copy(two_models, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return shutil.copytree(two_models, tmp_path / "copy", symlinks=True)


def shown(folder):
    """Every output but the report, once all are seen to name the live release."""
    outputs = folder / "outputs"
    release = live(folder)["release"]
    tables = [outputs / "campaigns.csv", *sorted((outputs / "plots").iterdir())]
    assert [set(read_text_table(path).release) for path in tables] == [{release}] * 4
    metrics = json.loads((outputs / "metrics.json").read_text())
    assert metrics["release"] == release
    report = (outputs / "report.html").read_text()
    assert release in report
    assert f"{metrics['customized']['logloss']:.4f}" in report
    return audiences(folder), metrics, [path.read_text() for path in tables]


def command(*arguments, cwd, **variables):
    """Runs a command in this process, which spares it the imports."""
    with chdir(cwd):
        return CliRunner().invoke(app, list(map(str, arguments)), env=variables, catch_exceptions=False)


def states(folder):
    return [each["state"] for each in json.loads(command("releases", "--json", cwd=folder).stdout)]


@contextmanager
def service(folder):
    """Yields a function from rows to their served click probabilities."""
    port = free_port()

    def predict(rows):
        body = {"rows": rows.astype(str).to_dict("records")}
        answer = httpx.post(f"http://127.0.0.1:{port}/predict", json=body, trust_env=False, timeout=60)
        return [prediction["ctr"] for prediction in answer.json()["predictions"]]

    with start("serve", "--port", port, cwd=folder) as process:
        try:
            assert "Serving" in process.stdout.readline(), process.stderr.read()
            yield predict
        finally:
            process.terminate()


@contextmanager
def mlflow_server(folder, port):
    from lookalike.releases.mlflow_store import database

    database.prepare(folder / "mlflow.db")
    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    variables = environment(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    with (folder / "log.txt").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log, start_new_session=True)

    def answers():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        wait_for(answers)
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.mark.slow
def test_outputs_follow_rollbacks_while_the_server_is_down_and_mlflow_catches_up(finished, copy, tmp_path, browser):
    from mlflow import MlflowClient

    first = live(finished)["release"]
    second = live(copy)["release"]
    newest = shown(copy)
    port = free_port()
    uri = f"http://127.0.0.1:{port}"

    with socket.create_server(("127.0.0.1", port)):
        # It takes connections, and never answers.
        done = lookalike("rollback", cwd=copy, MLFLOW_TRACKING_URI=uri)
        wait_for_sync(copy)
    assert f"rollback --to {second}" in done.stdout
    assert BEHIND.search(done.stderr)
    assert shown(copy) == shown(finished) != newest
    assert "It was rolled back" in (copy / "outputs/report.html").read_text()
    assert states(copy) == ["withdrawn", "live"]
    assert "No kept release" in lookalike("rollback", "--to", "../x", cwd=copy, status=2).stderr

    # A run makes a further release of the first model, with the feedback, and keeps what an undo needs.
    assert BEHIND.search(lookalike("run", cwd=copy, MLFLOW_TRACKING_URI=uri).stderr)
    wait_for_sync(copy)
    assert live(copy)["model"] == live(finished)["model"]
    assert shown(copy)[1] | {"release": first} == shown(finished)[1]
    assert states(copy) == ["live", "withdrawn", "earlier"]

    with mlflow_server(tmp_path, port):
        command("rollback", "--to", second[:8], cwd=copy, MLFLOW_TRACKING_URI=uri)
        assert shown(copy) == newest
        client = MlflowClient(uri, uri)
        wait_for_sync(copy)
        champion = client.get_model_version_by_alias("lookalike-copy", "champion")
        assert champion.tags["release"] == second
        assert len(client.search_model_versions()) == 3

        context = browser.new_context()
        context.set_default_timeout(120_000)
        # The UI's assistant would have the server look for language models on this machine.
        context.route(lambda url: not url.startswith(uri) or "/assistant/" in url, lambda route: route.abort())
        page = context.new_page()
        page.goto(f"{uri}/#/models/lookalike-copy/versions/{champion.version}")
        with context.expect_page() as opened:
            page.get_by_role("link", name="Training run, with its curves and data").click()
        for text in ("prior fdsm", "validation_logloss", f"log ({champion.tags['log']})"):
            opened.value.get_by_text(text).first.wait_for()
        context.close()


def test_changed_outputs_harm_nothing_and_the_next_command_restores_them(copy, tmp_path):
    before = shown(copy)
    outputs = copy / "outputs"
    (outputs / "audiences/c1.csv").rename(tmp_path / "uploaded.csv")
    with (outputs / "audiences/c2.csv").open("r+") as file:
        file.truncate(100)
    (outputs / "report.html").unlink()
    assert "Restored outputs/audiences/c1.csv and 2 more files" in command("releases", cwd=copy).stderr
    assert shown(copy) == before

    # What a rollback leaves if it is killed before the report is written.
    shutil.rmtree(copy / "state/rendered")
    (outputs / "metrics.json").write_text("of the withdrawn model")
    command("status", cwd=copy)
    assert shown(copy) == before

    # This run also finds MLflow behind, though no stage has to run.
    shutil.rmtree(outputs)
    assert stages_run(lookalike("run", cwd=copy)) == []
    assert shown(copy) == before
    champion = mlflow_client(copy).get_model_version_by_alias("lookalike", "champion")
    assert champion.tags["release"] == live(copy)["release"]


def test_forgotten_users_are_strangers_at_once_and_marked_versions_stay(finished, copy, tmp_path, monkeypatch):
    import mlflow

    # Loading a model puts its code on the path.
    monkeypatch.setattr(sys, "path", list(sys.path))
    client = mlflow_client(copy)
    client.set_registered_model_alias("lookalike", "january", "1")
    gone = list(read_text_table(copy / "outputs/audiences/c1.csv").user_id[:4])
    rows = further_events().head(1).merge(pd.DataFrame({"who": [*gone, "stranger"]}), "cross")
    rows["user_id"] = rows.pop("who")
    assert library.load(copy).predict(rows).ctr.nunique() == 5

    # Two lists joined, the second with a header; and an audience that was moved away.
    (tmp_path / "ids.txt").write_text("\n".join([*gone[:2], "user_id", *gone[1:], "nobody"]))
    (copy / "outputs/audiences/c2.csv").unlink()
    with service(copy) as predict:
        assert len(set(predict(rows))) == 5
        said = command("forget", tmp_path / "ids.txt", cwd=copy).stdout
        wait_for(lambda: len(set(predict(rows))) == 1, seconds=20)
    assert "Forgot 4 known users" in said
    assert "1 id matched no known user" in said
    files, _, _ = shown(copy)
    assert len(files) == 6
    assert not any(user.encode() in content for user in gone for content in files.values())
    rest = pd.read_csv(copy / "outputs/audiences/c1.csv")
    assert pd.read_csv(copy / "outputs/campaigns.csv").users[0] == len(rest) == rest["rank"].max()

    model = library.load(copy)
    scored = model.predict(rows)[list(COLUMNS)]
    assert len(scored.drop_duplicates()) == 1
    assert not set(gone) & set(model.audience("c1", "100%").user_id)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    command("predict", tmp_path / "rows.csv", "--out", tmp_path / "scored.csv", cwd=copy)
    assert list(pd.read_csv(tmp_path / "scored.csv").ctr) == pytest.approx(list(scored.ctr))
    # The versions: the marked one, and one for each release's copy.
    versions = {int(version.version): version for version in client.search_model_versions()}
    assert sorted(versions) == [1, 2, 3]
    assert client.get_model_version_by_alias("lookalike", "january").tags["release"] == live(finished)["release"]
    for version in versions.values():
        assert version.source.startswith(copy.as_uri())
        loaded = mlflow.pyfunc.load_model(version.source)
        assert loaded.predict(rows).ctr.nunique() == 1
    champion = client.get_model_version_by_alias("lookalike", "champion")
    loaded = mlflow.pyfunc.load_model(champion.source)
    pd.testing.assert_frame_equal(loaded.predict(rows)[list(COLUMNS)], scored)
    assert 0 < loaded.predict(loaded.input_example).ctr[0] < 1
    assert loaded.metadata.signature.inputs.required_input_names() == list(loaded.input_example.columns)

    run = client.get_run(champion.run_id)
    trained = client.get_run(run.data.tags["mlflow.parentRunId"])
    assert trained.data.params["prior.model"] == "fdsm"
    assert trained.data.tags["log"] == champion.tags["log"]
    assert trained.data.metrics["rows_per_second"] > 0
    for each in (run, trained):
        assert champion.tags["log"] in {used.dataset.digest for used in each.inputs.dataset_inputs}

    # The first model's run was made before the workspace was copied.
    earlier = client.get_run(client.get_run(versions[1].run_id).data.tags["prior_run"])
    assert earlier.info.run_id in versions[1].description
    assert len(client.get_metric_history(earlier.info.run_id, "validation_logloss")) > 3
    assert earlier.info.artifact_uri.startswith(copy.as_uri())
    assert mlflow.artifacts.load_dict(f"{earlier.info.artifact_uri}/raw_files.json")["events"]

    client.delete_registered_model_alias("lookalike", "january")
    client.set_model_version_tag("lookalike", "2", "reviewed", "yes")
    (tmp_path / "ids.txt").write_text(f"{gone[0]}\nnobody else\n")
    said = command("forget", tmp_path / "ids.txt", cwd=copy).stdout
    assert "Forgot 0 known users" in said
    assert "1 id had been forgotten before" in said
    assert sorted(int(version.version) for version in client.search_model_versions()) == [2, 4, 5]
    assert len(list((copy / "tracking/artifacts").glob("*/artifacts/model/MLmodel"))) == 3
