"""Training from nothing: the history model's first step, and then the prior, for as long as it adds to their blend."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lookalike.config.history import HistorySettings
from lookalike.config.prior import PriorSettings
from lookalike.core.arrays import Array, row_loss, weighted_mean
from lookalike.core.batches import Events
from lookalike.history.blend import fit_blend
from lookalike.history.training import HistoryTraining
from lookalike.models.model import Model
from lookalike.training.loop import Partner, validated_rows
from lookalike.training.prior import train_prior
from lookalike.training.records import TrainingRecord
from lookalike.uncertainty import variance
from lookalike.uncertainty.variance import PosteriorVariance

VARIANCE_FILE = "variance.safetensors"

type PriorTraining = Callable[[Partner | None], tuple[Model, TrainingRecord]]


@dataclass(frozen=True)
class Groundwork:
    """What a bundle takes from the prior's training rows alone, whichever rows are held out.

    Building a bundle moves the `history` on, so each bundle needs a groundwork of its own, such as a loaded one.
    """

    history: HistoryTraining | None
    variance: PosteriorVariance

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if self.history:
            self.history.save(folder)
        self.variance.save(folder / VARIANCE_FILE)

    @staticmethod
    def load(folder: Path, events: Events) -> Groundwork:
        return Groundwork(HistoryTraining.load(folder, events), PosteriorVariance.load(folder / VARIANCE_FILE))


def partner_of(history: HistoryTraining, validation: Array) -> Partner:
    """Returns the history model as the partner of a prior with these validation rows."""
    rows = validated_rows(validation)
    logits = history.forecast(rows)
    label = history.events.label[rows]
    weight = history.events.weights(rows)
    loss = min(weighted_mean(row_loss(label, logit), weight) for logit in logits.T)
    return Partner(loss, lambda logit: fit_blend(np.c_[logit, logits], label, weight).losses["blend"])


def train_from_nothing(
    events: Events,
    seen: Array,
    validation: Array,
    by_time: bool,
    settings: PriorSettings,
    history: HistorySettings,
    train: PriorTraining | None = None,
) -> tuple[Model, TrainingRecord, Groundwork]:
    """Trains the history model and the prior on the rows `seen`.

    `train` replaces `train_prior`, for a caller that needs checkpoints or a cluster.
    """
    training = HistoryTraining.start(events, seen, by_time, settings.seed) if history.enabled else None
    # The heads for conversions may still gain where the clicks' blend does not.
    partner = partner_of(training, validation) if training and events.outcomes is None else None
    prior, record = train(partner) if train else train_prior(events, seen, validation, settings, partner=partner)
    return prior, record, Groundwork(training, variance.measure(prior, events, seen))
