"""The outcome bundle: what it takes, besides the click model's bundle, to predict conversions and their value."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from lookalike.config.history import HistorySettings
from lookalike.config.scoring import CustomizeSettings
from lookalike.core.arrays import NO_ROWS, Array, chunks, to_logit
from lookalike.core.batches import Events, Rows
from lookalike.core.days import SECONDS_PER_DAY, SECONDS_PER_HOUR
from lookalike.core.files import hash_value, read_versioned, write_versioned
from lookalike.customization.campaign_data import CampaignData
from lookalike.customization.customize import Customizations, customize
from lookalike.models.model import SCORING_ROWS, Model
from lookalike.outcomes.sampling import Sampling
from lookalike.outcomes.values import ValueModel, fit_values, valued_rows
from lookalike.scoring.bundle import HeldOutRows, ModelBundle, assemble_bundle
from lookalike.uncertainty.calibration import offset_for

FOLDER = "outcomes"
"""Inside a model's folder, and inside that of its customizations."""
ABOUT_FILE = "outcomes.json"
VALUES_FILE = "values.safetensors"
# The heads, in the order of a schema's outcomes.
CONVERSION_HEAD = 0
VALUE_HEAD = 1
MIN_CONVERSIONS = 100
"""With fewer training conversions, every click is taken to convert at the same rate."""
CENTRING_ROWS = 20_000
"""The newest sampled rows, on which the head's level is set."""


@dataclass(frozen=True)
class OutcomeBundle:
    """`conversions` predicts on the scale of the sample that `sampling` draws, and is None if they were too few.

    `model` is the click bundle's, whose heads this one uses. `learned` counts the conversions in its training rows.
    """

    model: Model
    sampling: Sampling
    learned: int
    conversions: ModelBundle | None
    values: ValueModel | None

    def remarks(self, events: Events) -> list[str]:
        """Returns what a run says about the events' conversions, and whether this model leans on the clicks."""
        outcomes = events.outcomes
        remarks = [str(outcomes.counts)] if outcomes and outcomes.counts else []
        if outcomes and max(outcomes.since - events.time[0], events.time[-1] - outcomes.now) > SECONDS_PER_DAY:
            first, last = (np.datetime64(int(time), "s").astype("M8[D]") for time in (outcomes.since, outcomes.now))
            remarks.append(f"The conversions span only {first} to {last}. Events outside those days count as unknown.")
        if self.conversions is None:
            remarks.append(
                f"The training rows have {self.learned:,} conversions, and it takes {MIN_CONVERSIONS} to learn who"
                " converts. Until then all clicks are taken to convert alike, so conversions follow the click model."
            )
        elif outcomes and outcomes.counts and outcomes.counts.after_click:
            delays = outcomes.delays(events.time, events.label, after_click=True)
            half, most = (delays.quantile(share) / SECONDS_PER_HOUR for share in (0.5, 0.9))
            remarks.append(f"After a click, half of them come within {half:,.1f} hours, and 90% within {most:,.1f}.")
        return remarks

    def logits(self, rows: Rows, index: Array) -> Array:
        """Returns the logits of a conversion in the sample, without customization and without the reserved rows."""
        if self.conversions is None:
            return np.full(len(index), np.log(self.sampling.odds))
        return self.conversions.logits(rows, index)

    def mean_values(self, rows: Rows, index: Array, values: ValueModel) -> Array:
        """Returns the mean value of a conversion for each row, by this model's value head and `values`."""
        head = self.model.head(VALUE_HEAD).logits(rows, index) if values.head_slope else 0.0
        terms = [values.log_terms(rows.batch(part)) for part in chunks(index, SCORING_ROWS)]
        return values.mean(np.concatenate([np.zeros(0), *terms]), head)

    def save(self, folder: Path) -> None:
        folder = folder / FOLDER
        offset = self.conversions.model.offset if self.conversions else None
        write_versioned(folder / ABOUT_FILE, {**asdict(self.sampling), "learned": self.learned, "offset": offset})
        if self.conversions:
            self.conversions.save(folder, with_model=False)
        if self.values:
            self.values.save(folder / VALUES_FILE)

    @staticmethod
    def load(folder: Path, model: Model) -> OutcomeBundle | None:
        """Returns None for the folder of a model of clicks alone."""
        folder = folder / FOLDER
        if not folder.exists():
            return None
        about = read_versioned(folder / ABOUT_FILE)
        conversions = None
        if about["offset"] is not None:
            conversions = ModelBundle.load(folder, model=model.head(CONVERSION_HEAD, about["offset"]))
        sampling = Sampling(tuple(about["kept"]), about["odds"])
        return OutcomeBundle(model, sampling, about["learned"], conversions, _load_values(folder))


