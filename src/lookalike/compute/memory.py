"""When to keep memory that is not in use, and when to give it back."""

import ctypes
import gc
import mmap
import platform
import sys
from functools import cache
from typing import IO
from weakref import WeakSet

# The numbers of two options of glibc's mallopt, from malloc.h.
TRIM_THRESHOLD = -1
MMAP_THRESHOLD = -3

KEPT_BYTES = 256 << 20
"""Freed memory that stays with the process: more than the tensors of a step with 4,096 rows."""
LARGEST_REUSED_BYTES = 32 << 20
"""Larger blocks are mapped anew each time. This is the most that glibc allows."""
ALLOCATIONS_PER_COLLECTION = 200_000
"""With Python's default of 2,000, the collector spends a second of each command on modules that are being imported."""
_mapped: WeakSet[mmap.mmap] = WeakSet()


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def collect_rarely() -> None:
    """Makes the garbage collector run less often. Only a process that Lookalike owns may call this."""
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)


def keep_freed_memory() -> None:
    """Tells the allocator to reuse a step's freed tensors, which spares the next step its page faults."""
    if library := _glibc():
        library.mallopt(MMAP_THRESHOLD, LARGEST_REUSED_BYTES)
        library.mallopt(TRIM_THRESHOLD, KEPT_BYTES)


def release_freed_memory() -> None:
    """Hands what Arrow and the allocator have kept back to the system."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if library := _glibc():
        library.malloc_trim(0)


def map_file(file: IO[bytes]) -> mmap.mmap:
    """Maps a file into memory, for reading. The mapping outlives the file, and holds no descriptor."""
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
    _mapped.add(mapping)
    return mapping


def release_mapped_pages() -> None:
    """Frees the pages of all files from `map_file`. They are loaded again when they are read."""
    for mapping in list(_mapped):
        mapping.madvise(mmap.MADV_DONTNEED)
