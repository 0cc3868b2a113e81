"""Nights of warm starts, each judged on the day after it, against a frozen model and against training from nothing.

It calls what the stages encode, prior and promote call, in one process. The warm chain never starts afresh.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.logs import clean_tables, real_data, settings_for
from benchmarks.support import header, row
from lookalike.config.data import DataSettings
from lookalike.config.section import DAY
from lookalike.config.settings import Settings
from lookalike.core.batches import Part
from lookalike.core.metrics import log_loss
from lookalike.data.inference.log import infer
from lookalike.data.simulator import Market
from lookalike.data.tables import TIME
from lookalike.pipeline.gating import Champion, judge, reserved_share
from lookalike.scoring.bundle import Parent, build_bundle
from lookalike.scoring.groundwork import train_from_nothing
from lookalike.scoring.predictor import Predictor
from lookalike.store.encoding import Inheritance, encode_log, encode_more
from lookalike.training.prior import further_training

COMPARED_EVERY = 4
"""Training from nothing costs the most, so it is done on the last night and every so many before."""


def simulated(folder):
    settings = settings_for("simulated", "simulator.events=100000", "simulator.users=6000", "simulator.click_rate=0.08")
    Market(settings.simulator).write(folder)
    return settings, clean_tables(folder, settings), 14


def kuairand(folder):
    """Its 14 days leave 8 nights, after 5 days for the first model and with one to judge the last."""
    source = real_data("kuairand") or sys.exit("Set LOOKALIKE_TEST_DATA to a folder that holds kuairand/.")
    places = {}
    for table in ("events", "users", "ads"):
        (folder / f"{table}.parquet").symlink_to(source / f"{table}.parquet")
        places[table] = str(folder / f"{table}.parquet")
    settings = Settings(data=infer(DataSettings(**places))[0])
    return settings, clean_tables(folder, settings), 8


def between(tables, start, end):
    """Returns the events of the days from `start` to before `end`, and the activity before `end`."""
    days = {name: table[TIME].to_numpy() // DAY for name, table in tables.items() if TIME in table.column_names}
    cut = {name: tables[name].filter((own < end) & ((own >= start) | (name != "events"))) for name, own in days.items()}
    return tables | cut


def train(tables, settings, parent=None):
    """Returns the new model, and its log."""
    log = encode_log(tables, settings, parent and Inheritance(parent.catalog, parent.learned))
    rows = log.rows(Part.OFFLINE)
    validation = log.rows(Part.VALIDATION)
    inherited = log.marks.get("inherited")
    if parent:
        seen = inherited[rows]
        training = further_training(
            parent.bundle.model, log.events, rows[seen], rows[~seen], validation, settings.prior
        )
        prior, _ = training.run()
        groundwork = None
    else:
        prior, _, groundwork = train_from_nothing(
            log.events, rows, validation, log.by_time, settings.prior, settings.history
        )
    bundle = build_bundle(
        prior,
        log.events,
        rows,
        log.rows(Part.VALIDATION, Part.TEST),
        reserved_share(log, settings.promote.reserve),
        log.by_time,
        history=settings.history,
        may_judge=log.rows(Part.TEST),
        parent=parent and Parent(parent.bundle, inherited),
        groundwork=groundwork,
    )
    learned = log.marks["fingerprint"][log.learned_rows(bundle.reserved)]
    return Champion(bundle, log.catalog, learned, log.events.time[-1]), log


def loss_on(model, tables):
    _, events, _ = encode_more(model.catalog, tables)
    ctr = Predictor(model.bundle, events.schema).predict(events, np.arange(len(events)), ["ctr"])["ctr"]
    return log_loss(events.label, ctr)


def nights(name, settings, tables, count):
    last = int(tables["events"][TIME].to_numpy().max() // DAY)
    frozen, _ = train(between(tables, 0, last - count), settings)
    live = frozen
    losses = []
    ratios = []
    passed = 0
    for day in range(last - count + 1, last + 1):
        known = between(tables, 0, day)
        challenger, log = train(known, settings, live)
        verdict = judge(live, challenger.bundle, log, known)
        live = challenger if verdict.goes_live else live
        passed += verdict.verdict == "passed"
        next_day = between(tables, day, day + 1)
        losses.append([loss_on(model, next_day) for model in (live, frozen)])
        if (last - day) % COMPARED_EVERY == 0:
            afresh, _ = train(known, settings)
            ratios.append(losses[-1][0] / loss_on(afresh, next_day))
        print(name, len(losses), verdict.verdict, np.round(losses[-1], 4), np.round(ratios, 4), file=sys.stderr)
    warm, still = np.mean(losses, 0).tolist()
    row(name, f"{passed} of {count}", warm, still, f"{np.mean(ratios) - 1:+.2%}")


def main():
    header("Log", "Passed the gate", "Warm starts", "Frozen", "Warm against from nothing")
    for make in (simulated, kuairand):
        if make.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                nights(make.__name__, *make(Path(scratch)))


if __name__ == "__main__":
    main()
