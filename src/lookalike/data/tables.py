"""Clean tables: a source's columns read as the schema's fields, and named after them."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lookalike.config.data import DataSettings
from lookalike.core.arrays import Array
from lookalike.core.errors import InputError
from lookalike.core.schema import Field, Schema, Side
from lookalike.data import shapes, text
from lookalike.data.column_threads import map_columns
from lookalike.data.parsing import cells
from lookalike.data.parsing.paths import date_in
from lookalike.data.parsing.source import Source

# A clean table's columns that are not fields. No field has these names, since a field's starts with its side.
LABEL = "label"
TIME = "time"
EVENT_ID = "event_id"
CONVERSION = "conversion"
VALUE = "value"
ORDER_ID = "order_id"
WEIGHT = "weight"
INCUMBENT = "incumbent"
"""The score of the user's present model, or NaN."""
FILE = "file"
"""The number of the row's file among those of its table."""
ROW = "row"
"""The row's number in its file. The events that one row of counts stands for share it."""
SINCE = "since"
"""In a user, ad or campaign table: the time from which the date in its file's name makes the row valid."""

TABLE_OF_SIDE: dict[Side, str] = {"user": "users", "ad": "ads"}
EXAMPLES = 3
"""How many bad cells a message shows."""


@dataclass(frozen=True)
class Layout:
    """What one table holds."""

    fields: tuple[Field, ...]
    label: str | None = None
    time: str | None = None
    event_id: str | None = None
    column_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """By field name, the columns that this table calls otherwise than the field does."""
    is_conversions: bool = False
    """Whether it is a table of conversions, whose other columns the settings name."""

    def column_of(self, field: Field) -> str:
        return self.column_names.get(field.name, field.column)

    @property
    def columns(self) -> list[str]:
        names = [self.column_of(field) for field in self.fields] + [
            name for name in (self.label, self.time, self.event_id) if name
        ]
        return list(dict.fromkeys(names))


def activity_layout(schema: Schema) -> Layout:
    """Returns what an activity file holds."""
    if schema.activity is None or schema.user is None:
        raise InputError("The log has activity, and data.activity_time does not name its time column.")
    fields = (schema.by_name[schema.user], *schema.activity.fields)
    return Layout(fields, time=schema.activity.time, column_names={schema.user: schema.activity.user_id})


def conversions_layout(schema: Schema) -> Layout:
    """Returns what a file of conversions holds."""
    if schema.conversions is None:
        raise InputError("The log has conversions, and data.conversions_time does not name their time column.")
    pairs = ((schema.user, schema.conversions.user_id), (schema.campaign, schema.conversions.campaign))
    columns = {name: column for name, column in pairs if name and column}
    fields = tuple(schema.by_name[name] for name in columns)
    return Layout(fields, time=schema.conversions.time, column_names=columns, is_conversions=True)


def known_columns(schema: Schema, table: str) -> list[str]:
    """Returns the names that a table's header may hold."""
    if table == "events":
        return Layout(schema.fields, schema.label, schema.time, schema.event_id).columns
    if table == "activity":
        return activity_layout(schema).columns
    if table == "conversions":
        return conversions_layout(schema).columns
    return [field.column for field in schema.on("user" if table == "users" else "ad")]


def table_keys(schema: Schema) -> dict[str, str | None]:
    """Returns, for each table that is looked up by an id, the name of that id's field."""
    return {"users": schema.user, "ads": schema.ad, "campaigns": schema.campaign}


