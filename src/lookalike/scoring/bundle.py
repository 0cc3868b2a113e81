"""The model bundle: the prior and the history model, with all that held-out rows told about them."""

import math
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from lookalike.compute.memory import release_freed_memory
from lookalike.config.history import HistorySettings
from lookalike.core.arrays import NO_ROWS, Array, find
from lookalike.core.batches import Events, Rows
from lookalike.core.days import SECONDS_PER_DAY
from lookalike.core.files import read_versioned, write_versioned
from lookalike.customization.campaign_data import CampaignData, row_hashes, tune
from lookalike.customization.campaign_filter import BLOCKS, Tuning
from lookalike.history.blend import USUAL_WEIGHTS, Blend, blended, fit_blend, mean_logit
from lookalike.history.model import HistoryModel
from lookalike.history.online_filter import Tensors
from lookalike.history.training import HistoryTraining
from lookalike.models.model import Model
from lookalike.scoring.groundwork import Groundwork
from lookalike.training.loop import Training, batch_size_for
from lookalike.training.prior import catch_up, known_values
from lookalike.uncertainty import calibration, variance
from lookalike.uncertainty.calibration import Calibration
from lookalike.uncertainty.variance import PosteriorVariance

VARIANCE_FILE = "doubt.safetensors"
"""The name that format 1 gave it."""
LATEST_FILE = "history-latest.safetensors"
JUDGING_FILE = "judging.npy"
WITH_HISTORY = HistorySettings()
MINOR_WEIGHT = 0.35
"""A prior with less weight in the blend catches up briefly. More would cost time and change little."""


@dataclass(frozen=True)
class ModelBundle:
    """Neither `model`, the prior, nor `history` has learned the rows `reserved`.

    Of those, the rows `judging` were used for nothing else either, so the gate may judge the bundle on them. `latest`
    holds the changes that take the history on through the reserved rows, whose sorted hashes are `latest_rows`.
    """

    model: Model
    tuning: Tuning
    calibration: Calibration
    variance: PosteriorVariance
    reserved: Array
    judging: Array
    history: HistoryModel | None = None
    blend: Blend = field(default_factory=Blend)
    latest: Tensors = field(default_factory=dict)
    latest_rows: Array = field(default_factory=lambda: np.zeros(0, np.uint64))

    @cached_property
    def latest_history(self) -> HistoryModel | None:
        """The history model that predictions use."""
        return self.history.with_changes(self.latest) if self.history and self.latest else self.history

    def logits(self, rows: Rows, index: Array) -> Array:
        """Returns calibrated logits on the log's own scale, without customization and without the reserved rows."""
        logit = self.calibration.slope * self.model.logits(rows, index) + self.calibration.offset
        if self.history is None:
            return logit
        return self.blend.prior_weight * logit + self.blend.of_history(self.history.logits(rows, index))

    def save(self, folder: Path, with_model: bool = True) -> None:
        if with_model:
            self.model.save(folder)
        fitted = {"filter": asdict(self.tuning), "calibration": asdict(self.calibration), "blend": asdict(self.blend)}
        write_versioned(folder / "tuning.json", fitted)
        self.variance.save(folder / VARIANCE_FILE)
        np.save(folder / "reserved.npy", self.reserved)
        np.save(folder / JUDGING_FILE, self.judging)
        if self.history:
            self.history.save(folder)
            save_file(self.latest | {"rows": self.latest_rows}, folder / LATEST_FILE)

    @staticmethod
    def load(folder: Path, device: str | None = None, model: Model | None = None) -> ModelBundle:
        """Reads a bundle. One that was saved without its model must be given it."""
        fitted = read_versioned(folder / "tuning.json")
        reserved = np.load(folder / "reserved.npy")
        history = HistoryModel.load(folder)
        latest = load_file(folder / LATEST_FILE) if history else {}
        latest_rows = latest.pop("rows", np.zeros(0, np.uint64))
        return ModelBundle(
            model or Model.load(folder, device),
            Tuning(**fitted["filter"]),
            Calibration(**fitted["calibration"]),
            PosteriorVariance.load(folder / VARIANCE_FILE),
            reserved,
            np.load(folder / JUDGING_FILE) if (folder / JUDGING_FILE).exists() else reserved[:0],
            history,
            Blend(**fitted.get("blend", {})),
            latest,
            latest_rows,
        )


