"""What the backtest finds, as its files hold it. The report reads these without loading a model."""

from dataclasses import dataclass
from typing import Literal

from lookalike.core.metrics import CampaignMetrics, Metrics
from lookalike.evaluation.jackknife import Finding

type Series = dict[str, list[float]]
"""The named columns of a plot."""


@dataclass(frozen=True)
class CampaignResult:
    """A campaign's test scores. Its `model` is "dropped" if the guard rejected its customization."""

    campaign: str
    model: Literal["prior", "customized", "dropped"]
    prior: CampaignMetrics
    customized: CampaignMetrics


@dataclass(frozen=True)
class MetricGap:
    """One metric of both models. `margin` is the half-width of the 95% interval of their difference."""

    metric: str
    ours: float
    incumbent: float
    margin: float
    verdict: Finding


@dataclass(frozen=True)
class IncumbentComparison:
    """`rows` are the test rows that have a score of the incumbent."""

    rows: int
    gaps: list[MetricGap]


@dataclass(frozen=True)
class OutcomeScores:
    """How the predictions fared on the test rows. What is expected leaves out the conversions that are still to come.

    `top_conversions` and `top_value` are the shares of all that fell into the best-scored tenth of the rows. The
    figures that end in `by_ctr` are those of ranking by the click probability.
    """

    conversions: int
    expected_conversions: float
    logloss: float
    auc: float | None
    auc_by_ctr: float | None
    top_conversions: float | None
    top_conversions_by_ctr: float | None
    value: float | None = None
    expected_value: float | None = None
    top_value: float | None = None
    top_value_by_ctr: float | None = None


@dataclass(frozen=True)
class BacktestDetails:
    """All of the backtest but its main metrics. `calibration` has a plot for "prior" and for "customized"."""

    top_percent: float
    campaigns: list[CampaignResult]
    baseline: Metrics
    lift: Series
    calibration: dict[str, Series]
    incumbent: IncumbentComparison | None
    outcomes: OutcomeScores | None


@dataclass(frozen=True)
class CountsCheck:
    """Of `groups` of rows with one id and campaign, the share `inside` had a number of clicks in their range."""

    groups: int
    inside: float


@dataclass(frozen=True)
class TruthCheck:
    """Intervals against true probabilities. Coverage is the share of those inside, and None for no rows.

    `interval_score` is the mean width, plus 2 / (1 - level) times the distance by which the truth lies outside.
    `error_of_wide_over_narrow` compares the errors of the quarters of rows with the widest and narrowest intervals.
    """

    coverage: float | None
    coverage_unseen: float | None
    coverage_new_campaigns: float | None
    interval_score: float
    error_of_wide_over_narrow: float
    true_mean: float


@dataclass(frozen=True)
class CampaignWidth:
    campaign: str
    clicks: int | None
    logit_width: float


@dataclass(frozen=True)
class MethodChecks:
    """The checks of one method. An AUROC says how well a figure tells unseen ids from well-known ones."""

    rows: int
    mean_ctr: float
    mean_width: float
    mean_logit_width: float
    unseen_auroc: float | None
    unseen_auroc_of_epistemic: float | None
    counts: CountsCheck | None
    truth: TruthCheck | None
    histograms: dict[str, Series]
    by_evidence: Series
    campaigns: list[CampaignWidth]
    reliability: Series


@dataclass(frozen=True)
class UncertaintyChecks:
    """`method` is the one in use, and `id` the column by which earlier rows are counted."""

    method: str
    level: float
    id: str
    well_known_rows: int
    methods: dict[str, MethodChecks]
