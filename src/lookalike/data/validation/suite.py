"""Checks a log with Great Expectations. The suite is derived from the schema."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import great_expectations as gx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from great_expectations import expectations as expect
from great_expectations.data_context.types.base import ProgressBarsConfig
from tqdm import tqdm

from lookalike.config.data import DataSettings, ValidateSettings
from lookalike.config.schema import schema_of
from lookalike.core.arrays import Array, groups
from lookalike.core.schema import Schema
from lookalike.data import text
from lookalike.data.parsing.source import Source, normal
from lookalike.data.tables import (
    EXAMPLES,
    FILE,
    LABEL,
    ROW,
    SINCE,
    Layout,
    examples,
    table_keys,
)
from lookalike.data.validation.checks import Check

MIN_EVENTS = 200
"""With fewer, the validation and test rows would be a handful."""

MIN_PER_CLASS = 10
CELLS_PER_BATCH = 30_000_000
"""Bounds the memory of the data frame that Great Expectations is given at once."""

type Tables = Mapping[str, pa.Table]
type Sources = Mapping[str, Sequence[Source]]


@dataclass(frozen=True)
class Rule:
    """An expectation on one series, and the words for its result. Examples come from the clean column `shown`."""

    kind: str
    column: str
    series: Callable[[], Any]
    expectation: Callable[..., Any]
    finding: str
    shown: str | None = None
    only_warns: bool = False


class Judge:
    """Runs expectations on data frames, in memory."""

    def __init__(self) -> None:
        # The default lock of the hidden progress bars is a semaphore, which a killed process leaks with a warning.
        tqdm.set_lock(threading.RLock())
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("log").add_dataframe_asset("table")
        self._definition = asset.add_batch_definition_whole_dataframe("all")

    def __call__(self, frame: pd.DataFrame, expectations: list[Any]) -> list[Any]:
        for number, expectation in enumerate(expectations):
            expectation.meta = {"number": number}
        suite = gx.ExpectationSuite("lookalike", expectations=expectations)
        results = self._definition.get_batch({"dataframe": frame}).validate(suite).results
        if broken := [result for result in results if not result.result]:
            raise RuntimeError(f"An expectation could not be evaluated: {broken[0].exception_info}")
        return sorted(results, key=lambda result: result.expectation_config.meta["number"])


def _nulls(missing: Array) -> Any:
    """Returns a series that is null where `missing` is set, at two bytes a row."""
    return pd.arrays.IntegerArray(np.ones(len(missing), np.int8), missing)


def _label_rules(events: pa.Table, label: str, limits: ValidateSettings) -> Iterator[Rule]:
    clicks = text.equals(events[LABEL], "1").view(np.int8)
    yield Rule(
        "label_values",
        label,
        lambda: events[LABEL].cast(pa.string()).dictionary_encode().to_pandas(),
        partial(expect.ExpectColumnValuesToBeInSet, value_set=["0", "1"]),
        "{count:,} labels are not 0/1, -1/1, true/false or yes/no",
        LABEL,
    )
    yield Rule(
        "click_rate",
        label,
        lambda: clicks,
        partial(expect.ExpectColumnMeanToBeBetween, min_value=limits.min_click_rate, max_value=limits.max_click_rate),
        f"the click rate is {{value:.3%}}; validate.min_click_rate and max_click_rate allow {limits.min_click_rate:g}"
        f" to {limits.max_click_rate:g}",
    )
    yield Rule(
        "click_rate",
        label,
        lambda: clicks,
        partial(expect.ExpectColumnSumToBeBetween, min_value=MIN_PER_CLASS, max_value=len(clicks) - MIN_PER_CLASS),
        f"{{value:,.0f}} of {len(clicks):,} events are clicks; training needs {MIN_PER_CLASS} of each class",
    )


def _id_rules(tables: Tables, schema: Schema, limits: ValidateSettings) -> Iterator[Rule]:
    table_of = {key: table for table, key in reversed(table_keys(schema).items()) if table in tables}

    def unmatched(name: str) -> Any:
        ids = tables["events"][name]
        if name not in table_of:
            return _nulls(text.is_missing(ids))
        listed = text.spellings(tables[table_of[name]][name]).combine_chunks()
        return _nulls(~text.map_values(ids, lambda values: pc.is_in(values, listed)))

    for name in dict.fromkeys((schema.user, schema.ad, schema.campaign)):
        if name and name in tables["events"].column_names:
            problem = f"an id that the {table_of[name]} table lacks" if name in table_of else "no id"
            yield Rule(
                "ids_join",
                schema.by_name[name].column,
                partial(unmatched, name),
                partial(expect.ExpectColumnValuesToNotBeNull, mostly=1 - limits.max_unmatched),
                f"{{count:,}} events have {problem}; validate.max_unmatched allows {limits.max_unmatched:.0%}",
                name,
            )


def _known_user_rules(tables: Tables, table: str, user: str, column: str) -> Iterator[Rule]:
    """Activity and conversions may be of users whom no ad has reached, but ids that match none are of another kind."""
    known = [text.spellings(tables[name][user]) for name in ("events", "users") if name in tables]
    if known:
        listed = pa.chunked_array([chunk for ids in known for chunk in ids.chunks], pa.string()).combine_chunks()
        matched = text.map_values(tables[table][user], lambda values: pc.is_in(values, listed)).view(np.int8)
        yield Rule(
            "ids_join",
            column,
            lambda: matched,
            partial(expect.ExpectColumnSumToBeBetween, min_value=1),
            "{value:,.0f} rows are of users whom the log knows",
        )


def _key_rules(table: pa.Table, name: str, column: str) -> Iterator[Rule]:
    ids = table[name].cast(pa.string()).to_pandas().replace("", None)
    # Each dated snapshot may list an id once.
    dates = pd.factorize(table[SINCE].to_numpy())[0]
    dated = pd.Series(pd.factorize(ids)[0] * (dates.max() + 1) + dates, dtype="Int64").mask(ids.isna())
    yield Rule(
        "unique_keys", column, lambda: dated, expect.ExpectColumnValuesToBeUnique, "{count:,} rows share an id", name
    )
    yield Rule(
        "unique_keys", column, lambda: ids, expect.ExpectColumnValuesToNotBeNull, "{count:,} rows have no id", name
    )


def _missing_rules(table: pa.Table, layout: Layout, limits: ValidateSettings) -> Iterator[Rule]:
    for field in layout.fields:
        # A vector's first number speaks for all, and only the rare purchase has an activity's value.
        if field.element or (field.side, field.kind) == ("activity", "number"):
            continue
        yield Rule(
            "missing_rates",
            layout.column_of(field),
            partial(lambda name: _nulls(text.is_missing(table[name])), field.name),
            partial(expect.ExpectColumnProportionOfNonNullValuesToBeBetween, min_value=1 - limits.max_missing),
            "{value:.1%} of cells are filled",
            only_warns=True,
        )


def _apply(judge: Judge, rules: list[Rule], table: pa.Table, sources: Sequence[Source]) -> Iterator[Check]:
    """Yields a check for each rule, with examples of the cells that break it."""
    where = sources[0].name + (f" and {len(sources) - 1:,} more files" if len(sources) > 1 else "")
    step = max(1, CELLS_PER_BATCH // len(table))
    for start in range(0, len(rules), step):
        batch = dict(enumerate(rules[start : start + step]))
        frame = pd.DataFrame({f"c{number}": rule.series() for number, rule in batch.items()})
        results = judge(frame, [rule.expectation(column=f"c{number}") for number, rule in batch.items()])
        for rule, outcome in zip(batch.values(), results, strict=True):
            found = outcome.result
            finding = rule.finding.format(count=found.get("unexpected_count"), value=found.get("observed_value"))
            message = f"{where}, column {rule.column!r}: {finding}."
            clean = outcome.success and not found.get("unexpected_count")
            status = "passed" if clean else "warning" if outcome.success or rule.only_warns else "failed"
            if offenders := found.get("partial_unexpected_index_list", [])[:EXAMPLES]:
                # A warning is kept with its release, where `forget` would not find a user's id.
                is_private = status == "warning" and str(rule.shown).startswith("user.")
                message += f" See {_examples(table.take(offenders), None if is_private else rule.shown, sources)}."
            yield Check(rule.kind, status, message)  # type: ignore[arg-type]


def _examples(rows: pa.Table, column: str | None, sources: Sequence[Source]) -> str:
    parts = []
    for file, positions in groups(rows[FILE].to_numpy()):
        picked = rows.take(positions)
        numbers = picked[ROW].to_pylist()
        if column is None:
            shown = ", ".join(sources[file].places(numbers))
        else:
            shown = examples(sources[file], numbers, picked[column].to_pylist())
        parts.append(f"{sources[file].name}, {shown}" if len(sources) > 1 else shown)
    return "; ".join(parts)


def _column_checks(judge: Judge, sources: Sequence[Source], layout: Layout) -> Iterator[Check]:
    required = {normal(column): column for column in layout.columns}
    one_per_header = {tuple(source.columns): source for source in reversed(sources)}
    for source in one_per_header.values():
        header = pd.DataFrame(columns=sorted({normal(column) for column in source.columns}))
        expectation = expect.ExpectTableColumnsToMatchSet(column_set=list(required), exact_match=False)
        (outcome,) = judge(header, [expectation])
        if outcome.success:
            yield Check("columns", "passed", f"{source.name} has all {len(required)} columns.")
        else:
            for name in outcome.result["details"]["mismatched"]["missing"]:
                yield Check("columns", "failed", source.lacks(required[name]))


def _failed(checks: list[Check]) -> bool:
    return any(check.status == "failed" for check in checks)


def _rules(name: str, tables: Tables, layout: Layout, schema: Schema, limits: ValidateSettings) -> list[Rule]:
    rules: list[Rule] = []
    if name == "events":
        rules += [*_label_rules(tables[name], schema.label, limits), *_id_rules(tables, schema, limits)]
    elif name in ("activity", "conversions") and schema.user:
        rules += _known_user_rules(tables, name, schema.user, layout.column_names[schema.user])
    elif key := table_keys(schema).get(name):
        rules += _key_rules(tables[name], key, schema.by_name[key].column)
    return [*rules, *_missing_rules(tables[name], layout, limits)]


def check_tables(
    tables: Tables, sources: Sources, layouts: Mapping[str, Layout], data: DataSettings, limits: ValidateSettings
) -> list[Check]:
    """Checks clean tables, which may be any subset of a log's. `sources` name their files, by the column FILE."""
    schema = schema_of(data)
    judge = Judge()
    checks: list[Check] = []
    for name, table in tables.items():
        checks += _column_checks(judge, sources[name], layouts[name])
        checks += [Check("readable", "warning", note) for source in sources[name] for note in source.notes]
        needed = MIN_EVENTS if name == "events" else 1
        if len(table) < needed:
            problem = f"the {name} table has {len(table):,} rows, and needs at least {needed}"
            checks.append(Check("readable", "failed", f"{sources[name][0].name}: {problem}."))
        else:
            checks.append(Check("readable", "passed", f"Read {len(table):,} rows of {name}."))
    if not _failed(checks):
        for name, table in tables.items():
            checks += _apply(judge, _rules(name, tables, layouts[name], schema, limits), table, sources[name])
    return checks
