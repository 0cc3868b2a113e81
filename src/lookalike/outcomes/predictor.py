"""Conversions and value per impression, from the click model's prediction and the outcome bundle."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import NormalDist

import numpy as np

from lookalike.core.arrays import Array, sigmoid, to_logit
from lookalike.core.batches import Rows
from lookalike.outcomes.bundle import OutcomeBundle, OutcomeCustomizations
from lookalike.outcomes.columns import columns_of
from lookalike.outcomes.values import ValueModel
from lookalike.scoring.predictor import Predictor
from lookalike.uncertainty.intervals import COLUMNS, Prediction

VALUE_COLUMNS = {"conversion_rate": "expected_value", "conversion_low": "value_low", "conversion_high": "value_high"}
"""Each column of conversions times their mean value. The two ends only rank users: they take that mean for certain."""
INTERVAL = ("ctr", "ctr_low", "ctr_high")
UNLEARNED_VARIANCE = 0.5
"""How much the logit of a conversion is taken to vary between rows, while there are too few conversions to tell."""


@dataclass(frozen=True)
class OutcomePredictor:
    """Predicts all that `clicks` does, and what comes of an impression beyond the click."""

    clicks: Predictor
    bundle: OutcomeBundle
    customizations: OutcomeCustomizations = field(default_factory=OutcomeCustomizations)

    @staticmethod
    def load(clicks: Predictor, model: Path, customized: Path) -> OutcomePredictor | None:
        """Reads the two folders of a release. Returns None if its log has clicks alone."""
        bundle = OutcomeBundle.load(model, clicks.bundle.model)
        return OutcomePredictor(clicks, bundle, OutcomeCustomizations.load(customized)) if bundle else None

    @property
    def values(self) -> ValueModel | None:
        return self.customizations.values or self.bundle.values

    @cached_property
    def conversions(self) -> Predictor | None:
        """Predicts a conversion in the sample, and calls that `ctr`."""
        if self.bundle.conversions is None:
            return None
        # The heads have no dropout to sample from.
        settings = replace(self.clicks.settings, method="evidence")
        return Predictor(self.bundle.conversions, self.clicks.schema, self.customizations.conversions, settings)

    def inputs(self, columns: Sequence[str]) -> tuple[list[str], list[str]]:
        """Returns the columns that `combine` needs from the clicks' predictor, and from the conversions'."""
        has_interval = any(name.endswith(("_low", "_high")) and name not in COLUMNS for name in columns)
        shared = INTERVAL if has_interval else ("ctr",)
        return [name for name in COLUMNS if name in (*columns, *shared)], list(shared)

    def predict_conversions(self, rows: Rows, index: Array, columns: Sequence[str]) -> Prediction:
        """Returns the conversions' prediction on the sample's scale."""
        if self.conversions:
            return self.conversions.predict(rows, index, columns)
        return self.unlearned(len(index), columns)

    def unlearned(self, rows: int, columns: Sequence[str]) -> Prediction:
        """Returns what stands for the conversions' prediction, for all rows alike, if there is no predictor."""
        spread = np.sqrt(UNLEARNED_VARIANCE + 1 / (self.bundle.learned + 0.5))
        reach = NormalDist().inv_cdf(0.5 + self.clicks.settings.level / 2) * spread
        shifts = dict(zip(INTERVAL, (0, -reach, reach), strict=True))
        return {name: sigmoid(np.full(rows, np.log(self.bundle.sampling.odds) + shifts[name])) for name in columns}

    def combine(self, clicks: Prediction, conversions: Prediction, mean_value: Array | None) -> Prediction:
        """Returns the clicks' columns, and those that follow from them and from the conversions' on the same rows."""

        def log_rate(click_end: str, conversion_end: str) -> Array:
            rate = self.bundle.sampling.conversion_rate(clicks[click_end], to_logit(conversions[conversion_end]))
            return np.asarray(np.log(rate))

        middle = log_rate("ctr", "ctr")
        rate = np.exp(middle)
        found = clicks | {"conversion_rate": rate}
        if "ctr_low" in conversions:
            # The two models' errors are taken to be independent, so on a log scale their squared reaches add up.
            lows = np.array([log_rate("ctr_low", "ctr"), log_rate("ctr", "ctr_low")]) - middle
            highs = np.array([log_rate("ctr_high", "ctr"), log_rate("ctr", "ctr_high")]) - middle
            centre = middle + (lows + highs).sum(0) / 2
            reach = np.hypot(*(highs - lows)) / 2
            found["conversion_low"] = np.minimum(np.exp(centre - reach), rate)
            found["conversion_high"] = np.clip(np.exp(centre + reach), rate, 1)
        if mean_value is not None:
            found |= {product: found[name] * mean_value for name, product in VALUE_COLUMNS.items() if name in found}
        return found

    def predict(self, rows: Rows, index: Array, columns: Sequence[str] | None = None) -> Prediction:
        """Returns the `columns`, or else all, for the rows in `index`."""
        columns = columns or columns_of(self.clicks.schema)
        if set(columns) <= set(COLUMNS):
            return self.clicks.predict(rows, index, columns)
        of_clicks, of_conversions = self.inputs(columns)
        clicks = self.clicks.predict(rows, index, of_clicks)
        conversions = self.predict_conversions(rows, index, of_conversions)
        values = self.values if "expected_value" in columns else None
        found = self.combine(clicks, conversions, self.bundle.mean_values(rows, index, values) if values else None)
        return {name: found[name] for name in columns}
