"""From clean tables to encoded events: a new log, or further events for a known catalog."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lookalike.config.schema import schema_of
from lookalike.config.settings import Settings
from lookalike.config.store import EncodeSettings
from lookalike.core.arrays import Array
from lookalike.core.batches import Column, Events, Part
from lookalike.core.errors import InputError
from lookalike.core.schema import Schema
from lookalike.core.weights import unit_weight
from lookalike.data import text
from lookalike.data.column_threads import map_columns
from lookalike.data.sentences import SentenceModel
from lookalike.data.tables import EVENT_ID, INCUMBENT, LABEL, TABLE_OF_SIDE, TIME, WEIGHT
from lookalike.store import identity
from lookalike.store.activity import encode_activity, with_active_users
from lookalike.store.catalog import Catalog
from lookalike.store.conversions import with_outcomes
from lookalike.store.log import Log
from lookalike.store.side_tables import SideTable, dated_fields, with_side_tables
from lookalike.store.splits import event_order, split_log
from lookalike.store.topics import Topics
from lookalike.store.vocabularies import Bins

MAX_ROWS_FOR_BINS = 1_000_000
"""A sample of this size places each quantile within about a thousandth."""
type Tables = Mapping[str, pa.Table]


@dataclass(frozen=True)
class Inheritance:
    """The catalog of the model that a training starts from, and the fingerprints of the rows that it has learned."""

    catalog: Catalog
    learned: Array


@dataclass(frozen=True)
class Ordered:
    """The events of a clean table that count, oldest first: their rows in it, their columns, and a `Log`'s marks."""

    rows: Array
    time: Array
    label: Array
    weight: Array | None
    marks: dict[str, Array]

    @staticmethod
    def of(events: pa.Table, schema: Schema, seed: int = 0) -> Ordered:
        marks = {"fingerprint": identity.fingerprints(events, schema)}
        time = events[TIME].to_numpy() if schema.time else np.zeros(len(events))
        rows = event_order(time, marks["fingerprint"], seed)
        if INCUMBENT in events.column_names:
            marks[INCUMBENT] = events[INCUMBENT].to_numpy()
        if EVENT_ID in events.column_names:
            marks["event_id"] = identity.event_keys(events)
            rows = rows[~identity.overridden(marks["event_id"])[rows]]
        weight = None
        if WEIGHT in events.column_names:
            weight = events[WEIGHT].to_numpy()
            rows = rows[weight[rows] > 0]
            weight = weight[rows]
        marks = {name: mark[rows] for name, mark in marks.items()} | {"position": rows.astype(np.uint32)}
        return Ordered(rows, time[rows], text.equals(events[LABEL], "1")[rows].view(np.int8), weight, marks)


def _fit_bins(catalog: Catalog, tables: Tables, rows: Array, time: Array, count: int) -> Catalog:
    """Returns the catalog with bins for each number field, from the training events `rows`."""
    schema = catalog.schema
    events = tables["events"].take(rows)
    bins = {}
    for field in (field for field in schema.fields if field.kind == "number"):
        if field.name in events.column_names:
            numbers = events[field.name].to_numpy()
        elif "campaigns" in tables and field.name in tables["campaigns"].column_names:
            numbers = tables["campaigns"][field.name].to_numpy()
        else:
            table = tables[TABLE_OF_SIDE[field.side]]
            key = str(schema.key(field.side))
            found = SideTable(catalog, key, table).rows_at(catalog.encode_column(key, events).codes, time)
            numbers = np.append(table[field.name].to_numpy(), np.nan)[found]
        bins[field.name] = Bins.fit(numbers, count)
    return replace(catalog, codebooks={**catalog.codebooks, **bins})


