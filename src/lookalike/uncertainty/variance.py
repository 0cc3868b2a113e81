"""How far a row's true logit may lie from the model's, given the information behind each of its values.

Each field adds the posterior variance of three effects of its value: one of its own, one with the campaign, and one
with the rest of the row. The effects' prior variances come from how the labels of rows with the same value move
together; held-out rows then add what is still missing.
"""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from lookalike.compute.executors import IN_PROCESS, current_executor
from lookalike.compute.threads import in_threads
from lookalike.core.arrays import Array, chunks, compact, find, sigmoid
from lookalike.core.batches import Column, Events
from lookalike.core.schema import Schema
from lookalike.models.embedding import Embedding
from lookalike.models.model import Model
from lookalike.uncertainty.covariance import Excess, covariance, cross, pairs

MAX_ROWS = 300_000
MAX_HELD_OUT_ROWS = 100_000
"""The most rows from which the prior variances, and the floor, are estimated."""
MAX_KERNELS = 20
"""The fields, those with most variance, that the floor is checked against."""
TASK_ROWS = 500_000
"""Rows that one worker of a cluster scores at a time."""
GUESS = 0.02
GUESS_ERROR = 0.1
"""The prior belief about the variance of an effect of a field other than the user: its mean and standard deviation."""
USER_GUESS = 0.15
"""The median of the same belief for the user's effects. Real logs show 0.05 to 0.5."""
MIN_REST_SHARE = 0.3
"""A user's interest in a campaign changes from row to row, which no pair of rows can show. Its variance is taken to be
at least this share of the lasting interest's. The share gave the best interval score on simulated markets."""
PROXY_SHARE = 0.1
"""A field stands for the user if more than this share of the pairs of rows with one value have one user."""
LEARNED_SHARE_LIMITS = (0.02, 0.9)


@dataclass(frozen=True)
class PosteriorVariance:
    """`information` sums p (1 - p) over the rows behind each row of the embedding table, and `total` over all rows.

    Per field: the prior variances `own`, `with_campaign` and `with_rest`, and `transfer`, how much a unit of a value's
    information tells about its interactions. `floor` is what every row gets on top, by the prior and when customized.
    """

    information: Array
    total: Array
    own: Array
    with_campaign: Array
    with_rest: Array
    transfer: Array
    floor: Array

    def information_of(self, embedding: Embedding, field: int, column: Column) -> Array:
        """Returns the information behind each of the column's codes."""
        return self.information.take(embedding.rows(field, column.codes))

    def share(self, model: Model, schema: Schema, campaigns: Array) -> Array:
        """Returns each campaign's part of all information."""
        if schema.campaign is None:
            return np.ones(len(campaigns), np.float32)
        field = list(schema.by_name).index(schema.campaign)
        return np.asarray(self.information_of(model.embedding, field, Column(campaigns)) / self.total)

    def of_field(self, field: int, column: Column, information: Array, share: Array) -> tuple[Array, Array]:
        """Returns the variance that rows with the same value and campaign share, and the variance that is each's own.

        `information` is per code of the column; `share`, per row, is the campaign's part of all information.
        """
        own = self.own[field]
        paired = self.with_campaign[field]
        unlearned = 1 + self.transfer[field] * information
        common = own / (1 + own * information) + paired / (unlearned + paired * information * column.spread(share))
        return column.mean(common), column.mean(self.with_rest[field] / unlearned)

    def save(self, path: Path) -> None:
        save_file(vars(self), path)

    @staticmethod
    def load(path: Path) -> PosteriorVariance:
        return PosteriorVariance(**load_file(path))


def _sample(events: Events, rows: Array, limit: int) -> Array:
    """Returns about `limit` rows. It takes whole users, since a user's rows say nothing one at a time."""
    if len(rows) <= limit:
        return rows
    unit = events.column(events.schema.user, rows).codes if events.schema.user else np.arange(len(rows))
    chosen = rows[(np.random.default_rng(0).random(unit.max() + 1) < limit / len(rows))[unit]]
    return chosen[-2 * limit :] if len(chosen) >= limit // 10 else rows[-limit:]


