"""Trains the prior, from nothing or from the parent model."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import torch

from lookalike.compute.devices import nearest_device
from lookalike.compute.executors import current_executor
from lookalike.core.batches import Part
from lookalike.core.files import hash_folder, hash_value, read_json, remove, write_json
from lookalike.data.records import as_json
from lookalike.data.writing import write_tables
from lookalike.models.model import Model
from lookalike.pipeline import groundwork_cache
from lookalike.pipeline.context import Context, Summary, manifest_of
from lookalike.pipeline.snapshot import RAW_FILES
from lookalike.pipeline.summaries import EncodeSummary, PriorSummary, read_summary
from lookalike.releases import tracking
from lookalike.scoring.groundwork import Groundwork, train_from_nothing
from lookalike.store.log import Log
from lookalike.training.checkpoints import Checkpoint
from lookalike.training.distributed import WorkerGroup
from lookalike.training.loop import Partner
from lookalike.training.prior import further_training, train_prior
from lookalike.training.records import TrainingRecord
from lookalike.workspace import paths

CHECKPOINT_SECONDS = 5.0
"""A kill loses at most about this much training."""


def _train_share(
    context: Context, path: Path, partner: Partner | None, rank: int, workers: int
) -> tuple[Model, TrainingRecord]:
    """Each worker maps the log into its own memory, and after a failure all go on from the checkpoint at `path`."""
    settings = context.settings.prior
    log = Log.load(context / paths.ENCODED)
    group = WorkerGroup(rank, workers)
    checkpoint = Checkpoint(path, CHECKPOINT_SECONDS)
    rows = log.rows(Part.OFFLINE)
    validation = log.rows(Part.VALIDATION)
    if not log.is_warm_start:
        return train_prior(log.events, rows, validation, settings, group, checkpoint=checkpoint, partner=partner)
    parent = Model.load(context / paths.PARENT, settings.device)
    seen = log.marks["inherited"][rows]
    return further_training(
        parent, log.events, rows[seen], rows[~seen], validation, settings, group=group, checkpoint=checkpoint
    ).run()


def _train(context: Context, checkpoint: Path) -> tuple[Model, TrainingRecord, Groundwork | None]:
    """A warm start's groundwork is on a night's rows, and takes less time to do again than to store."""

    def train(partner: Partner | None) -> tuple[Model, TrainingRecord]:
        return current_executor.get().together(partial(_train_share, replace(context), checkpoint, partner))

    log = Log.load(context / paths.ENCODED)
    if log.is_warm_start:
        return *train(None), None
    rows = log.rows(Part.OFFLINE), log.rows(Part.VALIDATION)
    return train_from_nothing(log.events, *rows, log.by_time, context.settings.prior, context.settings.history, train)


def run(context: Context) -> Summary:
    settings = context.settings.prior
    manifest = context.manifest
    folder = context / paths.PRIOR
    executor = current_executor.get()
    encoded = read_summary(context.workspace, EncodeSummary)
    device = nearest_device(settings.device)
    on_gpu = device.type == "cuda"
    device_name = torch.cuda.get_device_name(device) if on_gpu else f"cpu x {torch.get_num_threads()}"
    tags = {"log": encoded.log, "device": device_name, "code": manifest.code}
    with tracking.record(context.workspace, f"prior {settings.model}", "prior", tags, watch_gpu=on_gpu) as tracked:
        raw_files = read_json(context / RAW_FILES)
        tracked.attachments["raw_files.json"] = raw_files
        tracked.datasets.append(tracking.Dataset("log", encoded.log, paths.ENCODED, "training", encoded.events))
        for table, files in raw_files.items():
            tracked.datasets += [tracking.Dataset(table, file["md5"], file["name"], "raw") for file in files]
        tracked.log(manifest_of(context.workspace, "encode").settings | manifest.settings)

        checkpoints = context.workspace.local / "checkpoints"
        path = checkpoints / hash_value(encoded.log, asdict(manifest), executor.workers)
        groundwork_cache.clear(context.workspace)
        model, record, groundwork = _train(context, path)
        model.save(folder)
        curve = [asdict(check) for check in record.checks]
        write_json(folder / "curve.json", curve)
        write_tables([pa.Table.from_pylist(curve)], context / paths.PLOTS / "learning.csv")

        best = next(check for check in record.checks if check.epoch == record.best_epoch)
        summary = PriorSummary(
            prior=hash_folder(folder),
            model=settings.model,
            device=device_name,
            best_epoch=round(best.epoch, 2),
            best_validation_logloss=best.validation_logloss,
            parameters=sum(tensor.numel() for tensor in model.tensors),
            workers=executor.workers,
            rows_trained=record.rows,
            resumed_at_epoch=record.resumed_at,
            rows_per_second=round(record.rows_per_second),
            tracked_run=tracked.id,
            gpu_peak_megabytes=torch.cuda.max_memory_allocated(device) / 1e6 if on_gpu else None,
        )
        figures = {name: value for name, value in asdict(summary).items() if isinstance(value, int | float)}
        tracked.log(metrics=figures, curve=curve, tags={"prior": summary.prior})
    if groundwork:
        groundwork_cache.save(context.workspace, summary.prior, groundwork)
    remove(checkpoints)
    return as_json(summary)
