"""All that the report shows. A summary here has the part of a stage's summary that the page needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from lookalike.audiences.records import AudienceEntry, Correction
from lookalike.core.metrics import Metrics
from lookalike.data.validation.checks import Check
from lookalike.evaluation.drift import Drift
from lookalike.evaluation.lift import Lifts
from lookalike.evaluation.promises import Promise
from lookalike.evaluation.records import BacktestDetails, UncertaintyChecks
from lookalike.studies.records import StudyTable
from lookalike.training.records import LearningPoint


@dataclass(frozen=True)
class DataSummary:
    log: str
    events: int
    users: int
    ads: int
    click_rate: float
    train_rows: int
    test_rows: int


@dataclass(frozen=True)
class PriorSummary:
    model: str
    device: str
    parameters: int
    best_epoch: float
    rows_per_second: int | None


@dataclass(frozen=True)
class GateSummary:
    verdict: str
    reason: str
    drift: Drift | None = None


class ScoredDay(Protocol):
    """A day of the running backtest: how the live model did on rows that nothing had learned yet."""

    @property
    def day(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def rows(self) -> float: ...
    @property
    def clicks(self) -> float: ...
    @property
    def expected_clicks(self) -> float: ...
    @property
    def logloss(self) -> float: ...
    @property
    def baseline_logloss(self) -> float: ...
    @property
    def auc(self) -> float | None: ...


@dataclass(frozen=True)
class SimulatedTruth:
    """By campaign: the simulator's true click rates of its audience, and whether it is steady, late or drifting."""

    rates: dict[str, dict[str, float]] = field(default_factory=dict)
    stories: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ReportFacts:
    # The live release.
    release: str
    model: str
    audiences: list[AudienceEntry]
    correction: Correction | None
    overlap: list[int]
    """The numbers of users who are in one audience, in two, and so on."""
    max_per_user: int | None
    rates: dict[str, float]
    """Means over the audiences, by the names of the columns in campaigns.csv."""
    truth: SimulatedTruth
    outcome_remarks: Sequence[str] = ()
    """What there is to say about its conversions: their attribution, their delays, and whether they are enough."""

    # Its model's training and backtest.
    dataset: str
    data: DataSummary
    checks: list[Check]
    prior: PriorSummary
    curve: list[LearningPoint]
    metrics: dict[str, Metrics]
    backtest: BacktestDetails
    uncertainty: UncertaintyChecks

    # The loop.
    gate: GateSummary
    newest_not_live: str | None
    """Why the newest model is not the live one, if it is not."""
    feedback_files: int
    quarantined: dict[str, str]
    held: dict[str, str]
    """The reason for each file that is set aside, and for each that waits."""
    notes: list[str]
    promises: list[Promise]
    has_random_slice: bool
    lifts: Lifts
    running_backtest: Sequence[ScoredDay]

    studies: dict[str, StudyTable]
