from dataclasses import replace

import numpy as np
import pytest

from lookalike.core.arrays import row_loss, to_logit
from lookalike.core.batches import Part
from lookalike.customization.campaign_data import CampaignData
from lookalike.customization.customize import customize
from lookalike.history.training import HistoryTraining
from lookalike.scoring.bundle import build_bundle
from lookalike.scoring.groundwork import Groundwork, partner_of, train_from_nothing
from lookalike.scoring.predictor import Predictor


@pytest.mark.parametrize(("reserve", "by_time"), [(0.03, True), (1.0, False)])
def test_the_labels_of_the_rows_that_judge_a_bundle_change_nothing_that_is_judged(prior, log, reserve, by_time):
    def build(events):
        held_out = log.rows(Part.VALIDATION, Part.TEST)
        seen = log.rows(Part.OFFLINE)[-4000:]
        return build_bundle(prior, events, seen, held_out, reserve, by_time, may_judge=log.rows(Part.TEST))

    bundle = build(log.events)
    rows = bundle.judging
    assert len(rows) > 200
    assert np.isin(rows, log.rows(Part.TEST)).all()
    label = log.events.label.copy()
    label[rows] ^= 1
    other = build(replace(log.events, label=label))
    np.testing.assert_array_equal(other.logits(log.events, rows), bundle.logits(log.events, rows))
    # Once it is live, its history has learned them.
    assert not np.allclose(*(each.latest_history.logits(log.events, rows) for each in (bundle, other)))


def test_the_history_as_a_partner_beats_the_click_rate(log):
    validation = log.rows(Part.VALIDATION)
    partner = partner_of(HistoryTraining.start(log.events, log.rows(Part.OFFLINE), True, 0), validation)
    label = log.events.label[validation]
    assert partner.loss < row_loss(label, to_logit(label.mean())).mean()


def test_a_stored_groundwork_gives_the_bundle_that_doing_it_again_does(log, settings, tmp_path):
    rows = log.rows(Part.OFFLINE)[-4000:], log.rows(Part.VALIDATION)
    recipe = replace(settings.prior, model="fm", epochs=1)
    prior, _, groundwork = train_from_nothing(log.events, *rows, True, recipe, settings.history)
    groundwork.save(tmp_path)
    bundles = (
        build_bundle(prior, log.events, *rows, 0.03, True, groundwork=each)
        for each in (Groundwork.load(tmp_path, log.events), None)
    )
    stored, again = (
        Predictor(bundle, log.events.schema).predict(log.events, log.rows(Part.TEST)) for bundle in bundles
    )
    np.testing.assert_equal(stored, again)


def test_feedback_moves_its_own_campaign_in_full_even_if_the_prior_has_no_weight(prior, log, settings):
    test = log.rows(Part.TEST)
    bundle = build_bundle(prior, log.events, log.rows(Part.OFFLINE), log.rows(Part.VALIDATION), 1.0, True, coming=test)
    bundle = replace(bundle, blend=replace(bundle.blend, weights=[0.0, 0.5, 0.5], offset=0.0))
    campaigns = log.events.campaigns(test)
    feedback = test[campaigns == np.bincount(campaigns).argmax()]
    keen = log.events.column("user.gender", feedback).codes == 2
    label = log.events.label.copy()
    label[feedback] = np.random.default_rng(0).random(len(feedback)) < np.where(keen, 0.6, 0.1)
    # Feedback need not be newer than the log.
    events = replace(log.events, label=label, time=np.minimum(log.events.time, log.events.time[test[0] - 1]))

    def predict(new):
        known = np.r_[log.rows(Part.OFFLINE, Part.VALIDATION), new]
        data = replace(CampaignData.of(events, known, np.r_[bundle.reserved, new]), span=28 * 86_400)
        predictor = Predictor(bundle, events.schema, customize(bundle, data, settings.customize))
        return predictor.predict(events, test, ["ctr"])["ctr"]

    before = predict(feedback[:0])
    after = predict(feedback)
    named = np.isin(test, feedback)
    np.testing.assert_array_equal(after[~named], before[~named])
    assert after[named].mean() == pytest.approx(label[feedback].mean(), rel=0.15)
    moved = (to_logit(after) - to_logit(before))[named]
    assert moved[keen].mean() > moved[~keen].mean() + 1
