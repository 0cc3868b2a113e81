"""An Optuna search for the prior's settings. The validation rows choose the winner, and the test rows judge it."""

import time
from dataclasses import asdict

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel

from lookalike.config.names import TUNED
from lookalike.config.prior import PriorSettings
from lookalike.config.settings import Settings
from lookalike.core.arrays import Array, row_loss
from lookalike.core.batches import Part
from lookalike.core.errors import InputError
from lookalike.core.files import hash_value
from lookalike.evaluation import jackknife
from lookalike.models.model import Model
from lookalike.models.registry import resolved
from lookalike.studies.comparison import difference_cells
from lookalike.studies.records import Row
from lookalike.studies.trials import Lab, NamedTrial, StudyResult, Trial
from lookalike.training.prior import train_prior
from lookalike.training.records import LearningPoint

# Optuna counts in whole steps, and training is checked up to four times an epoch.
STEPS_PER_EPOCH = 4


class Attempt(BaseModel):
    """What the search's journal keeps of a trial that has ended.

    `test_losses` has the summed log loss of each block of test users. The search never reads it.
    """

    settings: Row
    state: TrialState
    seconds: float = 0.0
    validation_logloss: float | None = None
    test_losses: list[float] | None = None
    error: str | None = None


def _suggest(trial: optuna.Trial, settings: Settings) -> Row:
    def on_log_scale(name: str, low: float, high: float) -> float:
        return float(f"{trial.suggest_float(name, low, high, log=True):.2g}")

    width = 2 ** trial.suggest_int("width", 5, 8)
    depth = trial.suggest_int("depth", 1, 3)
    return {
        "model": trial.suggest_categorical("model", settings.studies.models or (settings.prior.model,)),
        "embedding_dim": 2 ** trial.suggest_int("embedding_dim", 2, 6),
        "hidden": tuple(width >> layer for layer in range(depth)),
        "dropout": on_log_scale("dropout", 0.02, 0.4),
        "learning_rate": on_log_scale("learning_rate", 1e-4, 5e-3),
        "embedding_rate": on_log_scale("embedding_rate", 1e-3, 3e-2),
        "l2": on_log_scale("l2", 5, 500),
        "id_dropout": on_log_scale("id_dropout", 0.05, 3),
    }


def _run(trial: optuna.Trial, lab: Lab, prior: PriorSettings, seconds: float) -> Attempt:
    """Trains a prior, and stops early if it lags behind the other trials or its `seconds` are over."""
    started = time.monotonic()
    log = lab.log()
    validation = log.rows(Part.VALIDATION)
    test = log.rows(Part.TEST)
    attempt = Attempt(settings={name: getattr(prior, name) for name in TUNED}, state=TrialState.COMPLETE)

    def watch(point: LearningPoint, _: Model) -> None:
        loss = point.validation_logloss or 0
        attempt.validation_logloss = min(loss, attempt.validation_logloss or np.inf)
        trial.report(loss, round(STEPS_PER_EPOCH * point.epoch))
        if trial.should_prune() or time.monotonic() > started + seconds:
            raise optuna.TrialPruned

    def losses(model: Model, rows: Array) -> Array:
        return log.events.weights(rows) * row_loss(log.events.label[rows], model.logits(log.events, rows))

    try:
        model, _ = train_prior(log.events, log.rows(Part.OFFLINE), validation, prior, on_check=watch)
        attempt.validation_logloss = float(losses(model, validation).sum() / log.events.weights(validation).sum())
        blocks = jackknife.blocks_of(lab.users[test])
        attempt.test_losses = np.bincount(blocks, losses(model, test), jackknife.BLOCKS).tolist()
    except optuna.TrialPruned:
        attempt.state = TrialState.PRUNED
    except (InputError, RuntimeError) as error:
        attempt.state = TrialState.FAIL
        attempt.error = str(error)
    attempt.seconds = time.monotonic() - started
    return attempt


def table_of(attempts: dict[int, Attempt], block_rows: Array) -> list[Row]:
    """Returns a row for each trial. The first has the current settings.

    Only the winner gets a verdict. The best of many trials looks too good on the rows that chose it, so it is compared
    with the current settings on the test rows, whose blocks of users have `block_rows` rows.
    """
    first = min(attempts)
    complete = {number: each for number, each in attempts.items() if each.state == TrialState.COMPLETE}
    winner = min(complete, key=lambda number: complete[number].validation_logloss or 0, default=first)
    rows = []
    for number, attempt in attempts.items():
        row: Row = {"trial": number, "state": attempt.state.name.lower(), **attempt.settings}
        row |= {"winner": number == winner, "validation_logloss": attempt.validation_logloss}
        if number in (first, winner) and first in complete:
            losses = np.array(attempt.test_losses)
            gap = jackknife.mean_of_sums(losses - np.array(attempts[first].test_losses), block_rows)
            row["test_logloss"] = float(losses.sum() / block_rows.sum())
            row |= difference_cells("logloss", gap, is_reference=number == first)
        rows.append(row | {"error": attempt.error})
    return rows


def _ended(trials: list[FrozenTrial]) -> dict[int, Attempt]:
    """Returns the trials by number, without any that an interruption cut short."""
    return {
        trial.number: Attempt.model_validate(trial.user_attrs["attempt"])
        for trial in trials
        if "attempt" in trial.user_attrs
    }


def tune(lab: Lab, settings: Settings) -> StudyResult:
    """Searches for `studies.tune_seconds`, which include the time spent before an interruption.

    The first trial has the current settings, and is never cut short.
    """
    prior = resolved(settings.prior)
    current = Trial(settings).with_prior(**asdict(prior))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    lab.folder.mkdir(parents=True, exist_ok=True)
    journal = str(lab.folder / f"tune-{hash_value(asdict(prior), settings.studies.models)}.log")
    storage = JournalStorage(JournalFileBackend(journal))
    pruner = optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=2 * STEPS_PER_EPOCH)
    search = optuna.create_study(study_name="tune", storage=storage, pruner=pruner, load_if_exists=True)
    search.sampler = optuna.samplers.TPESampler(seed=prior.seed + len(search.trials), n_startup_trials=5)

    attempts = _ended(search.trials)
    seconds_left = settings.studies.tune_seconds - sum(attempt.seconds for attempt in attempts.values())
    while seconds_left > 0:
        trial = search.ask()
        if attempts:
            attempt = _run(trial, lab, current.with_prior(**_suggest(trial, settings)).settings.prior, seconds_left)
        else:
            attempt = _run(trial, lab, prior, np.inf)
        trial.set_user_attr("attempt", attempt.model_dump(mode="json"))
        search.tell(trial, attempt.validation_logloss if attempt.state == TrialState.COMPLETE else None, attempt.state)
        attempts[trial.number] = attempt
        seconds_left -= attempt.seconds

    log = lab.log()
    test = log.rows(Part.TEST)
    blocks = jackknife.blocks_of(lab.users[test])
    rows = table_of(attempts, np.bincount(blocks, log.events.weights(test), jackknife.BLOCKS))
    trials = [
        NamedTrial(f"trial {number}", current.with_prior(**attempt.settings), row)
        for (number, attempt), row in zip(attempts.items(), rows, strict=True)
    ]
    return StudyResult(rows, trials)
