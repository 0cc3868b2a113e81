"""The catalog: all that it takes to turn raw rows into a model's input."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lookalike.config.data import DataSettings
from lookalike.config.schema import schema_of
from lookalike.core.arrays import Array
from lookalike.core.batches import MISSING, UNKNOWN, Column, Rows
from lookalike.core.errors import InputError
from lookalike.core.files import read_versioned, write_versioned
from lookalike.core.schema import SIDES, Field, Schema, Side
from lookalike.data.column_threads import map_columns
from lookalike.data.parsing.source import Source, normal
from lookalike.data.tables import TIME, Layout, clean_chunks
from lookalike.store.columns import load_array, load_columns, save_columns
from lookalike.store.forgotten import Forgotten
from lookalike.store.topics import Topics
from lookalike.store.unknown_values import UnknownValues
from lookalike.store.vocabularies import Bins, Vocabulary, clock_codes


def _with_gaps_filled(given: Column, fallback: Column) -> Column:
    """Returns `given`, with the fallback's row in place of each empty one."""
    rows = np.arange(len(given))
    return Column.concatenate([given, fallback]).take(np.where(given.first == MISSING, len(given) + rows, rows))


def _coded_fields(schema: Schema) -> list[Field]:
    """Returns the model's fields, then the activity's own fields that have a vocabulary."""
    activity = schema.activity.fields if schema.activity else ()
    return [*schema.fields, *(field for field in activity if field.side == "activity" and field.has_vocabulary)]


