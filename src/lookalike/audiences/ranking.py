"""Ranks a pool of users for campaigns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lookalike.audiences.allocation import allocate
from lookalike.audiences.forecasts import Forecast, Outlook
from lookalike.audiences.pool_scores import CampaignAds, ClickScorer, OutcomeScorer
from lookalike.audiences.records import Correction
from lookalike.audiences.targets import Targets
from lookalike.compute.executors import current_executor
from lookalike.compute.memory import keep_freed_memory
from lookalike.compute.progress import track
from lookalike.compute.threads import in_threads
from lookalike.config.audiences import Objective, Rank
from lookalike.core.arrays import Array, chunks
from lookalike.core.batches import Column, Rows
from lookalike.core.schema import Schema
from lookalike.models.model import SCORING_ROWS
from lookalike.outcomes.columns import columns_of
from lookalike.outcomes.predictor import OutcomePredictor
from lookalike.scoring.predictor import Predictor
from lookalike.uncertainty.intervals import COLUMNS, Prediction

# Campaigns that are scored together share the work on the users' side. A group has about this many scores (400 MB),
# and a number of campaigns between these two.
SCORES_AT_ONCE = 100_000_000
MIN_CAMPAIGNS = 4
MAX_CAMPAIGNS = 64
# The most users in one job for a worker.
SHARD_USERS = 2_000_000
# The prediction column by which each ranking sorts, for each objective.
RANKED_BY = {
    "mean": {"click": "ctr", "conversion": "conversion_rate", "value": "expected_value"},
    "safe": {"click": "ctr_low", "conversion": "conversion_low", "value": "value_low"},
    "explore": {"click": "ctr_high", "conversion": "conversion_high", "value": "value_high"},
}

# Campaigns, users, and the columns to work out.
type Job = tuple[list[int], Array, Sequence[str]]


@dataclass(frozen=True)
class Request:
    """Asks for a campaign's `size` best users, other than the `excluded` user codes."""

    campaign: int
    size: int
    excluded: Array


@dataclass(frozen=True)
class Audience:
    """User codes, best first, with their predictions. An empty audience has no forecast.

    `random` flags the users who were drawn at random, if any are. `wanted` is the size that was asked for.
    """

    campaign: int
    users: Array
    prediction: Prediction
    random: Array | None
    forecast: Forecast | None
    wanted: int
    objective: Objective = "click"

    @property
    def figures(self) -> dict[str, float | None]:
        """The size and the forecast, under the names that campaigns.csv has for them."""
        forecast = self.forecast
        outcomes = forecast.outcome_figures if forecast else {}
        return {
            "users": len(self.users),
            "expected_ctr": forecast.audience.ctr if forecast else None,
            "expected_low": forecast.audience.low if forecast else None,
            "expected_high": forecast.audience.high if forecast else None,
            "pool_ctr": forecast.pool_ctr if forecast else None,
            "lift": forecast.lift if forecast else None,
            **{name: figure for name, figure in outcomes.items() if figure is not None},
        }


def top_positions(score: Array, size: int, tickets: Array) -> Array:
    """Returns the positions of the highest scores, best first. Among equal scores, the higher ticket comes first."""
    if size <= 0:
        return np.zeros(0, np.int64)
    if size < len(score):
        candidates = np.flatnonzero(score >= np.partition(score, -size)[-size])
    else:
        candidates = np.arange(len(score))
    return candidates[np.lexsort((-tickets[candidates], -score[candidates]))[:size]]


def lottery_tickets(users: Array, seed: int | list[int]) -> Array:
    """Returns a random number for each user code. A user keeps theirs when the pool changes."""
    return np.asarray(np.random.default_rng(seed).random(users.max(initial=0) + 1)[users])


