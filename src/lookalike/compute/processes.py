"""Jobs in several processes of this machine."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

import torch

from lookalike.compute.executors import Executor
from lookalike.compute.progress import track


class ProcessExecutor(Executor):
    """The jobs' `module` is imported once, by a server from which all workers are forked."""

    def __init__(self, workers: int, module: str) -> None:
        self.workers = workers
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([module])

    def map[Shared, Job, Result](
        self, work: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job], title: str | None = None,
        lost: Result | None = None,
    ) -> Iterator[Result]:  # fmt: skip
        """Runs jobs in a pool. A job that kills its process breaks the pool, so the rest run again, one to a pool."""
        results = self._in_pool(work, shared, jobs, title)
        for number, job in enumerate(jobs):
            result = results[number] if number in results else self._in_pool(work, shared, [job], title).get(0, lost)
            if result is None:
                raise BrokenProcessPool("A job's process died twice.")
            yield result

    def _in_pool[Shared, Job, Result](
        self, work: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job], title: str | None
    ) -> dict[int, Result]:
        results = {}
        threads = max(1, torch.get_num_threads() // self.workers)
        with ProcessPoolExecutor(self.workers, self._context, _start_worker, (threads,)) as pool:
            futures = [pool.submit(work, shared, job) for job in jobs]
            for number, future in enumerate(track(futures, title)):
                with suppress(BrokenProcessPool):
                    results[number] = future.result()
        return results


def _start_worker(threads: int) -> None:
    """Gives a worker its share of the cores, and ends it when its parent dies."""

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    torch.set_num_threads(threads)
    threading.Thread(target=leave_with_parent, daemon=True).start()
