"""Predictions and an audience through the command line, Python and the service, on a simulated workspace."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

import lookalike
from benchmarks.service import serving
from benchmarks.support import command, header, row, seconds
from lookalike.service.app import MAX_ROWS

SIZES = 100, 10_000, 1_000_000


def request(connection, method, path, body=None):
    connection.request(method, path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    answer = json.load(response)
    if response.status != 200:
        raise SystemExit(answer)


def post_all(connection, bodies):
    for body in bodies:
        request(connection, "POST", "/predict", body)


def main(workspace):
    model, events = lookalike.load(workspace), pd.read_csv(f"{workspace}/data/snapshot/events.csv")
    header("Seconds", "Command", "Python, once loaded", "Service")
    with tempfile.TemporaryDirectory() as scratch, serving(workspace) as connect:
        given, out = Path(scratch) / "rows.csv", Path(scratch) / "out.csv"
        for size in SIZES:
            (frame := events.sample(size, replace=True, random_state=0)).to_csv(given, index=False)
            parts = (frame[start : start + MAX_ROWS].to_dict("records") for start in range(0, size, MAX_ROWS))
            bodies = [json.dumps({"rows": part}).encode() for part in parts]
            ways = (
                partial(command, "predict", given, "--out", out, cwd=workspace),
                partial(model.predict, frame),
                partial(post_all, connect(), bodies),
            )
            row(f"Predicting {size:,} rows", *(seconds(way, 2) for way in ways), digits=3)
        campaign = pd.read_csv(f"{workspace}/outputs/campaigns.csv").campaign[0]
        ways = (
            partial(command, "audience", campaign, "--out", out, cwd=workspace),
            partial(model.audience, campaign),
            partial(request, connect(), "GET", f"/audiences/{campaign}"),
        )
        row(f"An audience from {len(model.pool):,} users", *(seconds(way, 2) for way in ways), digits=3)
    for size in (10_000, len(events)):
        X, y = events[:size].drop(columns="click"), events.click[:size]
        taken = seconds(partial(lookalike.CTRClassifier().fit, X, y))
        row(f"`CTRClassifier.fit` on {size:,} rows", None, taken, None, digits=1)


if __name__ == "__main__":
    main(sys.argv[1])
