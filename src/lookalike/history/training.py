"""Trains a history model, from nothing or from a parent."""

import copy
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from lookalike.core.arrays import NO_ROWS, Array
from lookalike.core.batches import Events
from lookalike.core.files import read_json, write_json
from lookalike.history.model import HistoryModel
from lookalike.history.network import HistoryNetwork, Ramps
from lookalike.history.state import History, HistoryDesign
from lookalike.uncertainty.calibration import fit_shift

TRAINING_ROWS = 400_000
"""The newest rows that the network trains on. Their features take up to 400 MB."""
EPOCHS = 2
RATE = 0.002
CATCH_UP_RATE = 0.001
WARM_RATE = 0.0003
"""A warm start sees one night's rows, and must not forget all others for them."""
LEVEL_PERIODS = 2
LEVEL_ROWS = 50_000
LEVEL_ERROR = 0.1
"""How far, in logits, the newest periods' click rate may be from the usual one."""
ABOUT_FILE = "history-training.json"
ARRAYS_FILE = "history-training.safetensors"


@dataclass(frozen=True)
class Examples:
    """Rows of one period, with their features as of the period before."""

    rows: Array
    features: Array
    period: int


def _keep(kept: deque[Examples], new: Examples, first_period: float) -> None:
    """Adds examples to train on, unless they are too early, and drops the oldest beyond TRAINING_ROWS."""
    if new.period >= first_period:
        kept.append(new)
    rows = sum(len(examples.rows) for examples in kept)
    while kept and rows - len(kept[0].rows) >= TRAINING_ROWS:
        rows -= len(kept.popleft().rows)


@dataclass
class HistoryTraining:
    """Trains in two steps, between which the model can be measured on rows that it has not learned, or stored.

    The history has `learned` some rows, and others are `waiting` for the rest of their day. The network trains on the
    `examples`, which are of periods from `first_period` on.
    """

    events: Events
    seed: int
    is_warm: bool
    model: HistoryModel
    learned: Array
    waiting: Array
    examples: deque[Examples]
    first_period: float

    @staticmethod
    def start(
        events: Events, seen: Array, by_time: bool, seed: int, parent: HistoryModel | None = None,
        inherited: Array = NO_ROWS,
    ) -> HistoryTraining:  # fmt: skip
        """Takes the first step, on the rows `seen`: from nothing, or from a `parent` that has learned `inherited`."""
        history = parent.history.copy() if parent else History.empty(HistoryDesign.fit(events, seen, by_time))
        clock = history.design.clock
        # A parent may have learned a part of its last day.
        first_period = -np.inf if clock.block_rows else float(np.ceil(history.now))

        # The next rows may share the last day, so that day waits for them.
        waits = np.zeros(len(seen), bool)
        if not clock.block_rows and len(seen):
            waits = events.time[seen] >= clock.day_start(events, seen[[events.time[seen].argmax()]])
        rows = seen[~waits]
        examples = deque[Examples]()
        for positions, features in history.replay(events, rows, inherited, TRAINING_ROWS):
            _keep(examples, Examples(rows[positions], features, int(history.now)), first_period)

        if parent:
            network = copy.deepcopy(parent.network)
        else:
            ramps = Ramps.fit(np.concatenate([each.features for each in examples]), history.layout)
            network = HistoryNetwork(ramps, seed)
        model = HistoryModel(history, network)
        learned = np.r_[inherited, rows]
        training = HistoryTraining(
            events, seed, parent is not None, model, learned, seen[waits], examples, first_period
        )
        if not parent:
            training._train(EPOCHS, RATE)
        return training

    def save(self, folder: Path) -> None:
        self.model.save(folder)
        periods = [each.period for each in self.examples]
        about = {"seed": self.seed, "is_warm": self.is_warm, "periods": periods}
        write_json(folder / ABOUT_FILE, about)
        arrays = {"learned": self.learned, "waiting": self.waiting, "first_period": np.array([self.first_period])}
        for number, each in enumerate(self.examples):
            arrays |= {f"rows.{number}": each.rows, f"features.{number}": each.features}
        save_file(arrays, folder / ARRAYS_FILE)

    @staticmethod
    def load(folder: Path, events: Events) -> HistoryTraining | None:
        """Returns None for a folder without one. `events` must be those that it was started on."""
        model = HistoryModel.load(folder)
        if model is None:
            return None
        about = read_json(folder / ABOUT_FILE)
        arrays = load_file(folder / ARRAYS_FILE)
        examples = deque(
            Examples(arrays[f"rows.{number}"], arrays[f"features.{number}"], period)
            for number, period in enumerate(about["periods"])
        )
        return HistoryTraining(
            events=events,
            seed=about["seed"],
            is_warm=about["is_warm"],
            model=model,
            learned=arrays["learned"],
            waiting=arrays["waiting"],
            examples=examples,
            first_period=float(arrays["first_period"][0]),
        )

    def forecast(self, rows: Array) -> Array:
        """Returns the logits of `rows`, each as of the period before, and leaves the model as it is."""
        return self._replay(self.model.history.copy(), rows, keep=False)

    def learn(self, rows: Array) -> Array:
        """Returns the same, and then learns the rows."""
        logits = self._replay(self.model.history, rows, keep=True)
        self.learned = np.r_[self.learned, self.waiting, rows]
        self.waiting = rows[:0]
        self._train(1, WARM_RATE if self.is_warm else CATCH_UP_RATE)
        return logits

    def finished(self, coming: Array) -> HistoryModel:
        """Ends the training. Returns the model, with the activity from before the day on which `coming` begin."""
        self.examples.clear()
        history = self.model.history
        history.learn(self.events, self.waiting, self.learned, history.design.clock.day_start(self.events, coming))
        self.model = replace(self.model, history=history.compacted())
        return self.model

    def _replay(self, history: History, new: Array, keep: bool) -> Array:
        rows = np.r_[self.waiting, new]
        logits = np.empty((len(rows), 2))
        # Rows that are not the newest would otherwise learn from each other, which the prior cannot.
        at_once = not history.design.clock.in_time_order
        for positions, features in history.replay(self.events, rows, self.learned, len(rows), at_once):
            logits[positions] = self.model.logits_of(features)
            if keep:
                _keep(self.examples, Examples(rows[positions], features, int(history.now)), self.first_period)
        return logits[len(self.waiting) :]

    def _train(self, epochs: int, rate: float) -> None:
        if not self.examples:
            return
        rows = np.concatenate([examples.rows for examples in self.examples])
        features = np.concatenate([examples.features for examples in self.examples])
        periods = np.concatenate([np.full(len(examples.rows), examples.period) for examples in self.examples])
        cells = periods << 32 | self.events.campaigns(rows)
        offset = self.model.filter_logit(features)
        label = self.events.label[rows]
        weight = self.events.weights(rows)
        self.model.network.fit(features, offset, label, weight, cells, epochs, rate, self.seed)

        # The network has left each period's click rate to its nuisance intercepts. It now takes the newest ones'.
        newest = np.flatnonzero(periods >= periods[-1] - LEVEL_PERIODS + 1)
        newest = newest[:: len(newest) // LEVEL_ROWS + 1]
        logits = self.model.logits_of(features[newest])
        self.model.network.shift([fit_shift(logit, label[newest], LEVEL_ERROR, weight[newest]) for logit in logits.T])
