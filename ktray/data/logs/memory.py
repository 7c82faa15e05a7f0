"""Memory that a large log no longer needs goes back to the system."""

import ctypes
import sys
from contextlib import suppress

import pyarrow as pa

_WORTH_IT = 2**24  # rows. For fewer, taking the memory again costs more time than the room is worth


def make_room(rows: int) -> None:
    """Between two steps of a read."""
    if rows > _WORTH_IT:
        give_back()


def give_back() -> None:
    """Arrow and NumPy each have an allocator, which keeps what is freed for itself."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux":
        with suppress(AttributeError):  # Only glibc has it.
            ctypes.CDLL(None).malloc_trim(0)
