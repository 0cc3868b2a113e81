"""Coverage of the true click probability, on simulated markets and on MovieLens with labels redrawn from a teacher.

Arguments pick the cases.
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.logs import make_log, settings_for
from benchmarks.support import header, row
from lookalike.core.arrays import sigmoid
from lookalike.core.batches import Part
from lookalike.evaluation.backtest import backtest
from lookalike.evaluation.coverage import Subject, check_uncertainty
from lookalike.evaluation.truth import Truth
from lookalike.scoring.groundwork import train_from_nothing
from lookalike.training.prior import train_prior

MARKETS = {
    "30,000 events": {"seed": 21, "events": 30_000},
    "300,000 events": {"seed": 21},
    "1,000,000 events": {"seed": 21, "events": 1_000_000},
    "3,000 users, 10% clicks": {"seed": 22, "events": 200_000, "users": 3000, "campaigns": 12, "click_rate": 0.1},
    "60 campaigns, 2% clicks": {"seed": 23, "events": 400_000, "users": 40_000, "campaigns": 60, "click_rate": 0.02},
}
TEACHER = ("prior.model=deepfm", "prior.seed=5", "prior.epochs=3", "prior.l2=40", "prior.min_count=1")


def without_a_tenth_of_users(log):
    withheld = log.events.column(log.events.schema.user).codes % 10 == 3
    return replace(log, parts=np.where(withheld & (log.parts != Part.TEST), Part.UNUSED, log.parts))


def cases(titles):
    for title in (title for title in MARKETS if title in titles):
        market = MARKETS[title]
        settings = settings_for("simulated", *(f"simulator.{key}={value}" for key, value in market.items()))
        log = make_log(settings)
        truth = Truth.of(settings, log.catalog).of_rows(log.events, np.arange(len(log.events)), log.events.time)
        yield f"Simulated, {title}", log, settings, truth
    if "movielens" not in titles:
        return
    settings = settings_for("movielens")
    log = make_log(settings)
    everything = np.arange(len(log.events))
    teacher, _ = train_prior(log.events, everything, None, settings_for("movielens", *TEACHER).prior)
    truth = sigmoid(teacher.logits(log.events, everything))
    redrawn = replace(log.events, label=(np.random.default_rng(5).random(len(truth)) < truth).astype(np.int8))
    yield "MovieLens, teacher's labels", without_a_tenth_of_users(replace(log, events=redrawn)), settings, truth


def main(titles):
    header(
        "Data", "Method", "Coverage", "unseen users", "new campaigns", "Width", "Interval score", "Width, logits",
        "AUROC", "Error, wide / narrow", "Mean `ctr` / true",
    )  # fmt: skip
    for title, log, settings, truth in cases(titles):
        rows = log.rows(Part.OFFLINE), log.rows(Part.VALIDATION)
        prior, _, groundwork = train_from_nothing(log.events, *rows, log.by_time, settings.prior, settings.history)
        predictor = backtest(prior, log, settings, groundwork=groundwork).predictor
        subject = Subject.of(log)
        checks = check_uncertainty(predictor, subject, truth[subject.rows])
        for method, found in checks.methods.items():
            true = found.truth
            row(
                title, method, true.coverage, true.coverage_unseen, true.coverage_new_campaigns, found.mean_width,
                true.interval_score, found.mean_logit_width, found.unseen_auroc, true.error_of_wide_over_narrow,
                found.mean_ctr / true.true_mean, digits=3,
            )  # fmt: skip


if __name__ == "__main__":
    main(sys.argv[1:] or [*MARKETS, "movielens"])
