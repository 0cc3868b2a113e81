import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from support import QUICK, drop, further_events, live, lookalike, options, read_text_table


def sampled(events):
    """Keeps a fifth of the non-clicks."""
    weight = np.where(events.click == 1, 1, 5)
    return events.assign(stands_for=weight)[np.random.default_rng(0).random(len(events)) < 1 / weight]


@pytest.mark.slow
def test_a_weighted_sample_is_scored_and_forecast_like_the_whole_log(finished, tmp_path):
    snapshot = finished / "data/snapshot"
    sampled(pd.read_csv(snapshot / "events.csv")).to_csv(tmp_path / "events.csv", index=False)
    tables = ["--events", "events.csv", "--users", snapshot / "users.csv", "--ads", snapshot / "ads.csv"]
    settings = options(*QUICK, "prior.epochs=3", "data.weight=stands_for", "exports.to=['sqlite:///crm.db#audiences']")
    lookalike("init", "shop", *tables, "--label", "click", *settings, cwd=tmp_path)
    folder = tmp_path / "shop"
    lookalike("run", cwd=folder)
    ours, whole = (json.loads((each / "outputs/metrics.json").read_text())["customized"] for each in (folder, finished))
    for name in ("mean_ctr", "click_rate", "logloss", "auc"):
        assert ours[name] == pytest.approx(whole[name], rel=0.12), name
    ours, whole = (pd.read_csv(each / "outputs/campaigns.csv").pool_ctr.mean() for each in (folder, finished))
    assert ours == pytest.approx(whole, rel=0.15)

    day = sampled(further_events())
    drop(folder, "day.csv", day)
    drop(folder, "unweighted.csv", further_events(29))
    lookalike("run", cwd=folder)
    assert [file["path"] for file in live(folder)["feedback"]] == ["data/feedback/day.csv"]
    assert f"{day.stands_for.sum():,}" in lookalike("status", cwd=folder).stdout

    with closing(sqlite3.connect(folder / "crm.db")) as crm:
        exported = pd.read_sql("SELECT * FROM audiences WHERE campaign = 'c1' ORDER BY rank", crm)
    assert exported.user_id.tolist() == read_text_table(folder / "outputs/audiences/c1.csv").user_id.tolist()
    assert set(exported.release) == set(read_text_table(folder / "outputs/campaigns.csv").release)
