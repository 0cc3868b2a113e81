"""Packs a release as a pyfunc model."""

import shutil
from importlib.metadata import version as installed_version
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

import lookalike
from lookalike.outcomes.columns import columns_of
from lookalike.releases.forgetting import erase_from_model
from lookalike.releases.mlflow_sync import DATA_FOLDER
from lookalike.releases.records import Release
from lookalike.releases.state import State
from lookalike.store.catalog import Catalog
from lookalike.store.input_columns import example_row, input_columns

NEEDED_TO_PREDICT = ("torch", "numpy", "numba", "safetensors", "pandas", "pyarrow", "duckdb")


def _signature(catalog: Catalog, needed: list[str]) -> ModelSignature:
    """Inputs have any type, since the model reads an id or a time from text and numbers alike, as `predict` does."""
    # MLflow drops the columns that a signature lacks, so the label and the event id are named too.
    columns = dict.fromkeys([*needed, *catalog.table_layout("events").columns, *catalog.columns])
    inputs = [ColSpec(AnyType(), column, required=column in needed) for column in columns]
    return ModelSignature(Schema(inputs), Schema([ColSpec("double", column) for column in columns_of(catalog.schema)]))


def package(state: State, release: Release, scratch: Path) -> Path:
    """Writes a model that carries Lookalike's own source, since no package index has it. Returns its folder."""
    data = scratch / Path(DATA_FOLDER).name
    shutil.copytree(state.path("models", release.model), data / "model")
    shutil.copytree(state.path("customized", release.customized), data / "customized")
    erase_from_model(data, state.forgotten())
    catalog = Catalog.load(data / "customized" / "catalog")
    example = example_row(input_columns(catalog), with_real_values=False)
    mlflow.pyfunc.save_model(
        str(scratch / "model"),
        loader_module="lookalike.pyfunc",
        data_path=str(data),
        code_paths=[str(Path(lookalike.__file__).parent)],
        pip_requirements=[f"{name}=={installed_version(name).split('+')[0]}" for name in NEEDED_TO_PREDICT],
        signature=_signature(catalog, list(example)),
        input_example=pd.DataFrame([example]),
    )
    return scratch / "model"
