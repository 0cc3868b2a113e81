from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lookalike.core.arrays import row_loss, sigmoid
from lookalike.core.batches import Activity, Column, Events
from lookalike.core.metrics import auc
from lookalike.core.schema import Field, Schema
from lookalike.history import kernels, online_filter
from lookalike.history.blend import blended, fit_blend
from lookalike.history.model import HistoryModel
from lookalike.history.online_filter import FilterDesign, Group, OnlineFilter
from lookalike.history.state import History, HistoryDesign
from lookalike.history.training import HistoryTraining

DAY = 86_400
DAYS = 8
ROWS = 12_000
USERS = 600
ADS = 40
OFFSET = -5 * 3600
"""The log's days begin at five in the morning, UTC."""
FIELDS = (Field("user", "id"), Field("ad", "campaign"), Field("ad", "id"), Field("context", "time", "hour"))
SCHEMA = Schema(FIELDS, "click", "time", "user.id", "ad.id", "ad.campaign")
CAMPAIGN_OF_AD = np.r_[0, 1, 2 + np.arange(ADS) % 4]


def day_of(time):
    return (time + OFFSET) // DAY


def made_up_events(seed=0):
    """Users with even codes click more, and buy more in their activity. Only the first 500 are shown ads."""
    random = np.random.default_rng(seed)
    time = np.sort(random.uniform(0, DAYS * DAY, ROWS)) - OFFSET
    users = random.integers(2, 500, ROWS)
    own = {
        "user.id": Column(users),
        "ad.id": Column(random.integers(2, ADS + 2, ROWS)),
        "context.time.hour": Column(((time + OFFSET) // 3600 % 24 + 2).astype(int)),
    }
    active = random.integers(2, USERS, ROWS)
    activity = Activity(
        {"user.id": Column(active), "ad.id": Column(random.integers(2, ADS + 2, ROWS))},
        np.sort(random.uniform(-DAYS * DAY, DAYS * DAY, ROWS)) - OFFSET,
        action=2 + (random.random(ROWS) < 0.5 - 0.4 * (active % 2)),
        value=random.lognormal(size=ROWS),
    )
    label = (random.logistic(size=ROWS) < -0.5 - 1.5 * (users % 2)).astype(np.int8)
    return Events(SCHEMA, own, {"ad.campaign": Column(CAMPAIGN_OF_AD)}, label, time, activity)


@pytest.fixture(scope="module")
def events():
    return made_up_events()


@pytest.fixture(scope="module")
def design(events):
    return HistoryDesign.fit(events, np.arange(ROWS), by_time=True)


@pytest.fixture(scope="module")
def model(events):
    rows = np.arange(ROWS)
    training = HistoryTraining.start(events, rows[:9000], True, 0)
    training.learn(rows[9000:])
    return training.finished(rows[:0])


def features_of(design, events, history=None, rows=None):
    rows = np.arange(len(events)) if rows is None else rows
    history = history or History.empty(design)
    parts = list(history.replay(events, rows, np.arange(rows[0]), len(rows)))
    return np.concatenate([features for _, features in parts])[np.argsort(np.concatenate([at for at, _ in parts]))]


@pytest.mark.parametrize("day", [1, 4, 6])
def test_no_label_of_a_day_and_no_later_row_changes_a_feature_of_that_day(events, design, day):
    other = made_up_events(seed=1)
    later = day_of(events.time) > day
    own = {
        name: Column(np.where(later, other.own[name].codes, events.own[name].codes)) for name in ("user.id", "ad.id")
    }
    activity = events.activity
    from_that_day = day_of(activity.time) >= day
    changed_activity = Activity(
        {
            name: Column(np.where(from_that_day, other.activity.own[name].codes, column.codes))
            for name, column in activity.own.items()
        },
        activity.time,
        np.where(from_that_day, other.activity.action, activity.action),
        np.where(from_that_day, other.activity.value, activity.value),
    )
    label = np.where(day_of(events.time) >= day, 1 - events.label, events.label)
    changed = replace(events, own=events.own | own, label=label, activity=changed_activity)

    before = features_of(design, events)
    np.testing.assert_array_equal(features_of(design, changed)[~later], before[~later])
    np.testing.assert_array_equal(features_of(design, changed, rows=np.flatnonzero(~later)), before[~later])
    only_labels = features_of(design, replace(events, label=label))
    assert (only_labels[later, 0] != before[later, 0]).all()


def test_held_out_rows_do_not_see_the_training_rows_of_their_own_day(events):
    rows = np.arange(ROWS)
    cut = 10_000
    same_day = day_of(events.time) == day_of(events.time[cut])
    assert same_day[cut - 100]
    parent = HistoryTraining.start(events, rows[:5000], True, 0).finished(rows[5000:])
    first, second = (
        HistoryTraining.start(each, rows[5000:cut], True, 0, parent, rows[:5000]).forecast(rows[cut:])
        for each in (events, replace(events, label=np.where(same_day, 1 - events.label, events.label)))
    )
    np.testing.assert_array_equal(first[same_day[cut:]], second[same_day[cut:]])
    assert not np.allclose(first, second)


def test_counts_and_ages_are_those_of_a_plain_calculation(events):
    groups = [Group("user.id", "ad.campaign", "pair", "all")]
    counter = OnlineFilter(FilterDesign(groups, [[0.1]], [0.5]))
    rows = np.arange(ROWS)
    time = events.time / DAY
    counter.learn(lambda part: lambda name: events.column(name, part), rows, events.label[:, None], time)
    found = counter.read(lambda name: events.column(name, rows), ROWS, now=10)[:, kernels.SUMS :]

    frame = pd.DataFrame({"age": 10 - time, "click": events.label, "recent": 0.5 ** ((10 - time) / 1.5)})
    cells = frame.groupby([events.column("user.id").codes, events.campaigns(rows)])
    count = cells.age.transform("size")
    expected = {
        kernels.COUNT: count,
        kernels.RECENT_COUNT: cells.recent.transform("sum"),
        kernels.LAST_SEEN: cells.age.transform("min"),
        kernels.FIRST_SEEN: cells.age.transform("max"),
        kernels.SHARED + kernels.HITS: (cells.click.transform("sum") + 3) / (count + 6),
    }
    for column, values in expected.items():
        np.testing.assert_allclose(found[:, column], values, rtol=1e-4)


def test_the_prior_variance_of_an_effect_is_found_from_the_labels(events, design):
    by_group = {
        (group.owner, group.field, group.half_life): prior
        for group, (prior,) in zip(design.clicks.groups, design.clicks.priors, strict=True)
    }
    assert by_group["user.id", None, None] == pytest.approx(0.75**2, rel=0.3)
    assert by_group["ad.id", None, None] < 0.03


def test_a_history_that_is_stored_each_night_ends_as_one_that_never_stopped(events, design, model, tmp_path):
    expected = features_of(design, events)
    nightly = replace(model, history=History.empty(design))
    for day in range(DAYS):
        rows = np.flatnonzero(day_of(events.time) == day)
        np.testing.assert_array_equal(features_of(design, events, nightly.history, rows), expected[rows])
        replace(nightly, history=nightly.history.compacted()).save(tmp_path)
        nightly = HistoryModel.load(tmp_path)


def test_a_few_new_rows_leave_the_model_and_its_stored_base_as_they_were(events, model):
    rows = np.arange(ROWS)
    before = model.logits(events, rows)
    later = model.advanced(events, rows[-50:], rows)
    np.testing.assert_array_equal(model.logits(events, rows), before)
    assert not np.array_equal(later.logits(events, rows), before)
    assert all(array is model.history.base[name] for name, array in later.history.compacted().base.items())
    assert len(later.history.changes()["clicks.positions"]) < 400


def test_beyond_the_limit_the_oldest_pairs_are_dropped_and_no_user(events, model, monkeypatch):
    monkeypatch.setattr(online_filter, "MAX_PAIR_ENTRIES", 500)
    whole = model.history.clicks
    pruned = whole.rebased()
    rows = np.arange(ROWS)

    def read(each, scope):
        return each.read(lambda name: events.column(name, rows), ROWS, DAYS, scope)

    np.testing.assert_array_equal(read(pruned, "user"), read(whole, "user"))
    same = (read(pruned, "pair") == read(whole, "pair")).all(1)
    assert same[-100:].all()
    assert not same[:100].all()


def test_users_with_activity_alone_are_told_apart_and_users_without_an_id_have_no_history(events, model):
    users = np.r_[0, 1, USERS + 7, 500:USERS]
    own = {name: Column(np.full(len(users), 5)) for name in events.own} | {"user.id": Column(users)}
    logit = model.logits(replace(events, own=own), np.arange(len(users))).mean(1)
    assert auc(users[3:] % 2 == 0, logit[3:]) > 0.9
    assert logit[:3] == pytest.approx(logit[0])


def test_the_blend_finds_the_better_member_and_never_loses_to_the_baseline():
    random = np.random.default_rng(0)
    truth = random.normal(-1, 1, 20_000)
    label = (random.random(len(truth)) < sigmoid(truth)).astype(int)
    noise = random.normal(size=(len(truth), 3))
    assert fit_blend(truth[:, None] + noise * [0, 1, 1], label).weights == pytest.approx([1, 0, 0], abs=0.07)
    members = truth[:300, None] + noise[:300] * [3, 3, 0] + [2, 2, 0]
    blend = fit_blend(members, label[:300])
    assert (
        row_loss(label[:300], blended(members, blend.weights)).mean()
        <= row_loss(label[:300], truth[:300]).mean() + 1e-6
    )
    assert "beat the prior" in blend.note


def test_activity_in_a_column_that_the_ads_lack_tells_which_campaign_a_user_likes():
    events = made_up_events()
    random = np.random.default_rng(0)
    active = events.activity.own["user.id"].codes
    pages = Column(2 + np.where(random.random(ROWS) < 0.8, active % 4, random.integers(4, size=ROWS)))
    activity = Activity({"user.id": Column(active), "activity.page": pages}, events.activity.time)
    rows = np.arange(ROWS)
    likes = events.column("user.id").codes % 4 == events.campaigns(rows) - 2
    label = (random.logistic(size=ROWS) < 2.5 * likes - 2).astype(np.int8)
    events = replace(events, label=label, activity=activity)
    training = HistoryTraining.start(events, rows[:9000], True, 0)
    training.learn(rows[9000:])

    never_shown = replace(events, own=events.own | {"user.id": Column(500 + rows % 100)})
    logit = training.finished(rows[:0]).logits(never_shown, rows)[:, 0]
    assert auc(rows % 4 == events.campaigns(rows) - 2, logit) > 0.8
