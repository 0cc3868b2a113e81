"""The training loop: batches, weight averaging, validation and early stopping."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lookalike.compute.progress import track
from lookalike.config.prior import PriorSettings
from lookalike.core.arrays import Array, chunks, groups, row_loss, sigmoid, weighted_mean
from lookalike.core.batches import Events
from lookalike.core.errors import InputError
from lookalike.core.metrics import auc
from lookalike.models.model import Model
from lookalike.models.recent_items import RecentItems
from lookalike.training import regularization
from lookalike.training.checkpoints import Checkpoint
from lookalike.training.distributed import ALONE, WorkerGroup
from lookalike.training.records import LearningPoint, TrainingRecord
from lookalike.training.step import Trainer
from lookalike.uncertainty.calibration import offset_for

AVERAGES_PER_EPOCH = 32
"""How often the weights join their average. Each time is a pass over the whole table."""
MAX_VALIDATION_ROWS = 100_000
"""More rows would slow each validation, and hardly change where training stops."""
CENTRING_ROWS = 8192
"""Training rows on which the averaged model's mean prediction is measured, to about 1% of itself."""
MIN_GAIN = 0.0002
"""The share by which the validation loss must fall to count as progress. Seeds differ by several times as much."""
FAR_BEHIND = 0.005
"""A model is far behind if its validation loss is this share above its partner's."""
MIN_CONTRIBUTION = 0.001
"""It contributes if the blend's loss is this share below the partner's. On KuaiRand, three more epochs of a prior that
is far behind and does not contribute lower the blend's loss by 0.0002."""
PACE_CHECKS = 2
"""The validations over which the blend must gain MIN_GAIN to count as still gaining."""
MIN_STEPS = 200
"""The steps before a model is compared with its partner. An epoch of a small log has too few to show its pace."""
STEPS_PER_EPOCH = 300
"""What the default batch size aims at, so that one learning rate suits any size of log."""
BATCH_SIZES = (256, 4096)
"""The default's limits for each worker. Smaller batches are mostly overhead, and larger ones are no faster per row."""


@dataclass(frozen=True)
class Partner:
    """The model that the trained one will be blended with: its validation `loss`, and the blend's for given logits."""

    loss: float
    blended_loss: Callable[[Array], float]


def batch_size_for(settings: PriorSettings, rows: int, workers: int = 1) -> int:
    """Returns the setting or, without one, the power of two that comes nearest to `STEPS_PER_EPOCH`."""
    size = 2 ** round(math.log2(max(rows, 1) / STEPS_PER_EPOCH))
    return settings.batch_size or int(np.clip(size, BATCH_SIZES[0], BATCH_SIZES[1] * workers))


def validated_rows(validation: Array) -> Array:
    """Returns those of the validation rows that are scored."""
    return validation[:: math.ceil(len(validation) / MAX_VALIDATION_ROWS)]