def _load_values(folder: Path) -> ValueModel | None:
    return ValueModel.load(folder / VALUES_FILE) if (folder / VALUES_FILE).exists() else None


def _conversion_head(model: Model, sample: Events, rows: Array) -> Model:
    """Returns the head at the level of the sampled `rows`."""
    rows = rows[-CENTRING_ROWS:]
    rate = sample.smoothed_rate(rows)
    usual = float(to_logit(rate))
    logits = model.head(CONVERSION_HEAD, usual).logits(sample, rows)
    return model.head(CONVERSION_HEAD, usual + offset_for(logits, rate, sample.weights(rows)))


def build_outcomes(
    prior: Model,
    clicks: ModelBundle,
    events: Events,
    seen: Array,
    held_out: Array,
    by_time: bool,
    history: HistorySettings,
    coming: Array = NO_ROWS,
) -> OutcomeBundle | None:
    """Returns the outcomes' counterpart of `clicks`, which `build_bundle` made from the same arguments.

    The conversions' history is built anew each time, since a conversion changes a row days after that was learned.
    """
    if events.outcomes is None:
        return None
    new = np.setdiff1d(held_out, clicks.reserved, assume_unique=True)
    stopping = np.setdiff1d(clicks.reserved, clicks.judging, assume_unique=True)
    known = np.r_[seen, new, stopping]
    sampling = Sampling.fit(events, known)
    learned = int(events.outcomes.converted(seen).sum())

    conversions = None
    if learned >= MIN_CONVERSIONS:
        sample, is_drawn = sampling.draw(events)

        def drawn(rows: Array) -> Array:
            """Rows that are minutes old may all be thinned away, and each role needs one."""
            return rows[is_drawn[rows]] if is_drawn[rows].any() else rows[:1]

        rows = HeldOutRows(drawn(new if len(new) else stopping), drawn(new), drawn(stopping), drawn(clicks.judging))
        head = _conversion_head(prior, sample, drawn(seen))
        caught_up = _conversion_head(clicks.model, sample, drawn(known))
        conversions = assemble_bundle(head, sample, drawn(seen), rows, by_time, history, None, coming, caught_up)

    values = None
    if "value" in events.schema.outcomes:
        valued = valued_rows(events, known)
        values = fit_values(events, valued, prior.head(VALUE_HEAD).logits(events, valued), ~np.isin(valued, seen))
    return OutcomeBundle(clicks.model, sampling, learned, conversions, values)


@dataclass(frozen=True)
class OutcomeCustomizations:
    """Each campaign's corrections of the conversion logit, and the values as all known conversions show them."""

    conversions: Customizations = field(default_factory=Customizations)
    values: ValueModel | None = None

    def key(self, campaign: int) -> str:
        """Returns a hash of all here that a campaign's predictions depend on."""
        fit = self.conversions.fits.get(campaign)
        return hash_value(fit and fit.key, self.values and self.values.level)

    def save(self, folder: Path) -> None:
        self.conversions.save(folder / FOLDER)
        if self.values:
            self.values.save(folder / FOLDER / VALUES_FILE)

    @staticmethod
    def load(folder: Path) -> OutcomeCustomizations:
        return OutcomeCustomizations(Customizations.load(folder / FOLDER), _load_values(folder / FOLDER))


def customize_outcomes(bundle: OutcomeBundle, data: CampaignData, settings: CustomizeSettings) -> OutcomeCustomizations:
    """Adapts the outcomes to each campaign. Conversions that came late count too, whichever row they belong to."""
    events = data.events
    if settings.method == "none" or events.outcomes is None:
        return OutcomeCustomizations(values=bundle.values)
    conversions = Customizations()
    if bundle.conversions:
        sample, is_drawn = bundle.sampling.draw(events)
        drawn = CampaignData(sample, data.seen[is_drawn[data.seen]], data.unseen[is_drawn[data.unseen]], data.span)
        # A campaign has too few conversions to fine-tune a network on.
        conversions = customize(bundle.conversions, drawn, replace(settings, method="filter"))
    values = None
    if bundle.values:
        valued = valued_rows(events, np.r_[data.seen, data.unseen])
        head = bundle.model.head(VALUE_HEAD).logits(events, valued)
        values = fit_values(events, valued, head, bundle.values.head_weight)
    return OutcomeCustomizations(conversions, values)
