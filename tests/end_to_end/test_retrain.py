import json
import os
import time

import pandas as pd
import pytest
from sklearn.metrics import log_loss

import lookalike as library
from lookalike.config import params
from lookalike.releases.state import State
from lookalike.workspace.paths import Workspace
from support import (
    audiences,
    drop,
    files_with,
    further_events,
    live,
    lookalike,
    mlflow_client,
    options,
    read_text_table,
    stages_run,
    summary,
)


def champion(folder):
    return mlflow_client(folder).get_model_version_by_alias("lookalike", "champion").tags["release"]


def members(folder):
    return set(pd.concat(map(read_text_table, (folder / "outputs/audiences").iterdir())).user_id)


def test_a_night_warm_starts_once_can_be_rebuilt_and_stays_rolled_back(workspace, tmp_path):
    first = live(workspace)
    before = audiences(workspace)
    cold = summary(workspace, "prior")
    day = further_events().assign(placement="new placement")
    forecast = library.load(workspace).predict(day).ctr
    drop(workspace, "day.csv", day)
    done = lookalike("retrain", cwd=workspace)
    assert "from the live model" in done.stdout
    assert "context.placement moved most: 100% of rows" in done.stdout
    assert summary(workspace, "encode")["events"] == 21_500
    assert summary(workspace, "prior")["rows_trained"] < cold["rows_trained"] * 0.6
    assert summary(workspace, "promote")["verdict"] == "passed"
    second = live(workspace)
    assert second["model"] != first["model"]
    assert second["feedback"] == []
    assert champion(workspace) == second["release"]
    assert stages_run(lookalike("retrain", cwd=workspace)) == []
    (score,) = json.loads(lookalike("status", "--json", cwd=workspace).stdout)["running_backtest"]
    assert (score["day"], score["model"], score["rows"]) == (day.time[0][:10], first["model"], 1500)
    assert score["logloss"] == pytest.approx(log_loss(day.click, forecast), rel=1e-5)
    assert f"{score['logloss']:.4f}" in (workspace / "outputs/report.html").read_text()
    assert "weights equal" in lookalike("rebuild", second["model"], tmp_path / "again", cwd=workspace).stdout

    lookalike("rollback", cwd=workspace)
    assert (audiences(workspace), champion(workspace)) == (before, first["release"])
    assert "NOT live" in lookalike("run", cwd=workspace).stdout
    assert live(workspace)["model"] == first["model"]
    assert [file["path"] for file in live(workspace)["feedback"]] == ["data/feedback/day.csv"]
    assert "no earlier model" in lookalike("rollback", cwd=workspace, status=2).stderr


@pytest.mark.slow
def test_feedback_that_is_withdrawn_after_a_retrain_leaves_the_next_model(workspace):
    drop(workspace, "day.csv", further_events())
    lookalike("retrain", cwd=workspace)
    first, second = State(Workspace(workspace)).releases()
    lookalike("quarantine", "--add", "day.csv", cwd=workspace)
    assert "from nothing, because the live model has learned from" in lookalike("retrain", cwd=workspace).stdout
    assert live(workspace)["prior"] == first.prior != second.prior
    assert "from 20,000 events" in lookalike("status", cwd=workspace).stdout


def test_the_gate_keeps_a_worse_model_from_going_live(workspace):
    before = audiences(workspace)
    metrics = (workspace / "outputs/metrics.json").read_text()
    done = lookalike("run", *options("prior.learning_rate=1e-8", "prior.embedding_rate=1e-8"), cwd=workspace)
    assert summary(workspace, "promote")["verdict"] == "rejected"
    assert "NOT live" in done.stdout
    assert audiences(workspace) == before
    assert (workspace / "outputs/metrics.json").read_text() == metrics
    assert "The newest model is not live" in (workspace / "outputs/report.html").read_text()