@dataclass(frozen=True)
class Ranker:
    """Chooses audiences. A lottery that `seed` decides breaks ties, and draws `random_share` of each audience."""

    predictor: Predictor
    schema: Schema
    tables: Mapping[str, Column]
    targets: Targets
    random_share: float = 0.0
    seed: int = 0
    correction: Correction | None = None
    outcomes: OutcomePredictor | None = None
    objective: Objective = "click"

    @property
    def _outcome_columns(self) -> list[str]:
        return [RANKED_BY["mean"][outcome] for outcome in self.schema.outcomes if self.outcomes]

    def score(self, job: Job) -> dict[int, Prediction]:
        """Returns each user's prediction for each campaign: the mean over its ads, by how often they are served."""
        campaigns, users, columns = job
        return self.score_rows(
            campaigns, Rows(self.schema, {str(self.schema.user): Column(users)}, self.tables), columns
        )

    def score_rows(self, campaigns: list[int], users: Rows, columns: Sequence[str]) -> dict[int, Prediction]:
        """Does the same for users who are given with their fields."""
        keep_freed_memory()
        targets = Rows(self.schema, self.targets.own, self.tables)
        names = list(self.schema.by_name)
        split = self.predictor.bundle.model.shape.user_fields
        served = []
        for code in campaigns:
            rows = self.targets.rows_of(code)
            served.append(
                CampaignAds(code, [targets.column(name, rows) for name in names[split:]], self.targets.weight[rows])
            )
        scorer: ClickScorer | OutcomeScorer
        if self.outcomes and not set(columns) <= set(COLUMNS):
            scorer = OutcomeScorer(self.outcomes, served, columns)
        else:
            scorer = ClickScorer(self.predictor, served, columns)
        scores = {code: {name: np.empty(len(users), np.float32) for name in columns} for code in campaigns}

        def fill(part: Array) -> None:
            batch = [users.column(name, part) for name in names[:split]]
            for code, found in zip(campaigns, scorer.of(batch), strict=True):
                for name in columns:
                    scores[code][name][part[0] : part[-1] + 1] = found[name]

        in_threads(fill, chunks(np.arange(len(users)), SCORING_ROWS))
        return scores

    def as_served(self, campaign: int, users: Array) -> Array | None:
        """Returns each user's click probability on one of the campaign's recent impressions, if it has any."""
        recent = self.targets.recent
        if recent is None or not len(rows := recent.dealt(campaign, len(users))):
            return None
        own = {name: column.take(rows) for name, column in recent.own.items()} | {str(self.schema.user): Column(users)}
        return self.predictor.predict(Rows(self.schema, own, self.tables), np.arange(len(users)), ["ctr"])["ctr"]

    def audiences(
        self, requests: Sequence[Request], pool: Array, rank: Rank, max_per_user: int | None = None
    ) -> Iterator[Audience]:
        """Yields an audience for each request, in order. No user is in more than `max_per_user` of them."""
        key = RANKED_BY[rank][self.objective]
        columns = sorted({"ctr", key, *self._outcome_columns})
        at_once = int(np.clip(SCORES_AT_ONCE // max(len(pool) * len(columns), 1), MIN_CAMPAIGNS, MAX_CAMPAIGNS))
        batches = track(
            [requests[start : start + at_once] for start in range(0, len(requests), at_once)], "Ranking users"
        )
        if max_per_user is None or max_per_user >= len(requests):
            for batch in batches:
                scores = self._score_pool(batch, pool, columns)
                scored = list(zip(batch, scores, strict=True))
                yield from self._completed(in_threads(lambda each: self._choose(*each, pool, key), scored))
        else:
            scores = [each for batch in batches for each in self._score_pool(batch, pool, columns)]
            yield from self._completed(self._allocate(requests, scores, pool, key, max_per_user))

    def _score_pool(self, requests: Sequence[Request], pool: Array, columns: list[str]) -> list[Prediction]:
        executor = current_executor.get()
        campaigns = [request.campaign for request in requests]
        shards = np.array_split(pool, executor.workers * (len(pool) // (executor.workers * SHARD_USERS) + 1))
        parts = list(executor.map(Ranker.score, self, [(campaigns, shard, columns) for shard in shards]))
        return [
            {name: np.concatenate([part[code].pop(name) for part in parts]) for name in columns} for code in campaigns
        ]

    def _completed(self, audiences: list[Audience]) -> Iterator[Audience]:
        """Adds the prediction's other columns, which are worked out for the chosen users only."""
        columns = columns_of(self.schema) if self.outcomes else COLUMNS
        jobs = [([audience.campaign], audience.users, columns) for audience in audiences]
        for audience, rest in zip(audiences, current_executor.get().map(Ranker.score, self, jobs), strict=True):
            found = rest[audience.campaign] | audience.prediction
            yield replace(audience, prediction={name: found[name] for name in columns})

    def _tickets(self, request: Request, pool: Array) -> Array:
        return lottery_tickets(pool, [self.seed, request.campaign])

    def _draw(self, request: Request, tickets: Array, allowed: Array) -> Array:
        """Returns the pool positions of the random slice, from those that `allowed` flags."""
        positions = np.flatnonzero(allowed)
        count = round(self.random_share * min(request.size, len(tickets)))
        return positions[top_positions(tickets[positions], count, tickets[positions])]

    def _choose(self, request: Request, scores: Prediction, pool: Array, key: str) -> Audience:
        tickets = self._tickets(request, pool)
        allowed = ~np.isin(pool, request.excluded)
        drawn = self._draw(request, tickets, allowed)
        allowed[drawn] = False
        others = np.flatnonzero(allowed)
        best = others[top_positions(scores[key][others], request.size - len(drawn), tickets[others])]
        return self._audience(request, scores, pool, key, best, drawn)

    def _allocate(
        self, requests: Sequence[Request], scores: list[Prediction], pool: Array, key: str, max_per_user: int
    ) -> list[Audience]:
        room = np.full(len(pool), max_per_user)
        slices = []
        barred = []
        for request in requests:
            excluded = np.isin(pool, request.excluded)
            drawn = self._draw(request, self._tickets(request, pool), ~excluded & (room > 0))
            room[drawn] -= 1
            slices.append(drawn)
            barred.append(np.r_[np.flatnonzero(excluded), drawn])
        sizes = np.array([request.size - len(drawn) for request, drawn in zip(requests, slices, strict=True)])
        chosen = allocate([own[key] for own in scores], barred, sizes, room, lottery_tickets(pool, self.seed))
        return [
            self._audience(request, own, pool, key, best, drawn)
            for request, own, best, drawn in zip(requests, scores, chosen, slices, strict=True)
        ]

    def _audience(
        self, request: Request, scores: Prediction, pool: Array, key: str, best: Array, drawn: Array
    ) -> Audience:
        """Returns the audience of the pool positions `best` and `drawn`, in the order of their scores."""
        members = np.r_[best, drawn]
        members = members[top_positions(scores[key][members], len(members), self._tickets(request, pool[members]))]
        return Audience(
            request.campaign,
            pool[members],
            {name: column[members] for name, column in scores.items()},
            np.isin(members, drawn) if self.random_share else None,
            self._forecast(request, scores, pool, key, members) if len(members) else None,
            request.size,
            self.objective,
        )

    def _forecast(self, request: Request, scores: Prediction, pool: Array, key: str, members: Array) -> Forecast:
        allowed = ~np.isin(pool, request.excluded)
        as_served = partial(self.as_served, request.campaign)
        outlook = Outlook.fit(pool[allowed], scores["ctr"][allowed], scores[key][allowed], as_served, self.correction)
        recent = self.targets.recent
        extrapolated = recent is not None and not recent.covers(request.campaign, pool[members])
        confirmed = self.correction is None or self.correction.ranking_confirmed
        of_members, of_pool = (
            {name: scores[name][own] for name in self._outcome_columns} for own in (members, allowed)
        )
        point = outlook.point(scores["ctr"][members], len(members), of_members)
        return Forecast(point, outlook.curve(of_pool), extrapolated, confirmed, self.objective)
