"""Trials: one prior trained, customized and scored. Each is stored, so that no study repeats one."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from lookalike.compute.executors import IN_PROCESS, current_executor
from lookalike.compute.processes import ProcessExecutor
from lookalike.config.prior import PriorSettings
from lookalike.config.settings import Settings
from lookalike.core import metrics
from lookalike.core.arrays import Array, Weight, each_row
from lookalike.core.batches import Part
from lookalike.core.files import atomic, hash_value
from lookalike.evaluation.backtest import Backtest, bundle_for_test
from lookalike.models.model import Model
from lookalike.models.registry import resolved
from lookalike.scoring.bundle import ModelBundle
from lookalike.store.identity import mixed
from lookalike.store.log import Log
from lookalike.studies.records import Failure, Row, Scores, Trained, TrialResult
from lookalike.training.prior import train_prior
from lookalike.training.records import LearningPoint

# Blocks of users in the jackknife. Each costs one more pass of all metrics over the test rows.
BLOCKS = 10
# Test rows over which uncertainty is averaged. Monte Carlo dropout scores each of them many times.
UNCERTAINTY_ROWS = 2000


@dataclass(frozen=True)
class Trial:
    """Settings to try on a `share` of the training rows.

    The model after each number of epochs in `checkpoints` is also stored, as the trial with that many epochs.
    """

    settings: Settings
    share: float = 1.0
    checkpoints: tuple[int, ...] = ()

    def with_prior(self, **changes: object) -> Trial:
        """Returns the trial with some of the prior's settings changed."""
        prior = PriorSettings.from_json(asdict(self.settings.prior) | changes)
        return replace(self, settings=replace(self.settings, prior=prior))

    @property
    def prior_key(self) -> str:
        """Equal for trials that can share one trained prior."""
        return hash_value(asdict(resolved(self.settings.prior)), self.share)

    @property
    def key(self) -> str:
        """Equal for trials that have the same result."""
        sections = (self.settings.customize, self.settings.uncertainty, self.settings.evaluate)
        return hash_value(self.prior_key, [asdict(section) for section in sections])


@dataclass(frozen=True)
class NamedTrial:
    """What MLflow records of a trial. `figures` has its results, or its `error`."""

    name: str
    trial: Trial
    figures: Row


@dataclass(frozen=True)
class StudyResult:
    """A study's table, and the trials behind it."""

    rows: list[Row]
    trials: list[NamedTrial]


