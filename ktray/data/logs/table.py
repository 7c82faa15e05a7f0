"""Named columns, as every kind of file becomes before any of them is given a role."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ktray.data.logs.cells import Cells, Column, Where, clean
from ktray.data.logs.limits import check_limit
from ktray.data.logs.typed import as_text, column_of

SAMPLE = 1000  # rows
FILE = "file"  # the column that a folder's table gains
# These columns by their places: whole, or else their first so many rows.
Read = Callable[[Sequence[int], int | None], list[Cells]]
Text = Callable[[int | None], bytes]  # the whole file, or else at least its first so many bytes
Pieces = Callable[[Sequence[int]], Iterator[list[Cells]]]  # the same, some rows at a time


@dataclass(frozen=True, eq=False)
class Table:
    """A column is read only when it is asked for, and isn't kept."""

    name: str
    header: list[str]
    read: Read
    where: Where
    header_line: int | None = None
    is_text: bool = False  # its cells were typed or saved by a spreadsheet
    text: Text | None = None  # for the formats that have no header
    preamble: bytes | None = None  # its bytes up to the first row, if more rows can follow them as they are
    pieces: Pieces | None = None  # of a long file
    format: str | None = None  # of the layout that its rows were taken out of
    has_ids: bool = True
    row: np.ndarray | None = None  # [rows] each one's number in the user's file, where that isn't its own
    stretch: np.ndarray | None = None  # [rows] where two differ, their order in the table means nothing
    joined: tuple[str, ...] = ()  # the columns that came from other tables
    counts: dict[str, int] = field(default_factory=dict)  # fields of `Counts`

    @classmethod
    def of(cls, name: str, header: Sequence[str], columns: Sequence[Cells], **fields: Any) -> Self:
        fields.setdefault("where", numbered_rows(name))
        check_limit(name, len(columns[0]) if columns else 0, "rows")
        return cls(name, list(map(clean, header)), _taker([(cells, None) for cells in columns]), **fields)

    @property
    def header_place(self) -> str:
        return f"{self.name}, line {self.header_line}" if self.header_line else self.name

    @cached_property
    def sample(self) -> list[list[str]]:
        """Each column's first cells, as text."""
        columns = self.read(range(len(self.header)), SAMPLE)
        return [[clean(cell) for cell in as_text(cells).to_pylist()] for cells in columns]

    def whole(self) -> list[Cells]:
        return self.read(range(len(self.header)), None)

    def each_piece(self, places: Sequence[int]) -> Iterator[list[Cells]]:
        return self.pieces(places) if self.pieces else iter([self.read(places, None)])

    def column(self, place: int) -> Column:
        return column_of(self.read([place], None)[0])

    def rebuilt(
        self,
        header: Sequence[str],
        columns: Sequence[tuple[Cells, np.ndarray | pa.Array | None]],
        rows: np.ndarray | None = None,
        **fields: Any,
    ) -> Self:
        """New columns, each as cells and which of them to take. `rows` leads each new row to its old one."""
        if rows is not None:
            check_limit(self.name, len(rows), "rows")
            where = self.where
            fields.setdefault("where", lambda row: where(rows[row]))
            fields.setdefault("row", rows if self.row is None else self.row[rows])
            fields.setdefault("stretch", None if self.stretch is None else self.stretch[rows])
        fields |= {"text": None, "preamble": None, "pieces": None}
        return replace(self, header=list(header), read=_taker(columns), **fields)

    def with_columns(self, added: dict[str, tuple[Cells, Any]], **fields: Any) -> Self:
        """Each as cells and which of them each row takes. A long file stays where it is."""
        header, width, columns = [*self.header, *added], len(self.header), list(added.values())
        if (pieces := self.pieces) is None:
            return self.rebuilt(header, [*((cells, None) for cells in self.whole()), *columns], **fields)

        def old(places: Sequence[int]) -> list[int]:
            return [place for place in places if place < width] or [0]

        def completed(places: Sequence[int], own: list[Cells], start: int = 0) -> list[Cells]:
            rows, ours = slice(start, start + len(own[0])), iter(own)
            new = (columns[place - width] for place in places if place >= width)
            theirs = (_taken(cells, taken[rows]) for cells, taken in new)
            return [next(ours if place < width else theirs) for place in places]

        def read(places: Sequence[int], most: int | None) -> list[Cells]:
            return completed(places, self.read(old(places), most))

        def in_pieces(places: Sequence[int]) -> Iterator[list[Cells]]:
            start = 0
            for own in pieces(old(places)):
                yield completed(places, own, start)
                start += len(own[0])

        return replace(self, header=header, read=read, pieces=in_pieces, text=None, **fields)

    def held(self) -> Self:
        """With its columns parsed once and for all, unless it is long."""
        return self if self.pieces else self.with_columns({})


def numbered_header(width: int) -> list[str]:
    return [f"column{place + 1}" for place in range(width)]


def numbered_rows(name: str) -> Where:
    return lambda row: f"{name}, row {row + 1}"


def _taker(columns: Sequence[tuple[Cells, Any]]) -> Read:
    def read(places: Sequence[int], most: int | None) -> list[Cells]:
        chosen = (columns[place] for place in places)
        return [cells[:most] if rows is None else _taken(cells, rows[:most]) for cells, rows in chosen]

    return read


def _taken(cells: Cells, rows: Any) -> Cells:
    """One array of plain text holds at most 2 GB."""
    return (cells.cast(pa.large_string()) if cells.type == pa.string() else cells).take(rows)
