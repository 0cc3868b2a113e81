"""CTRClassifier: the pipeline's reading, encoding, training and scoring as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from lookalike.config.data import DataSettings
from lookalike.config.history import HistorySettings
from lookalike.config.prior import PriorSettings
from lookalike.config.schema import schema_of
from lookalike.config.scoring import CustomizeSettings, UncertaintySettings
from lookalike.config.settings import Settings
from lookalike.core.arrays import Array
from lookalike.core.batches import Part
from lookalike.core.errors import InputError
from lookalike.core.files import atomic, read_versioned, remove, write_versioned
from lookalike.customization.campaign_data import CampaignData
from lookalike.customization.customize import Customizations, customize
from lookalike.data.inference.fields import infer_frame
from lookalike.data.parsing.source import ArraySource, frame_source
from lookalike.data.tables import clean_table, plan_layouts
from lookalike.live import LiveModel
from lookalike.scoring.bundle import ModelBundle, build_bundle, update
from lookalike.scoring.groundwork import train_from_nothing
from lookalike.scoring.predictor import Predictor
from lookalike.store import partitions
from lookalike.store.catalog import Catalog
from lookalike.store.encoding import encode_log, encode_more

LABEL = "(label)"
WEIGHT = "(sample_weight)"
"""The names under which `y` and `sample_weight` join the columns of `X`."""
MIN_ROWS = 10
RESERVE = 0.03
"""The newest share of the rows, which stops the prior's catching up, as promote.reserve does."""
DEFAULT = PriorSettings()
OF_THE_PRIOR = (
    "model",
    "embedding_dim",
    "dropout",
    "epochs",
    "batch_size",
    "learning_rate",
    "embedding_rate",
    "l2",
    "device",
)


class CTRClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A click model on a data frame of raw strings, numbers and lists.

    The parameters up to `device` are the `prior` settings of those names. `user_id`, `ad_id`, `campaign` and `time`
    name columns; those with their usual names are found. `fields` overrides a column's inferred kind with "category",
    "number", "list(|)" or "ignore". `history` blends in the model of what users and ads have done lately.
    `validation_fraction` of the rows, the newest if there is a time, stop the training and calibrate it, and are then
    learned too. `level` is that of the intervals.
    """

    def __init__(
        self,
        model: str = DEFAULT.model,
        *,
        embedding_dim: int = DEFAULT.embedding_dim,
        hidden: Sequence[int] | None = None,
        dropout: float = DEFAULT.dropout,
        epochs: int = DEFAULT.epochs,
        batch_size: int | None = None,
        learning_rate: float = DEFAULT.learning_rate,
        embedding_rate: float | None = DEFAULT.embedding_rate,
        l2: float = DEFAULT.l2,
        device: str = DEFAULT.device,
        user_id: str | None = None,
        ad_id: str | None = None,
        campaign: str | None = None,
        time: str | None = None,
        fields: Mapping[str, str] | None = None,
        history: bool = True,
        validation_fraction: float = 0.15,
        level: float = 0.9,
        random_state: int | None = 0,
    ) -> None:
        self.model = model
        self.embedding_dim = embedding_dim
        self.hidden = hidden
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.embedding_rate = embedding_rate
        self.l2 = l2
        self.device = device
        self.user_id = user_id
        self.ad_id = ad_id
        self.campaign = campaign
        self.time = time
        self.fields = fields
        self.history = history
        self.validation_fraction = validation_fraction
        self.level = level
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags

    def _prior_settings(self) -> PriorSettings:
        # A search's grid may hold NumPy's numbers, which JSON cannot store.
        given = {name: np.asarray(getattr(self, name)).tolist() for name in (*OF_THE_PRIOR, "hidden")}
        return PriorSettings.from_json(given | {"seed": int(self.random_state or 0)})

    def _frame(self, X: Any) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            return X
        frame = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X)
        names = getattr(self, "feature_names_in_", ())
        return frame.set_axis(names, axis=1) if len(names) == frame.shape[1] else frame

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> ArraySource:
        source = frame_source(self._frame(X))
        label = np.asarray(y).ravel()
        if len(label) != len(X if isinstance(X, pd.DataFrame) else self._frame(X)):
            raise InputError(f"X and y differ in length; y has {len(label):,} rows.")
        if not np.isin(label, self.classes_).all():
            raise InputError(f"y has values besides {self.classes_.tolist()}.")
        clicked = pa.array((label == self.classes_[1]).astype(np.int8))
        added = {LABEL: clicked}
        if sample_weight is not None:
            if np.shape(sample_weight) != label.shape:
                raise InputError(f"sample_weight needs one number for each of the {len(label):,} rows.")
            added[WEIGHT] = pa.array(np.asarray(sample_weight))
        return ArraySource(source.name, [*source.columns, *added], [*source.cells, *added.values()])

    def _data_settings(self, source: ArraySource) -> DataSettings:
        ids = DataSettings(user_id=self.user_id, ad_id=self.ad_id, campaign=self.campaign, time=self.time)
        data = replace(ids, label=LABEL, weight=WEIGHT if WEIGHT in source.columns else None)
        return infer_frame(source, data, self.fields or {})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns from the rows `X` and their two classes `y`, and forgets any earlier fit.

        Only the ratios of the `sample_weight`s matter.
        """
        label = np.asarray(y).ravel()
        if pd.isna(label).any():
            raise InputError("y has missing values.")
        return self._fit(X, y, sample_weight, np.unique(label))

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Array) -> Self:
        self.__dict__.pop("feature_names_in_", None)
        frame = self._frame(X)
        prior = self._prior_settings()
        if len(classes) != 2:
            raise InputError(f"Only binary classification is supported, and y has {len(classes)} classes.")
        if len(frame) < MIN_ROWS or not 0 < self.validation_fraction < 1:
            raise InputError(f"Fitting takes at least {MIN_ROWS} rows, and a validation_fraction between 0 and 1.")
        self.classes_ = classes
        self.n_features_in_ = frame.shape[1]
        self.feature_names_in_ = np.array([str(name) for name in frame.columns], object)
        source = self._labelled(frame, y, sample_weight)
        data = self._data_settings(source)
        table = clean_table([source], plan_layouts(schema_of(data), {"events": [source]})["events"], data)
        rows = np.count_nonzero(partitions.weights_of(table))
        if rows < MIN_ROWS:
            raise InputError(f"Fitting takes at least {MIN_ROWS} rows whose weight is above 0.")
        trained = int(np.clip(rows * (1 - self.validation_fraction), 1, rows - 1))
        parts = np.where(np.arange(rows) < trained, Part.OFFLINE, Part.VALIDATION)
        log = encode_log({"events": table}, Settings(data=data), parts=parts)

        seen = log.rows(Part.OFFLINE)
        held_out = log.rows(Part.VALIDATION)
        history = HistorySettings(enabled=bool(self.history))
        model, self.history_, groundwork = train_from_nothing(log.events, seen, held_out, True, prior, history)
        bundle = build_bundle(
            model, log.events, seen, held_out, RESERVE, by_time=True, history=history, groundwork=groundwork
        )
        campaign_data = CampaignData.of(log.events, np.arange(rows), bundle.reserved)
        return self._use(log.catalog, bundle, customize(bundle, campaign_data, CustomizeSettings()))

    def _use(self, catalog: Catalog, bundle: ModelBundle, customizations: Customizations) -> Self:
        predictor = Predictor(bundle, catalog.schema, customizations, UncertaintySettings(level=self.level))
        self.live_ = LiveModel(catalog, predictor, None)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """The first call fits. Each later one makes one pass over its rows, and learns the values new in them."""
        if not hasattr(self, "live_"):
            label = np.asarray(y).ravel()
            return self._fit(
                X,
                y,
                sample_weight,
                np.unique(classes if classes is not None else [0, 1] if len(set(label)) < 2 else label),
            )
        known = self.live_.catalog
        predictor = self.live_.predictor
        data = replace(known.data, weight=None if sample_weight is None else WEIGHT)
        table = clean_table([self._labelled(X, y, sample_weight)], known.table_layout("events"), data)
        if not partitions.weights_of(table).any():
            return self
        catalog, events, _ = encode_more(known, {"events": table})
        # The campaigns' corrections were for the weights before this pass.
        return self._use(catalog, update(predictor.bundle, events), Customizations())

    def predict_uncertainty(self, X: Any) -> pd.DataFrame:
        """Returns the columns ctr, ctr_low, ctr_high, epistemic, aleatoric and entropy, with X's index."""
        check_is_fitted(self, "live_")
        frame = self._frame(X)
        return pd.DataFrame(self.live_.columns_for(frame), index=frame.index)

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self, "live_")
        ctr = self.live_.columns_for(self._frame(X), ["ctr"])["ctr"]
        return np.column_stack([1 - ctr, ctr])

    def predict(self, X: Any) -> Array:
        likelier = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[likelier])

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a folder, with nothing pickled. It replaces only an empty folder, or another saved one."""
        check_is_fitted(self, "live_")
        folder = Path(path)
        predictor = self.live_.predictor
        if folder.is_file() or (any(folder.glob("*")) and not (folder / "classifier.json").exists()):
            raise InputError(f"{folder} exists, and is not a saved classifier.")
        parameters = {
            name: value if name == "fields" else np.asarray(value).tolist() for name, value in self.get_params().items()
        }
        about = {"parameters": parameters, "classes": self.classes_.tolist(), "columns": list(self.feature_names_in_)}
        with atomic(folder) as scratch:
            predictor.bundle.save(scratch)
            predictor.customizations.save(scratch)
            self.live_.catalog.save(scratch / "catalog")
            write_versioned(scratch / "classifier.json", about)
            remove(folder)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Returns the classifier that `save` wrote."""
        folder = Path(path)
        if not (folder / "classifier.json").exists():
            raise InputError(f"{folder} is not a saved classifier.")
        about = read_versioned(folder / "classifier.json")
        loaded = cls(**about["parameters"])
        loaded.classes_ = np.array(about["classes"])
        loaded.feature_names_in_ = np.array(about["columns"], object)
        loaded.n_features_in_ = len(about["columns"])
        return loaded._use(Catalog.load(folder / "catalog"), ModelBundle.load(folder), Customizations.load(folder))
