"""Where long work runs. It is this process, unless a caller installs a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial


class Executor:
    """Runs jobs on this process's cores. Subclasses run them in other processes, or on a cluster."""

    workers = 1

    def map[Shared, Job, Result](
        self, work: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job], title: str | None = None,
        lost: Result | None = None,
    ) -> Iterator[Result]:  # fmt: skip
        """Yields `work(shared, job)` for each job, in order, or `lost` for a job that keeps killing its process."""
        # Not every stage needs torch, which this imports.
        from lookalike.compute.threads import in_threads

        return iter(in_threads(partial(work, shared), jobs, title))

    def together[Result](self, work: Callable[[int, int], Result]) -> Result:
        """Runs `work(rank, workers)` in all workers as one torch.distributed group, and returns rank 0's result."""
        return work(0, 1)


IN_PROCESS = Executor()
current_executor: ContextVar[Executor] = ContextVar("machines", default=IN_PROCESS)
