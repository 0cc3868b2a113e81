"""Checks of a predictor's uncertainty on the test rows."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from lookalike.core import metrics
from lookalike.core.arrays import Array, Weight, compact, each_row, groups, to_logit, weighted_mean
from lookalike.core.batches import MISSING, Part
from lookalike.evaluation import jackknife
from lookalike.evaluation.records import CampaignWidth, CountsCheck, MethodChecks, Series, TruthCheck, UncertaintyChecks
from lookalike.scoring.predictor import Predictor
from lookalike.store.log import Log
from lookalike.uncertainty.covariance import cross, pairs
from lookalike.uncertainty.intervals import Prediction

MAX_ROWS = 200_000
MAX_SAMPLED_ROWS = 20_000
"""The test rows that are checked: by the default method, and by Monte Carlo dropout."""
WELL_KNOWN_ROWS = 50
"""An id with this many earlier rows should get narrower intervals than one with none."""
NEW_CAMPAIGN_SHARE = 0.6
"""A campaign is new if it has none of this oldest share of the earlier rows."""
EARLIER_ROWS_EDGES = np.array([0, 1, 3, 10, 30, 100, 300, 1000, 3000])
MIN_GROUP_ROWS = 5
MAX_GROUP_ROWS = 200
MIN_GROUPS = 20
MAX_GROUPS = 2000
DRAWS = 400
"""The limits of the check of click counts, and how often it draws each group's count."""
SHOWN_CAMPAIGNS = 100


@dataclass(frozen=True)
class Subject:
    """Test rows, with the number of `earlier_rows` that had their `id_field` value, and if their campaign is new."""

    log: Log
    rows: Array
    id_field: str
    earlier_rows: Array
    new_campaign: Array

    @staticmethod
    def of(log: Log, limit: int = MAX_ROWS) -> Subject:
        """Takes the first `limit` test rows. The id is the user's or, without one, the field with most values."""
        events = log.events
        known = log.rows(Part.OFFLINE, Part.ONLINE, Part.VALIDATION)
        rows = log.rows(Part.TEST)[:limit]
        name = events.schema.user or max(events.schema.by_name, key=lambda name: events.column(name, rows).codes.max())
        tally = np.append(events.tally(name, known), 0)
        early = known[: int(len(known) * NEW_CAMPAIGN_SHARE)]
        new = ~np.isin(events.campaigns(rows), events.campaigns(early))
        return Subject(log, rows, name, tally.take(events.column(name, rows).first, mode="clip"), new)


def logit_width(prediction: Prediction) -> Array:
    return np.asarray(to_logit(prediction["ctr_high"]) - to_logit(prediction["ctr_low"]))


def counts_in_range(group: Array, label: Array, prediction: Prediction, level: float) -> CountsCheck | None:
    """Checks how often a group's clicks fall in the range that its predictions give, if its rows share one error.

    Counts are whole numbers, so the chance of one that lies on the range's edge is split.
    """
    members = [
        rows[:MAX_GROUP_ROWS]
        for _, rows in groups(group)
        if len(rows) >= MIN_GROUP_ROWS and prediction["ctr"][rows].sum() >= 0.5
    ][:MAX_GROUPS]
    if len(members) < MIN_GROUPS:
        return None
    random = np.random.default_rng(0)
    start = 0.5 - level / 2
    end = 0.5 + level / 2
    width = logit_width(prediction)
    centre = to_logit(prediction["ctr_low"]) + width / 2
    deviation = width / (2 * NormalDist().inv_cdf(end))
    inside = []
    for rows in members:
        logit = centre[rows] + random.normal(size=(DRAWS, 1)) * deviation[rows]
        counts = (random.logistic(size=logit.shape) < logit).sum(1)
        below = (counts < label[rows].sum()).mean()
        at_most = (counts <= label[rows].sum()).mean()
        overlap = max(min(at_most, end) - max(below, start), 0)
        inside.append(overlap / (at_most - below) if at_most > below else start <= below <= end)
    return CountsCheck(len(members), float(np.mean(inside)))


def against_truth(prediction: Prediction, truth: Array, subject: Subject, level: float) -> TruthCheck:
    """Holds the intervals of the subject's first rows against their true probabilities."""
    low = prediction["ctr_low"]
    high = prediction["ctr_high"]
    truth = truth[: len(low)]
    outside = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    error = np.abs(to_logit(truth) - (to_logit(low) + to_logit(high)) / 2)
    narrow, *_, wide = np.array_split(error[np.argsort(logit_width(prediction), kind="stable")], 4)

    def coverage(rows: Array) -> float | None:
        chosen = outside[rows[: len(low)]]
        return float((chosen == 0).mean()) if len(chosen) else None

    return TruthCheck(
        coverage=coverage(np.ones(len(low), bool)),
        coverage_unseen=coverage(subject.earlier_rows == 0),
        coverage_new_campaigns=coverage(subject.new_campaign),
        interval_score=float((high - low + 2 / (1 - level) * outside).mean()),
        error_of_wide_over_narrow=float(wide.mean() / narrow.mean()),
        true_mean=float(truth.mean()),
    )


