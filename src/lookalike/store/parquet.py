"""Clean tables as Parquet objects. Text is stored as it is spelled, and read back dictionary-encoded."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lookalike.compute.memory import map_file
from lookalike.store.objects import Objects
from lookalike.store.snapshots import Snapshot

ROW_GROUP_ROWS = 500_000
"""As many as a raw file is read in at once. A row group's text must stay under Arrow's 2 GB for an array."""


def _spelled_out(table: pa.Table) -> pa.Table:
    """Without dictionaries, the bytes depend on the rows alone, and no value of a row that was left out remains."""
    columns = []
    for column in table.columns:
        if pa.types.is_list(column.type):
            column = column.cast(pa.list_(pa.string()))
        elif pa.types.is_dictionary(column.type):
            column = column.cast(pa.string())
        columns.append(column)
    return pa.table(columns, table.column_names)


def write(objects: Objects, parts: Iterable[pa.Table]) -> str:
    """Stores the parts of one table, each in row groups of its own, and returns the object's name."""
    spelled = map(_spelled_out, parts)
    first = next(spelled)
    with objects.new(".parquet") as added, pq.ParquetWriter(added.path, first.schema, compression="zstd") as writer:
        for part in chain([first], spelled):
            writer.write_table(part, ROW_GROUP_ROWS)
    return added.name


def open_file(path: Path, metadata: pq.FileMetaData | None = None) -> pq.ParquetFile:
    """Opens an object, more quickly if its `metadata` has been read before."""
    metadata = metadata or pq.read_metadata(path)
    texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
    return pq.ParquetFile(path, metadata=metadata, read_dictionary=texts)


def read_groups(file: pq.ParquetFile, groups: Iterable[int], columns: Sequence[str] | None = None) -> pa.Table:
    # One at a time: Arrow cannot read a list of dictionary values across row groups.
    return pa.concat_tables(file.read_row_group(group, columns, use_threads=False) for group in groups)


def _row_groups(objects: Objects, names: Iterable[str], columns: Sequence[str] | None) -> Iterator[pa.Table]:
    for name in names:
        with open_file(objects.path(name)) as file:
            for group in range(file.num_row_groups):
                yield read_groups(file, [group], columns)


def read(objects: Objects, names: Iterable[str], columns: Sequence[str] | None = None) -> pa.Table:
    """Returns one or more objects as one table. It is mapped from a temporary file, so it need not fit in memory."""
    parts = _row_groups(objects, names, columns)
    first = next(parts)
    with tempfile.TemporaryFile() as scratch:
        with pa.ipc.new_stream(scratch, first.schema) as writer:
            for part in chain([first], parts):
                writer.write_table(part)
        scratch.flush()
        return pa.ipc.open_stream(pa.py_buffer(map_file(scratch))).read_all()


def read_snapshot(objects: Objects, snapshot: Snapshot) -> dict[str, pa.Table]:
    """Returns all of a snapshot's clean tables, by name."""
    return {table: read(objects, names) for table, names in snapshot.names().items()}