def _weights(shared: tuple[Model, Events], rows: Array) -> Array:
    model, events = shared
    with model.precision():
        p = sigmoid(model.logits(events, rows))
    return np.asarray(events.weights(rows) * p * (1 - p), np.float32)


def _information(model: Model, events: Events, rows: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Returns the sum of p (1 - p) for each table row, and for all `rows`. `weights` are those terms, if known."""
    embedding = model.embedding
    if weights is None:
        executor = current_executor.get() if len(rows) > TASK_ROWS else IN_PROCESS
        weights = np.concatenate([np.zeros(0), *executor.map(_weights, (model, events), chunks(rows, TASK_ROWS))])
    information = np.zeros(len(embedding.keys), np.float32)
    for field, name in enumerate(events.schema.by_name):
        known = slice(embedding.starts[field] + 1, embedding.starts[field + 1])
        information[known] = events.tally(name, rows, weights).take(embedding.codes[known], mode="clip")
    return information, np.array([weights.sum()])


@dataclass(frozen=True)
class Residuals:
    """Sampled training rows: each one's `residual`, label less p, its `weight` p (1 - p), its campaign and its user."""

    residual: Array
    weight: Array
    campaign: Array
    users: Array | None

    def with_effect(self, effect: Array) -> Array:
        """Adds a learned effect back to the residuals, so that the labels speak for all of it."""
        return np.asarray(self.residual + self.weight * effect)


def _field_variances(rows: Residuals, column: Column, effect: Array) -> tuple[float, float]:
    """Returns the prior variances of a field's own effect and of its effect with the campaign."""
    if column.bounds is not None:
        half = float(np.average(effect**2, weights=rows.weight)) / 2 + GUESS
        return half, half
    value = compact(column.first)[1]
    response = rows.with_effect(effect)
    own = covariance(value, response, rows.weight, rows.users).towards(GUESS, GUESS_ERROR)
    if not rows.campaign.any():
        return own, 0.0
    within = covariance(cross(value, rows.campaign), response, rows.weight, rows.users)
    return own, within.towards(GUESS, GUESS_ERROR, own)


def _names_the_user(rows: Residuals, column: Column) -> bool:
    """Returns whether a field nearly names the user, as a postcode does. It then holds a part of the user's effect."""
    if rows.users is None or column.bounds is not None:
        return False
    value = compact(column.codes)[1]
    return pairs(cross(value, rows.users), rows.weight) > PROXY_SHARE * pairs(value, rows.weight)


def _user_variances(rows: Residuals, ads: Array | None, effect: Array, of_proxies: float) -> tuple[float, float, float]:
    """Returns the prior variances of the user's effects: their own, with the campaign, and with the rest of the row.

    `of_proxies` is the part of their own that other fields already hold.
    """
    assert rows.users is not None
    response = rows.with_effect(effect)
    own = covariance(rows.users, response, rows.weight).posterior_mean(USER_GUESS, of_proxies)
    shared = own + of_proxies
    # A level that the labels cannot show is taken to be as large as the last one that they can.
    paired = own
    if rows.campaign.any():
        within = covariance(cross(rows.users, rows.campaign), response, rows.weight)
        paired = within.posterior_mean(max(own, USER_GUESS), shared)
    rest = MIN_REST_SHARE * paired
    if ads is not None:
        repeats = covariance(cross(rows.users, ads), response, rows.weight)
        rest = max(rest, repeats.towards(rest, paired / 2, shared + paired))
    return own, paired, rest


def measure(model: Model, events: Events, rows: Array) -> PosteriorVariance:
    """Returns the posterior variance of a model that has trained on `rows`, with no floor yet."""
    schema = events.schema
    sample = _sample(events, rows, MAX_ROWS)
    logit, by_part = model.effects(events, sample, against_unknown=True)
    p = sigmoid(logit)
    weight = events.weights(sample) * p * (1 - p)
    information, total = _information(model, events, rows, weight if len(sample) == len(rows) else None)
    batch = events.batch(sample)
    effects = by_part.sum(1, dtype=np.float64)
    effects -= np.average(effects, 1, weight, keepdims=True)
    residual = events.weights(sample) * (events.label[sample] - p)
    residual -= weight * residual.sum() / weight.sum()
    users = compact(events.column(schema.user, sample).codes)[1] if schema.user else None
    residuals = Residuals(residual, weight, compact(events.campaigns(sample))[1], users)

    own, paired, rest, transfer = np.zeros((4, len(batch)), np.float32)
    others = [field for field, name in enumerate(schema.by_name) if name != schema.user]
    found = in_threads(lambda field: _field_variances(residuals, batch[field], effects[field]), others)
    own[others], paired[others] = np.reshape(found, (-1, 2)).T

    if users is not None:
        field = list(schema.by_name).index(str(schema.user))
        proxies = list(compress(others, in_threads(lambda other: _names_the_user(residuals, batch[other]), others)))
        effect = effects[[field, *proxies]].sum(0)
        ads = events.column(str(schema.ad), sample).codes if schema.ad != schema.campaign else None
        own[field], paired[field], rest[field] = _user_variances(residuals, ads, effect, float(own[proxies].sum()))
        # How much of a typical user's interactions the model has learned, per unit of the user's information.
        learned = np.average(effect**2, weights=weight) - covariance(users, weight * effect, weight).value
        share = np.clip(learned / (paired[field] + rest[field]), *LEARNED_SHARE_LIMITS)
        typical = np.average(information[model.embedding.rows(field, batch[field].codes)], weights=weight)
        transfer[field] = share / (1 - share) / max(typical, 1.0)
    return PosteriorVariance(information, total, own, paired, rest, transfer, np.zeros(2, np.float32))


def extended(
    variance: PosteriorVariance, old: Model, model: Model, events: Events, rows: Array, jitter: float = 0.0
) -> PosteriorVariance:
    """Returns the variance of `model`, which is `old` after training on the further `rows`.

    `jitter` is the variance that the training itself has left in its logits.
    """
    information, total = _information(model, events, rows)
    before = np.append(variance.information, np.float32(0))[find(old.embedding.keys, model.embedding.keys)]
    floor = variance.floor + np.float32(jitter)
    return replace(variance, information=information + before, total=total + variance.total, floor=floor)


def corrected(
    posterior: PosteriorVariance, model: Model, events: Events, rows: Array, forecasts: list[Array]
) -> PosteriorVariance:
    """Fits the floor to held-out `rows`, given the prior's and the customized logits for them."""
    kept = np.flatnonzero(np.isin(rows, _sample(events, rows, MAX_HELD_OUT_ROWS)))
    rows = rows[kept]
    forecasts = [forecast[kept] for forecast in forecasts]
    batch = events.batch(rows)
    campaigns = events.campaigns(rows)
    share = posterior.share(model, events.schema, campaigns)
    campaign = compact(campaigns)[1]
    common, apart = zip(
        *(
            posterior.of_field(f, column, posterior.information_of(model.embedding, f, column), share)
            for f, column in enumerate(batch)
        ),
        strict=True,
    )
    variance = np.sum([*common, *apart], 0)
    p = sigmoid(forecasts[-1])
    largest = np.argsort([-claim.mean() for claim in common], kind="stable")[:MAX_KERNELS]
    excess = Excess(
        [campaign, *(cross(compact(batch[field].first)[1], campaign) for field in largest)],
        [np.zeros(len(rows)), *(common[field] for field in largest)],
        # An uncertain probability moves less with its logit, on average, than a known one.
        events.weights(rows) * p * (1 - p) / (1 + p * (1 - p) * variance),
    )
    found = [excess.of(events.weights(rows) * (events.label[rows] - sigmoid(forecast))) for forecast in forecasts]
    # Held-out rows only widen: with few clicks, they would narrow the intervals by chance.
    return replace(posterior, floor=np.maximum(found, 0).astype(np.float32))