def _histogram(values: Array) -> Series:
    counts, edges = np.histogram(np.log10(np.maximum(values, 1e-8)), 40)
    return {"value": (10 ** ((edges[1:] + edges[:-1]) / 2)).tolist(), "share": (counts / len(values)).tolist()}


def describe(predictor: Predictor, subject: Subject, truth: Array | None) -> MethodChecks:
    """Returns all checks of the predictor's own method."""
    events = subject.log.events
    level = predictor.settings.level
    rows = subject.rows[: MAX_SAMPLED_ROWS if predictor.settings.method == "mc_dropout" else None]
    prediction = predictor.predict(events, rows)
    label = events.label[rows]
    earlier_rows = subject.earlier_rows[: len(rows)]
    width = logit_width(prediction)
    extremes = (earlier_rows == 0) | (earlier_rows >= WELL_KNOWN_ROWS)
    bucket, member = compact(np.searchsorted(EARLIER_ROWS_EDGES, earlier_rows, "right") - 1)
    size = np.bincount(member)
    users = events.column(events.schema.user, rows).codes if events.schema.user else rows
    group = cross(compact(events.column(subject.id_field, rows).first)[1], compact(events.campaigns(rows))[1])
    weight = events.weights(rows)
    # Weighted rows do not say how many clicks a group really had.
    has_counts = events.weight is None and pairs(group, np.ones(len(rows)))
    return MethodChecks(
        rows=len(rows),
        mean_ctr=weighted_mean(prediction["ctr"], weight),
        mean_width=float((prediction["ctr_high"] - prediction["ctr_low"]).mean()),
        mean_logit_width=float(width.mean()),
        unseen_auroc=metrics.auc(earlier_rows[extremes] == 0, width[extremes]),
        unseen_auroc_of_epistemic=metrics.auc(earlier_rows[extremes] == 0, prediction["epistemic"][extremes]),
        counts=counts_in_range(group, label, prediction, level) if has_counts else None,
        truth=None if truth is None else against_truth(prediction, truth, subject, level),
        histograms={name: _histogram(prediction[name]) for name in ("epistemic", "aleatoric")},
        by_evidence={
            "from_rows": EARLIER_ROWS_EDGES[bucket].tolist(),
            "logit_width": (np.bincount(member, width) / size).tolist(),
            "epistemic": (np.bincount(member, prediction["epistemic"]) / size).tolist(),
        },
        campaigns=_by_campaign(predictor, subject.log, rows, width),
        reliability=reliability(label, prediction["ctr"], users, weight),
    )


def reliability(label: Array, ctr: Array, users: Array, weight: Weight = 1.0) -> Series:
    """Returns predicted and observed click rates in 20 bins, and the gap between them that chance allows in 95%.

    That gap is measured over users, and is never less than for independent rows.
    """
    edges = np.quantile(ctr, np.linspace(0, 1, 21)[1:-1])
    points: Series = {"predicted": [], "observed": [], "error": []}
    for _, rows in groups(np.searchsorted(edges, ctr)):
        own = each_row(weight, label)[rows]
        predicted = weighted_mean(ctr[rows], own)
        over_rows = 1.96 * (predicted * (1 - predicted) / own.sum()) ** 0.5
        over_users = jackknife.mean_over_users(label[rows] - ctr[rows], users[rows], own)
        points["predicted"].append(predicted)
        points["observed"].append(weighted_mean(label[rows], own))
        points["error"].append(max(over_rows, over_users.margin if over_users else 0))
    return points


def _by_campaign(predictor: Predictor, log: Log, rows: Array, width: Array) -> list[CampaignWidth]:
    """Returns the largest campaigns, those with the widest intervals first."""
    members = {code: positions for code, positions in groups(log.events.campaigns(rows)) if code > MISSING}
    codes = sorted(members, key=lambda code: -len(members[code]))[:SHOWN_CAMPAIGNS]
    fits = predictor.customizations.fits
    found = [
        CampaignWidth(name, fits[code].clicks if code in fits else None, float(width[members[code]].mean()))
        for code, name in zip(codes, log.catalog.campaign_names(codes), strict=True)
    ]
    return sorted(found, key=lambda entry: -entry.logit_width)


def check_uncertainty(predictor: Predictor, subject: Subject, truth: Array | None) -> UncertaintyChecks:
    """Checks both methods. `truth` has the true probabilities of the subject's rows, where those are known."""
    methods = {
        name: describe(replace(predictor, settings=replace(predictor.settings, method=name)), subject, truth)
        for name in ("evidence", "mc_dropout")
        if name == "evidence" or predictor.bundle.model.settings.has_dropout
    }
    column = subject.log.events.schema.by_name[subject.id_field].column
    return UncertaintyChecks(predictor.settings.method, predictor.settings.level, column, WELL_KNOWN_ROWS, methods)