def plan_layouts(schema: Schema, sources: Mapping[str, Sequence[Source]]) -> dict[str, Layout]:
    """Returns each table's layout. A field comes from its side's table if that has it, and else from the events."""
    layouts = {}
    looked_up: set[str] = set()
    for side, table in TABLE_OF_SIDE.items():
        if table in sources:
            if (key := schema.key(side)) is None:
                raise InputError(f"data.{table} needs data.{side}_id, the column that joins it to the events.")
            fields = [
                field
                for field in schema.on(side)
                if field.name == key or any(source.position(field.column) is not None for source in sources[table])
            ]
            layouts[table] = Layout(tuple(fields))
            looked_up |= {field.name for field in fields} - {key}
    if "campaigns" in sources:
        if schema.campaign is None:
            raise InputError("data.campaigns needs data.campaign, the column that joins it to the events or the ads.")
        fields = [
            field
            for field in schema.on("ad")
            if field.name not in {*looked_up, schema.ad, schema.campaign}
            and any(source.position(field.column) is not None for source in sources["campaigns"])
        ]
        layouts["campaigns"] = Layout((schema.by_name[schema.campaign], *fields))
        looked_up |= {field.name for field in fields}
    if "activity" in sources:
        layouts["activity"] = activity_layout(schema)
    if "conversions" in sources:
        layouts["conversions"] = conversions_layout(schema)
    # Where both name the campaign, the events' word counts: they may hold ads that the table lacks.
    if schema.campaign and all(
        source.position(schema.by_name[schema.campaign].column) is not None for source in sources["events"]
    ):
        looked_up.discard(schema.campaign)
    own = tuple(field for field in schema.fields if field.name not in looked_up and not field.from_time)
    return {"events": Layout(own, schema.label, schema.time, schema.event_id), **layouts}


def examples(source: Source, rows: Sequence[int], values: Sequence[object]) -> str:
    """Returns the places of some cells with their values, for a message."""
    shown = [repr(value if value is not None else "")[:60] for value in values]
    return ", ".join(f"{place} ({value})" for place, value in zip(source.places(rows), shown, strict=True))


