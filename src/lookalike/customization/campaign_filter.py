"""The default customization: a Kalman filter on what the prior gets wrong for one campaign.

Every field value has a correction to the prior's logit, with a Gaussian belief that starts at zero. A row moves each
of its corrections in proportion to how unsure that one still is, so few clicks change little, and an id that the
prior never saw is learned like any other. Several drift settings run side by side, and held-out rows weigh them.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from lookalike.compute.threads import in_threads
from lookalike.core.arrays import Array, bounds_of, compact, row_loss
from lookalike.core.batches import CODE_BITS, Batch, joined_bounds, value_keys
from lookalike.customization import kalman

DRIFT_SETTINGS = np.array([(0, 0), (0.1, 0), (0.1, 0.5), (0.4, 0), (0.4, 2), (1.5, 0), (1.5, 2), (1, 8)], np.float32)
"""How wrong the prior may be at first, and how fast the campaign drifts over the log's span, in units of a field's
spread. The first one is the prior itself."""
BLOCKS = 4
"""Held-out rows are forecast in this many blocks."""
MIN_WEIGHT = 0.002
"""A campaign may change its nature, so no drift setting is ever ruled out."""
FIELD_GUESS = 0.01
TOTAL_GUESS = 0.16
"""First guesses of the variance of a field's corrections, and the most for all fields together."""
GUESS_WEIGHT = 1.0
"""The guess counts as this many well-determined corrections."""
SPREAD_ROUNDS = 12
SHARE_ROUNDS = 50
"""Of the fixed points that estimate the fields' variances, and the drift settings' shares."""
PSEUDO_CAMPAIGNS = np.array([3.5, *[0.5] * (len(DRIFT_SETTINGS) - 1)])
"""Until held-out clicks say otherwise, the prior is right about half of the campaigns."""


@dataclass(frozen=True)
class Tuning:
    """What held-out rows told before the prior caught up on them.

    `spreads` has each field's variance of corrections. `shares` are the drift settings' weights among all campaigns,
    and `weights` those in single campaigns, by code. `horizon` is how far ahead the rows reached, as a share of the
    log's span.
    """

    spreads: list[float]
    shares: list[float]
    weights: dict[str, list[float]]
    horizon: float


@dataclass(frozen=True)
class FilterRun:
    """Each drift setting's `forecasts` [rows, settings] for held-out rows, and its `losses` in each of their blocks."""

    forecasts: Array
    blocks: Array
    losses: Array

    def blend(self, weights: Array) -> tuple[Array, Array]:
        """Returns each block's forecast, weighted by the blocks before it, and the weights at the end."""
        blended = np.zeros(len(self.forecasts))
        for (start, end), loss in zip(pairwise(self.blocks), self.losses, strict=True):
            blended[start:end] = self.forecasts[start:end] @ weights
            weights = _weigh(np.maximum(weights, MIN_WEIGHT), loss)
        return blended, weights


