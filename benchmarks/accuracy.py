"""Lookalike with default settings against logistic regression and tuned LightGBM. Arguments pick the cases."""

import sys
from dataclasses import replace

from benchmarks.baselines import logistic_regression, tuned_lightgbm
from benchmarks.history_trees import history_trees
from benchmarks.logs import make_log, settings_for
from benchmarks.support import header, row
from lookalike.core.arrays import row_loss, to_logit
from lookalike.core.batches import Part
from lookalike.core.metrics import summarize
from lookalike.evaluation.backtest import backtest
from lookalike.scoring.groundwork import train_from_nothing


def simulated(**market):
    return "simulated", *(f"simulator.{key}={value}" for key, value in market.items())


CASES = {
    "movielens": ("movielens",),
    "movielens-by-date": ("movielens", "split.method=time"),
    "avazu": ("avazu",),
    "criteo": ("criteo",),
    "simulated-20k": simulated(seed=31, events=20_000, users=2000, campaigns=8, click_rate=0.08),
    "simulated-300k": simulated(seed=32),
    "simulated-1m": simulated(seed=33, events=1_000_000, users=100_000, campaigns=60, click_rate=0.02),
    "simulated-5m": simulated(seed=34, events=5_000_000, users=200_000, campaigns=40),
}
ALSO_FIBDL = ("movielens", "avazu")


def ours(log, settings, model):
    settings = replace(settings, prior=replace(settings.prior, model=model))
    rows = log.rows(Part.OFFLINE), log.rows(Part.VALIDATION)
    prior, _, groundwork = train_from_nothing(log.events, *rows, log.by_time, settings.prior, settings.history)
    return backtest(prior, log, settings, groundwork=groundwork).ctr["customized"]


def predictions(case, log, settings):
    yield "logistic regression", logistic_regression(log)
    fine = make_log(settings_for(*CASES[case], "encode.bins=255"))
    yield "LightGBM", tuned_lightgbm(fine)
    if log.by_time and log.events.schema.user and log.events.schema.time:
        known = fine.rows(Part.OFFLINE, Part.VALIDATION)
        yield "LightGBM on history", history_trees(fine.events, known, fine.rows(Part.TEST))
    yield "Lookalike", ours(log, settings, settings.prior.model)
    if case in ALSO_FIBDL:
        yield "Lookalike, FiBDL", ours(log, settings, "fibdl")
        yield "a constant", log.events.label[log.rows(Part.OFFLINE)].mean().repeat(len(log.rows(Part.TEST)))


def main(cases):
    header("Data", "Model", "GAUC", "Campaign log loss", "Log loss", "less LR's", "Calibration error")
    for case in cases:
        log = make_log(settings := settings_for(*CASES[case]))
        label = log.events.label[test := log.rows(Part.TEST)]
        campaigns = log.events.campaigns(test)
        losses = []
        for name, ctr in predictions(case, log, settings):
            found = summarize(label, ctr, campaigns, 5)
            losses.append(row_loss(label, to_logit(ctr)))
            gaps = losses[-1] - losses[0]
            gap = f"{gaps.mean():+.4f} ± {2 * gaps.std() / len(gaps) ** 0.5:.4f}" if len(losses) > 1 else None
            row(case, name, found["gauc"], found["campaign_logloss"], found["logloss"], gap, found["calibration_error"])


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
