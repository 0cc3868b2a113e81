"""Click probabilities and their uncertainty, from the prior, its customizations and the history model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from lookalike.compute.threads import in_threads
from lookalike.config.scoring import UncertaintySettings
from lookalike.core.arrays import Array, chunks, find, groups
from lookalike.core.batches import Batch, Column, Rows
from lookalike.core.schema import Schema
from lookalike.customization.customize import Customizations
from lookalike.customization.finetune import FinetunedModel
from lookalike.models.layers.base import Embedded
from lookalike.models.layers.dropout import sampling
from lookalike.models.model import SCORING_ROWS, Model
from lookalike.scoring.bundle import ModelBundle
from lookalike.uncertainty import intervals
from lookalike.uncertainty.intervals import COLUMNS, Prediction

SAMPLED_ROWS = 256
"""Rows at a time when sampling, so that all their samples stay in the processor's cache."""
SLOW_ROWS = 200_000
"""More rows get a progress bar."""


@dataclass(frozen=True)
class Serving:
    """All that scoring users for one campaign needs, worked out once.

    For each of its `ads`, in its context: the embedded side, the history model's side, what the campaign's corrections
    add to its logit, what it adds to the variance, and its share.
    """

    campaign: int
    model: Model
    ads: Batch
    sides: list[Embedded]
    history_sides: Tensor | None
    shifts: Array
    variances: Array
    shares: Array


@dataclass(frozen=True)
class Logits:
    """The terms of a logit, which broadcast to [..., ads, rows]: the prior's, the corrections' and the history's."""

    prior: Array
    shift: Array
    history: Array | None


