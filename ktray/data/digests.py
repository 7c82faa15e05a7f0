"""Checksums of large files, at about the speed at which they can be read."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
from xxhash import xxh3_128

_JOB, _STEP = 2**26, 2**18  # bytes for one thread, and at a time

Piece = tuple[str, int]  # a file, and a start in it


def digest_of_files(paths: Sequence[str]) -> str:
    """Of every byte, and of where each file ends."""
    jobs: list[list[Piece]] = []
    for path in paths:
        starts = range(0, os.path.getsize(path) + 1, _JOB)  # noqa: PTH202
        if len(starts) == 1 and jobs:  # Threads would only queue for the GIL over small files.
            jobs[-1].append((path, 0))
        else:
            jobs += [[(path, start)] for start in starts]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return xxh3_128(b"".join(pool.map(_digests, jobs))).hexdigest()


def _digests(pieces: list[Piece]) -> bytes:
    buffer, digests = memoryview(bytearray(_STEP)), []
    for path, start in pieces:
        digest, left = xxh3_128(b"%d:" % start), _JOB
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            file.seek(start)
            while left and (count := file.readinto(buffer[:left])):
                digest.update(buffer[:count])
                left -= count
        digests.append(digest.digest())
    return b"".join(digests)
