"""The backtest of conversions and their value."""

from dataclasses import replace

import numpy as np

from lookalike.config.settings import Settings
from lookalike.core import metrics
from lookalike.core.arrays import Array, to_logit
from lookalike.core.batches import Events, Part
from lookalike.customization.campaign_data import CampaignData
from lookalike.evaluation.backtest import Backtest
from lookalike.evaluation.records import OutcomeScores
from lookalike.models.model import Model
from lookalike.outcomes.bundle import build_outcomes, customize_outcomes
from lookalike.outcomes.predictor import OutcomePredictor

TOP_SHARE = 0.1
"""The best-scored share of the test rows, whose conversions and value are compared between rankings."""


def predictor_for_test(prior: Model, test: Backtest, settings: Settings) -> OutcomePredictor | None:
    """Returns the outcomes' counterpart of the backtest's predictor, or None for a log of clicks alone.

    It knows no conversion that came after the first test row.
    """
    log = test.log
    events = log.events
    if events.outcomes is None:
        return None
    if log.by_time:
        events = replace(events, outcomes=events.outcomes.as_of(float(events.time[test.rows[0]])))
    clicks = test.predictor.bundle
    seen = log.rows(Part.OFFLINE)
    held_out = log.rows(Part.ONLINE, Part.VALIDATION)
    bundle = build_outcomes(prior, clicks, events, seen, held_out, log.by_time, settings.history, test.rows)
    assert bundle is not None
    data = CampaignData.of(events, np.union1d(seen, held_out), clicks.reserved)
    return OutcomePredictor(test.predictor, bundle, customize_outcomes(bundle, data, settings.customize))


def _top_share(amounts: Array, score: Array, weight: Array) -> float | None:
    total = weight @ amounts
    in_top = metrics.clicks_in_top(amounts, score, np.array([TOP_SHARE * weight.sum()]), weight)[0]
    return float(in_top / total) if total else None


def score_outcomes(predictor: OutcomePredictor, events: Events, rows: Array, ctr: Array) -> OutcomeScores:
    """Scores the predictor on `rows`, for which the click model predicts `ctr`."""
    assert events.outcomes is not None
    sampling = predictor.bundle.sampling
    logit = to_logit(predictor.predict_conversions(events, rows, ["ctr"])["ctr"])
    rate = sampling.conversion_rate(ctr, logit)
    arrived = sampling.arrived_rate(ctr, logit, events, rows)
    converted = events.outcomes.converted(rows).astype(np.int8)
    weight = events.weights(rows)
    scores = OutcomeScores(
        conversions=round(float(weight @ converted)),
        expected_conversions=float(weight @ arrived),
        logloss=metrics.log_loss(converted, arrived, weight),
        auc=metrics.auc(converted, rate, weight),
        auc_by_ctr=metrics.auc(converted, ctr, weight),
        top_conversions=_top_share(converted, rate, weight),
        top_conversions_by_ctr=_top_share(converted, ctr, weight),
    )
    if predictor.values is None:
        return scores
    mean_value = predictor.bundle.mean_values(events, rows, predictor.values)
    value = events.outcomes.values(rows)
    value = np.where(np.isnan(value), mean_value, value)
    return replace(
        scores,
        value=float(weight @ value),
        expected_value=float((weight * arrived) @ mean_value),
        top_value=_top_share(value, rate * mean_value, weight),
        top_value_by_ctr=_top_share(value, ctr, weight),
    )


def backtest_outcomes(prior: Model, test: Backtest, settings: Settings) -> OutcomeScores | None:
    """Returns the scores on the backtest's rows, or None for a log of clicks alone."""
    predictor = predictor_for_test(prior, test, settings)
    return score_outcomes(predictor, test.log.events, test.rows, test.ctr["customized"]) if predictor else None