def _campaign_batches(campaigns: Array, size: int, count: int, random: np.random.Generator) -> list[Array]:
    """Returns the FDSM paper's batches: equal shares of rows from a few campaigns, all drawn with equal chance."""
    members = [positions for _, positions in groups(campaigns)]
    count = min(count, len(members))
    return [
        np.concatenate(
            [random.choice(members[c], -(-size // count)) for c in random.choice(len(members), count, False)]
        )
        for _ in range(0, len(campaigns), size)
    ]


@dataclass
class Training:
    """Trains `model` in place on the rows `index`. `on_check` is shown each point of the curve, with its model."""

    model: Model
    events: Events
    index: Array
    settings: PriorSettings
    validation: Array | None = None
    in_order: bool = False
    checks_per_epoch: int = 4
    description: str | None = None
    on_check: Callable[[LearningPoint, Model], None] | None = None
    checkpoint: Checkpoint | None = None
    group: WorkerGroup = ALONE
    partner: Partner | None = None

    def __post_init__(self) -> None:
        if self.model.network.RECENT_ITEMS:
            recent_items = RecentItems.of(self.events, self.index, self.model.recent_items)
            self.model = replace(self.model, recent_items=recent_items)
        self.size = batch_size_for(self.settings, len(self.index), self.group.size)
        self.record = TrainingRecord()
        self.trainer = Trainer(self.model, self.events, self.index, self.settings, self.size, self.group, now=self._now)
        self.average = self.model.copy() if self.settings.averaging else self.model
        self.stops_early = self.validation is not None and len(self.validation) > 0 and self.settings.patience > 0
        self.best = self.average.copy() if self.stops_early else self.average

    @property
    def _now(self) -> float:
        """The time of the newest row. A backtest's model must not learn the conversions that came after it."""
        if self.events.outcomes is None:
            return np.inf
        parts = (rows for rows in (self.index, self.validation) if rows is not None)
        return max(float(self.events.time[rows].max(initial=-np.inf)) for rows in parts)

    @cached_property
    def _centre(self) -> tuple[Array, float]:
        """A sample of the training rows, and the click rate of them all."""
        random = np.random.default_rng(0)
        if self.events.weight is None:
            sample = random.choice(self.index, min(len(self.index), CENTRING_ROWS), replace=False)
        else:
            weights = self.events.weight[self.index].astype(np.float64)
            sample = random.choice(self.index, CENTRING_ROWS, p=weights / weights.sum())
        return sample, self.events.smoothed_rate(self.index)

    def run(self) -> tuple[Model, TrainingRecord]:
        """Returns the model to use: the best one, given validation rows."""
        self._resume()
        steps = math.ceil(len(self.index) / self.size)
        check_every = math.ceil(steps / self.checks_per_epoch)
        for epoch in range(self.trainer.steps // steps, self.settings.epochs):
            done = self.trainer.steps % steps
            losses = []
            started = time.perf_counter()
            title = self.description and f"{self.description}, epoch {epoch + 1}"
            for step, rows in enumerate(track(self._batches(epoch)[done:], title), done + 1):
                losses.append(self.trainer.step(rows))
                self.record.rows += len(rows)
                checking = step % check_every == 0 or step == steps
                if self.settings.averaging and (checking or step % math.ceil(steps / AVERAGES_PER_EPOCH) == 0):
                    self._update_average()
                if checking:
                    loss = float(torch.stack(losses).mean())
                    self.record.seconds += time.perf_counter() - started
                    self._check(epoch + step / steps, loss)
                    if self.stops_early and (self.record.stale >= self.settings.patience or self._adds_nothing):
                        return self._result, self.record
                    self._save()
                    losses = []
                    started = time.perf_counter()
        return self._result, self.record

    @property
    def _adds_nothing(self) -> bool:
        record = self.record
        losses = record.blended_losses
        has_pace = record.checks[-1].epoch >= 1 and self.trainer.steps >= MIN_STEPS and len(losses) > PACE_CHECKS
        if self.partner is None or record.best_loss is None or not has_pace:
            return False
        is_far_behind = record.best_loss > self.partner.loss * (1 + FAR_BEHIND)
        contributes = min(losses) < self.partner.loss * (1 - MIN_CONTRIBUTION)
        gains = min(losses) < min(losses[:-PACE_CHECKS]) * (1 - MIN_GAIN)
        return is_far_behind and not (contributes or gains)

    @property
    def _result(self) -> Model:
        return replace(self.best, offset=self.record.best_offset)

    def _centred(self, model: Model) -> Model:
        """Returns the model with the offset that gives the training rows their click rate, which averaging shifts."""
        if not self.settings.averaging or self.validation is None or not len(self.validation):
            return model
        sample, rate = self._centre
        return replace(model, offset=model.offset + offset_for(model.logits(self.events, sample), rate))

    def _batches(self, epoch: int) -> list[Array]:
        """Returns an epoch's batches, as positions in the index."""
        random = np.random.default_rng([self.settings.seed, epoch])
        rows = len(self.index)
        if count := self.settings.campaigns_per_batch:
            return _campaign_batches(self.events.campaigns(self.index), self.size, count, random)
        return chunks(np.arange(rows) if self.in_order else random.permutation(rows), self.size)

    def _update_average(self) -> None:
        """Adds the current weights to their average. Later ones count more, so the start is forgotten."""
        self.record.averages += 1
        for mean, current in zip(self.average.tensors, self.model.tensors, strict=True):
            mean.lerp_(current, 2 / (self.record.averages + 1))

    def _check(self, epoch: float, train_loss: float) -> None:
        """Validates the model, adds a point to the curve, and keeps the weights if they are the best so far."""
        if not math.isfinite(train_loss):
            raise InputError("Training diverged. Lower prior.learning_rate and prior.embedding_rate.")
        self.model.network.eval()
        model = self._centred(self.average)
        loss, area, blended_loss = self.group.agreed(self._validate(model))
        check = LearningPoint(epoch, train_loss, loss, area)
        record = self.record
        if blended_loss is not None:
            record.blended_losses.append(blended_loss)
        record.checks.append(check)
        record.stale += 1
        if loss is not None and (record.loss_to_beat is None or loss < record.loss_to_beat * (1 - MIN_GAIN)):
            record.loss_to_beat = loss
            record.stale = 0
        if not self.stops_early or record.best_loss is None or (loss or 0) < record.best_loss:
            record.best_epoch = epoch
            record.best_loss = loss
            record.best_offset = model.offset
            self.best = self.average.copy() if self.stops_early else self.average
        if self.on_check:
            self.on_check(check, model)

    def _validate(self, model: Model) -> tuple[float | None, float | None, float | None]:
        """Returns the validation loss, the AUC and the blend's loss, and adapts the L2 penalties to the same rows."""
        if self.validation is None or not len(self.validation):
            return None, None, None
        settings = self.settings
        rows = validated_rows(self.validation)
        with model.precision():
            if settings.l2 and settings.first_order_l2 and settings.adapt_l2:
                logit, z_scores = regularization.overfit(model, self.events, rows)
                model.precisions[:] = self.group.agreed(regularization.adapted(model.precisions, z_scores, settings))
                self.trainer.set_precisions(model.precisions)
            else:
                logit = model.logits(self.events, rows)
        label = self.events.label[rows]
        weight = self.events.weights(rows)
        blended_loss = self.partner.blended_loss(logit) if self.partner else None
        return weighted_mean(row_loss(label, logit), weight), auc(label, sigmoid(logit), weight), blended_loss

    @property
    def _tensors(self) -> list[Tensor]:
        models = (self.model, self.average, self.best)
        precisions = [torch.from_numpy(model.precisions) for model in models]
        return [*(tensor for model in models for tensor in model.tensors), *precisions, *self.trainer.state]

    def _save(self) -> None:
        if self.checkpoint and self.group.rank == 0:
            self.checkpoint.save_if_due(self._tensors, {"record": asdict(self.record), "steps": self.trainer.steps})

    def _resume(self) -> None:
        progress = self.checkpoint.restore(self._tensors) if self.checkpoint else None
        if progress:
            checks = [LearningPoint(**check) for check in progress["record"]["checks"]]
            self.record = TrainingRecord(**progress["record"] | {"checks": checks, "resumed_at": checks[-1].epoch})
            self.trainer.go_to(progress["steps"])
            self.trainer.set_precisions(self.average.precisions)
