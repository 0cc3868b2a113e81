"""Hashes by which an event is recognized in another file or a later log."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lookalike.core.arrays import Array, bounds_of
from lookalike.core.schema import Schema
from lookalike.data import text
from lookalike.data.column_threads import map_columns
from lookalike.data.tables import EVENT_ID, LABEL, TIME


def mixed(values: Array) -> Array:
    """Returns a 64-bit hash of each number or text."""
    return np.asarray(pd.util.hash_array(values, categorize=False))


def _cell_hashes(column: pa.ChunkedArray) -> Array:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return mixed(column.to_numpy())
    hashes = text.map_values(column, lambda values: pa.chunked_array([mixed(values.to_numpy())], pa.uint64()))
    if pa.types.is_list(column.type) and len(column):
        return np.asarray(np.add.reduceat(hashes, bounds_of(pc.list_value_length(column).to_numpy())[:-1]))
    return hashes


def row_hashes(table: pa.Table, columns: Iterable[str]) -> Array:
    """Returns a hash of each row's cells in these columns of a clean table."""
    hashes = np.zeros(len(table), np.uint64)
    for cell_hashes in map_columns(lambda name: _cell_hashes(table[name]), columns, len(table)):
        hashes = mixed(hashes + cell_hashes)
    return hashes


def numbered(hashes: Array, first: Array | None = None) -> Array:
    """Returns the hashes with equal ones told apart by a count, in which the rows marked `first` come first."""
    order = np.argsort(hashes) if first is None else np.lexsort((~first, hashes))
    count = np.arange(len(hashes), dtype=np.uint32)
    count -= np.maximum.accumulate(count * (np.diff(hashes[order], prepend=np.uint64(0)) != 0))
    counted = hashes.copy()
    counted[order] += count
    return mixed(counted)


def fingerprints(events: pa.Table, schema: Schema) -> Array:
    """Returns a hash of each event with its label. To a model, an event whose click came late is a new one."""
    ids = [schema.user, schema.ad] if schema.user and schema.ad and schema.time else schema.by_name
    return numbered(row_hashes(events, (name for name in (*ids, TIME, LABEL) if name in events.column_names)))


def event_keys(events: pa.Table) -> Array:
    """Returns each event id as a number, and 0 for a row without one."""
    return np.where(text.is_missing(events[EVENT_ID]), np.uint64(0), _cell_hashes(events[EVENT_ID]))


def overridden(keys: Array) -> Array:
    """Returns, for each row, whether a later one has the same event id."""
    return np.asarray(pd.Index(keys).duplicated("last") & (keys != 0))


def among(hashes: Array, others: Array) -> Array:
    """Returns which of the hashes are among the others. A hash table does that faster than NumPy's sorting."""
    return np.asarray(pd.Index(hashes).isin(others))