@dataclass(frozen=True)
class Lab:
    """Runs trials on the log in `source`, cut to `max_events`, and stores them in `folder`."""

    source: Path
    max_events: int | None
    folder: Path
    workers: int

    @cached_property
    def _whole_log(self) -> Log:
        return Log.load(self.source)

    @cached_property
    def users(self) -> Array:
        """Each row's user code. In a log without users, each row counts as a user of its own."""
        log = self._whole_log
        user = log.events.schema.user
        return log.events.column(user).codes if user else log.marks["fingerprint"]

    @cached_property
    def _lots(self) -> Array:
        """A number from 0 to 1 for each row, which one user's rows share."""
        return mixed(self.users.astype(np.uint64)) / 2.0**64

    def log(self, share: float = 1.0) -> Log:
        """Returns the log, cut to a sample of whole users and to a `share` of their training rows."""
        log = self._whole_log
        unused = self._lots * len(self._lots) >= (self.max_events or math.inf)
        unused |= (log.parts == Part.OFFLINE) & (log.marks["fingerprint"] % 1000 >= 1000 * share)
        return replace(log, parts=np.where(unused, Part.UNUSED, log.parts))

    def _store(self, trial: Trial, model: Model, loss: float | None, epoch: float) -> None:
        if loss is None:
            raise ValueError("The sample has no validation rows. Raise studies.max_events.")
        if not (self.folder / trial.prior_key).exists():
            with atomic(self.folder / trial.prior_key) as scratch:
                model.save(scratch)
                Trained(validation_logloss=loss, best_epoch=epoch).save(scratch / "trained.json")

    def train(self, trial: Trial) -> Trained:
        """Trains and stores the trial's prior, unless it is stored already."""

        def keep(point: LearningPoint, model: Model) -> None:
            if point.epoch in trial.checkpoints:
                self._store(trial.with_prior(epochs=int(point.epoch)), model, point.validation_logloss, point.epoch)

        path = self.folder / trial.prior_key / "trained.json"
        if not path.exists():
            log = self.log(trial.share)
            rows = log.rows(Part.OFFLINE), log.rows(Part.VALIDATION)
            model, history = train_prior(log.events, *rows, trial.settings.prior, on_check=keep, description=None)
            self._store(trial, model, history.best_loss, history.best_epoch)
        return Trained.load(path)

    def bundle(self, trial: Trial) -> ModelBundle:
        """Returns the trial's prior as it was trained. As in the papers, only customization learns validation rows."""
        self.train(trial)
        return bundle_for_test(Model.load(self.folder / trial.prior_key), self.log(trial.share), reserve=1.0)

    def _result(self, trial: Trial, bundle: ModelBundle) -> TrialResult:
        test = Backtest.of(bundle, self.log(trial.share), trial.settings)
        trained = self.train(trial)
        blocks = (self._lots[test.rows] * 1e6).astype(int) % BLOCKS
        top_percent = trial.settings.evaluate.top_percent
        return TrialResult(
            validation_logloss=trained.validation_logloss - _customization_gain(test),
            best_epoch=trained.best_epoch,
            prior=score_by_blocks(test.label, test.ctr["prior"], test.campaigns, blocks, top_percent, test.weight),
            customized=score_by_blocks(
                test.label, test.ctr["customized"], test.campaigns, blocks, top_percent, test.weight
            ),
            block_rows=np.unique_counts(blocks).counts.tolist(),
            uncertainties=_uncertainties(test, trial.settings.prior.has_dropout),
        )

    def score(self, trials: Sequence[Trial]) -> list[TrialResult]:
        """Returns the results of trials that share their prior, and works out those that are not stored."""
        paths = [self.folder / f"{trial.key}.json" for trial in trials]
        bundle = None
        for trial, path in zip(trials, paths, strict=True):
            if not path.exists():
                bundle = bundle or self.bundle(trial)
                self._result(trial, bundle).save(path)
        return [TrialResult.load(path) for path in paths]

    def train_all(self, trials: Iterable[Trial]) -> dict[str, Trained | Failure]:
        """Trains the trials' priors in parallel, and returns the outcomes by `prior_key`."""
        distinct = {trial.prior_key: trial for trial in trials}
        return dict(zip(distinct, self._map(Lab.train, list(distinct.values()), "Training"), strict=True))

    def score_all(self, trials: Iterable[Trial]) -> dict[str, TrialResult | Failure]:
        """Runs the trials in parallel, and returns the outcomes by `key`."""
        by_prior: dict[str, list[Trial]] = {}
        for trial in trials:
            by_prior.setdefault(trial.prior_key, []).append(trial)
        families = list(by_prior.values())
        return {
            trial.key: outcome if isinstance(outcome, Failure) else outcome[number]
            for family, outcome in zip(families, self._map(Lab.score, families, "Trials"), strict=True)
            for number, trial in enumerate(family)
        }

    def _map[Job, Result](
        self, work: Callable[[Lab, Job], Result], jobs: list[Job], title: str
    ) -> list[Result | Failure]:
        executor = current_executor.get()
        if executor is IN_PROCESS:
            executor = ProcessExecutor(self.workers, __name__)
        died: Result | Failure = Failure(error="Its process died, perhaps out of memory.")
        # A fresh copy has no cached log, which each worker maps from the disk for itself.
        return list(executor.map(partial(attempt, work), replace(self), jobs, title, died))


def attempt[Job, Result](work: Callable[[Lab, Job], Result], lab: Lab, job: Job) -> Result | Failure:
    """Returns the work's result or its error, so that one failed trial does not end a study."""
    try:
        return work(lab, job)
    except Exception as error:
        return Failure(error=f"{type(error).__name__}: {error}")


def score_by_blocks(
    label: Array, ctr: Array, campaigns: Array, blocks: Array, top_percent: float, weight: Weight = 1.0
) -> Scores:
    """Returns the metrics of all rows, and of the rows outside each block."""

    def summarize(rows: Array) -> metrics.Metrics:
        return metrics.summarize(label[rows], ctr[rows], campaigns[rows], top_percent, each_row(weight, label)[rows])

    return Scores(
        metrics=summarize(np.arange(len(label))),
        replicates=[summarize(blocks != block) for block in np.unique(blocks)],
    )


def _customization_gain(test: Backtest) -> float:
    """Returns by how much customization lowered the log loss of the rows that it held out."""
    judged = [fit for fit in test.predictor.customizations.fits.values() if fit.gain is not None]
    if not judged:
        return 0.0
    return float(np.average([fit.gain or 0 for fit in judged], weights=[fit.rows for fit in judged]))


def _uncertainties(test: Backtest, has_dropout: bool) -> dict[str, float]:
    """Returns the mean uncertainties by the default method and, with the prefix `mc_`, by Monte Carlo dropout."""
    rows = test.rows[:: len(test.rows) // UNCERTAINTY_ROWS + 1]
    methods = {"": replace(test.predictor.settings, method="evidence")}
    if has_dropout:
        methods["mc_"] = replace(test.predictor.settings, method="mc_dropout")
    means: dict[str, float] = {}
    for prefix, settings in methods.items():
        prediction = replace(test.predictor, settings=settings).predict(test.log.events, rows)
        means |= {prefix + name: float(prediction[name].mean()) for name in ("epistemic", "aleatoric")}
    return means
