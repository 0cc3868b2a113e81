"""The backtest: what a release made just before the test rows would have scored on them."""

from dataclasses import dataclass, replace

import numpy as np

from lookalike.config.history import HistorySettings
from lookalike.config.prior import PriorSettings
from lookalike.config.scoring import CustomizeSettings
from lookalike.config.settings import Settings
from lookalike.core import metrics
from lookalike.core.arrays import Array, groups, sigmoid
from lookalike.core.batches import MISSING, Part
from lookalike.customization.campaign_data import CampaignData
from lookalike.customization.customize import Customizations, customize
from lookalike.evaluation.records import CampaignResult, Series
from lookalike.models.model import Model
from lookalike.scoring.bundle import ModelBundle, Parent, build_bundle
from lookalike.scoring.groundwork import Groundwork
from lookalike.scoring.predictor import Predictor
from lookalike.store.log import Log
from lookalike.training.prior import further_training, train_prior

NO_HISTORY = HistorySettings(enabled=False)
BASELINE_ROWS = 2_000_000
"""The newest rows that logistic regression on the fields trains on."""
LIFT_SHARES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0])


@dataclass(frozen=True)
class Backtest:
    """`ctr` holds the "prior" and "customized" predictions for the log's `rows`, on the log's own scale.

    With a history, both are blended with it.
    """

    log: Log
    predictor: Predictor
    rows: Array
    ctr: dict[str, Array]

    @staticmethod
    def of(bundle: ModelBundle, log: Log, settings: Settings) -> Backtest:
        """Customizes the bundle, and predicts the log's test rows."""
        test = log.rows(Part.TEST)
        prior = Predictor(bundle, log.events.schema, settings=settings.uncertainty)
        adapted = replace(prior, customizations=customize_for_test(bundle, log, settings.customize))
        predictors = {"prior": prior, "customized": adapted}
        ctr = {name: each.predict(log.events, test, ["ctr"])["ctr"] for name, each in predictors.items()}
        return Backtest(log, adapted, test, ctr)

    @property
    def label(self) -> Array:
        return np.asarray(self.log.events.label[self.rows])

    @property
    def weight(self) -> Array:
        return self.log.events.weights(self.rows)

    @property
    def campaigns(self) -> Array:
        return self.log.events.campaigns(self.rows)

    def metrics(self, top_percent: float) -> dict[str, metrics.Metrics]:
        return {
            name: metrics.summarize(self.label, ctr, self.campaigns, top_percent, self.weight)
            for name, ctr in self.ctr.items()
        }

    def by_campaign(self, top_percent: float) -> list[CampaignResult]:
        prior, customized = (
            metrics.by_campaign(self.label, self.ctr[name], self.campaigns, top_percent, self.weight)
            for name in ("prior", "customized")
        )
        codes = [code for code in prior if code > MISSING]
        fits = self.predictor.customizations.fits
        return [
            CampaignResult(
                name,
                "prior" if code not in fits else "customized" if fits[code].kept else "dropped",
                prior[code],
                customized[code],
            )
            for code, name in zip(codes, self.log.catalog.campaign_names(codes), strict=True)
        ]

    def lift(self) -> Series:
        """Returns the clicks in each campaign's best-scored share of rows, over those in a random share."""
        points = {"share": LIFT_SHARES.tolist()}
        label = self.label
        weight = self.weight
        for name, ctr in self.ctr.items():
            caught = sum(
                metrics.clicks_in_top(label[rows], ctr[rows], LIFT_SHARES * weight[rows].sum(), weight[rows])
                for _, rows in groups(self.campaigns)
            )
            points[name] = (caught / (LIFT_SHARES * (weight @ label or 1))).tolist()
        return points

    def calibration(self) -> dict[str, Series]:
        """Returns predicted and observed click rates in ten bins."""
        bins = {name: metrics.reliability(self.label, ctr, self.weight) for name, ctr in self.ctr.items()}
        return {name: {"predicted": x.tolist(), "observed": y.tolist()} for name, (_, x, y) in bins.items()}


def bundle_for_test(
    prior: Model,
    log: Log,
    reserve: float,
    history: HistorySettings = NO_HISTORY,
    parent: Parent | None = None,
    groundwork: Groundwork | None = None,
) -> ModelBundle:
    """Returns the bundle made of all rows but the test rows."""
    seen = log.rows(Part.OFFLINE)
    held_out = log.rows(Part.ONLINE, Part.VALIDATION)
    test = log.rows(Part.TEST)
    if "inherited" in log.marks:
        # The reserve is a share of the whole log, which may be more than all of a night's rows.
        reserve = min(reserve, len(held_out) / 3 / (len(seen) + len(held_out))) if reserve < 1 else reserve
    return build_bundle(
        prior, log.events, seen, held_out, reserve, log.by_time, history=history, parent=parent, coming=test,
        groundwork=groundwork,
    )  # fmt: skip


def customize_for_test(bundle: ModelBundle, log: Log, settings: CustomizeSettings) -> Customizations:
    """Returns the customizations from all rows but the test rows."""
    known = log.rows(Part.OFFLINE, Part.ONLINE, Part.VALIDATION)
    return customize(bundle, CampaignData.of(log.events, known, bundle.reserved), settings)


def backtest(
    prior: Model, log: Log, settings: Settings, parent: Parent | None = None, groundwork: Groundwork | None = None
) -> Backtest:
    """Returns the backtest of a prior that has trained on the log's offline rows."""
    bundle = bundle_for_test(prior, log, settings.promote.reserve, settings.history, parent, groundwork)
    return Backtest.of(bundle, log, settings)


def baseline(log: Log, top_percent: float, bundle: ModelBundle | None = None) -> metrics.Metrics:
    """Returns the test scores of logistic regression: on the bundle's history if it has one, and else on the fields."""
    events = log.events
    test = log.rows(Part.TEST)
    history = bundle.latest_history if bundle else None
    logit = history.logits(events, test)[:, 1] if history else _plain_regression(log).logits(events, test)
    return metrics.summarize(
        events.label[test], sigmoid(logit), events.campaigns(test), top_percent, events.weights(test)
    )


def _plain_regression(log: Log) -> Model:
    """It stops by the validation rows, and then learns them too."""
    validation = log.rows(Part.VALIDATION)
    seen = log.rows(Part.OFFLINE, Part.ONLINE)[-BASELINE_ROWS:]
    # At the usual rate, its one pass over the validation rows would leave them half learned.
    settings = PriorSettings(model="lr", embedding_rate=0.04)
    model, _ = train_prior(log.events, seen, validation, settings, description="Baseline")
    return further_training(model, log.events, seen, validation, validation[:0], replace(settings, epochs=1)).run()[0]
