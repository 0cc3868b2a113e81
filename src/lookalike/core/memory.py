"""Tells the allocators when to keep freed memory, and when to give it back."""

import ctypes
import platform
import sys
from functools import cache

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3
KEPT_BYTES, LARGEST_REUSED_BYTES = 256 << 20, 32 << 20


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """It would otherwise hand a step's tensors back to the system, and fault them in again at the next step."""
    if library := _glibc():
        library.mallopt(MMAP_THRESHOLD, LARGEST_REUSED_BYTES)
        library.mallopt(TRIM_THRESHOLD, KEPT_BYTES)


def release_freed_memory() -> None:
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if library := _glibc():
        library.malloc_trim(0)
