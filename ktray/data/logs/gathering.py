"""Columns are gathered from a table's pieces in compact forms, so a long table's text is never all held."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs.arrays import in_threads
from ktray.data.logs.cells import Cells, Column, chunks_of, clean, end_to_end, to_numpy
from ktray.data.logs.limits import check_limit
from ktray.data.logs.table import Table
from ktray.data.logs.times.values import exactly_typed
from ktray.data.logs.typed import as_text
from ktray.memory import make_room

_AHEAD = 6  # pieces that may be read while an earlier one is still worked on


@dataclass
class Whole:
    """The cells as they are."""

    places: list[int]
    _pieces: list[Cells] = field(default_factory=list, init=False)

    def add(self, *cells: Cells) -> None:
        self._pieces += cells

    def result(self, table: Table) -> Any:
        return end_to_end(self._pieces)


@dataclass
class Coded(Whole):
    """A `Column`. Several places are put together by `combine`."""

    combine: Callable[..., Cells] = lambda cells: cells
    _known: list[pa.Array] = field(default_factory=list, init=False)  # the values so far, in one array
    _codes: list[np.ndarray] = field(default_factory=list, init=False)

    def add(self, *cells: Cells) -> None:
        own = self.combine(*cells)
        self._pieces.append(own if pa.types.is_integer(own.type) else as_text(own))
        # The known values are hashed again each time, so that they keep their codes.
        if sum(map(len, self._pieces)) >= 4 * sum(map(len, self._known)):
            self._encode()

    def result(self, table: Table) -> Column:
        self._encode()
        values = [clean(value) for known in self._known for value in as_text(known).to_pylist()]
        codes, self._codes = self._codes or [np.zeros(0, np.int8)], []
        return Column(values, np.concatenate(codes))

    def _encode(self) -> None:
        pieces, self._pieces = self._pieces, []
        if not sum(map(len, pieces)):
            return
        chunks = chunks_of(pc.dictionary_encode(end_to_end(self._known + pieces), "encode"))
        smallest = np.min_scalar_type(-1 - len(chunks[-1].dictionary))
        new = [to_numpy(chunk.indices) for chunk in chunks[len(self._known) :]]
        self._codes.append(np.concatenate(new, dtype=smallest))
        self._known = [chunks[-1].dictionary]


@dataclass
class Typed(Whole):
    """Whole numbers and ISO times in place of their text. Any other cells stay as they are."""

    convert: Callable[[Cells], Cells | None] = exactly_typed  # to 64 bits each, if it can
    _is_typed: bool = field(default=True, init=False)
    _is_mixed: bool = field(default=False, init=False)  # Text that was dropped turns out to be needed.

    def add(self, *cells: Cells) -> None:
        [own], earlier = cells, self._pieces
        if self._is_typed and (len(own) or not earlier):
            typed = self.convert(own)
            if typed is not None and (not earlier or typed.type == earlier[0].type):
                earlier.append(end_to_end([typed]))
                return
            self._is_typed, self._is_mixed, self._pieces = False, bool(earlier), []
        if not (self._is_typed or self._is_mixed):
            self._pieces.append(own)

    def result(self, table: Table) -> Cells:
        if self._is_mixed:
            return table.read(self.places, None)[0]
        return _in_one_array(self._pieces) if self._is_typed else end_to_end(self._pieces)


def gathered(table: Table, columns: Sequence[Whole]) -> list[Any]:
    """Each one's result, from one pass over the table."""
    places = sorted({place for own in columns for place in own.places})
    if table.pieces is None:
        cells = dict(zip(places, table.read(places, None), strict=True))
        rows = max(map(len, cells.values()), default=0)
        in_threads(lambda own: own.add(*map(cells.__getitem__, own.places)), columns, rows)
        return [own.result(table) for own in columns]
    with ExitStack() as stack:
        # A thread for each column takes its pieces in order.
        threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in columns]
        waiting, rows = deque[Future](), 0
        for piece in table.pieces(places):
            check_limit(table.name, rows := rows + len(piece[0]), "rows")
            for own, thread in zip(columns, threads, strict=True):
                waiting.append(thread.submit(own.add, *(piece[places.index(place)] for place in own.places)))
            while len(waiting) > _AHEAD * len(columns):
                waiting.popleft().result()
        for job in waiting:
            job.result()
    results = []
    for own in columns:
        results.append(own.result(table))
        make_room(rows)
    return results


def _in_one_array(pieces: list[Cells]) -> pa.Array:
    """In NumPy's memory, whose large pages make a sort's look-ups much quicker. It empties `pieces`."""
    kind, end = pieces[0].type, sum(map(len, pieces))
    has_nulls, numbers = any(own.null_count for own in pieces), np.empty(end, np.int64)
    known = pc.is_valid(end_to_end(pieces)).combine_chunks().buffers()[1] if has_nulls else None
    while pieces:
        for own in chunks_of(pieces.pop())[::-1]:
            numbers[end - len(own) : end] = np.frombuffer(
                own.buffers()[1], np.int64, len(own), 8 * own.offset
            )
            end -= len(own)
        if len(pieces) % 16 == 1:
            make_room(len(numbers))
    return pa.Array.from_buffers(kind, len(numbers), [known, pa.py_buffer(numbers)])