def test_forgotten_users_leave_at_once_are_erased_by_a_retrain_and_stay_out_after_a_rollback(workspace, tmp_path):
    gone = set(read_text_table(workspace / "outputs/audiences/c1.csv").user_id[:10])
    (tmp_path / "gone.txt").write_text("\n".join(gone))
    events = pd.concat([read_text_table(workspace / "data/snapshot/events.csv"), further_events()])
    drop(workspace, "day.csv", further_events())
    lookalike("run", cwd=workspace)
    (workspace / ".lookalike/trials").mkdir()
    (workspace / ".lookalike/trials/left.txt").write_text("\n".join(gone))
    assert len(files_with(workspace, gone)) > 20
    assert "data/feedback/day.csv" in lookalike("forget", tmp_path / "gone.txt", cwd=workspace).stdout
    assert not gone & members(workspace)
    assert not gone & set(library.load(workspace).audience("c1", "100%").user_id)

    first = live(workspace)["model"]
    assert "because users were forgotten" in lookalike("retrain", cwd=workspace).stdout
    assert summary(workspace, "encode")["events"] == (~events.user_id.isin(gone)).sum()
    assert files_with(workspace, gone) == {"data/feedback/day.csv"}
    assert live(workspace)["model"] != first
    lookalike("rollback", cwd=workspace)
    assert live(workspace)["model"] == first
    assert not gone & members(workspace)


def test_a_dead_feed_a_fall_in_volume_and_a_failed_night_are_each_reported_once(workspace):
    params.edit(workspace / "params.yaml", {"health": {"alert_command": "cat >> alerts.txt"}})
    assert "Stale:          nothing" in lookalike("status", cwd=workspace).stdout
    for day in range(28, 35):
        drop(workspace, f"{day}.csv", further_events(day, 50 if day == 33 else 300))
        os.utime(workspace / f"data/feedback/{day}.csv", (0, time.time() - 3 * 86400))
    assert json.loads(lookalike("status", "--json", cwd=workspace).stdout)["stale"][0] == "feedback"
    params.edit(workspace / "params.yaml", {"validate": {"min_click_rate": 0.5}})
    lookalike("retrain", cwd=workspace, status=2)
    (workspace / "state/alerted.json").rename(workspace / "alerted.json")
    found = json.loads(lookalike("status", "--json", cwd=workspace, status=1).stdout)
    (workspace / "alerted.json").replace(workspace / "state/alerted.json")
    lookalike("retrain", cwd=workspace, status=2)
    assert list(found["problems"]) == ["feed", "volume", "night"]
    assert "has 50 rows" in found["problems"]["volume"]
    assert (workspace / "alerts.txt").read_text() == "".join(f"{text}\n" for text in found["problems"].values())
    assert found["live"]["audiences"] == 6


@pytest.mark.parametrize("hours", [-1, 1])
def test_an_event_joins_the_snapshot_of_its_time(tmp_path, hours):
    from lookalike.config.schema import schema_of
    from lookalike.data.parsing.files import open_table
    from lookalike.data.tables import clean_table, plan_layouts
    from lookalike.store.encoding import encode_log

    data = {"user_id": "user", "time": "time", "user_fields": {"tier": "category"}}
    settings = params.parse({"data": data})
    files = {"events": ["events.csv"], "users": []}
    moment = pd.Timestamp("2026-03-01") + pd.Timedelta(hours=hours)
    pd.DataFrame({"user": "u", "time": moment, "click": [0, 1] * 20}).to_csv(tmp_path / "events.csv", index=False)
    for day, tier in {"2026-02-01": "browser", "2026-03-01": "buyer"}.items():
        (tmp_path / f"{day}.csv").write_text(f"user,tier\nu,{tier}\n")
        files["users"].append(f"{day}.csv")
    sources = {table: [open_table(tmp_path / n, ["user"], name=n) for n in names] for table, names in files.items()}
    layouts = plan_layouts(schema_of(settings.data), sources)
    log = encode_log({name: clean_table(sources[name], layouts[name], settings.data) for name in files}, settings)
    tiers = log.catalog.dictionary("user.tier")
    assert set(tiers.decode(log.events.column("user.tier").codes).to_pylist()) == {"buyer" if hours > 0 else "browser"}
    assert tiers.decode(log.catalog.tables["user.tier"].codes[-1:]).to_pylist() == ["buyer"]
