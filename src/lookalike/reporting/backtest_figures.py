"""The figures on training, the backtest and the running backtest."""

from collections.abc import Sequence

from lookalike.evaluation.records import CampaignResult, Series
from lookalike.reporting.facts import ReportFacts, ScoredDay
from lookalike.reporting.figures import (
    BLUE,
    DOTTED,
    GREY,
    MODEL_COLOURS,
    PERCENT,
    Spec,
    figure,
    guide,
    label,
    line,
    predicted_against_observed,
)
from lookalike.training.records import LearningPoint

# More points would only make the page slow.
MAX_PLOTTED_CAMPAIGNS = 2000


def _learning(curve: list[LearningPoint], best_epoch: float) -> Spec:
    epochs = [point.epoch for point in curve]
    traces = [
        line("train", epochs, [point.train_logloss for point in curve], GREY),
        line("validation", epochs, [point.validation_logloss for point in curve], BLUE),
    ]
    kept = {"type": "line", "x0": best_epoch, "x1": best_epoch, "yref": "paper", "y0": 0, "y1": 1, "line": DOTTED}
    return figure(traces, {"title": "Epoch"}, {"title": "Log loss"}, shapes=[kept])


def _campaigns(rows: list[CampaignResult], stories: dict[str, str]) -> Spec | None:
    by_story: dict[str, list[CampaignResult]] = {}
    for row in rows:
        if row.prior.auc is not None:
            by_story.setdefault(stories.get(row.campaign, "campaigns"), []).append(row)
    if not by_story:
        return None
    traces = []
    for story, group in sorted(by_story.items()):
        points = line(story, [row.prior.auc for row in group], [row.customized.auc for row in group], mode="markers")
        text = [f"{label(row.campaign)}: {row.prior.clicks:,} clicks" for row in group]
        traces.append(points | {"text": text, "marker": {"size": 9, "opacity": 0.8}})
    aucs = [auc for row in rows for auc in (row.prior.auc, row.customized.auc) if auc is not None]
    ends = [min(aucs), max(aucs)]
    return figure([*traces, guide(ends, ends)], {"title": "AUC of the prior"}, {"title": "AUC customized"})


def _lift(points: Series) -> Spec:
    traces = [line(model, points["share"], points[model], colour) for model, colour in MODEL_COLOURS.items()]
    x: Spec = {
        "title": "Best-scored share of each campaign's rows",
        "type": "log",
        "tickformat": ".0%",
        "tickvals": [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1],
    }
    return figure([*traces, guide([points["share"][0], 1], [1, 1])], x, {"title": "Lift"})


def _calibration(bins: dict[str, Series]) -> Spec:
    traces = [line(model, own["predicted"], own["observed"], MODEL_COLOURS[model]) for model, own in bins.items()]
    return predicted_against_observed(traces, max(max(own["predicted"] + own["observed"]) for own in bins.values()))


def _running(days: Sequence[ScoredDay]) -> dict[str, Spec | None]:
    if not days:
        return {"running_rates": None, "running_loss": None}
    dates = [day.day for day in days]
    x: Spec = {"title": "Day", "type": "category", "nticks": 6}
    rates = [
        line("predicted", dates, [day.expected_clicks / day.rows for day in days], BLUE),
        line("observed", dates, [day.clicks / day.rows for day in days], GREY),
    ]
    losses = [
        line("live model", dates, [day.logloss for day in days], BLUE),
        line("a constant", dates, [day.baseline_logloss for day in days], GREY),
    ]
    return {
        "running_rates": figure(rates, x, {"title": "Click rate", "rangemode": "tozero", **PERCENT}),
        "running_loss": figure(losses, x, {"title": "Log loss"}),
    }


def all_of(facts: ReportFacts, campaigns: list[CampaignResult]) -> dict[str, Spec | None]:
    """Returns the figures by the names that the templates use. `campaigns` are the backtest's, largest first."""
    return {
        "learning": _learning(facts.curve, facts.prior.best_epoch),
        "campaigns": _campaigns(campaigns[:MAX_PLOTTED_CAMPAIGNS], facts.truth.stories),
        "lift": _lift(facts.backtest.lift),
        "calibration": _calibration(facts.backtest.calibration),
        **_running(facts.running_backtest),
    }
