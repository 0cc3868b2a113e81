"""Starts the service: its socket, its workers, and the thread in each that follows the live release."""

import gc
import ipaddress
import os
import signal
import socket
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import torch
import uvicorn

from lookalike.compute.threads import granted_cores
from lookalike.core.errors import InputError
from lookalike.releases.state import State
from lookalike.service.reloader import Reloader, load_live
from lookalike.service.workers import run_in_forks
from lookalike.workspace.paths import Workspace


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port.") from None


def _serve(state: State, host: str, port: int, token: str | None, workers: int) -> None:
    # The metrics' folder has been named by now.
    from lookalike.service.app import create_app

    def answer_requests(reloader: Reloader) -> None:
        threading.Thread(target=reloader.follow, daemon=True).start()
        config = uvicorn.Config(create_app(reloader, token, host), access_log=False, log_level="warning")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])

    reloader = Reloader(state) if workers == 1 else None
    if reloader is None:
        # This finds a missing model before any worker starts, and loads the code that they will share.
        load_live(state)
    listener = _listen(host, port)
    # The collector would otherwise stall a request now and then, and make each worker copy the memory that it reads.
    gc.freeze()
    print(f"Serving on http://{host}:{port}, with its documentation at /docs. Press Ctrl-C to stop.", flush=True)
    if reloader:
        answer_requests(reloader)
    else:
        run_in_forks(lambda: answer_requests(Reloader(state)), workers)


def run_server(folder: Path, host: str, port: int, workers: int = 1, gpu: bool = False) -> None:
    """Serves the workspace's live release until SIGINT or SIGTERM."""
    token = os.environ.get("LOOKALIKE_TOKEN", "").strip() or None
    if not token and not _is_loopback(host):
        raise InputError(f"On {host}, other machines could read your audiences. Set LOOKALIKE_TOKEN to a secret first.")
    if not gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif workers > 1:
        raise InputError("--gpu goes with one worker: each would hold its own copy of the model on the card.")
    elif not torch.cuda.is_available():
        raise InputError("--gpu was given, and torch finds no GPU on this machine.")
    # A large request's batches get the worker's share of the cores. A small one would only wait for torch's threads.
    granted_cores.set(max(torch.get_num_threads() // workers, 1))
    torch.set_num_threads(1)
    # Stopping by an exception lets the workers finish their requests, and removes the metrics' folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as metrics_folder, suppress(KeyboardInterrupt):
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_folder
        _serve(State(Workspace.at(folder)), host, port, token, workers)
