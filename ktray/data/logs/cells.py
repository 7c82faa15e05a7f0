"""Columns of text as codes into their distinct values, so that Python handles each value only once."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.attempts import in_natural_order, offsets_of
from ktray.data.logs.arrays import count_codes, take

Cells: TypeAlias = pa.Array | pa.ChunkedArray
Where = Callable[[int], str]  # a row's place, for a message: "log.csv, line 12"

BLANKS = " \t\r\n\0\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}"
NO_VALUE = frozenset({"", ".", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"})


@dataclass(frozen=True)
class Column:
    values: list[str]  # may repeat, and may hold some that no row has
    codes: np.ndarray  # [rows]

    @classmethod
    def of(cls, cells: Cells) -> Self:
        """Text cells with no nulls, each value cleaned."""
        chunks = chunks_of(pc.dictionary_encode(cells))
        if not chunks:
            return cls([], np.zeros(0, np.int32))
        values = [clean(value) for value in chunks[-1].dictionary.to_pylist()]
        smallest = np.min_scalar_type(-1 - len(values))
        return cls(values, np.concatenate([to_numpy(chunk.indices) for chunk in chunks], dtype=smallest))

    @classmethod
    def numbered(cls, codes: np.ndarray) -> Self:
        """Named 1, 2, 3 and so on."""
        return cls([str(number + 1) for number in range(codes.max(initial=0) + 1)], codes)

    @classmethod
    def chained(cls, parts: Sequence["Column"]) -> Self:
        starts = offsets_of(np.array([len(part.values) for part in parts]))
        codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=False)])
        return cls([value for part in parts for value in part.values], codes)

    def __getitem__(self, rows: np.ndarray) -> "Column":
        return Column(self.values, take(self.codes, rows))

    def renamed(self, rename: Callable[[str], str]) -> "Column":
        return Column([rename(value) for value in self.values], self.codes)

    def each(self, function: Callable[[str], Any], dtype: type = bool) -> np.ndarray:
        """[rows] the function of each row's value."""
        return take(np.array([function(value) for value in self.values], dtype), self.codes)

    def at(self, row: int) -> str:
        return self.values[self.codes[row]]

    def used(self) -> list[str]:
        """The values that occur, in natural order."""
        codes = np.flatnonzero(count_codes(self.codes, len(self.values)))
        return in_natural_order({self.values[code] for code in codes.tolist()})

    def coded_by(self, names: Iterable[str], start: int = 0) -> np.ndarray:
        """[rows] each value's place among `names`, counted from `start`; 0 if it isn't one."""
        code = {name: number for number, name in enumerate(names, start)}
        return take(np.array([code.get(value, 0) for value in self.values], np.int32), self.codes)

    def canonical(self) -> "Column":
        """The same cells, with each value that occurs listed once, in natural order."""
        names = self.used()
        return Column(names, self.coded_by(names))

    def same_codes(self) -> np.ndarray:
        """[rows] numbers that are equal exactly where the values are."""
        return self.codes if len(set(self.values)) == len(self.values) else self.coded_by(self.values)


def clean(text: str) -> str:
    """Without the differences that nobody can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip(BLANKS).replace("\r\n", "\n")


def whole_id(text: str) -> str:
    """`12.0` is the id `12`, as saved from a column with a blank."""
    whole, _, rest = text.partition(".")
    return whole if rest and not rest.strip("0") and whole.removeprefix("-").isdecimal() else text


def shown(text: str) -> str:
    """A user's value in a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str], most: int = 40) -> str:
    return ", ".join(map(shown, names[:most])) + (f" and {len(names) - most} more" * (len(names) > most))


def in_one_piece(cells: Cells) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def chunks_of(cells: Cells) -> list[pa.Array]:
    return cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]


def end_to_end(pieces: Sequence[Cells]) -> pa.ChunkedArray:
    """Of one column. Only text may come in two types."""
    kind = pieces[0].type if len({own.type for own in pieces}) == 1 else pa.large_string()
    chunks = (chunk for own in pieces for chunk in chunks_of(own) if len(chunk))
    return pa.chunked_array([chunk if chunk.type == kind else chunk.cast(kind) for chunk in chunks], kind)


def arrow_buffer(content: bytes) -> pa.Buffer:
    """For Arrow's threaded readers. If a thread lets go of Python's memory while Python exits, it aborts.

    A large file isn't copied: the work that follows the read outlasts the threads.
    """
    if len(content) > 2**26:
        return pa.py_buffer(content)
    copy = pa.allocate_buffer(len(content))
    memoryview(copy).cast("B")[:] = content
    return copy


# pyarrow's own conversions from and to Python import pandas, which takes longer than reading a benchmark.


def to_numpy(cells: Cells) -> np.ndarray:
    """Numbers with no nulls."""
    return np.from_dlpack(in_one_piece(cells))


def one_cell(content: bytes | memoryview, kind: pa.DataType) -> pa.Array:
    """Bytes as the only value of a large string or large binary array, without a copy."""
    offsets = np.array([0, len(content)], np.int64)
    return pa.Array.from_buffers(kind, 1, [None, pa.py_buffer(offsets), pa.py_buffer(content)])


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    cells = pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
    return pa.concat_arrays([cells])  # Arrow's own copy