def _encoded(catalog: Catalog, tables: Tables, ordered: Ordered) -> tuple[Catalog, Events]:
    events = tables["events"]
    names = catalog.fields_in(events)

    def in_order(name: str) -> Column:
        return catalog.encode_column(name, events).take(ordered.rows).narrowed()

    own = dict(zip(names, map_columns(in_order, names, len(events)), strict=True))
    catalog = with_side_tables(catalog, own, tables)
    own |= dated_fields(catalog, own, ordered.time, tables)
    activity = None
    if "activity" in tables and catalog.schema.activity:
        activity = encode_activity(catalog, tables["activity"])
        catalog = with_active_users(catalog, own, activity)
    weight = None if ordered.weight is None else (ordered.weight / catalog.unit_weight).astype(np.float32)
    encoded = Events(catalog.schema, own, catalog.tables, ordered.label, ordered.time, activity, weight=weight)
    return catalog, with_outcomes(catalog, encoded, tables, ordered.rows)


def _with_values(tables: Tables) -> dict[str, pa.Table]:
    """Returns the tables whose values get codes. Someone whom only a conversion names is not a user of the pool."""
    return {name: table for name, table in tables.items() if name != "conversions"}


def _fit_topics(catalog: Catalog, tables: Tables, ordered: Ordered, rows: Array, settings: EncodeSettings) -> Catalog:
    """Returns the catalog with topics for each text field, from the texts of the training events `rows`."""
    # Until a text field has topics, it is encoded like a category.
    _, events = _encoded(catalog, tables, ordered)
    model = SentenceModel(settings.text_model, settings.text_download)
    names = [field.name for field in catalog.schema.fields if field.kind == "text"]
    topics = {name: Topics.fit(catalog.dictionary(name), events.column(name, rows).codes, model) for name in names}
    return replace(catalog, codebooks={**catalog.codebooks, **topics})


def encode_log(
    tables: Tables, settings: Settings, parent: Inheritance | None = None, parts: Array | None = None
) -> Log:
    """Encodes and splits clean tables, by name: "events", and any others. `parts`, oldest first, replace the split.

    With a parent, its codes and bins keep their meaning.
    """
    schema = schema_of(settings.data)
    events = tables["events"]
    fields = {name: [f for f in schema.by_name if f in table.column_names] for name, table in tables.items()}
    codebooks = parent.catalog.codebooks if parent else {}
    catalog = Catalog(settings.data, schema, settings.encode.max_list_values, fields, codebooks, {}, {})
    catalog = catalog.extended(_with_values(tables).values())
    ordered = Ordered.of(events, schema, settings.split.seed)
    if ordered.weight is not None and not len(ordered.rows):
        raise InputError("Every row has the weight 0.")
    if parent:
        catalog = replace(catalog, unit_weight=parent.catalog.unit_weight)
        ordered.marks["inherited"] = identity.among(ordered.marks["fingerprint"], parent.learned)
    if parts is None:
        ads = catalog.encode_column(schema.ad, events).codes if schema.ad else np.zeros(len(events), np.int32)
        delay = settings.data.delay_seconds
        inherited = ordered.marks.get("inherited")
        parts = split_log(ordered.time, ads[ordered.rows], ordered.label, settings.split, delay, inherited)
    if not parent and ordered.weight is not None:
        is_trained = parts == Part.OFFLINE
        catalog = replace(catalog, unit_weight=unit_weight(ordered.label[is_trained], ordered.weight[is_trained]))
    if not parent and any(field.kind == "number" for field in schema.fields):
        training = np.flatnonzero(parts == Part.OFFLINE)
        training = training[:: len(training) // MAX_ROWS_FOR_BINS + 1]
        catalog = _fit_bins(catalog, tables, ordered.rows[training], ordered.time[training], settings.encode.bins)
    if not parent and any(field.kind == "text" for field in schema.fields):
        catalog = _fit_topics(catalog, tables, ordered, np.flatnonzero(parts == Part.OFFLINE), settings.encode)
    return Log(*_encoded(catalog, tables, ordered), parts, ordered.marks)


def encode_more(catalog: Catalog, tables: Tables) -> tuple[Catalog, Events, dict[str, Array]]:
    """Encodes clean tables with a model's catalog. Returns the catalog with any new values, the events, their marks."""
    ordered = Ordered.of(tables["events"], catalog.schema)
    sides_first = sorted(_with_values(tables), key=lambda name: name == "events")
    return *_encoded(catalog.extended(tables[name] for name in sides_first), tables, ordered), ordered.marks
