"""A file that is too long to hold in memory is read a block at a time, once for each pass."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import Any, Self

from xxhash import xxh3_64_intdigest

from ktray.data.logs.limits import check_limit
from ktray.errors import UserError

LONG, BLOCK, _LONGEST_LINE = 2**26, 2**24, 2**26  # bytes
_HEAD = 2**21  # bytes that stay in memory, for the header and a sample
_PACKING = 4  # about how much smaller gzip and Parquet are than text
GZIP_MARK, PARQUET_MARK, ZIP_MARK = b"\x1f\x8b", b"PAR1", b"PK\x03\x04"


@dataclass
class LongFile:
    """Parquet, or else UTF-8 that may be gzipped. Its blocks end where lines do."""

    name: str
    path: Path
    is_packed: bool
    head: bytes = b""  # the first block
    size: int = 0  # after unpacking
    blocks: list[tuple[int, int]] = field(default_factory=list)  # each one's length and digest

    @classmethod
    def of(cls, name: str, opened: FileIO, size: int, of_all: Callable[[], int]) -> Self | None:
        """None if it is short, or of another kind. `of_all` gives the size of the whole log."""
        if size < LONG // 64 or of_all() * _PACKING <= LONG:
            return None
        path, mark = Path(str(opened.name)).absolute(), opened.read(4)
        opened.seek(0)
        file = cls(name, path, mark.startswith(GZIP_MARK))
        if of_all() <= LONG and not (file.is_packed or mark == PARQUET_MARK):
            return None
        if mark == PARQUET_MARK:
            return cls(name, path, False, mark, size)
        with file._opened() as stream:
            while block := stream.read(BLOCK if file.head else min(BLOCK, _HEAD)) + stream.readline(
                _LONGEST_LINE
            ):
                file.head, file.size = file.head or block, file.size + len(block)
                check_limit(name, file.size, "bytes")
                is_cut = len(block) >= _LONGEST_LINE
                if is_cut or file.head.startswith((PARQUET_MARK, ZIP_MARK)) or not _is_utf8(block):
                    return None
                file.blocks.append((len(block), xxh3_64_intdigest(block)))
        return file

    def rest(self) -> Iterator[bytes]:
        """The blocks after the first, as they were on the first pass. Lines added since are left out."""
        with self._opened() as stream:
            stream.seek(len(self.head))
            for length, digest in self.blocks[1:]:
                block = stream.read(length)
                if xxh3_64_intdigest(block) != digest:
                    raise changed(self.name)
                yield block

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with gzip.open(self.path) if self.is_packed else self.path.open("rb") as stream:
                yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"{self.name} is a damaged gzip file: {error}") from error
        except OSError as error:
            raise UserError(f"can't read {self.name}: {error.strerror}") from error


def changed(name: str) -> UserError:
    return UserError(f"{name} changed while it was being read. Try again")


def _is_utf8(block: bytes) -> bool:
    try:
        return block.isascii() or bool(block.decode())
    except UnicodeDecodeError:
        return False
