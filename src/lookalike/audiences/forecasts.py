"""What an audience will deliver: its click rate on the campaign's real mix of ads and contexts, with an interval.

Users are ranked against a few ads in one context, and the top of any noisy ranking is too high. Two straight lines on
the logit scale turn a ranking score into a forecast. The first is fitted to predictions for impressions like the
campaign's recent ones. The second, the `Correction`, is fitted to what the backtest's users really clicked.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from lookalike.audiences.records import OUTCOME_FIGURES, Correction, CurvePoint
from lookalike.config.audiences import Objective
from lookalike.core.arrays import Array, Weight, sigmoid, to_logit

# The confidence level of a forecast's interval.
LEVEL = 0.9
# The pairs of a user and a recent impression to which the first line is fitted. Its error is then about 1.5%.
PAIRS = 2048
# A larger pool is thinned to about this many users for its mean and its curve.
CURVE_USERS = 50_000
# The sizes on a curve of reach, as shares of the users who can be chosen.
CURVE_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)
# An audience whose forecast is less than this many times the pool's counts as no better than chance.
MIN_LIFT = 1.02
NEWTON_STEPS = 6


def fit_line(design: Array, offset: Array, outcome: Array, penalty: float, weight: Weight = 1.0) -> Array:
    """Returns the coefficients of a logistic regression with an `offset`. The outcomes may be probabilities."""
    line = np.zeros(design.shape[1])
    for _ in range(NEWTON_STEPS):
        rate = sigmoid(offset + design @ line)
        curvature = (design.T * (weight * rate * (1 - rate))) @ design + penalty * np.eye(len(line))
        gradient = design.T @ (weight * (outcome - rate)) - penalty * line
        line += np.clip(np.linalg.solve(curvature, gradient), -1, 1)
    return line


@dataclass(frozen=True)
class Outlook:
    """One campaign's forecasts. The first line is logit(rate) = intercept + slope * logit(score).

    `pool` has the scores of users who can be chosen, in the order of choice: all `pool_size`, or an even sample.
    `ranked` has their positions among those who were given to `fit`.
    """

    intercept: float
    slope: float
    pool: Array
    pool_size: int
    correction: Correction | None
    ranked: Array | None = None

    @staticmethod
    def fit(
        users: Array,
        scores: Array,
        order_by: Array,
        as_served: Callable[[Array], Array | None],
        correction: Correction | None,
    ) -> Outlook:
        """`as_served` predicts a recent impression of the campaign for each user, or returns None if it has none."""
        thinned = np.arange(0, len(users), len(users) // CURVE_USERS + 1)
        ranked = thinned[np.argsort(-order_by[thinned], kind="stable")]
        # Squaring puts most pairs near the top, where audiences are.
        paired = ranked[(np.linspace(0, 1, PAIRS, endpoint=False) ** 2 * len(ranked)).astype(int)]
        served = as_served(users[paired])
        if served is None:
            return Outlook(0.0, 1.0, scores[ranked], len(users), correction, ranked)
        logit = to_logit(scores[paired])
        design = np.column_stack([np.ones(PAIRS), logit - logit.mean()])
        shift, tilt = fit_line(design, logit, served, penalty=1e-3)
        return Outlook(
            float(shift - tilt * logit.mean()), float(1 + tilt), scores[ranked], len(users), correction, ranked
        )

    @cached_property
    def _mean_logit(self) -> float:
        return float(to_logit(self.pool).mean())

    def logits(self, scores: Array) -> tuple[Array, Array]:
        """Returns the users' logits by the first line, and how far those lie above the pool's mean."""
        logit = to_logit(scores)
        return self.intercept + self.slope * logit, self.slope * (logit - self._mean_logit)

    def point(self, scores: Array, users: int, outcomes: Mapping[str, Array] | None = None) -> CurvePoint:
        """Returns the forecast for a number of `users` with these scores.

        `outcomes` has their conversion_rate and expected_value, if any. Those move in step with each user's click rate.
        """
        logit, advantage = self.logits(scores)
        correction = self.correction
        rates = sigmoid(logit if correction is None else logit + correction.shift + correction.tilt * advantage)
        means = {name: float((column * rates / scores).mean()) for name, column in (outcomes or {}).items()}
        point = CurvePoint(
            users, float(rates.mean()), conversion_rate=means.get("conversion_rate"), value=means.get("expected_value")
        )
        if correction is None:
            return point
        # The mean rate is most sensitive to the users whose outcome is least certain.
        position = np.array([1, np.average(advantage, weights=rates * (1 - rates) + 1e-12)])
        variance = position @ np.array(correction.covariance) @ position + correction.campaign_variance
        reach = NormalDist().inv_cdf(0.5 + LEVEL / 2) * np.sqrt(variance)
        low, high = sigmoid(to_logit(rates.mean()) + np.array([-reach, reach]))
        return replace(point, low=float(low), high=float(high))

    def curve(self, outcomes: Mapping[str, Array]) -> list[CurvePoint]:
        """Returns the forecast for audiences of growing size. The last one is the whole pool, which has `outcomes`."""
        sizes = np.unique(np.ceil(np.array(CURVE_SHARES) * self.pool_size)).astype(int).tolist()
        assert self.ranked is not None
        points = []
        for size in sizes:
            best = slice(-(-size * len(self.pool) // self.pool_size))
            points.append(
                self.point(self.pool[best], size, {name: own[self.ranked[best]] for name, own in outcomes.items()})
            )
        return points


@dataclass(frozen=True)
class Forecast:
    """An audience's expected click rate with its interval, and the same for other sizes.

    `extrapolated` says that the log has not served this campaign, or most of these users.
    """

    audience: CurvePoint
    curve: list[CurvePoint]
    extrapolated: bool
    ranking_confirmed: bool
    objective: Objective = "click"

    @property
    def pool_ctr(self) -> float:
        return self.curve[-1].ctr

    @property
    def lift(self) -> float:
        return self.audience.ctr / self.pool_ctr

    @property
    def outcome_figures(self) -> dict[str, float | None]:
        """The conversions and the value of an impression, under the names that campaigns.csv has for them."""
        pool = self.curve[-1]
        figures = (self.audience.conversion_rate, pool.conversion_rate, self.audience.value, pool.value)
        return dict(zip(OUTCOME_FIGURES, figures, strict=True))

    @property
    def beats_chance(self) -> bool:
        # The backtest confirms the ranking of clicks only.
        is_confirmed = self.ranking_confirmed or self.objective != "click"
        return is_confirmed and self.audience.of(self.objective) >= MIN_LIFT * self.curve[-1].of(self.objective)
