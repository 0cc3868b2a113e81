"""Makes a model of the prior, puts it through the gate, and names the model to release."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

from lookalike.config.data import SimulatorSettings
from lookalike.core.batches import Part
from lookalike.core.files import hash_file, hash_value, link_equal_files, write_json
from lookalike.data.records import as_json
from lookalike.intake.forgetting import is_purged, purge
from lookalike.intake.records import GROWING_TABLES
from lookalike.models.model import Model
from lookalike.outcomes.bundle import OutcomeBundle, build_outcomes
from lookalike.pipeline import dvc_locks, gating, groundwork_cache, orders, snapshot
from lookalike.pipeline.context import Context, Summary, manifest_of
from lookalike.pipeline.registry import TRAINING
from lookalike.pipeline.snapshot import TrainingOrder
from lookalike.pipeline.summaries import EncodeSummary, PriorSummary, PromoteSummary, Verdict, read_summary
from lookalike.releases.models import ModelRecord
from lookalike.releases.state import State
from lookalike.scoring.bundle import ModelBundle, Parent, build_bundle
from lookalike.store.learned import save_learned
from lookalike.store.log import USED, Log
from lookalike.store.parquet import read_snapshot
from lookalike.workspace import paths


def _bundles(context: Context, log: Log) -> tuple[ModelBundle, OutcomeBundle | None]:
    prior = Model.load(context / paths.PRIOR)
    held_out = log.rows(Part.ONLINE, Part.VALIDATION, Part.TEST)
    reserve = gating.reserved_share(log, context.settings.promote.reserve)
    seen = log.rows(Part.OFFLINE)
    history = context.settings.history
    bundle = build_bundle(
        prior,
        log.events,
        seen,
        held_out,
        reserve,
        log.by_time,
        history=history,
        may_judge=log.rows(Part.TEST),
        parent=Parent.load(context / paths.PARENT, log.marks.get("inherited")),
        groundwork=groundwork_cache.load(context.workspace, log.events),
    )
    return bundle, build_outcomes(prior, bundle, log.events, seen, held_out, log.by_time, history)


def _store_challenger(context: Context, key: str, order: TrainingOrder, log: Log) -> None:
    workspace = context.workspace
    state = State(workspace)

    def write(folder: Path) -> Summary:
        bundle, outcomes = _bundles(context, log)
        bundle.save(folder)
        if outcomes:
            outcomes.save(folder)
        if order.parent:
            link_equal_files(folder, state.path("models", order.parent.model))
        encoded = read_summary(workspace, EncodeSummary)
        sections = [manifest_of(workspace, stage).settings for stage in (*TRAINING, "promote")]
        record = ModelRecord(
            log=encoded.log,
            prior=read_summary(workspace, PriorSummary).prior,
            weights=hash_file(folder / "weights.safetensors"),
            events=encoded.events,
            reserved=len(bundle.reserved),
            oldest_time=float(log.events.time[log.rows(*USED)[0]]),
            newest_time=encoded.newest_time,
            warm_starts=order.parent.warm_starts + 1 if order.parent else 0,
            settings={name: values for own in sections for name, values in own.items()},
            raw_files=order.raw_files(),
            deliveries=[each.key for each in order.ledger.deliveries if each.table in GROWING_TABLES],
            learned=save_learned(state.objects, log, bundle.reserved),
            recipe=order.recipe,
            forgotten=order.ledger.forgotten,
            snapshot=dvc_locks.locked(workspace).get("gather", {}).get("outs", {}).get(paths.SNAPSHOT),
        )
        # Unlike the model, this copy of its record is never pruned.
        state.save_record(f"manifests/{key}", record)
        return as_json(record)

    state.add("models", key, write)


def _verdict(context: Context, key: str, champion: str | None, order: TrainingOrder) -> Verdict:
    state = State(context.workspace)
    is_gated = context.settings.promote.gate
    is_vetoed = read_summary(context.workspace, PriorSummary).prior in context.manifest.vetoed
    if champion and key != champion and is_vetoed:
        return Verdict(verdict="vetoed", reason="This model was rolled back. The next retrain makes a new one.")
    log = Log.load(context / paths.ENCODED)
    _store_challenger(context, key, order, log)
    if key == champion and (earlier := state.record(f"verdicts/{key}", Verdict)):
        return earlier
    if champion is None or not is_gated:
        return Verdict(verdict="ungated", reason="promote.gate is off." if champion else "This is the first model.")
    old = state.model(champion)
    new = state.model(key)
    old_market, new_market = (SimulatorSettings.from_json(each.settings["simulator"]) for each in (old, new))
    if old_market != new_market:
        return Verdict(verdict="unjudged", reason="The live model was made for another simulated market.")
    tables = read_snapshot(snapshot.snapshot_objects(context.workspace, order), order.ledger.snapshot)
    challenger = ModelBundle.load(state.path("models", key))
    outcomes = OutcomeBundle.load(state.path("models", key), challenger.model)
    verdict = gating.judge(gating.Champion.load(state, champion), challenger, log, tables, outcomes)
    if not verdict.goes_live and not set(old.deliveries) <= set(new.deliveries):
        reason = f"{verdict.reason} It goes live even so: the live one has learned from a file that was withdrawn."
        return replace(verdict, verdict="replaced", reason=reason)
    return verdict


def _keep_catalog(context: Context, log: str) -> None:
    def write(folder: Path) -> Summary:
        shutil.copytree(context / paths.ENCODED / "catalog", folder / "catalog")
        return {}

    State(context.workspace).add("logs", log, write)


def _erase_forgotten_users(state: State, order: TrainingOrder) -> None:
    """Runs once for each list of forgotten users, as soon as a training has gone without them."""
    forgotten = state.forgotten()
    if not forgotten or order.ledger.forgotten != forgotten.key or is_purged(state, forgotten):
        return
    orders.prune_objects(state)
    outputs = [stage["outs"] for stage in dvc_locks.locked(state.workspace).values()]
    purge(state, forgotten, {md5 for own in outputs for md5 in own.values()})


def run(context: Context) -> Summary:
    workspace = context.workspace
    state = State(workspace)
    order = snapshot.read_order(workspace)
    live = state.live()
    champion = live.model if live else None
    log = read_summary(workspace, EncodeSummary).log
    prior = read_summary(workspace, PriorSummary).prior
    recipe = context.manifest.settings | {"promote": {"reserve": context.settings.promote.reserve}}
    key = hash_value(log, prior, order.key, recipe, context.manifest.code)
    verdict = _verdict(context, key, champion, order)
    if verdict.goes_live:
        _keep_catalog(context, log)
    groundwork_cache.clear(workspace)
    state.save_record(f"verdicts/{key}", verdict)
    state.save_record(snapshot.TRAINED, state.record(snapshot.ORDERED, TrainingOrder))

    _erase_forgotten_users(state, order)

    figures = {name: value for name, value in asdict(verdict).items() if name not in ("reason", "drift")}
    check = {"kind": "gate", "status": verdict.status, "message": verdict.reason, "figures": figures}
    write_json(context / paths.GATE, [check])
    model = key if verdict.goes_live or champion is None else champion
    return as_json(PromoteSummary(**vars(verdict), model=model, challenger=key))
