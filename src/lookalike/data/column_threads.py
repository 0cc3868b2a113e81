"""Work on several columns of a table at once. Arrow's and NumPy's functions each use one core, and release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

MAX_COLUMNS_AT_ONCE = 4
"""Each holds several copies of its column while it works."""
MIN_ROWS = 5000
"""A shorter column is done before threads have paid for their start."""


def map_columns[Key, Result](work: Callable[[Key], Result], columns: Iterable[Key], rows: int) -> Iterator[Result]:
    """Yields `work(column)` for each column of a table with this many rows, in order."""
    threads = min(pa.cpu_count(), MAX_COLUMNS_AT_ONCE)
    if threads == 1 or rows < MIN_ROWS:
        yield from map(work, columns)
        return
    with ThreadPoolExecutor(threads) as pool:
        # The buffer lets quick columns pass a slow one, and keeps all results from lying in memory at once.
        yield from pool.map(work, columns, buffersize=2 * threads)