@dataclass(frozen=True)
class Catalog:
    """`tables` holds each user and ad field by the code of the id. `table_fields` are what each raw table carries.

    `listed` has, for each side with a table of its own, the codes of the ids in that table. A row's weight is divided
    by `unit_weight`.
    """

    data: DataSettings
    schema: Schema
    max_list_values: int
    table_fields: Mapping[str, Sequence[str]]
    codebooks: Mapping[str, Vocabulary | Bins]
    tables: Mapping[str, Column]
    listed: Mapping[Side, Array]
    unit_weight: float = 1.0

    @property
    def event_fields(self) -> Sequence[str]:
        return self.table_fields["events"]

    def dictionary(self, name: str | None) -> Vocabulary:
        codebook = self.codebooks[name] if name else Vocabulary.empty()
        assert isinstance(codebook, Vocabulary)
        return codebook

    def members(self, side: Side) -> Array:
        """Returns the codes of all users or ads: those in their table, or without one, those in the events."""
        if side in self.listed:
            return self.listed[side]
        return self.dictionary(self.schema.key(side)).used_codes()

    def without(self, forgotten: Forgotten) -> Catalog:
        """Returns the catalog less these users' ids and fields, or itself if it has none. No code changes."""
        if not forgotten or self.schema.user is None:
            return self
        users = self.dictionary(self.schema.user)
        is_forgotten = forgotten.contains(users.values)
        if not is_forgotten.any():
            return self
        codes = np.flatnonzero(is_forgotten) + MISSING
        rows = np.arange(len(users))
        rows[codes] = UNKNOWN
        tables = {
            name: column.take(rows) if self.schema.by_name[name].side == "user" else column
            for name, column in self.tables.items()
        }
        listed = {side: np.setdiff1d(own, codes) if side == "user" else own for side, own in self.listed.items()}
        codebooks = {**self.codebooks, self.schema.user: users.erased(is_forgotten)}
        return replace(self, codebooks=codebooks, tables=tables, listed=listed)

    def campaign_names(self, codes: Array | list[int]) -> list[str]:
        names: list[str] = self.dictionary(self.schema.campaign).decode(np.asarray(codes, np.int64)).to_pylist()
        return names

    @property
    def columns(self) -> list[str]:
        """The columns that rows to score may have a use for."""
        own = Layout(tuple(self.schema.by_name[name] for name in self.event_fields), time=self.schema.time).columns
        looked_up = [name for field, column in self.optional_columns.items() for name in (column, field.column)]
        return list(dict.fromkeys([*own, *looked_up]))

    @cached_property
    def optional_columns(self) -> dict[Field, str]:
        """For each field that comes from a table, the column in which a row to score may carry a value of its own.

        Where another side has a column of the same name, the side goes before it, as in `user.category`.
        """
        sides: dict[str, set[Side]] = defaultdict(set)
        for field in self.schema.fields:
            sides[normal(field.column)].add(field.side)
        return {
            field: field.column if len(sides[normal(field.column)]) == 1 else f"{field.side}.{field.column}"
            for field in self.schema.fields
            if field.name in self.tables and field.name not in self.event_fields
        }

    def encode_column(self, name: str, table: pa.Table) -> Column:
        field = self.schema.by_name[name]
        if field.from_time:
            return clock_codes(table[TIME].to_numpy(), field.kind, self.data.timezone)
        return self.codebooks[name].encode(table[name], self.max_list_values)

    def fields_in(self, table: pa.Table) -> list[str]:
        columns = set(table.column_names)
        return [field.name for field in self.schema.fields if (TIME if field.from_time else field.name) in columns]

    def encode(self, table: pa.Table) -> Rows:
        """Returns clean rows as codes. An empty cell of a field that comes from a table takes the table's value."""
        names = self.fields_in(table)
        own = dict(zip(names, map_columns(partial(self.encode_column, table=table), names, len(table)), strict=True))
        for field in self.optional_columns:
            if field.name in own:
                ids = own[str(self.schema.key(field.side))].codes
                own[field.name] = _with_gaps_filled(own[field.name], self.tables[field.name].take(ids))
        if self.schema.campaign in own and self.schema.campaign in self.tables and "campaigns" in self.table_fields:
            own |= self._campaign_fields(table, own)
        return Rows(self.schema, own, self.tables)

    def _campaign_fields(self, table: pa.Table, own: Mapping[str, Column]) -> dict[str, Column]:
        """Returns the campaign table's fields for rows that name their campaign, which may not be their ad's.

        Those fields are stored by ad, so such a row takes them from another ad of the campaign that it names.
        """
        key = str(self.schema.campaign)
        campaign_of_ad = self.tables[key].codes
        ad_of_campaign = np.full(len(self.dictionary(key)), UNKNOWN)
        ad_of_campaign[campaign_of_ad] = np.arange(len(campaign_of_ad))
        ad_of_campaign[: MISSING + 1] = UNKNOWN
        ads = own[str(self.schema.ad)].codes
        ads = np.where(campaign_of_ad[ads] == own[key].codes, ads, ad_of_campaign[own[key].codes])
        columns = {name: self.tables[name].take(ads) for name in self.table_fields["campaigns"] if name != key}
        for name in columns.keys() & set(table.column_names):
            columns[name] = _with_gaps_filled(self.encode_column(name, table), columns[name])
        return columns

    def layout(self, source: Source) -> Layout:
        """Returns what to read from rows to score. A user's or ad's column may be absent: it is looked up."""
        fields = [self.schema.by_name[name] for name in self.event_fields]
        needed = [
            field for field in fields if field.name not in self.tables or source.position(field.column) is not None
        ]
        of_events = {normal(field.column) for field in self.schema.fields if field not in self.optional_columns}
        carried = {}
        for field, column in self.optional_columns.items():
            if source.position(column) is not None:
                needed.append(field)
                carried[field.name] = column
            elif normal(field.column) not in of_events and source.position(field.column) is not None:
                raise InputError(
                    f"{source.name} has a column {field.column!r}, which both users and ads have. Name it"
                    f" user.{field.column} or ad.{field.column}, or leave it out."
                )
        uses_time = any(field.from_time for field in self.schema.fields)
        return Layout(tuple(needed), time=self.schema.time if uses_time else None, column_names=carried)

    def table_layout(self, table: str) -> Layout:
        """Returns what a further file of events, users or ads must hold."""
        schema = self.schema
        fields = tuple(schema.by_name[name] for name in self.table_fields[table])
        return Layout(fields, schema.label, schema.time, schema.event_id) if table == "events" else Layout(fields)

    def reading_as(self, data: DataSettings) -> Catalog:
        """Returns the catalog with these settings' encoding, decimal mark and time format, which change no code."""
        own = replace(self.data, encoding=data.encoding, decimal=data.decimal, time_format=data.time_format)
        return replace(self, data=own)

    def extended(self, tables: Iterable[pa.Table]) -> Catalog:
        """Returns the catalog with codes for the clean tables' new values."""
        tables = list(tables)
        fields = [field for field in _coded_fields(self.schema) if field.has_vocabulary]

        def extend(field: Field) -> Vocabulary:
            empty = Vocabulary.empty(self.schema.matches_loosely(field))
            known = self.dictionary(field.name) if field.name in self.codebooks else empty
            return known.extended([table[field.name] for table in tables if field.name in table.column_names])

        vocabularies = map_columns(extend, fields, sum(map(len, tables)))
        extended = dict(zip((field.name for field in fields), vocabularies, strict=True))
        return replace(self, codebooks={**self.codebooks, **extended})

    def read(self, source: Source) -> Iterator[tuple[list[pa.Array], Rows]]:
        """Yields each chunk's raw cells, and its encoded rows."""
        unknown = UnknownValues(self.schema, self.codebooks)
        for raw, table in clean_chunks(source, self.layout(source), self.data):
            rows = self.encode(table)
            unknown.add(rows)
            yield raw, rows
        for warning in unknown.warnings(source.name):
            source.note(warning)

    def save(self, folder: Path) -> None:
        about = {
            "data": asdict(self.data.meaning), "max_list_values": self.max_list_values,
            "table_fields": self.table_fields, "unit_weight": self.unit_weight,
        }  # fmt: skip
        write_versioned(folder / "catalog.json", about)
        for number, field in enumerate(_coded_fields(self.schema)):
            if not field.from_time:
                values = pa.table({"values": self.codebooks[field.name].values})
                pq.write_table(values, folder / f"{number}.parquet", use_dictionary=False)
            if isinstance(topics := self.codebooks.get(field.name), Topics):
                topics.save_beside(folder / f"{number}.parquet")
        save_columns(folder, self.schema, self.tables.items())
        for side, codes in self.listed.items():
            np.save(folder / f"{side}.npy", codes)

    @staticmethod
    def load(folder: Path) -> Catalog:
        about = read_versioned(folder / "catalog.json")
        data = DataSettings.from_json(about["data"])
        schema = schema_of(data)
        codebooks: dict[str, Vocabulary | Bins] = {}
        for number, field in enumerate(_coded_fields(schema)):
            if not field.from_time:
                values = pq.ParquetFile(folder / f"{number}.parquet").read()["values"].combine_chunks()
                loose = schema.matches_loosely(field)
                codebooks[field.name] = Bins(values) if field.kind == "number" else Vocabulary(values, loose)
                if field.kind == "text":
                    codebooks[field.name] = Topics.load_beside(folder / f"{number}.parquet", Vocabulary(values))
        listed = {side: load_array(path) for side in SIDES if (path := folder / f"{side}.npy").exists()}
        tables = load_columns(folder, schema)
        unit = about.get("unit_weight", 1.0)
        return Catalog(data, schema, about["max_list_values"], about["table_fields"], codebooks, tables, listed, unit)
