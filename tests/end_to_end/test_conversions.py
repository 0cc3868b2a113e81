"""A shop's own files, with a table of orders, from `init` to the service and through a second night."""

from types import SimpleNamespace

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import lookalike as package
from benchmarks.logs import settings_for
from lookalike.config.section import DAY
from lookalike.core.arrays import sigmoid
from lookalike.data.simulated_conversions import Shop
from lookalike.data.simulator import START, Market
from lookalike.releases.state import State
from lookalike.service.app import create_app
from lookalike.service.reloader import load_live
from lookalike.workspace.paths import Workspace
from support import QUICK, SMALL, live, lookalike, mlflow_client, options, summary

OUTCOMES = ["conversion_rate", "conversion_low", "conversion_high", "expected_value"]
MARKET = Market(settings_for("simulated", *SMALL, "simulator.click_rate=0.3", "simulator.days=14").simulator)
SHOP = Shop(MARKET)


def night(rows=1500):
    """Returns the events of the day after the log, and their true conversion rates and values."""
    random = np.random.default_rng(0)
    user, ad, placement, time = MARKET.impressions(rows, random, range(14, 15))
    rate = SHOP.conversion_rate(user, ad, sigmoid(MARKET.logit(user, ad, placement, time)))
    return MARKET.log(user, ad, placement, time, random), rate, rate * SHOP.mean_value(user, ad)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The workspace after its first run, with what the run printed."""
    folder = tmp_path_factory.mktemp("shop")
    MARKET.write(folder, with_conversions=True)
    (folder / "orders").mkdir()
    (folder / "conversions.csv").rename(folder / "orders/first.csv")
    tables = [f"--{name}={folder / name}.csv" for name in ("events", "users", "ads")]
    roles = ["--label=click", "--user-id=user_id", "--ad-id=ad_id", "--campaign=campaign_id", "--time=time"]
    outcomes = [f"--conversions={folder / 'orders'}", "--value=value"]
    lookalike("init", "ws", *tables, *roles, *outcomes, *options(*QUICK, "prior.epochs=2"), cwd=folder)
    return SimpleNamespace(files=folder, folder=folder / "ws", printed=lookalike("run", cwd=folder / "ws").stdout)


def test_the_run_and_the_report_say_what_became_of_the_orders(shop, browser):
    orders = pd.read_csv(shop.files / "orders/first.csv")
    guests = orders.user_id.str.startswith("guest").sum()
    sentence = f"{guests} found no impression. Left out: repeated rows ({orders.duplicated().sum()})"
    assert sentence in shop.printed
    page = browser.new_page()
    errors = []
    page.on("pageerror", errors.append)
    page.goto((shop.folder / "outputs/report.html").as_uri())
    assert sentence in page.inner_text("body")
    first = pd.read_csv(shop.folder / "outputs/campaigns.csv").iloc[0]
    assert first.objective == "value"
    assert page.inner_text("#value") == f"{first.users * first.expected_value:,.0f}"
    assert not errors
    page.close()


def test_every_interface_predicts_the_same_calibrated_outcomes(shop, tmp_path):
    rows, true_rate, true_value = night()
    rows.to_csv(tmp_path / "rows.csv", index=False)
    lookalike("predict", tmp_path / "rows.csv", "--out", tmp_path / "out.csv", cwd=shop.folder)
    found = pd.read_csv(tmp_path / "out.csv")
    assert found.conversion_rate.sum() == pytest.approx(true_rate.sum(), rel=0.15)
    assert found.expected_value.sum() == pytest.approx(true_value.sum(), rel=0.2)
    assert 0.8 < ((found.conversion_low < true_rate) & (true_rate < found.conversion_high)).mean() < 0.99

    served = load_live(State(Workspace(shop.folder)))
    client = TestClient(create_app(SimpleNamespace(current=served), None, "testserver"))
    answer = client.post("/predict", json={"rows": rows.head(5).to_dict("records")}).json()
    champion = mlflow_client(shop.folder).get_model_version_by_alias("lookalike", "champion")
    registered = mlflow.pyfunc.load_model(champion.source)
    assert set(OUTCOMES) < set(registered.metadata.get_output_schema().input_names())
    for other in (pd.DataFrame(answer["predictions"]), registered.predict(rows.head(5))):
        np.testing.assert_allclose(other[OUTCOMES], found[OUTCOMES].head(5), rtol=1e-4)
    members = client.get("/audiences/c1", params={"objective": "conversion"}).json()["users"]
    assert pd.DataFrame(members).conversion_rate.is_monotonic_decreasing


def test_audiences_follow_their_objective_and_leave_out_only_those_who_have_met_it(shop, tmp_path):
    events = pd.read_csv(shop.files / "events.csv").merge(MARKET.ad_table()).query("campaign_id == 'c1'")
    orders = pd.read_csv(shop.files / "orders/first.csv").query("campaign_id == 'c1'")
    net = orders.groupby(["user_id", "order_id"]).value.sum()
    buyers = set(net[net > 0].index.get_level_values("user_id"))
    clickers = set(events.user_id[events.click == 1])
    everyone = set(MARKET.user_ids)

    lookalike("audience", "c1", "--objective=click", "--top=100%", "--out", tmp_path / "a.csv", cwd=shop.folder)
    for_clicks = pd.read_csv(tmp_path / "a.csv")
    assert set(for_clicks.user_id) == everyone - clickers
    assert for_clicks.ctr.is_monotonic_decreasing
    model = package.load(shop.folder)
    for_value = model.audience("c1", "100%")
    assert set(for_value.user_id) == everyone - buyers
    assert for_value.expected_value.is_monotonic_decreasing
    assert list(for_value) == list(for_clicks)
    assert model.audience("c1", 50, "safe", objective="conversion").conversion_low.is_monotonic_decreasing
    assert model.audience("c1", 5, "explore", explain=True).reason_1.all()

    def true_value(users):
        """With the campaign's first ad, for the best tenth of those whom both audiences may hold."""
        user = np.searchsorted(MARKET.user_ids, [each for each in users if each not in buyers | clickers][:120])
        ad = np.zeros_like(user)
        rate = SHOP.conversion_rate(user, ad, sigmoid(MARKET.logit(user, ad, 0, np.array(MARKET.end))))
        return (rate * SHOP.mean_value(user, ad)).mean()

    assert true_value(for_value.user_id) > 1.05 * true_value(for_clicks.user_id)


