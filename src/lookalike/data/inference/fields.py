"""Works out which columns are fields, of which side and of which kind."""

import shlex
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lookalike.config.data import DataSettings
from lookalike.core.arrays import Array
from lookalike.core.errors import InputError, suggest
from lookalike.core.schema import SIDES, Side
from lookalike.data.column_threads import map_columns
from lookalike.data.inference import kinds, leaks
from lookalike.data.inference.labels import LabelledRows, labelled_rows
from lookalike.data.inference.names import is_index
from lookalike.data.inference.roles import Samples, find_ids, join_column, taken_columns, with_time
from lookalike.data.inference.sample import Sample
from lookalike.data.inference.times import UnclearTime
from lookalike.data.parsing.source import Source, normal

SIDE_OF_TABLE: dict[str, Side] = {"users": "user", "ads": "ad", "campaigns": "ad"}
UNNAMED = "an unnamed index"


@dataclass(frozen=True)
class Finding:
    """A column's side and kind or, where the side is None, the reason why it is left out.

    `spare` is the side and kind that a column which is left out would have, if the user asked for it.
    """

    table: str
    column: str
    side: Side | None
    detail: str
    spare: tuple[Side, str] | None = None

    @property
    def is_leak(self) -> bool:
        return self.detail in (leaks.GIVES_AWAY, leaks.LATER)

    @property
    def option(self) -> str | None:
        """The option of `init` that makes a field of a column which is left out."""
        if self.spare is None:
            return None
        side, kind = self.spare
        return "--set " + shlex.quote(f"data.{side}_fields.{self.column}={kind}")


def _finding(table: str, column: str, side: Side, guess: kinds.Guess) -> Finding:
    if guess.kind:
        return Finding(table, column, side, guess.kind)
    return Finding(table, column, None, guess.reason, (side, "text") if guess.reason == kinds.FREE_TEXT else None)


def infer_table(sample: Sample, user_id: str, data: DataSettings) -> list[Finding]:
    """Returns the findings for a user table that comes without events."""
    findings = []
    for column in sample.columns:
        if is_index(column):
            findings.append(Finding("users", column, None, UNNAMED))
        elif normal(column) != normal(user_id):
            values = sample.text(column)
            guess = kinds.guess(column, values, values, sample.is_list(column), data)
            findings.append(_finding("users", column, "user", guess))
    return findings


