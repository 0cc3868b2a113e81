"""Backtests the whole procedure of choosing and forecasting audiences, and fits the correction of forecasts."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats

from lookalike.audiences.forecasts import Outlook, fit_line
from lookalike.audiences.ranking import Ranker
from lookalike.audiences.records import Correction
from lookalike.audiences.targets import has_audiences, plan_targets
from lookalike.compute.threads import in_threads
from lookalike.config.audiences import AudienceSettings
from lookalike.core.arrays import Array, compact, groups, sigmoid, weighted_mean
from lookalike.core.batches import Part
from lookalike.evaluation.backtest import Backtest

# Limits that keep the backtest to a few seconds: the largest campaigns, their test rows, and a sample of the pool.
MAX_CAMPAIGNS = 50
MAX_ROWS = 100_000
POOL_SAMPLE = 2000
# The share of the pool whose forecast and delivered click rates are reported, which is the default audience.
REPORTED_SHARE = 0.05
# The share of the pool on which single campaigns' errors are measured. A smaller one has too few clicks.
CAMPAIGN_SHARE = 0.2
# The standard deviation of those errors, in logits, has a log-normal prior. This is its median and its log's spread.
USUAL_CAMPAIGN_ERROR = 0.12
CAMPAIGN_ERROR_SPREAD = 0.5
# The error in logits that no backtest shows, since its rows are of the users who were served, and an audience is chosen
# from all. It was measured on two simulated markets.
UNSEEN_ERROR = 0.25
# A weak penalty that keeps the fit finite where all scores are equal or nobody clicked.
PENALTY = 1.0


@dataclass(frozen=True)
class Outcomes:
    """Test rows of users whom their campaign's audience could have held.

    `logit` is each user's forecast, `advantage` its distance from the pool's mean, and `place` the share of the pool
    that ranks above the user.
    """

    campaign: Array
    user: Array
    label: Array
    weight: Array
    logit: Array
    advantage: Array
    place: Array


def replay(test: Backtest) -> Outcomes | None:
    """Ranks and forecasts as a release just before the test rows would have, and joins those rows' labels."""
    log = test.log
    events = log.events
    if not has_audiences(events.schema):
        return None
    known = log.rows(Part.OFFLINE, Part.ONLINE, Part.VALIDATION)
    targets = plan_targets(events, known, int(known[-1]) + 1, log.catalog.members("ad"), AudienceSettings())
    ranker = Ranker(test.predictor, events.schema, events.tables, targets)
    members = log.catalog.members("user")
    pool = np.random.default_rng(0).permutation(members)[:POOL_SAMPLE]
    tested = test.rows[:: len(test.rows) // MAX_ROWS + 1]
    by_size = sorted(groups(events.campaigns(tested)), key=lambda group: -len(group[1]))

    def of_campaign(group: tuple[int, Array]) -> tuple[Array, ...] | None:
        campaign, positions = group
        users = events.column(str(events.schema.user), tested[positions]).codes
        clickers = targets.clickers_of(campaign)
        eligible = np.isin(users, members) & ~np.isin(users, clickers)
        candidates = pool[~np.isin(pool, clickers)]
        if not (eligible.any() and len(candidates)):
            return None
        distinct, position = compact(np.r_[candidates, users[eligible]])
        scores = ranker.score(([campaign], distinct.astype(np.int32), ["ctr"]))[campaign]["ctr"][position]
        in_pool, of_rows = np.split(scores, [len(candidates)])
        outlook = Outlook.fit(candidates, in_pool, in_pool, partial(ranker.as_served, campaign), None)
        place = np.searchsorted(-outlook.pool, -of_rows) / len(candidates)
        rows = tested[positions][eligible]
        observed = np.full(len(rows), campaign), users[eligible], events.label[rows], events.weights(rows)
        return *observed, *outlook.logits(of_rows), place

    served = [group for group in by_size if len(targets.rows_of(group[0]))][:MAX_CAMPAIGNS]
    parts = [part for part in in_threads(of_campaign, served) if part]
    return Outcomes(*(np.concatenate(column) for column in zip(*parts, strict=True))) if parts else None


def _campaign_variance(outcomes: Outcomes, rate: Array) -> float:
    """Returns the posterior mean of the variance of campaigns' errors, from each one's best-placed users."""
    top = np.flatnonzero(outcomes.place < CAMPAIGN_SHARE)
    errors = []
    noises = []
    for _, positions in groups(outcomes.campaign[top]):
        rows = top[positions]
        weight = outcomes.weight[rows]
        information = weight @ (rate[rows] * (1 - rate[rows])) + 1e-9
        residuals = np.bincount(compact(outcomes.user[rows])[1], weight * (outcomes.label[rows] - rate[rows]))
        errors.append(residuals.sum() / information)
        noises.append(max(information, (residuals**2).sum()) / information**2)
    steps = np.linspace(-4, 4, 41)
    variances = (USUAL_CAMPAIGN_ERROR * np.exp(CAMPAIGN_ERROR_SPREAD * steps)) ** 2
    likelihood = stats.norm.logpdf(errors, scale=np.sqrt(variances[:, None] + noises)).sum(1)
    posterior = likelihood - steps**2 / 2
    return float(np.average(variances, weights=np.exp(posterior - posterior.max())))


def fit_correction(outcomes: Outcomes) -> Correction:
    """Fits the shift and the tilt to the labels, and shrinks each by how much of it could be chance."""
    design = np.column_stack([np.ones(len(outcomes.label)), outcomes.advantage])
    weight = outcomes.weight
    line = fit_line(design, outcomes.logit, outcomes.label, PENALTY, weight)
    rate = sigmoid(outcomes.logit + design @ line)

    # The sandwich estimate over users, and never less than if rows were independent.
    over_rows = np.linalg.inv((design.T * (weight * rate * (1 - rate))) @ design + PENALTY * np.eye(2))
    user = compact(outcomes.user)[1]
    gradients = np.stack([np.bincount(user, column * weight * (outcomes.label - rate)) for column in design.T])
    covariance = max(over_rows, over_rows @ gradients @ gradients.T @ over_rows, key=np.trace)

    # The positive-part James-Stein factor: a coefficient within its standard error of zero becomes zero.
    variances = np.diag(covariance)
    shift, tilt = line * np.maximum(1 - variances / (line**2 + 1e-12), 0)
    top = outcomes.place < REPORTED_SHARE
    return Correction(
        shift=float(shift),
        tilt=float(tilt),
        covariance=covariance.tolist(),
        campaign_variance=_campaign_variance(outcomes, rate) + UNSEEN_ERROR**2,
        # A tilt of -1 would give every user the same forecast.
        ranking_confirmed=bool(1 + line[1] > stats.norm.ppf(0.95) * np.sqrt(variances[1])),
        rows=int(top.sum()),
        uncorrected_ctr=weighted_mean(sigmoid(outcomes.logit[top]), weight[top]) if top.any() else None,
        delivered_ctr=weighted_mean(outcomes.label[top], weight[top]) if top.any() else None,
    )


def backtest_forecasts(test: Backtest) -> Correction | None:
    """Returns the correction of forecasts, or None if no test row belongs to a campaign with an audience."""
    outcomes = replay(test)
    return None if outcomes is None else fit_correction(outcomes)
