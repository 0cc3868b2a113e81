"""Completes the settings of a log from its files, as `init` does."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from lookalike.config.data import DataSettings
from lookalike.config.schema import schema_of
from lookalike.data.inference.activity import infer_activity, infer_conversions
from lookalike.data.inference.fields import FieldFinder, Finding, with_fields
from lookalike.data.inference.labels import labelled_rows
from lookalike.data.inference.names import USUAL_NAMES
from lookalike.data.inference.roles import Samples, find_ids, taken_columns, with_time
from lookalike.data.inference.sample import Sample
from lookalike.data.parsing.files import open_table
from lookalike.data.parsing.paths import table_files
from lookalike.data.sources.mirror import local_copy
from lookalike.data.tables import Layout, plan_layouts, require_readable


def _samples(data: DataSettings, copies: ExitStack) -> Samples:
    known = [*taken_columns(data), *(name for names in USUAL_NAMES.values() for name in names)]
    files = {table: table_files(copies.enter_context(local_copy(place))) for table, place in data.tables.items()}
    # The other tables may lie in the events' folder.
    others = {file.resolve() for table in files if table != "events" for file in files[table]}
    files["events"] = [file for file in files["events"] if file.resolve() not in others] or files["events"]
    return {table: Sample([open_table(file, known, data.encoding) for file in files[table]]) for table in files}


def _read(samples: Samples, layouts: Mapping[str, Layout], data: DataSettings) -> None:
    """Reads the samples as a run will read the files, so that what it would refuse is refused now."""
    for table, layout in layouts.items():
        for part in samples[table].parts:
            require_readable(part, layout, data)


def infer(data: DataSettings, find_time: bool = True) -> tuple[DataSettings, list[Finding]]:
    """Completes settings that name tables, a label and perhaps ids with the fields that the tables have."""
    with ExitStack() as copies:
        return _infer(data, _samples(data, copies), find_time)


def _infer(data: DataSettings, samples: Samples, find_time: bool) -> tuple[DataSettings, list[Finding]]:
    data = find_ids(data, samples)
    if find_time:
        data = with_time(data, samples["events"])
    _read(
        samples,
        {"events": Layout((), data.label, data.time)},
        replace(data, conversion=None, conversion_kind=None, value=None),
    )
    data, rows = labelled_rows(samples["events"], data)
    if data.impression_value and data.conversion_kind and not data.conversions:
        # The conversions have rows of their own, so the events are their table too.
        data = replace(data, conversions=data.events)
        samples = {**samples, "conversions": samples["events"]}
    of_conversions: list[Finding] = []
    if "conversions" in samples:
        data, of_conversions = infer_conversions(samples["conversions"], data)
    findings = FieldFinder(data, samples, rows).findings()
    data = with_fields(data, findings)
    findings += of_conversions
    if "activity" in samples:
        data, of_activity = infer_activity(samples["activity"], data)
        findings += of_activity
    sources = {table: list(sample.parts) for table, sample in samples.items()}
    _read(samples, plan_layouts(schema_of(data), sources), data)
    return data, findings