@dataclass(frozen=True)
class Predictor:
    """`negative_rate` is the share of non-clicks that the log kept. Predictions undo that sampling."""

    bundle: ModelBundle
    schema: Schema
    customizations: Customizations = field(default_factory=Customizations)
    settings: UncertaintySettings = field(default_factory=UncertaintySettings)
    negative_rate: float = 1.0

    def model_for(self, campaign: int) -> Model:
        """Returns the campaign's fine-tuned model, or else the prior."""
        delta = self.customizations.deltas.get(campaign)
        return self.bundle.model if delta is None else FinetunedModel.of(self.bundle.model, delta)

    def predict(self, rows: Rows, index: Array, columns: Sequence[str] = COLUMNS) -> Prediction:
        """Returns the `columns` for the rows in `index`."""
        campaigns = rows.campaigns(index)
        finetuned = np.where(np.isin(campaigns, list(self.customizations.deltas)), campaigns, -1)
        prediction = {name: np.empty(len(index)) for name in columns}
        for campaign, positions in groups(finetuned):
            by_campaign = positions[np.argsort(campaigns[positions], kind="stable")]
            parts = chunks(by_campaign, SCORING_ROWS)
            work = partial(self._predict_part, self.model_for(campaign), rows, columns)
            title = "Predicting" if len(positions) > SLOW_ROWS else None
            for part, found in zip(parts, in_threads(work, [index[part] for part in parts], title), strict=True):
                for name in columns:
                    prediction[name][part] = found[name]
        return prediction

    def _predict_part(self, model: Model, rows: Rows, columns: Sequence[str], index: Array) -> Prediction:
        batch = rows.batch(index)
        campaigns = rows.campaigns(index)
        history = self.bundle.latest_history
        of_history = None
        if history:
            features = history.history.read(self._by_name(batch).__getitem__, len(index))
            of_history = self.bundle.blend.of_history(history.logits_of(features))
        embedded = model.embed(batch, cutoffs=model.cutoffs(rows, index))
        logits = Logits(
            self.network_logits(model, *model.sides(embedded))[..., None, :],
            self.customizations.corrections.shift(campaigns, batch),
            of_history,
        )
        variance = self._variance(campaigns, batch) if self._needs_variance(columns) else None
        return self._describe(campaigns, logits, variance, np.ones(1))

    def serving(self, campaign: int, ads: Batch, shares: Array) -> Serving:
        """Prepares a campaign's `ads`, which hold the ad and context fields, for `cross`."""
        model = self.model_for(campaign)
        codes = np.full(len(shares), campaign)
        first = model.shape.user_fields
        embedded = model.embed(ads, first)
        history = self.bundle.latest_history
        return Serving(
            campaign,
            model,
            ads,
            [embedded.part(ad, 1) for ad in range(len(shares))],
            history.side(self._by_name(ads, first).__getitem__, len(shares), "ad") if history else None,
            self.customizations.corrections.shift(codes, ads, first)[:, None],
            self._variance(codes, ads, first)[:, None],
            shares,
        )

    def cross(self, serving: Serving, users: Batch, side: Embedded, shift: Array, columns: Sequence[str]) -> Prediction:
        """Returns the `columns` for `users`, over the campaign's ads.

        The campaign's model embedded the users as `side`, and its corrections move their logits by `shift`.
        """
        prior = np.stack([self.network_logits(serving.model, side, ad) for ad in serving.sides], -2)
        logits = Logits(prior, shift + serving.shifts, self._crossed_history(serving, users, side))
        campaign = np.array([serving.campaign])
        variance = None
        if self._needs_variance(columns):
            variance = self._variance(campaign.repeat(len(shift)), users) + serving.variances
        return self._describe(campaign, logits, variance, serving.shares)

    def _by_name(self, batch: Batch, first_field: int = 0) -> dict[str, Column]:
        return {field.name: column for field, column in zip(self.schema.fields[first_field:], batch, strict=False)}

    def _crossed_history(self, serving: Serving, users: Batch, side: Embedded) -> Array | None:
        """Returns the history's term for each ad and user. The users' side is kept with `side`, for all campaigns."""
        history = self.bundle.latest_history
        if history is None or serving.history_sides is None:
            return None
        count = len(users[0])
        of_users = self._by_name(users)
        of_ads = self._by_name(serving.ads, len(users))
        user_side = side.once("history", lambda: history.side(of_users.__getitem__, count, "user"))

        def with_ad(number: int) -> Array:
            def column(name: str) -> Column:
                return of_users[name] if name in of_users else of_ads[name].take(np.full(count, number))

            assert serving.history_sides is not None
            return self.bundle.blend.of_history(history.paired(user_side, serving.history_sides[number], column))

        return np.stack([with_ad(number) for number in range(len(serving.shares))])

    @torch.inference_mode()
    def network_logits(self, model: Model, user: Embedded, ad: Embedded) -> Array:
        """Returns the prior's logits: [rows] or, with Monte Carlo dropout, [samples, rows]."""
        if self.settings.method != "mc_dropout":
            return model.forward(user, ad).cpu().numpy().astype(np.float64)
        with sampling(self.settings.samples):
            starts = range(0, len(user.vectors), SAMPLED_ROWS)
            logits = [model.forward(user.part(start, SAMPLED_ROWS), ad.part(start, SAMPLED_ROWS)) for start in starts]
        return np.atleast_2d(torch.cat(logits, -1).cpu().numpy())

    def _needs_variance(self, columns: Sequence[str]) -> bool:
        return self.settings.method == "evidence" and list(columns) != ["ctr"]

    @cached_property
    def _campaign_table(self) -> tuple[Array, dict[str, Array]]:
        """The codes of the customized campaigns, and columns of their figures that end with all others' figure."""
        calibration = self.bundle.calibration
        fits = self.customizations.fits
        others = {"slope": calibration.slope, "offset": calibration.offset}
        others |= {"level": 0.0, "kept": 0, "information": 0.0, "drift": 0.0}
        codes = sorted(fits)
        figures = {
            name: np.array([*(getattr(fits[code], name) for code in codes), other]) for name, other in others.items()
        }
        return np.array(codes, np.int64), figures

    def _of_campaigns(self, campaigns: Array, *names: str) -> list[Array]:
        codes, figures = self._campaign_table
        positions = find(codes, campaigns)
        return [figures[name][positions] for name in names]

    def _variance(self, campaigns: Array, batch: Batch, first_field: int = 0) -> Array:
        """Returns what the given fields add to the variance of the true logit."""
        posterior = self.bundle.variance
        model = self.bundle.model
        gained = self._of_campaigns(campaigns, "information")[0].astype(np.float32)
        share = posterior.share(model, self.schema, campaigns) + gained / posterior.total
        total = np.zeros(len(campaigns), np.float32)
        for number, column in enumerate(batch, first_field):
            information = posterior.information_of(model.embedding, number, column)
            if self.schema.fields[number].side == "ad":
                # A campaign's feedback is information about its ads, even those that the prior never saw.
                information = information + column.spread(gained)
            total += sum(posterior.of_field(number, column, information, share))
        return total

    def _logit(self, campaigns: Array, logits: Logits) -> Array:
        """Returns the calibrated and blended logit."""
        slope, offset, level = self._of_campaigns(campaigns, "slope", "offset", "level")
        if logits.history is None:
            logit = logits.prior + logits.shift
            return np.asarray(slope * logit + offset if self.settings.calibrate else logit)
        # With a history, corrections are on the blend's scale.
        prior = slope * logits.prior + offset if self.settings.calibrate else logits.prior
        # Only the prior has dropout, so its samples' whole spread stands for the blend's, whatever its weight.
        mean = prior.mean(0) if self.settings.method == "mc_dropout" else prior
        logit = self.bundle.blend.prior_weight * mean + (prior - mean) + logits.history + logits.shift
        return np.asarray(logit + level if self.settings.calibrate else logit)

    def _describe(self, campaigns: Array, logits: Logits, variance: Array | None, shares: Array) -> Prediction:
        logit = self._logit(campaigns, logits) + np.log(self.negative_rate)
        if self.settings.method == "mc_dropout":
            return intervals.from_samples(logit, shares, self.settings.level)
        if variance is None:
            return intervals.point(logit, shares)
        kept, drift = self._of_campaigns(campaigns, "kept", "drift")
        variance = variance + self.bundle.variance.floor[kept] + drift
        return intervals.from_variance(logit, variance, shares, self.settings.level)
