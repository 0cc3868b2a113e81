"""A released model at work: predictions for raw rows, and audiences."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from lookalike.audiences.ranking import RANKED_BY, Audience, Ranker, Request
from lookalike.audiences.reasons import reasons
from lookalike.audiences.records import Correction
from lookalike.audiences.targets import Targets
from lookalike.config.audiences import AudienceSettings, Objective, Rank, exclusion_file
from lookalike.config.scoring import UncertaintySettings
from lookalike.core.arrays import Array
from lookalike.core.batches import MISSING, Rows
from lookalike.core.errors import InputError, suggest
from lookalike.core.files import read_versioned
from lookalike.customization.customize import Customizations
from lookalike.data.parsing.id_lists import read_ids
from lookalike.data.parsing.source import Source, frame_source
from lookalike.outcomes.columns import columns_of
from lookalike.outcomes.predictor import OutcomePredictor
from lookalike.scoring.bundle import ModelBundle
from lookalike.scoring.predictor import Predictor
from lookalike.store.catalog import Catalog
from lookalike.store.forgotten import Forgotten
from lookalike.uncertainty.intervals import Prediction


@dataclass(frozen=True)
class LiveModel:
    """The catalog has been cleared of the `forgotten` users. `seed` breaks ties and draws random slices.

    `root` is the workspace's folder, and `released` has the file of each campaign's released audience.
    """

    catalog: Catalog
    predictor: Predictor
    targets: Targets | None
    settings: AudienceSettings = field(default_factory=AudienceSettings)
    seed: int = 0
    forgotten: Forgotten = field(default_factory=Forgotten)
    correction: Correction | None = None
    root: Path = Path()
    released: Mapping[str, Path] = field(default_factory=dict)
    outcomes: OutcomePredictor | None = None

    @staticmethod
    def load(model: Path, customized: Path, forgotten: Forgotten | None = None) -> LiveModel:
        """Loads the two folders of a release."""
        catalog = Catalog.load(customized / "catalog")
        about = read_versioned(customized / "about.json")
        forgotten = forgotten or Forgotten()
        catalog = catalog.without(forgotten)
        predictor = Predictor(
            ModelBundle.load(model),
            catalog.schema,
            Customizations.load(customized),
            UncertaintySettings.from_json(about["uncertainty"]),
            catalog.data.negative_rate,
        )
        targets = Targets.load(path) if (path := customized / "targets.safetensors").exists() else None
        settings = AudienceSettings.from_json(about["audiences"])
        outcomes = OutcomePredictor.load(predictor, model, customized)
        return LiveModel(catalog, predictor, targets, settings, int(about["model"], 16), forgotten, outcomes=outcomes)

    @cached_property
    def pool(self) -> Array:
        """The codes of the users whom an audience may hold."""
        members = self.catalog.members("user")
        return np.union1d(members, self.unlisted) if self.settings.include_unlisted else members

    @cached_property
    def unlisted(self) -> Array:
        """The codes of the users whom the log has served, and the user table lacks."""
        known = self.catalog.dictionary(self.catalog.schema.user).used_codes()
        if self.targets is None or self.targets.recent is None:
            return known[:0]
        return np.setdiff1d(known[self.targets.recent.has_reached(known)], self.catalog.members("user"))

    def columns_for(self, frame: pd.DataFrame, columns: Sequence[str] | None = None) -> Prediction:
        """Returns these prediction columns, or else all, for the frame's rows."""
        ((_, rows),) = self.catalog.read(frame_source(frame, self.catalog.columns))
        return self._predicted(rows, columns)

    def _predicted(self, rows: Rows, columns: Sequence[str] | None = None) -> Prediction:
        columns = columns or columns_of(self.catalog.schema)
        return (self.outcomes or self.predictor).predict(rows, np.arange(len(rows)), columns)

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Returns the frame's rows, which are shaped like the events, with the prediction columns added."""
        prediction = self.columns_for(frame)
        return frame.set_axis(_set_aside(list(frame.columns), prediction), axis=1).assign(**prediction)

    def predict_source(self, source: Source) -> Iterator[pa.Table]:
        """Does the same for a file, chunk by chunk."""
        for raw, rows in self.catalog.read(source):
            prediction = self._predicted(rows)
            yield pa.table([*raw, *prediction.values()], [*_set_aside(source.columns, prediction), *prediction])

    def audience(
        self,
        campaign: object,
        top: str | int | None = None,
        rank: Rank | None = None,
        exclude: Iterable[object] = (),
        explain: bool = False,
        objective: Objective | None = None,
    ) -> pd.DataFrame:
        """Returns a campaign's best users. `top` is a share, such as "5%", or a number; `exclude` lists user ids.

        The frame's `attrs` hold the audience's forecast. `explain` adds each user's main reasons. `objective` is
        "click", "conversion" or "value".
        """
        (audience,) = self.audiences([self.campaign_code(campaign)], top, rank, exclude, objective)
        frame: pd.DataFrame = self.table(audience, explain).to_pandas()
        frame.attrs.update(audience.figures)
        return frame

    def audiences(
        self,
        campaigns: list[int],
        top: str | int | None = None,
        rank: Rank | None = None,
        exclude: Iterable[object] = (),
        objective: Objective | None = None,
    ) -> Iterator[Audience]:
        """Yields an audience for each campaign code. What is not given follows the release's settings.

        Under `max_per_user`, the released audiences of other campaigns count towards each user's cap.
        """
        if rank is not None and rank not in RANKED_BY:
            raise InputError(f"There is no ranking {rank!r}. {suggest(rank, RANKED_BY)}")
        ranker = replace(self._ranker, objective=self.objective(objective))
        names = self.catalog.campaign_names(campaigns)
        left_out = np.r_[self._codes([exclude] if isinstance(exclude, str) else exclude), self._at_cap(names)]
        settings = [self.settings.of_campaign(name) for name in names]
        listed = {path: self._listed(path) for path in {path for own in settings for path in own.exclude}}
        requests = [
            Request(
                code,
                (own if top is None else replace(own, top=str(top), budget=None)).size(len(self.pool)),
                np.concatenate([left_out, self.barred(code, objective), *(listed[path] for path in own.exclude)]),
            )
            for code, own in zip(campaigns, settings, strict=True)
        ]
        return ranker.audiences(requests, self.pool, rank or self.settings.rank, self.settings.max_per_user)

    def objective(self, asked: Objective | None = None) -> Objective:
        """Returns the objective that is asked for, or else the release's."""
        return self.settings.objective_for(self.catalog.schema.outcomes, asked)

    def barred(self, campaign: int, objective: Objective | None = None) -> Array:
        """Returns the users who have done already what the campaign's audience is for, if it leaves those out."""
        nobody = np.zeros(0, np.int64)
        if self.objective(objective) == "click":
            return self._targets().clickers_of(campaign) if self.settings.exclude_clickers else nobody
        return self._targets().converters_of(campaign) if self.settings.exclude_converters else nobody

    def table(self, audience: Audience, explain: bool = False) -> pa.Table:
        """Returns the audience as its file has it."""
        users = self.catalog.dictionary(self.catalog.schema.user).decode(audience.users)
        columns = {"user_id": users, "rank": np.arange(1, len(users) + 1), **audience.prediction}
        if audience.random is not None:
            columns["random"] = audience.random.astype(np.int8)
        if explain:
            found = reasons(
                replace(self._ranker, objective=audience.objective),
                self.catalog,
                audience.campaign,
                audience.users,
                self.pool,
            )
            columns |= {name: pa.array(texts, pa.string()) for name, texts in found.items()}
        return pa.table(columns)

    @property
    def _ranker(self) -> Ranker:
        return Ranker(
            self.predictor,
            self.catalog.schema,
            self.catalog.tables,
            self._targets(),
            self.settings.random_share,
            self.seed,
            self.correction,
            self.outcomes,
        )

    def _codes(self, ids: Iterable[object]) -> Array:
        return self.catalog.dictionary(self.catalog.schema.user).codes_of(ids)

    def _listed(self, path: str) -> Array:
        """Returns the users in a file that `audiences.exclude` names, as it is now."""
        data = self.catalog.data
        return self._codes(read_ids(exclusion_file(self.root, path), data.user_id, data.encoding))

    @cached_property
    def _released_users(self) -> dict[str, Array]:
        return {name: self._codes(read_ids(path, None)) for name, path in self.released.items()}

    def _at_cap(self, campaigns: list[str]) -> Array:
        """Returns the users who are in as many released audiences of other campaigns as they may be."""
        nobody = np.zeros(0, np.int64)
        if self.settings.max_per_user is None:
            return nobody
        others = [users for name, users in self._released_users.items() if name not in campaigns]
        return np.flatnonzero(np.bincount(np.concatenate([nobody, *others])) >= self.settings.max_per_user)

    def campaign_code(self, campaign: object) -> int:
        targets = self._targets()
        code = int(self.catalog.dictionary(self.catalog.schema.campaign).codes_of([campaign])[0])
        if code <= MISSING or not len(targets.rows_of(code)):
            names = self.catalog.campaign_names(np.unique(targets.campaign)[:10_000])
            raise InputError(f"There is no campaign {str(campaign)!r}. {suggest(str(campaign), names)}")
        return code

    def _targets(self) -> Targets:
        if self.targets is None:
            raise InputError("Audiences need data.user_id, and data.campaign or data.ad_id. This log lacks one.")
        return self.targets


def _set_aside(columns: list[str], outputs: Iterable[str]) -> list[str]:
    """An input column that has an output's name keeps its cells under another."""
    taken = {*columns, *outputs}
    renamed = []
    for name in columns:
        if name in outputs:
            while name in taken:
                name = f"input_{name}"
        renamed.append(name)
    return renamed
