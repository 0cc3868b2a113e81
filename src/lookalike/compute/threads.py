"""Independent jobs on several cores of this process.

torch can spread one operation over the cores, but a job's NumPy calls, kernels and small products would still use one.
All of those release the interpreter's lock, so whole jobs side by side are faster.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context

import torch

from lookalike.compute.progress import track

MAX_THREADS = 4
"""More would mostly wait for the interpreter's lock. Further cores go to each thread's operations."""

granted_cores: ContextVar[int | None] = ContextVar("granted_cores", default=None)
"""The cores for jobs, in a process that keeps torch itself to fewer."""


def in_threads[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], title: str | None = None
) -> list[Result]:
    """Returns `work(job)` for each job, in order. It uses as many cores as torch may, and one thread beside a GPU."""
    torch_threads = torch.get_num_threads()
    cores = granted_cores.get() or torch_threads
    threads = min(cores, len(jobs), MAX_THREADS)
    if threads <= 1 or torch.cuda.is_initialized():
        return [work(job) for job in track(jobs, title)]

    # These modes belong to a thread.
    is_mixed = torch.is_autocast_enabled("cpu")
    is_inference = torch.is_inference_mode_enabled()

    def as_the_caller(job: Job) -> Result:
        granted_cores.set(None)
        with torch.autocast("cpu", torch.bfloat16, is_mixed, cache_enabled=False), torch.inference_mode(is_inference):
            return work(job)

    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(cores // threads,))
    try:
        futures = [pool.submit(copy_context().run, as_the_caller, job) for job in jobs]
        return [future.result() for future in track(futures, title)]
    finally:
        pool.shutdown(cancel_futures=True)
        # A thread's setting is also the default of all threads that start later.
        torch.set_num_threads(torch_threads)