@dataclass(frozen=True)
class HeldOutRows:
    """What becomes of the rows on which the prior has not trained.

    The models are measured on `measured`, and then learn `new`. The rows `stopping` end that learning and set the
    offsets. The rows `judging` are used for nothing.
    """

    measured: Array
    new: Array
    stopping: Array
    judging: Array

    @staticmethod
    def of(held_out: Array, reserve: int, by_time: bool, may_judge: Array) -> HeldOutRows:
        """Keeps `reserve` rows from the models: the newest if the log was split `by_time`, and otherwise any.

        If some rows `may_judge`, the reserve is taken from those, and half as many more rows are kept for stopping.
        """
        order = held_out if by_time else np.random.default_rng(0).permutation(held_out)
        catches_up = reserve < len(held_out)
        eligible = np.flatnonzero(np.isin(order, may_judge))
        judges = eligible[-reserve:] if catches_up else eligible[(len(eligible) + 1) // 2 :]
        rest = np.delete(order, judges)
        stops = min(math.ceil(reserve / 2), math.ceil(len(rest) / 3)) if len(judges) else reserve
        cut = len(rest) - stops if catches_up else 0
        new = np.sort(rest[:cut])
        stopping = np.sort(rest[cut:])
        return HeldOutRows(new if cut else stopping, new, stopping, np.sort(order[judges]))

    @property
    def reserved(self) -> Array:
        return np.union1d(self.stopping, self.judging)


@dataclass(frozen=True)
class Parent:
    """The bundle that a warm start began from. `learned` says of each event whether that bundle has learned it."""

    bundle: ModelBundle
    learned: Array

    @staticmethod
    def load(folder: Path, learned: Array | None) -> Parent | None:
        """Returns None without `learned`, which only the log of a warm start has."""
        return None if learned is None else Parent(ModelBundle.load(folder), learned)


def build_bundle(
    prior: Model,
    events: Events,
    seen: Array,
    held_out: Array,
    reserve: float,
    by_time: bool,
    *,
    history: HistorySettings = WITH_HISTORY,
    may_judge: Array = NO_ROWS,
    parent: Parent | None = None,
    coming: Array = NO_ROWS,
    groundwork: Groundwork | None = None,
) -> ModelBundle:
    """Trains the history model, measures it and the prior on the `held_out` rows, and lets both catch up on those.

    The prior has trained on `seen`. `reserve` is the share of all rows that neither model learns. `may_judge` are the
    held-out rows that did not stop the prior either, if a gate will need some. `coming` are the rows that the bundle
    will be tested on: it learns no activity from their first day on. The `groundwork` is done here unless given.
    """
    rows = HeldOutRows.of(held_out, math.ceil(reserve * (len(seen) + len(held_out))), by_time, may_judge)
    return assemble_bundle(prior, events, seen, rows, by_time, history, parent, coming, groundwork=groundwork)


def _groundwork(
    prior: Model, events: Events, seen: Array, by_time: bool, history: HistorySettings, parent: Parent | None
) -> Groundwork:
    training = None
    if history.enabled:
        older = parent.bundle.history if parent else None
        inherited = parent.learned[seen] if parent and older else np.zeros(len(seen), bool)
        training = HistoryTraining.start(events, seen[~inherited], by_time, prior.settings.seed, older, seen[inherited])
    if parent is None:
        return Groundwork(training, variance.measure(prior, events, seen))
    new = seen[~parent.learned[seen]]
    return Groundwork(training, variance.extended(parent.bundle.variance, parent.bundle.model, prior, events, new))


def _measured(
    prior: Model, events: Events, seen: Array, rows: HeldOutRows, by_time: bool, groundwork: Groundwork,
    parent: Parent | None,
) -> ModelBundle:  # fmt: skip
    """Returns the bundle as the rows `measured` show it: before the prior catches up, and without offsets."""
    label = events.label[rows.measured]
    weight = events.weights(rows.measured)
    logit = prior.logits(events, rows.measured)
    data = CampaignData.of(events, np.r_[seen, rows.measured], rows.measured)
    tuning, customized = tune(prior, data.recent() if groundwork.history else data, logit)
    slope = calibration.fit_slope(logit, label, np.zeros(len(label), int), weight)
    customized_slope = calibration.fit_slope(customized, label, events.campaigns(rows.measured), weight)
    forecasts = [logit, customized]

    history = None
    blend = Blend()
    if training := groundwork.history:
        of_history = training.learn(rows.new) if len(rows.new) else training.forecast(rows.measured)
        history = training.finished(rows.reserved)
        members = [np.c_[blended(logit[:, None], [slope]), of_history]]
        members.append(np.c_[blended(customized[:, None], [customized_slope]), of_history])
        # Over a few days, customization has forecast rows from labels of their own day, which the history has not.
        is_short = by_time and 0 < np.ptp(events.time[rows.measured]) < BLOCKS * SECONDS_PER_DAY
        usual = parent.bundle.blend.weights if parent and training.is_warm else USUAL_WEIGHTS
        blend = fit_blend(members[0 if is_short else 1], label, weight, usual)
        forecasts = [blended(each, blend.weights) for each in members]

    posterior = variance.corrected(groundwork.variance, prior, events, rows.measured, forecasts)
    slopes = Calibration(slope=slope, customized_slope=customized_slope)
    return ModelBundle(prior, tuning, slopes, posterior, rows.reserved, rows.judging, history, blend)


def _with_offsets(bundle: ModelBundle, events: Events, rows: Array) -> ModelBundle:
    """Returns the bundle with the offsets of its calibration and of its blend, from the held-out `rows`."""
    slope = bundle.calibration.slope
    logit = bundle.model.logits(events, rows)
    offset = calibration.fit_offset(slope, logit, logit, events.label[rows], events.weights(rows))
    blend = bundle.blend
    if bundle.history:
        mean = mean_logit(np.c_[slope * logit + offset, bundle.history.logits(events, rows)], blend.weights)
        blend = replace(blend, offset=calibration.offset_keeping_mean(mean, sum(blend.weights)))
    return replace(bundle, calibration=replace(bundle.calibration, offset=offset), blend=blend)


def assemble_bundle(
    prior: Model,
    events: Events,
    seen: Array,
    rows: HeldOutRows,
    by_time: bool,
    history: HistorySettings,
    parent: Parent | None = None,
    coming: Array = NO_ROWS,
    caught_up: Model | None = None,
    groundwork: Groundwork | None = None,
) -> ModelBundle:
    """Does what `build_bundle` does, with held-out rows that have their roles.

    `caught_up` is the prior after `rows.new`, if that is known.
    """
    groundwork = groundwork or _groundwork(prior, events, seen, by_time, history, parent)
    bundle = _measured(prior, events, seen, rows, by_time, groundwork, parent)
    release_freed_memory()
    if len(rows.new):
        prior_weight = bundle.blend.prior_weight
        briefly = parent is not None or prior_weight < MINOR_WEIGHT
        model, jitter = (
            (caught_up, 0.0) if caught_up else catch_up(prior, events, seen, rows.new, rows.stopping, briefly)
        )
        posterior = variance.extended(bundle.variance, prior, model, events, rows.new, prior_weight**2 * jitter)
        bundle = replace(bundle, model=model, variance=posterior)
        release_freed_memory()
    else:
        # A campaign must not be weighed by the very rows that will guard it.
        bundle = replace(bundle, tuning=replace(bundle.tuning, weights={}))
    bundle = _with_offsets(bundle, events, rows.stopping)
    if bundle.history is None:
        return bundle

    until = bundle.history.history.design.clock.day_start(events, coming)
    latest = bundle.history.advanced(events, rows.reserved, np.r_[seen, rows.new], until).history.changes()
    return replace(bundle, latest=latest, latest_rows=np.sort(row_hashes(events, rows.reserved)))


def update(bundle: ModelBundle, events: Events) -> ModelBundle:
    """Returns the bundle after one pass over `events`, for a caller that no longer has the earlier rows.

    Every value in them gets a row of the embedding table, since a rare one may become common over many calls.
    """
    old = bundle.model
    rows = np.arange(len(events))
    met, times = known_values(events, rows, min_count=1)
    keys = np.union1d(old.embedding.keys, met)
    counts = np.append(old.embedding.counts, np.float32(0))[find(old.embedding.keys, keys)]
    model = old.copy(keys, counts + np.append(times, np.float32(0))[find(met, keys)])
    rows_so_far = int(model.embedding.counts[: model.embedding.starts[1]].sum())
    settings = replace(old.settings, epochs=1, id_dropout=0.0, batch_size=batch_size_for(old.settings, rows_so_far))
    start = model.embedding.table.clone()
    model, _ = Training(model, events, rows, settings).run()
    # A pass has too few dropped ids to train an unknown row on. It moves as its field's other rows did.
    table = model.embedding.table
    for unknown, end in pairwise(model.embedding.starts):
        table[unknown] += (table[unknown + 1 : end] - start[unknown + 1 : end]).sum(0) / max(end - unknown - 1, 1)

    history = bundle.latest_history
    if history:
        history = history.advanced(events, rows, None)
    posterior = variance.extended(bundle.variance, old, model, events, rows)
    return replace(bundle, model=model, variance=posterior, history=history, latest={})