class _ChunkReader:
    """Reads the columns of one chunk, and words what is wrong with their cells."""

    def __init__(self, source: Source, rows: Array, raw: list[pa.Array], data: DataSettings) -> None:
        self.source = source
        self.rows = rows
        self.raw = raw
        self.data = data
        self.notes: dict[str, str] = {}
        """By column. Threads finish in any order, so the source gets the notes afterwards."""

    def _sentence(self, column: str, positions: Array, problem: str) -> str:
        first = positions[:EXAMPLES]
        values = self.raw[self.source.required_position(column)].take(first).to_pylist()
        shown = examples(self.source, self.rows[first].tolist(), values)
        return f"{self.source.name}, column {column!r}: {len(positions):,} cells {problem}. See {shown}."

    def read[T](self, column: str, parse: Callable[..., T], *options: object) -> T:
        try:
            return parse(self.raw[self.source.required_position(column)], *options)
        except cells.BadCells as bad:
            raise InputError(self._sentence(column, bad.positions, bad.problem)) from None

    def _numbers(self, column: str) -> Array:
        values, strays = self.read(column, cells.numbers_and_strays, self.data.decimal)
        if strays.any():
            positions = np.flatnonzero(strays)
            if not cells.are_few(strays):
                advice = "are not numbers. If a comma or point is the cause, name the decimal mark in data.decimal"
                raise InputError(self._sentence(column, positions, advice))
            self.notes[column] = self._sentence(column, positions, "are not numbers, and count as missing")
        return values

    def fields(self, layout: Layout) -> dict[str, pa.Array]:
        lengths = Counter(field.column for field in layout.fields if field.element is not None)
        vectors = {column: self.read(column, cells.vectors, length) for column, length in lengths.items()}

        def values_of(field: Field) -> pa.Array:
            column = layout.column_of(field)
            if field.element is not None:
                return pa.array(np.ascontiguousarray(vectors[column][:, field.element]))
            if field.kind == "number":
                return pa.array(self._numbers(column))
            if field.kind == "list":
                return self.read(column, cells.lists, field.separator)
            return self.read(column, cells.categories)

        values = map_columns(values_of, layout.fields, len(self.rows))
        return dict(zip((field.name for field in layout.fields), values, strict=True))

    def _is_conversion_kind(self) -> Array:
        kinds = pa.chunked_array([self.read(str(self.data.conversion), cells.categories)])
        return shapes.is_kind(kinds, str(self.data.conversion_kind))

    def _outcomes(self) -> dict[str, Array]:
        """Returns the events' CONVERSION, which for rows of counts is a count, and their VALUE if they have one."""
        data = self.data
        values = {VALUE: self.read(data.value, cells.numbers, data.decimal)} if data.value else {}
        if data.conversion_kind:
            converted = self._is_conversion_kind()
        elif data.conversion and data.impressions:
            return {CONVERSION: self.read(data.conversion, shapes.counts, data.decimal), **values}
        else:
            converted = self.read(data.conversion, shapes.happened) if data.conversion else values[VALUE] > 0
        return {CONVERSION: converted.astype(np.int8), **values}

    def _conversions(self, layout: Layout) -> pa.Table:
        data = self.data
        reader = self
        if data.conversion:
            kept = self._is_conversion_kind() if data.conversion_kind else self.read(data.conversion, shapes.happened)
            reader = _ChunkReader(self.source, self.rows[kept], [column.filter(kept) for column in self.raw], data)
        table = reader.table(dataclasses.replace(layout, is_conversions=False))
        if data.value:
            table = table.append_column(VALUE, [reader.read(data.value, cells.numbers, data.decimal)])
        if data.conversions_order_id:
            table = table.append_column(ORDER_ID, reader.read(data.conversions_order_id, cells.categories))
        return table

    def table(self, layout: Layout) -> pa.Table:
        """Returns the chunk's clean table, with a row for each of its rows or, for conversions, each that is one."""
        if layout.is_conversions:
            return self._conversions(layout)
        data = self.data
        clean = {ROW: self.rows, **self.fields(layout)}
        if layout.label:
            clean[LABEL] = self.read(layout.label, cells.categories if data.label_value else cells.labels)
        if layout.label and data.events_have_conversions:
            clean |= self._outcomes()
        if layout.label and data.weight:
            clean[WEIGHT] = pa.array(self.read(data.weight, shapes.weights, data.decimal))
        if layout.label and data.incumbent:
            has_scores = self.source.position(data.incumbent) is not None
            scores = self._numbers(data.incumbent) if has_scores else np.full(len(self.rows), np.nan)
            clean[INCUMBENT] = pa.array(scores)
        if layout.time:
            clean[TIME] = self.read(layout.time, cells.times, data.time_format, data.timezone)
        if layout.event_id:
            clean[EVENT_ID] = self.read(layout.event_id, cells.categories)
        for column in sorted(self.notes, key=self.source.required_position):
            self.source.note(self.notes[column])
        return pa.table(clean)

    def counts(self) -> tuple[Array, Array]:
        """Returns each row's clicks and impressions."""
        data = self.data
        clicks = self.read(data.label, shapes.counts, data.decimal)
        impressions = self.read(str(data.impressions), shapes.counts, data.decimal)
        if (too_many := np.flatnonzero(clicks > impressions)).size:
            raise InputError(self._sentence(data.label, too_many, f"count more clicks than {data.impressions!r} does"))
        return clicks, impressions


def _with_column(table: pa.Table, name: str, values: Array | pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, [values])


def _with_labels(table: pa.Table, rows: Array, clicked: Array) -> pa.Table:
    labels = pa.DictionaryArray.from_arrays(clicked.astype(np.int32), pa.array(["0", "1"]))
    return _with_column(table.take(rows), LABEL, labels)


def _events_of_counts(reader: _ChunkReader, table: pa.Table) -> Iterator[pa.Table]:
    clicks, impressions = reader.counts()
    content = [
        name
        for name in table.column_names
        if name not in (ROW, CONVERSION, VALUE) and not pa.types.is_list(table[name].type)
    ]
    hashes = text.row_hashes(table.select(content).append_column("impressions", [impressions]))
    has_conversions = CONVERSION in table.column_names
    conversions = np.minimum(table[CONVERSION].to_numpy(), impressions) if has_conversions else np.zeros_like(clicks)
    positives = np.maximum(clicks, conversions)
    for rows, position in shapes.expand(positives, impressions, reader.data.negative_rate, hashes, reader.source.name):
        events = _with_labels(table, rows, position < clicks[rows])
        converted = position < conversions[rows]
        if has_conversions:
            events = _with_column(events, CONVERSION, converted.astype(np.int8))
        if VALUE in table.column_names:
            shares = events[VALUE].to_numpy() / np.maximum(conversions[rows], 1)
            events = _with_column(events, VALUE, np.where(converted, shares, np.nan))
        yield events