@dataclass(frozen=True)
class CampaignRows:
    """One campaign's rows, with the `held_out` ones, on which the prior did not train, last."""

    keys: Array
    slots: Array
    bounds: Array
    logit: Array
    label: Array
    weight: Array
    clock: Array
    held_out: int

    @staticmethod
    def of(batch: Batch, logit: Array, label: Array, weight: Array, clock: Array, held_out: int) -> CampaignRows:
        codes, slots = zip(*(compact(column.codes) for column in batch), strict=True)
        starts = bounds_of(np.array([len(distinct) for distinct in codes]))
        return CampaignRows(
            np.concatenate([value_keys(field, distinct) for field, distinct in enumerate(codes)]),
            np.concatenate([positions + start for positions, start in zip(slots, starts, strict=False)]),
            joined_bounds(batch),
            logit.astype(np.float32),
            label.astype(np.float32),
            weight.astype(np.float32),
            clock.astype(np.float32),
            held_out,
        )

    @property
    def blocks(self) -> Array:
        """Held-out rows come in blocks. Each is forecast whole before it is learned, as a day's audience would be."""
        return np.linspace(len(self.label) - self.held_out, len(self.label), BLOCKS + 1).astype(np.int64)

    def run(self, spreads: Array, drift_settings: Array) -> tuple[Array, Array, Array]:
        """Returns the means and variances [values, settings], and the held-out rows' forecasts [rows, settings]."""
        spread = spreads.astype(np.float32)[self.keys >> CODE_BITS]
        start, drift = np.ascontiguousarray(drift_settings.T)
        rows = self.slots, self.bounds, self.logit, self.label, self.weight, self.clock, self.blocks
        mean = np.zeros((len(spread), len(start)), np.float32)
        variance = np.outer(spread, start)
        last_met = np.full(len(spread), self.clock[0])
        forecasts = np.empty((self.held_out, len(start)), np.float32)
        kalman.filtering(len(start))(*rows, spread, drift, mean, variance, last_met, forecasts)
        return mean, variance, forecasts

    def trial(self, spreads: Array) -> tuple[Array, FilterRun]:
        """Returns every drift setting's corrections, and how well each forecast the held-out rows."""
        mean, _, forecasts = self.run(spreads, DRIFT_SETTINGS)
        blocks = self.blocks - self.blocks[0]
        held_out = slice(self.blocks[0], None)
        losses = self.weight[held_out, None] * row_loss(self.label[held_out, None], forecasts.astype(np.float64))
        return mean, FilterRun(
            forecasts, blocks, np.array([losses[start:end].sum(0) for start, end in pairwise(blocks)])
        )


def _weigh(shares: Array, loss: Array) -> Array:
    """Returns the posterior weights, from the prior `shares` and the summed log losses."""
    weights = shares * np.exp(loss.min(-1, keepdims=True) - loss)
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _spread_sums(spreads: Array, rows: CampaignRows) -> Array:
    """Returns each field's sum of squared corrections, and how many of them the rows determine: [2, fields]."""
    mean, variance, _ = rows.run(spreads, np.array([(1, 0)], np.float32))
    field = rows.keys >> CODE_BITS
    determined = np.maximum(1 - variance[:, 0] / spreads[field], 0)
    return np.stack([np.bincount(field, each, len(spreads)) for each in (mean[:, 0] ** 2, determined)])


def fit_spreads(campaigns: list[CampaignRows], fields: int) -> Array:
    """Returns each field's variance by MacKay's fixed point: squared corrections over the number determined."""
    guess = min(FIELD_GUESS, TOTAL_GUESS / fields)
    spreads = np.full(fields, guess)
    for _ in range(SPREAD_ROUNDS):
        squares, determined = sum(in_threads(partial(_spread_sums, spreads), campaigns), np.zeros((2, fields)))
        spreads = (squares + GUESS_WEIGHT * guess) / (determined + GUESS_WEIGHT)
    return spreads


def fit_shares(runs: list[FilterRun]) -> Array:
    """Returns the mixture of drift settings that best explains the campaigns' held-out losses."""
    shares = PSEUDO_CAMPAIGNS / PSEUDO_CAMPAIGNS.sum()
    losses = np.array([run.losses.sum(0) for run in runs])
    for _ in range(SHARE_ROUNDS if runs else 0):
        shares = (_weigh(shares, losses).sum(0) + PSEUDO_CAMPAIGNS) / (len(losses) + PSEUDO_CAMPAIGNS.sum())
    return np.asarray(shares)


def fit_campaign(rows: CampaignRows, tuning: Tuning, campaign: int) -> tuple[Array, Array, float]:
    """Returns the corrections for `rows.keys`, the held-out rows' forecast logits, and the variance of the drift."""
    mean, run = rows.trial(np.array(tuning.spreads))
    forecasts, weights = run.blend(np.array(tuning.weights.get(str(campaign), tuning.shares)))
    drift = float(weights @ DRIFT_SETTINGS[:, 1]) * sum(tuning.spreads) * tuning.horizon
    return (mean @ weights).astype(np.float32), forecasts, drift
