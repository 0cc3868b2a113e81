"""Compares the backtest's predictions with the scores of the model that the user has today, on the same rows."""

from collections.abc import Callable

import numpy as np

from lookalike.core import metrics
from lookalike.core.arrays import Array, Weight, each_row, groups
from lookalike.data.tables import INCUMBENT
from lookalike.evaluation import jackknife
from lookalike.evaluation.backtest import Backtest
from lookalike.evaluation.records import IncumbentComparison, MetricGap

# The jackknife scores all rows once for each block, so a longer test period is thinned to this many.
MAX_ROWS = 200_000


def compare_with_incumbent(
    label: Array, ours: Array, incumbent: Array, campaigns: Array, users: Array, weight: Weight = 1.0
) -> IncumbentComparison:
    """Compares AUC and GAUC and, if the incumbent's scores are probabilities, log loss. NaN marks a missing score."""
    scored = np.flatnonzero(np.isfinite(incumbent))
    scored = scored[:: len(scored) // MAX_ROWS + 1]
    blocks = jackknife.blocks_of(users[scored])
    sizes = np.bincount(blocks, minlength=jackknife.BLOCKS)
    if np.count_nonzero(sizes) < 2:
        return IncumbentComparison(len(scored), [])

    weights = each_row(weight, label)

    def auc(rows: Array, score: Array) -> float | None:
        return metrics.auc(label[rows], score[rows], weights[rows])

    def gauc(rows: Array, score: Array) -> float | None:
        aucs = [auc(rows[own], score) for _, own in groups(campaigns[rows])]
        defined = [each for each in aucs if each is not None]
        return float(np.mean(defined)) if defined else None

    measures: dict[str, Callable[[Array, Array], float | None]] = {"gauc": gauc, "auc": auc}
    if incumbent[scored].min() >= 0 and incumbent[scored].max() <= 1:
        measures["logloss"] = lambda rows, score: metrics.log_loss(label[rows], score[rows], weights[rows])
    subsets = [scored, *(scored[blocks != block] for block in range(jackknife.BLOCKS))]
    gaps = []
    for name, measure in measures.items():
        values = np.array([[measure(rows, score) for score in (ours, incumbent)] for rows in subsets], float)
        if np.isnan(values).any():
            continue
        differences = values[:, 0] - values[:, 1]
        gap = jackknife.Estimate(float(differences[0]), jackknife.margin(differences[1:], sizes))
        gaps.append(MetricGap(name, float(values[0, 0]), float(values[0, 1]), gap.margin, jackknife.verdict(name, gap)))
    return IncumbentComparison(len(scored), gaps)


def against_incumbent(test: Backtest) -> IncumbentComparison | None:
    """Returns the comparison on the test rows, or None if the log has no column `data.incumbent`."""
    log = test.log
    if INCUMBENT not in log.marks:
        return None
    user = log.events.schema.user
    users = log.events.column(user, test.rows).codes if user else test.rows
    scores = log.marks[INCUMBENT][test.rows].astype(np.float64)
    # The backtest's predictions are on the scale of the log, which may have kept only a share of the non-clicks.
    if ((scores >= 0) & (scores <= 1) | np.isnan(scores)).all():
        scores = scores / (scores + (1 - scores) * log.catalog.data.negative_rate)
    return compare_with_incumbent(test.label, test.ctr["customized"], scores, test.campaigns, users, test.weight)
