"""Encoded logs for benchmarks, made by the pipeline's own reading and encoding."""

import os
import tempfile
from pathlib import Path

from lookalike.config import params
from lookalike.config.data import TABLES
from lookalike.config.schema import schema_of
from lookalike.data.parsing.files import open_table
from lookalike.data.public.datasets import dataset
from lookalike.data.simulator import Market
from lookalike.data.tables import clean_table, known_columns, plan_layouts
from lookalike.store.encoding import encode_log

FOLDERS = {"movielens": "movielens-1m-half"}
CLICKS_ONLY = ("data.conversions_time=null", "data.value=null")
"""Takes the conversions out of the simulated market."""


def real_data(name):
    """A public data set's folder under LOOKALIKE_TEST_DATA, or None."""
    folder = Path(os.environ.get("LOOKALIKE_TEST_DATA", "/nonexistent")) / FOLDERS.get(name, name)
    return folder if folder.is_dir() else None


def settings_for(name, *assignments, preset=None):
    """A data set's settings. The simulated market has clicks alone here, unless the assignments say otherwise."""
    assignments = (*CLICKS_ONLY, *assignments) if name == "simulated" else assignments
    tree = params.merge(
        {section: dict(values) for section, values in dataset(name).settings.items()}, {"data": {"dataset": name}}
    )
    return params.parse(params.merge(tree, params.changes_from(assignments, preset)))


def clean_tables(folder, settings):
    schema = schema_of(settings.data)
    sources = {
        table: [open_table(path, known_columns(schema, table)) for path in paths]
        for table in TABLES
        if (paths := sorted(folder.glob(f"{table}.*")))
    }
    layouts = plan_layouts(schema, sources)
    return {table: clean_table(sources[table], layouts[table], settings.data) for table in sources}


def make_log(settings):
    name = settings.data.dataset
    with tempfile.TemporaryDirectory() as scratch:
        if name == "simulated":
            Market(settings.simulator).write(Path(scratch), settings.data.has_conversion_table)
        elif source := real_data(name):
            dataset(name).convert(dataset(name).files(source), Path(scratch))
        else:
            raise SystemExit(f"Set LOOKALIKE_TEST_DATA to a folder that holds {FOLDERS.get(name, name)}/.")
        return encode_log(clean_tables(Path(scratch), settings), settings)
