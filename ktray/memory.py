"""Whether freed memory goes back to the system. Reading a large log gains from it, and training doesn't."""

import ctypes
import sys
from contextlib import suppress

import pyarrow as pa

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
_WORTH_IT = 2**24  # rows. For fewer, taking the memory again costs more time than the room is worth


def make_room(rows: int) -> None:
    """Between two steps of a read."""
    if rows > _WORTH_IT:
        give_back()


def give_back() -> None:
    """Arrow and NumPy each have an allocator, which keeps what is freed for itself."""
    pa.default_memory_pool().release_unused()
    _glibc("malloc_trim", 0)


def keep_for_reuse() -> None:
    """Otherwise each step faults its pages in again. It lasts, so it is not for a user's process."""
    _glibc("mallopt", _TRIM_THRESHOLD, 2**28)
    _glibc("mallopt", _MMAP_THRESHOLD, 2**25)
    _glibc("mallopt", _TOP_PAD, 2**26)  # With less, other threads' heaps are unmapped whenever they empty.


def _glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl lacks these.
            getattr(ctypes.CDLL(None), function)(*arguments)
