"""The service's latency for one row, and its requests through a release swap. It changes the workspace given."""

import http.client
import json
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd

from benchmarks.support import command, header, row

REQUESTS, CLIENTS = 5000, 4


@contextmanager
def serving(workspace):
    """Yields a function that makes a connection to the service."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = [sys.executable, "-m", "lookalike", "serve", "--port", str(port)]
    with subprocess.Popen(serve, cwd=workspace, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            yield partial(http.client.HTTPConnection, "127.0.0.1", port)
        finally:
            server.terminate()


def ask(connect, bodies, go_on):
    """Each request's seconds, and its release or else its failure."""
    connection, answers = connect(), []
    for body in cycle(bodies):
        started = time.perf_counter()
        connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answers.append((json.load(response).get("release", "failed"), time.perf_counter() - started))
        if not go_on(len(answers)):
            return answers
    return answers


def show(title, answers):
    releases, times = zip(*answers, strict=True)
    quantiles = np.quantile(times, [0.5, 0.99]) * 1000
    row(title, f"{len(times):,}", *quantiles, len(set(releases) - {"failed"}), Counter(releases)["failed"], digits=1)


def main(workspace):
    events = pd.read_csv(f"{workspace}/data/snapshot/events.csv", nrows=REQUESTS)
    bodies = [json.dumps({"rows": [event]}).encode() for event in events.to_dict("records")]
    with serving(workspace) as connect, ThreadPoolExecutor(CLIENTS) as pool:
        ended = threading.Event()
        try:
            header("Load", "Requests", "Median, ms", "p99, ms", "Releases seen", "Failed")
            ask(connect, bodies, lambda count: count < 100)
            show("One client", ask(connect, bodies, lambda count: count < REQUESTS))
            clients = [pool.submit(ask, connect, bodies, lambda _: not ended.is_set()) for _ in range(CLIENTS)]
            command("run", "--set", f"audiences.top={time.time_ns() % 1000 + 1}", cwd=workspace)
            time.sleep(3)
            ended.set()
            show("Four clients, during a run and its swap", [answer for each in clients for answer in each.result()])
        finally:
            ended.set()


if __name__ == "__main__":
    main(sys.argv[1])
