"""Finds the column that says when each row happened."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from lookalike.config.data import DataSettings
from lookalike.config.section import DAY
from lookalike.core.arrays import Array
from lookalike.core.errors import InputError
from lookalike.data.inference.names import USUAL_NAMES, mentions, vocabulary
from lookalike.data.inference.sample import Sample, as_cells
from lookalike.data.parsing import cells
from lookalike.data.parsing.source import normal

TIME_WORDS = vocabulary("time timestamp datetime date ts dt ds day hour at epoch when ms millis micros nanos unix utc")
OTHER_MOMENTS = vocabulary(
    "birth birthday dob born signup registered registration register joined member first last previous prev since"
    " start end expiry expires published publish upload uploaded release launch click clicked conversion purchase"
)
"""Words that make a column the time of something other than its row."""

DATE_LIKE = (
    r"(\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-](\d\d|\d{4})"
    r"|(\w{3,9},? )?(\d\d?[ /-][A-Za-z]{3,9}\.?|[A-Za-z]{3,9}\.? \d\d?,?)[ /-](\d\d|\d{4}))([ T:,].*)?"
)
DAY_NUMBER = r"[34]\d{4}(\.\d+)?"
"""A spreadsheet's count of days, from 1982 to 2036."""

COMPACT_FORMS = {"%Y%m%d": 8, "%y%m%d%H": 8, "%Y%m%d%H": 10, "%y%m%d%H%M": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
"""Dates that are written as digits alone, with their lengths."""

SPELLED_FORMS = tuple(
    mark.join(parts) + clock
    for mark in "/.-"
    for year in ("%Y", "%y")
    for parts in (("%d", "%m", year), ("%m", "%d", year), (year, "%m", "%d"), ("%d", "%b", year))
    for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
)
EARLIEST_LOG = 1e9
"""September 2001. An unnamed column of smaller numbers is not taken for epoch times."""


class UnclearTime(InputError):
    """The log seems to have a time, which cannot be read without a setting."""


def _distinct(values: pd.Series, count: int = 300) -> pd.Series:
    distinct = values[values != ""].drop_duplicates()
    return distinct.iloc[:: len(distinct) // count + 1]


def _fits(values: pd.Series, form: str) -> bool:
    moments = pd.to_datetime(values, format=form, errors="coerce")
    return bool(moments.between("1995", pd.Timestamp.now() + pd.Timedelta(days=366)).all())


def _compact_forms(values: pd.Series) -> list[str]:
    forms = COMPACT_FORMS.items()
    return [form for form, length in forms if values.str.fullmatch(rf"\d{{{length}}}").all() and _fits(values, form)]


def _seconds(values: pd.Series, data: DataSettings) -> Array | None:
    with suppress(cells.BadCells):
        return cells.times(as_cells(values), data.time_format, data.timezone)
    return None


def holds_times(column: str, values: pd.Series, data: DataSettings) -> bool:
    """Returns whether a column holds moments, in a form that can be read or not."""
    distinct = _distinct(values)
    if not len(distinct):
        return False
    if distinct.str.fullmatch(DATE_LIKE).mean() > 0.9:
        return True
    is_named = mentions(column, TIME_WORDS)
    if is_named and (_compact_forms(distinct) or distinct.str.fullmatch(DAY_NUMBER).all()):
        return True
    seconds = _seconds(distinct, data)
    if seconds is None or data.time_format == "ordinal":
        return seconds is not None and is_named and normal(column) in USUAL_NAMES["time"]
    # Ten-digit ids can pass for epoch times, but they seldom lie within a log's span of one another.
    return bool(is_named or (seconds.min() > EARLIEST_LOG and DAY / 24 < np.ptp(seconds) < 2 * cells.YEAR))


def require_clear_form(sample: Sample, column: str, data: DataSettings) -> None:
    """Raises if the column's times have a form that could mean several things, and names the forms that fit."""
    distinct = _distinct(sample.text(column))
    if data.time_format or not len(distinct):
        return
    forms = _compact_forms(distinct)
    if not forms and _seconds(distinct.head(1), data) is not None:
        return
    forms = forms or [form for form in SPELLED_FORMS if _fits(distinct.head(1), form) and _fits(distinct, form)]
    fitting = " or ".join(map(repr, forms)) or "'%d/%m/%Y %H:%M', or ordinal for a counter"
    raise UnclearTime(
        f"{sample.source.name}, column {column!r}: times such as {distinct.iloc[0]!r} are not ISO dates or epoch times."
        f" Name their form with --set data.time_format=FORM, such as {fitting}. If they are not the events'"
        " times, add --set data.time=null."
    )


def find_time(sample: Sample, columns: Sequence[str], ids: Sequence[str], data: DataSettings) -> str | None:
    """Returns the one of `columns` that is the rows' own time, and not a user's or ad's. `ids` name the id columns."""
    by_name = {normal(column): column for column in columns}
    for column in (by_name[name] for name in USUAL_NAMES["time"] if name in by_name):
        # A column of hours or durations may be called "time" too.
        is_clock = _distinct(sample.text(column)).str.fullmatch(r"\d{0,7}([.:]\d+)*( ?[AaPp][Mm])?").all()
        if not is_clock or holds_times(column, sample.text(column), data):
            return column
    found = [
        column
        for column in columns
        if not mentions(column, OTHER_MOMENTS | {"id"})
        and holds_times(column, sample.text(column), data)
        and (sample.text(column) != "").mean() > 0.99
        and not any(sample.text(column).nunique() > 1 and sample.follows(column, key) for key in ids)
    ]
    if len(found) > 1:
        # A day beside its timestamp, or a time of arrival beside the time itself, tell the same story.
        readable = {column: s for column in found if (s := _seconds(sample.text(column), data)) is not None}
        if not readable or np.median(np.ptp(list(readable.values()), axis=0)) > 2 * DAY:
            raise UnclearTime(f"{sample.source.name} has several times: {', '.join(found)}. Name one with --time.")
        return max(readable, key=lambda column: (sample.text(column).nunique(), -readable[column].mean()))
    return found[0] if found else None