@pytest.mark.slow
def test_late_orders_and_refunds_reach_the_next_nights_model(shop):
    """The last test, since it changes the workspace."""
    folder = shop.folder
    events = pd.read_csv(shop.files / "events.csv").merge(MARKET.ad_table()).query("campaign_id == 'c1'")
    orders = pd.read_csv(shop.files / "orders/first.csv")
    recent = events[(events.click == 1) & ~events.user_id.isin(orders.user_id)].sort_values("time").user_id.iloc[-1]
    sole = orders.drop_duplicates("user_id", keep=False).query("campaign_id == 'c1' and user_id > 'u'")
    now = str(np.datetime64(START + 15 * DAY - 60, "s"))
    refund = sole.head(1).assign(time=now, value=lambda row: -row.value)
    late = refund.assign(user_id=recent, order_id="late", value=12.5)
    pd.concat([orders.tail(20), refund, late]).to_csv(shop.files / "orders/second.csv", index=False)
    late.assign(order_id="odd", value="twelve").to_csv(shop.files / "orders/third.csv", index=False)
    night()[0].to_csv(folder / "data/feedback/night.csv", index=False)
    before = set(package.load(folder).audience("c1", "100%").user_id)
    model = live(folder)["model"]

    printed = lookalike("retrain", cwd=folder).stdout
    after = set(package.load(folder).audience("c1", "100%").user_id)
    assert (before - after, after - before) == ({recent}, set(refund.user_id))
    assert live(folder)["model"] != model
    assert "too few to judge conversions" in summary(folder, "promote")["reason"]
    assert "third.csv" in printed
    assert "line 2 ('twelve')" in printed
