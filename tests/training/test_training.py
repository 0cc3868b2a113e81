import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from lookalike.core.arrays import row_loss, to_logit
from lookalike.core.batches import UNKNOWN, Part
from lookalike.core.errors import InputError
from lookalike.core.files import read_json, write_json
from lookalike.models.model import Model
from lookalike.training.checkpoints import Checkpoint
from lookalike.training.loop import Partner, Training, batch_size_for
from lookalike.training.prior import catch_up, train_prior, untrained


def test_the_prior_beats_the_click_rate(log, prior):
    test = log.rows(Part.TEST)
    label = log.events.label[test]
    assert row_loss(label, prior.logits(log.events, test)).mean() < row_loss(label, to_logit(label.mean())).mean()


def test_training_is_repeatable_and_blind_to_test_rows(log, settings, prior):
    label = np.where(log.parts == Part.TEST, 1 - log.events.label, log.events.label)
    again, _ = train_prior(
        replace(log.events, label=label), log.rows(Part.OFFLINE), log.rows(Part.VALIDATION), settings.prior
    )
    assert all(torch.equal(a, b) for a, b in zip(prior.tensors, again.tensors, strict=True))


def test_early_stopping_returns_the_best_weights(log, settings):
    reckless = replace(
        settings.prior, epochs=50, l2=0, id_dropout=0, embedding_rate=0.05, patience=3, mixed_precision=False
    )
    validation = log.rows(Part.VALIDATION)
    model, history = train_prior(log.events, log.rows(Part.OFFLINE), validation, reckless)
    losses = [check.validation_logloss for check in history.checks]
    assert len(losses) == np.argmin(losses) + 1 + 3
    assert row_loss(log.events.label[validation], model.logits(log.events, validation)).mean() == pytest.approx(
        min(losses)
    )


def test_every_fields_unknown_row_is_trained(log, settings, prior):
    start = untrained(log.events, log.rows(Part.OFFLINE), settings.prior).embedding
    rows = start.starts[:-1]
    assert (start.codes[rows] == UNKNOWN).all()
    assert (start.table[rows] != prior.embedding.table[rows]).any(1).all()


def test_only_values_of_training_rows_have_their_own_row(log, prior):
    field = list(log.events.schema.by_name).index("user.user_id")
    users = log.events.column("user.user_id").codes
    unseen = np.setdiff1d(users, users[log.rows(Part.OFFLINE)])
    assert len(unseen)
    assert set(prior.embedding.rows(field, np.r_[unseen, 2**29])) == {prior.embedding.starts[field]}


def test_a_last_batch_of_one_row_and_a_one_class_batch_train(log, settings):
    rows = np.flatnonzero(log.events.label == 0)[:65]
    model = untrained(log.events, rows, settings.prior)
    trained, _ = Training(model, log.events, rows, replace(settings.prior, batch_size=64)).run()
    assert np.isfinite(trained.logits(log.events, rows)).all()


def test_catching_up_learns_new_values_and_leaves_the_prior_alone(log, prior):
    before = [tensor.clone() for tensor in prior.tensors]
    caught, _ = catch_up(prior, log.events, log.rows(Part.OFFLINE), log.rows(Part.VALIDATION), log.rows(Part.TEST))
    assert set(caught.embedding.keys) > set(prior.embedding.keys)
    assert all(torch.equal(a, b) for a, b in zip(before, prior.tensors, strict=True))


def test_a_reloaded_model_predicts_the_same(log, prior, tmp_path):
    prior.save(tmp_path)
    rows = log.rows(Part.TEST)
    np.testing.assert_array_equal(Model.load(tmp_path).logits(log.events, rows), prior.logits(log.events, rows))


def test_a_model_from_a_later_format_is_refused(prior, tmp_path):
    prior.save(tmp_path)
    write_json(tmp_path / "model.json", read_json(tmp_path / "model.json") | {"format": 99})
    with pytest.raises(InputError, match="format 99"):
        Model.load(tmp_path)


def test_an_interrupted_training_resumes_to_the_same_weights(log, settings, prior, tmp_path):
    def interrupt(check, _):
        if check.epoch > 1.6:
            raise KeyboardInterrupt

    arguments = log.events, log.rows(Part.OFFLINE), log.rows(Part.VALIDATION), settings.prior
    with pytest.raises(KeyboardInterrupt):
        train_prior(*arguments, checkpoint=Checkpoint(tmp_path / "saved", 0), on_check=interrupt)
    resumed, history = train_prior(*arguments, checkpoint=Checkpoint(tmp_path / "saved", 0))
    # Checks fall on whole steps, four to an epoch.
    rows = len(log.rows(Part.OFFLINE))
    steps = math.ceil(rows / batch_size_for(settings.prior, rows))
    assert history.resumed_at == pytest.approx(1 + 2 * math.ceil(steps / 4) / steps)
    assert all(torch.equal(a, b) for a, b in zip(prior.tensors, resumed.tensors, strict=True))


@pytest.mark.parametrize(
    ("partners_loss", "blended_loss", "pace", "epochs"),
    [(0.1, 0.1, 0.0, 1), (0.1, 0.09, 0.0, 2), (0.1, 0.11, 0.001, 2), (1.0, 1.0, 0.0, 2)],
    ids=["idle", "contributes", "gains", "ahead"],
)
def test_a_prior_stops_only_if_it_is_far_behind_its_partner_and_adds_nothing(
    log, settings, partners_loss, blended_loss, pace, epochs
):
    recipe = replace(settings.prior, model="lr", epochs=2, patience=20, batch_size=60)
    blended_losses = itertools.count(blended_loss, -pace)
    partner = Partner(partners_loss, lambda _: next(blended_losses))
    _, record = train_prior(log.events, log.rows(Part.OFFLINE), log.rows(Part.VALIDATION), recipe, partner=partner)
    assert record.checks[-1].epoch == epochs
