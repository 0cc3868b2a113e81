import json

import numpy as np
import pandas as pd
import pytest

import lookalike as library
from support import (
    QUICK,
    audiences,
    drop,
    dvc,
    further_events,
    live,
    lookalike,
    options,
    read_text_table,
    stages_run,
    summary,
)

REFRESH = ["feedback", "customize", "audiences", "report"]


def rows_learned(folder):
    return {entry["campaign"]: entry["rows_learned"] for entry in live(folder)["audiences"]}


def test_feedback_changes_only_its_campaign_and_counts_once_in_its_last_version(workspace):
    before = audiences(workspace)
    learned = rows_learned(workspace)
    events = further_events(campaign="c2")
    drop(workspace, "monday.csv", events)
    events[::-1].to_parquet(workspace / "data/feedback/the same rows.parquet")
    assert stages_run(dvc("repro", cwd=workspace)) == REFRESH
    assert [name for name, content in audiences(workspace).items() if content != before[name]] == ["c2.csv"]
    assert rows_learned(workspace) == learned | {"c2": learned["c2"] + len(events)}
    assert summary(workspace, "customize")["campaigns_redone"] == 1

    corrected = events.drop(events.index[10:40])
    drop(workspace, "monday.csv", corrected)
    corrected.to_parquet(workspace / "data/feedback/the same rows.parquet")
    lookalike("run", cwd=workspace)
    assert rows_learned(workspace)["c2"] == learned["c2"] + len(events) - 30


def test_bad_files_are_set_aside_and_block_nothing_until_an_operator_releases_one(workspace):
    before = audiences(workspace)
    learned = rows_learned(workspace)
    zero = further_events(29).assign(click=0)
    flipped = further_events(30)
    drop(workspace, "zero.csv", zero)
    drop(workspace, "flipped.csv", flipped.assign(click=1 - flipped.click))
    drop(workspace, "no label.csv", further_events(31).drop(columns="click"))
    (workspace / "data/feedback/ragged.csv").write_text(further_events(32).to_csv(index=False) + "a,b\n")
    lookalike("retrain", cwd=workspace)
    assert audiences(workspace) == before
    reasons = dict(line.split(": ", 1) for line in lookalike("quarantine", cwd=workspace).stdout.splitlines())
    for name, word in {"zero": "collapsed", "flipped": "flipped", "no label": "'click'", "ragged": "1,502"}.items():
        assert word in reasons[f"data/feedback/{name}.csv"]
    assert "cannot be read" in lookalike("quarantine", "--release", "ragged.csv", cwd=workspace, status=2).stderr

    drop(workspace, "good.csv", further_events(28))
    lookalike("quarantine", "--release", "zero.csv", cwd=workspace)
    assert stages_run(lookalike("run", cwd=workspace)) == REFRESH
    assert sum(rows_learned(workspace).values()) == sum(learned.values()) + 3000
    assert len(list((workspace / "data/feedback").iterdir())) == 5


@pytest.fixture
def tables(finished, tmp_path):
    """A user's own three tables, with event ids."""
    frames = {name: read_text_table(finished / f"data/snapshot/{name}.csv") for name in ("events", "users", "ads")}
    frames["events"] = frames["events"][-8000:].assign(event_id=range(8000))
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    files = [part for name in frames for part in (f"--{name}", f"{name}.csv")]
    settings = options("prior.epochs=2", *QUICK, "data.label_delay=6h")
    lookalike("init", "own", *files, "--label", "click", *settings, cwd=tmp_path)
    lookalike("run", cwd=tmp_path / "own")
    return tmp_path / "own", frames


def test_late_clicks_new_users_and_a_new_campaign_need_no_retrain(tables, tmp_path):
    folder, frames = tables
    clicks = sum(entry["clicks_learned"] for entry in live(folder)["audiences"])
    events = further_events().assign(event_id=range(8000, 9500))
    late = events[events.click == 0][:20].assign(click=1)
    drop(folder, "1 impressions.csv", events)
    drop(folder, "2 late clicks.csv", pd.concat([late, events[20:600].drop(late.index, errors="ignore")]))
    newcomer = frames["users"][:1].assign(user_id="newcomer")
    pd.concat([frames["users"][1:], newcomer]).to_csv(tmp_path / "users.csv", index=False)
    launch = frames["ads"][:1].assign(ad_id="fresh", campaign_id="launch")
    pd.concat([frames["ads"], launch]).to_csv(tmp_path / "ads.csv", index=False)
    assert stages_run(lookalike("run", cwd=folder)) == REFRESH

    every = pd.concat([frames["events"].astype({"click": int}), events])
    settled = every[pd.to_datetime(every.time) <= pd.to_datetime(every.time).max() - pd.Timedelta("6h")]
    assert sum(rows_learned(folder).values()) == len(settled)
    assert sum(entry["clicks_learned"] for entry in live(folder)["audiences"]) == settled.click.sum() + 20 > clicks
    assert "launch.csv" in audiences(folder)
    pool = set(library.load(folder).audience("launch", "100%").user_id)
    assert pool == {*frames["users"].user_id[1:], "newcomer"}


@pytest.mark.slow
def test_the_report_shows_the_lift_over_the_random_slice(workspace):
    lookalike("run", *options("audiences.random_share=0.5", "audiences.top=40%"), cwd=workspace)
    audience = read_text_table(workspace / "outputs/audiences/c1.csv")
    events = further_events(campaign="c1")
    assert (audience.random == "1").sum() == 300
    served = events.sample(len(audience), replace=True, random_state=0).assign(user_id=audience.user_id.to_numpy())
    place = audience.groupby("random").cumcount().to_numpy()
    drop(workspace, "served.csv", served.assign(click=(place < np.where(audience.random == "1", 20, 60)).astype(int)))
    lookalike("run", cwd=workspace)
    assert "clicked <b>3.00</b> times" in (workspace / "outputs/report.html").read_text()
    assert json.loads(lookalike("status", "--json", cwd=workspace).stdout)["stale"] == []