def _events_of_kinds(source: Source, table: pa.Table, layout: Layout, data: DataSettings) -> pa.Table:
    """Returns the impressions of a log that has a row for each kind of event, with their clicks as labels."""
    is_click = shapes.is_kind(table[LABEL], str(data.label_value))
    is_conversion = np.zeros(len(table), bool)
    if data.conversion_kind and data.conversion == data.label:
        is_conversion = shapes.is_kind(table[LABEL], data.conversion_kind)
    if data.impression_value is None:
        return _with_labels(table, np.arange(len(table)), is_click | is_conversion)
    is_impression = shapes.is_kind(table[LABEL], data.impression_value)
    if (others := ~(is_click | is_impression | is_conversion)).any():
        kinds = ", ".join(map(repr, pc.unique(table[LABEL].filter(others).cast(pa.string())).to_pylist()[:10]))
        source.note(f"{source.name}: left out {others.sum():,} rows that are neither impressions nor clicks: {kinds}.")
    ids = (data.user_id, data.ad_id, data.campaign)
    keys = [field.name for field in layout.fields if field.kind == "category" and (not ids[0] or field.column in ids)]
    time = table[TIME].to_numpy() if layout.time else None
    clicked, alone = shapes.attribute_clicks(text.row_hashes(table.select(keys)), time, is_impression, is_click)
    if alone.any():
        source.note(f"{source.name}: {alone.sum():,} clicks follow no impression there. Each counts as a clicked one.")
    rows = np.flatnonzero(is_impression | alone)
    return _with_labels(table, rows, (clicked | alone)[rows])


def clean_chunks(source: Source, layout: Layout, data: DataSettings) -> Iterator[tuple[list[pa.Array], pa.Table]]:
    """Yields each chunk's raw cells, and its clean table with the rows' numbers.

    With a label, the clean table has a row for each impression, also where the file has counts or kinds of events.
    Those have no raw cells of their own, so none are given.
    """
    for column in layout.columns:
        source.required_position(column)
    readers = (_ChunkReader(source, rows, raw, data) for rows, raw in source.chunks())
    if layout.label and data.label_value:
        yield [], _events_of_kinds(source, pa.concat_tables(reader.table(layout) for reader in readers), layout, data)
    elif layout.label and data.impressions:
        yield from (([], table) for reader in readers for table in _events_of_counts(reader, reader.table(layout)))
    else:
        yield from ((reader.raw, reader.table(layout)) for reader in readers)


def require_readable(source: Source, layout: Layout, data: DataSettings) -> None:
    """Raises what `clean_chunks` would raise for the source's cells, without making events of them."""
    for rows, raw in source.chunks():
        reader = _ChunkReader(source, rows, raw, data)
        reader.table(layout)
        if layout.label and data.impressions:
            reader.counts()


def _numbered_chunks(sources: Sequence[Source], layout: Layout, data: DataSettings) -> Iterator[pa.Table]:
    """Yields clean chunks with the column FILE and, in a user, ad or campaign table, SINCE."""
    for number, source in enumerate(sources):
        day = date_in(source.name) or date(1970, 1, 1)
        since = datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(data.timezone)).timestamp()
        for _, table in clean_chunks(source, layout, data):
            table = table.append_column(FILE, [np.full(len(table), number, np.int32)])
            yield table if layout.label or layout.time else table.append_column(SINCE, [np.full(len(table), since)])


def clean_table(sources: Sequence[Source], layout: Layout, data: DataSettings) -> pa.Table:
    """Returns all files as one table, in memory."""
    return pa.concat_tables(_numbered_chunks(sources, layout, data))