class FieldFinder:
    """Judges each column of a log's tables. `is_click_log` is false for a frame that may hold any task."""

    def __init__(self, data: DataSettings, samples: Samples, rows: LabelledRows, is_click_log: bool = True) -> None:
        self.data = data
        self.rows = rows
        self.is_click_log = is_click_log
        self.events = rows.sample
        self.tables = {table: samples[table] for table in SIDE_OF_TABLE if table in samples}
        keys: dict[Side, str | None] = {"user": data.user_id, "ad": data.ad_id or data.campaign}
        self.keys = {side: key for side, key in keys.items() if key}
        self.first_rows = {side: ~self.events.text(key).duplicated() for side, key in self.keys.items()}

    def findings(self) -> list[Finding]:
        taken = taken_columns(self.data)
        columns = [
            (table, column)
            for table, sample in {"events": self.events, **self.tables}.items()
            for column in sample.columns
            if is_index(column) or normal(column) not in taken
        ]
        return list(map_columns(lambda place: self._judge(*place), columns, len(self.events)))

    def _judge(self, table: str, column: str) -> Finding:
        if is_index(column):
            return Finding(table, column, None, UNNAMED)
        found = self._declared(table, column)
        return found or (self._in_events(column) if table == "events" else self._in_table(table, column))

    def _declared(self, table: str, column: str) -> Finding | None:
        """Returns the user's own word on a column, if the settings have one."""
        for side in SIDES if table == "events" else [SIDE_OF_TABLE[table]]:
            for name, kind in getattr(self.data, f"{side}_fields").items():
                if normal(name) == normal(column):
                    return Finding(table, name, side, kind)
        return None

    def _in_events(self, column: str) -> Finding:
        values = self.events.text(column)
        stays = {side: self.events.follows(column, key) for side, key in self.keys.items()}
        side = self._side_of(column, stays)
        for table, sample in self.tables.items():
            if SIDE_OF_TABLE[table] == side and sample.name_of(column):
                return Finding("events", column, None, f"also in the {table} table")
        if side == "user" and "users" in self.tables and not stays["user"]:
            side = "context"
        each_once = values[self.first_rows[side]] if side in self.keys else values
        guess = kinds.guess(column, each_once, values, self.events.is_list(column), self.data)
        return self._unless_leak(_finding("events", column, side, guess), values, not any(stays.values()))

    def _side_of(self, column: str, stays: Mapping[Side, bool | None]) -> Side:
        if stays.get("ad"):
            return "ad"
        # Where hardly a user comes twice, nothing tells a user's column from the context's. Audiences need the former.
        if "user" in stays:
            return "context" if stays["user"] is False else "user"
        return "user" if normal(column).startswith("user") else "context"

    def _in_table(self, table: str, column: str) -> Finding:
        sample = self.tables[table]
        if table == "campaigns" and "ads" in self.tables and self.tables["ads"].name_of(column):
            return Finding(table, column, None, "also in the ads table")
        values = sample.text(column)
        guess = kinds.guess(column, values, values, sample.is_list(column), self.data)
        found = _finding(table, column, SIDE_OF_TABLE[table], guess)
        key = str(join_column(self.data, table))
        if not self.events.name_of(key):
            return found
        by_id = values.set_axis(pd.Index(sample.text(key)))
        by_event = by_id[~by_id.index.duplicated()].reindex(self.events.text(key), fill_value="")
        return self._unless_leak(found, by_event, describes_event=False)

    def _unless_leak(self, found: Finding, by_event: pd.Series, describes_event: bool) -> Finding:
        if found.detail == kinds.CONSTANT or found.detail.startswith("vector"):
            return found
        rows = self.rows
        is_number = found.detail == "number" or rows.impressions is not None
        numbers: Array | None = kinds.numbers_in(by_event, self.data) if is_number else None
        if rows.impressions is not None:
            reason = leaks.leak_in_counts(found.column, numbers, rows.clicks, rows.impressions)
            reason = reason if describes_event else None
        else:
            evidence = leaks.Evidence(by_event, numbers, np.asarray(rows.clicks, bool))
            if self.is_click_log:
                reason = leaks.leak_in_log(found.column, evidence, describes_event)
            else:
                reason = leaks.leak_in_frame(found.column, evidence)
        if reason is None:
            return found
        return Finding(found.table, found.column, None, reason, (found.side, found.detail) if found.side else None)


def with_fields(data: DataSettings, findings: list[Finding]) -> DataSettings:
    """Returns the settings with the findings' fields beside those that they declare."""

    def fields(side: Side) -> dict[str, str]:
        declared: dict[str, str] = getattr(data, f"{side}_fields")
        return {found.column: found.detail for found in findings if found.side == side} | declared

    return replace(data, user_fields=fields("user"), ad_fields=fields("ad"), context_fields=fields("context"))


def infer_frame(source: Source, data: DataSettings, given: Mapping[str, str]) -> DataSettings:
    """Returns the settings for a classifier's rows. `given` has kinds, or "ignore", that override what is inferred."""
    for column in set(given) - set(source.columns):
        raise InputError(f"fields names {column!r}, which X lacks. {suggest(column, source.columns)}")
    samples = {"events": Sample([source])}
    data = find_ids(data, samples, spared=given)
    try:
        data = with_time(data, samples["events"], spared=given)
    except UnclearTime as unclear:
        problem = f"{str(unclear).partition(' Name ')[0]} Convert it with pandas.to_datetime, and name it in `time`"
        if data.time:
            raise InputError(f"{problem}.") from None
        warnings.warn(f"{problem}. Until then, the validation rows are drawn at random.", stacklevel=2)
    data, rows = labelled_rows(samples["events"], data)
    is_click_log = bool(data.user_id or data.ad_id or data.campaign or data.time)
    findings = []
    for found in FieldFinder(data, samples, rows, is_click_log).findings():
        # A column that is constant so far may not stay so under `partial_fit`.
        inferred = found.detail if found.side else "category" if found.detail == kinds.CONSTANT else "ignore"
        if (kind := given.get(found.column, inferred)) != "ignore":
            findings.append(Finding("events", found.column, found.side or (found.spare or ("context",))[0], kind))
        elif found.is_leak and found.column not in given:
            warnings.warn(f"Left out {found.column!r}: {found.detail}. Name it in `fields` to keep it.", stacklevel=2)
    return replace(with_fields(data, findings), event_id=None)
