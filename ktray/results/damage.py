"""Telling a run's whole files from damaged ones."""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from ktray.errors import UserError
from ktray.storage import Storage

PARQUET_MARK = b"PAR1"  # at both ends
PIECE = 2**24  # bytes that are read at once
CODE_ENDING = ".py.txt"  # A model's code may be edited, and then needs trust.

Read = Callable[[int, int], bytes]  # from a start, so many bytes


class Damaged(UserError):
    """A file of a result folder is missing, or isn't what ktray wrote."""


def damaged_files(
    storage: Storage, place: str, written: Mapping[str, int | None], sizes: Mapping[str, int]
) -> dict[str, str]:
    """What is wrong with each of the files that were `written` to `place`, given their `sizes` now.

    It reads only the ends of the large ones.
    """

    def is_whole(name: str, size: int | None) -> bool:
        if name.endswith(CODE_ENDING):
            return sizes[name] >= (size or 0)
        if size not in (None, sizes[name]):
            return False
        # A bucket checks its own content, and each look costs a request. A disk may leave a file of zeros.
        check = _CHECKS.get(PurePosixPath(name).suffix) if size is None or storage.is_local else None
        try:
            return not check or check(
                lambda *part: storage.read(f"{place}/{name}", *part) or b"", sizes[name]
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return False

    return {
        name: "damaged" if name in sizes else "missing"
        for name, size in written.items()
        if name not in sizes or not is_whole(name, size)
    }


def altered_files(
    storage: Storage, place: str, names: Iterable[str], checksums: Mapping[str, int]
) -> dict[str, str]:
    """Those that are damaged anywhere. With no checksum, all that shows is a table that can't be decoded."""

    def is_whole(name: str) -> bool:
        if name in checksums:
            return name.endswith(CODE_ENDING) or _checksum(storage, f"{place}/{name}") == checksums[name]
        return not name.endswith(".parquet") or _decodes(storage.read(f"{place}/{name}") or b"")

    return {name: "damaged" for name in names if not is_whole(name)}


def _checksum(storage: Storage, path: str) -> int:
    checksum = start = 0
    while len(piece := storage.read(path, start, PIECE) or b"") == PIECE:
        checksum, start = zlib.crc32(piece, checksum), start + PIECE
    return zlib.crc32(piece, checksum)


def _decodes(content: bytes) -> bool:
    try:
        for batch in pq.ParquetFile(pa.BufferReader(content), pre_buffer=False).iter_batches(
            use_threads=False
        ):
            batch.validate(full=True)
    except (pa.ArrowException, OSError):
        return False
    return True


def _is_parquet(read: Read, size: int) -> bool:
    return size > 8 and read(0, 4) == read(size - 4, 4) == PARQUET_MARK


def _is_safetensors(read: Read, size: int) -> bool:
    """Eight bytes give the length of a JSON header, which says where each tensor lies after it."""
    if size < 8 or 8 + (length := int.from_bytes(read(0, 8), "little")) > size:
        return False
    tensors = json.loads(read(8, length))
    tensors.pop("__metadata__", None)
    return size == 8 + length + max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0)


def _is_json(read: Read, size: int) -> bool:
    return size > 0 and json.loads(read(0, size)) is not None


_CHECKS = {".parquet": _is_parquet, ".safetensors": _is_safetensors, ".json": _is_json}
