"""What a training leaves besides its model."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class LearningPoint:
    """One point of the learning curve."""

    epoch: float
    train_logloss: float
    validation_logloss: float | None
    validation_auc: float | None


@dataclass
class TrainingRecord:
    """How a training went, and how far it has come.

    `stale` counts the validations since the loss last fell by `MIN_GAIN`, to `loss_to_beat`. `averages` counts the
    weights that have been averaged. `blended_losses` has an entry for each validation, if there is a `Partner`.
    """

    checks: list[LearningPoint] = field(default_factory=list)
    best_epoch: float = 0.0
    best_loss: float | None = None
    best_offset: float = 0.0
    rows: int = 0
    seconds: float = 0.0
    stale: int = 0
    loss_to_beat: float | None = None
    averages: int = 0
    resumed_at: float | None = None
    blended_losses: list[float] = field(default_factory=list)

    @property
    def rows_per_second(self) -> float:
        return self.rows / self.seconds
