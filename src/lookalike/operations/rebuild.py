"""Trains a past model again, in a new workspace, from its record and DVC's cache."""

import shutil
from contextlib import chdir
from pathlib import Path

from dvc.repo import Repo

from lookalike.config import params
from lookalike.core.errors import InputError, StageFailed, suggest
from lookalike.core.files import FORMAT_VERSION, read_json
from lookalike.data.records import read_record, write_record
from lookalike.intake.deliveries import Deliveries
from lookalike.pipeline import orders, scaffold, snapshot
from lookalike.pipeline.execution import run_stage
from lookalike.pipeline.manifests import manifests
from lookalike.pipeline.registry import STAGES
from lookalike.releases.models import ModelRecord
from lookalike.releases.state import State
from lookalike.workspace import paths

REBUILT = ("validate", "encode", "prior", "promote", "feedback", "customize", "audiences")


def _record(state: State, model: str) -> ModelRecord:
    known = {path.stem: path for path in (state.root / "manifests").glob("*.json")}
    if model not in known:
        raise InputError(f"There is no manifest for a model {model!r}. {suggest(model, known)}")
    if read_json(known[model])["format"] < FORMAT_VERSION:
        raise InputError(f"The model {model} was made by an earlier Lookalike, and only that version can rebuild it.")
    return read_record(known[model], ModelRecord)


def _snapshot_files(state: State, record: ModelRecord) -> dict[str, Path]:
    """Returns where DVC's cache has each of the snapshot's files, by its path in the snapshot."""
    with Repo(str(state.workspace.root)) as repo:

        def cached(md5: str | None) -> Path:
            if md5 and (path := Path(repo.cache.local.oid_to_path(md5))).exists():
                return path
            if record.forgotten != state.forgotten().key:
                raise InputError("This model's data was deleted, since it held users who have been forgotten.")
            raise InputError("DVC's cache no longer has this model's data. Try `dvc fetch --all-commits`.")

        return {entry["relpath"]: cached(entry["md5"]) for entry in read_json(cached(record.snapshot))}


def rebuild(state: State, model: str, folder: Path) -> bool:
    """Makes the model live in a new workspace. Returns whether its weights equal the old ones bit for bit."""
    record = _record(state, model)
    files = _snapshot_files(state, record)
    settings = params.parse(record.settings)
    workspace = scaffold.create(folder, settings, state.workspace.root)
    for name, path in files.items():
        target = workspace / paths.SNAPSHOT / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    state.forgotten().save(workspace / paths.FORGOTTEN)

    new = State(workspace)
    orders.restore_from_snapshot(new)
    for name, manifest in manifests(Deliveries(new), settings, snapshot.read_order(workspace)).items():
        write_record(workspace / STAGES[name].manifest, manifest)
    with chdir(workspace.root):
        for name in REBUILT:
            if failure := run_stage(name):
                raise StageFailed(failure.message)
    return new.model(new.require_live().model).weights == record.weights
