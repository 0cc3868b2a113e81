"""Reads a release's audiences back."""

import pyarrow as pa
from pyarrow import csv

from lookalike.audiences.records import AudienceEntry
from lookalike.data.parsing.cells import categories
from lookalike.releases.records import Release
from lookalike.releases.state import State


def read_audience(state: State, release: Release, entry: AudienceEntry) -> pa.Table:
    """Returns an audience's file with every cell as text."""
    # The file is Lookalike's own. The reader for users' files would take longer to start than this takes in all.
    table = csv.read_csv(
        state.audience_path(release, entry),
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(default_column_type=pa.string()),
    )
    return table.set_column(0, "user_id", categories(table["user_id"].combine_chunks()).dictionary_decode())
