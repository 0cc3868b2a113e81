"""The prior: one model trained on all campaigns' events."""

from dataclasses import replace
from typing import Any

import numpy as np

from lookalike.compute.executors import IN_PROCESS, current_executor
from lookalike.config.prior import PriorSettings
from lookalike.core.arrays import Array, to_logit
from lookalike.core.batches import Events
from lookalike.models.embedding import Embedding
from lookalike.models.layers.base import Shape
from lookalike.models.model import Model
from lookalike.models.registry import network_class, resolved
from lookalike.training.distributed import ALONE, WorkerGroup
from lookalike.training.loop import AVERAGES_PER_EPOCH, Training
from lookalike.training.records import TrainingRecord

REPLAY_PER_NEW_ROW = 10
REPLAY_LIMIT = 500_000
"""Old rows that are replayed among new ones: so many for each, and at most so many unless the new ones are more."""
MAX_FURTHER_EPOCHS = 4
"""On MovieLens the fourth pass still gains a little. On KuaiRand the second already loses."""
PARENT_EPOCHS = 1.0
"""A parent none of whose rows are replayed counts in the average of weights as this many epochs."""
SEEN_PER_NEW_ROW = 5
"""A parent that has seen more rows than this for each new one counts for more, in proportion. Without this, the
noise of one night's steps costs a model of a million rows more than the new rows bring."""
JITTER_ROWS = 10_000
"""The rows on which the last step's logits are compared with the average's."""
CLUSTER_ROWS = 500_000
"""Catching up on fewer rows is done before a cluster's workers have started."""


def known_values(events: Events, index: Array, min_count: int) -> tuple[Array, Array]:
    """Returns the keys of the field values that at least `min_count` of the rows have, and their counts."""
    return Embedding.select([events.tally(field.name, index) for field in events.schema.fields], min_count)


def untrained(events: Events, index: Array, settings: PriorSettings) -> Model:
    """Returns a new model for the values of the rows in `index`, which predicts their click rate."""
    offset = float(to_logit(events.smoothed_rate(index)))
    shape = Shape.of(events.schema, settings.embedding_dim * network_class(settings.model).EMBEDDINGS)
    return Model.create(resolved(settings), shape, *known_values(events, index, settings.min_count), offset)


def train_prior(
    events: Events,
    train: Array,
    validation: Array | None,
    settings: PriorSettings,
    group: WorkerGroup = ALONE,
    **options: Any,
) -> tuple[Model, TrainingRecord]:
    """Trains a model from nothing. `options` are those of `Training`."""
    model = untrained(events, train, settings)
    if teacher := model.network.PRETRAINED_BY:
        pretrained, _ = train_prior(events, train, validation, replace(settings, model=teacher), group)
        model.embedding.table.copy_(pretrained.embedding.table)
    return Training(
        model, events, train, settings, validation, group=group, **{"description": "Training", **options}
    ).run()


def further_training(
    parent: Model,
    events: Events,
    seen: Array,
    new: Array,
    validation: Array,
    settings: PriorSettings,
    replay_per_row: int = REPLAY_PER_NEW_ROW,
    **options: Any,
) -> Training:
    """Returns the training of a copy of `parent` on the rows `new`, with table rows for the values that only they have.

    Some `seen` rows are replayed among them, so that campaigns and users absent from the new rows are not forgotten.
    """
    model = parent.copy(*known_values(events, np.r_[seen, new], settings.min_count))
    replay = min(len(seen), replay_per_row * len(new), max(len(new), REPLAY_LIMIT))
    rows = np.r_[np.random.default_rng([settings.seed, len(seen)]).choice(seen, replay, replace=False), new]
    settings = replace(settings, epochs=min(settings.epochs, MAX_FURTHER_EPOCHS))
    training = Training(model, events, rows, settings, validation, description="Catching up", **options)
    # The parent is an average of many steps. Where it has seen far more rows, a few noisy steps must not replace it.
    parent_epochs = PARENT_EPOCHS * max(len(seen) / (SEEN_PER_NEW_ROW * max(len(new), 1)), 1)
    share_not_replayed = 1 - replay / max(len(seen), 1)
    training.record.averages = round(AVERAGES_PER_EPOCH * share_not_replayed * parent_epochs)
    return training


def catch_up(
    prior: Model, events: Events, seen: Array, new: Array, stopping: Array, briefly: bool = False
) -> tuple[Model, float]:
    """Learns the rows `new` in whole passes, for as long as the rows `stopping` show a gain, or `briefly` in one.

    Also returns the variance of the last step's logits around the average's: a sign of how much in them is chance.
    """
    settings = replace(prior.settings, epochs=1 if briefly else prior.settings.epochs, patience=1, adapt_l2=0.0)
    replay = 1 if briefly else REPLAY_PER_NEW_ROW

    def learn(rank: int, workers: int) -> tuple[Model, float]:
        group = WorkerGroup(rank, workers)
        sample = stopping[-JITTER_ROWS:]
        training = further_training(
            prior, events, seen, new, stopping, settings, replay, checks_per_epoch=1, group=group
        )
        model = training.run()[0]
        return model, float(np.var(training.model.logits(events, sample) - training.average.logits(events, sample)))

    return (current_executor.get() if len(new) >= CLUSTER_ROWS else IN_PROCESS).together(learn)
