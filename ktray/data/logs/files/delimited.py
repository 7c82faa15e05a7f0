"""CSV and its relatives. Arrow reads the cells; Python's `csv` finds the header and a row's line."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ktray.data.logs.cells import BLANKS, Cells, arrow_buffer, clean, end_to_end, from_texts
from ktray.data.logs.files.paths import File
from ktray.data.logs.files.titles import CERTAIN, LINES_ABOVE_HEADER, Wanted, likeness
from ktray.data.logs.limits import LIMITS, check_limit
from ktray.data.logs.table import Table, numbered_header
from ktray.data.logs.typed import brief
from ktray.errors import UserError

DELIMITERS = ",\t;|"
_BELOW = 6  # lines that are compared with a header
_SAMPLE_BYTES = 2**20


@dataclass(frozen=True)
class Delimited:
    name: str
    content: bytes  # UTF-8
    delimiter: str
    header: list[str]
    body_line: int  # from 1
    body_start: int  # in bytes
    by_line: bool = False  # one record a line, whatever its quotes, and empty cells may be left off
    is_spaced: bool = False  # a space comes before each quote

    def tightened(self) -> Self:
        """Without those spaces, which Arrow would take for part of an unquoted cell."""
        if not self.is_spaced:
            return self
        start, mark = self.body_start, self.delimiter.encode()
        return replace(
            self, content=self.content[:start] + self.content[start:].replace(mark + b' "', mark + b'"')
        )

    def can_end(self, block: bytes) -> bool:
        """Whether its last line is a whole row. If it isn't the start of one, `read` finds the open quote."""
        line = block[block.rfind(b"\n", 0, -1) + 1 :]
        if self.by_line or b'"' not in block:
            return True
        try:
            [cells] = self._reader([line.decode()], skipinitialspace=True, strict=True)
        except (csv.Error, ValueError):
            return False
        return len(cells) >= len(self.header)

    def read(self, places: Sequence[int], most: int | None) -> list[Cells]:
        if most is not None:
            rows, size = [], 0
            for line, cells in self._records():
                rows.append(self._fitted(cells, line))
                if len(rows) == most or (size := size + sum(map(len, cells))) > _SAMPLE_BYTES:
                    break
            return [self._unquoted(from_texts([row[place] for row in rows])) for place in places]
        if len(self.content) > LIMITS["rows"] * len(self.header):  # else there can't be so many
            check_limit(self.name, self.content.count(b"\n", self.body_start), "rows")
        try:
            columns = self._parsed(places)
        except pa.ArrowInvalid:
            columns = self._mended(places)
        if self.has_quotes and len(columns[0]) < self._lines():  # A quote holds a line break, or is open.
            for _ in self._records():
                pass
        return list(map(self._unquoted, columns))

    def where(self, row: int) -> str:
        return f"{self.name}, line {next(islice(self._records(), int(row), None), ('?',))[0]}"

    @cached_property
    def has_quotes(self) -> bool:
        return not self.by_line and self.content.find(b'"', self.body_start) >= 0

    def _lines(self) -> int:
        ends = self.content.count(b"\n", self.body_start) or self.content.count(b"\r", self.body_start)
        return ends + (not self.content.endswith((b"\n", b"\r")))

    def _parsed(self, places: Sequence[int], on_odd_row: Any = None) -> list[Cells]:
        first = next(self._records(), (0, self.header))[1]
        # Where every row ends in a separator, Arrow must be told of the empty column.
        width = len(first) if len(first) > len(self.header) and not on_odd_row else len(self.header)
        names, quoted = [str(place) for place in range(width)], self.has_quotes
        wanted = [names[place] for place in places] + names[len(self.header) :]
        table = pyarrow.csv.read_csv(
            arrow_buffer(self.content)[self.body_start :],
            pyarrow.csv.ReadOptions(
                column_names=names,
                use_threads=not on_odd_row,
                block_size=min(len(self.content) + 1, 2**30)
                if on_odd_row
                else 2**20 + 64 * len("".join(first)),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
        if any(pc.max(pc.binary_length(cells)).as_py() for cells in table.columns[len(places) :]):
            raise pa.ArrowInvalid("a cell lies beyond the header")
        return table.columns[: len(places)]

    def _mended(self, places: Sequence[int]) -> list[Cells]:
        """With the rows of another width than the header, which Arrow sets aside, put back."""
        odd: list[Any] = []
        if not self.content[self.body_start :].strip():
            return [from_texts([]) for _ in places]
        try:
            columns = self._parsed(places, lambda row: odd.append(row) or "skip")  # type: ignore[func-returns-value]
            mended = [self._split([row.text]) for row in odd]
            rows = [self._fitted(cells, 0) for cells in mended if self._is_row(cells)]
        except (pa.ArrowInvalid, UserError, csv.Error) as error:
            for line, cells in self._records():  # to say where
                self._fitted(cells, line)
            raise UserError(f"can't read {self.name}: {brief(error)}") from error
        numbers = np.array([row.number - 1 for row in odd], np.int64)
        regular = np.delete(np.arange(len(columns[0]) + len(odd)), numbers)
        order = np.argsort(np.concatenate([regular, numbers[list(map(self._is_row, mended))]]), kind="stable")
        return [
            pa.chunked_array(
                [*cells.cast(pa.large_string()).chunks, from_texts([row[place] for row in rows])]
            ).take(order)
            for place, cells in zip(places, columns, strict=True)
        ]

    def _reader(self, lines: Any, **options: Any) -> Any:
        quoting = csv.QUOTE_NONE if self.by_line else csv.QUOTE_MINIMAL
        return csv.reader(lines, delimiter=self.delimiter, quoting=quoting, **options)  # type: ignore[arg-type]

    def _split(self, lines: list[str]) -> list[str]:
        return next(self._reader(lines, skipinitialspace=True), [])

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and cells. It refuses a quote that swallows the lines after it."""
        stream = io.BytesIO(self.content)
        stream.seek(self.body_start)
        lines: list[str] = []  # of the current record

        def remembered() -> Iterator[str]:
            for text in io.TextIOWrapper(stream, "utf-8", newline=""):
                lines.append(text)
                yield text

        line = self.body_line
        for cells in self._reader(remembered(), skipinitialspace=True):
            if len(lines) > 1:
                try:
                    list(self._reader(lines, skipinitialspace=True, strict=True))
                except csv.Error:
                    raise UserError(
                        f'{self.name}, line {line}: a quote (") opens and is never closed'
                    ) from None
            if self._is_row(cells):
                yield line, cells
            line += len(lines)
            lines.clear()

    def _is_row(self, cells: list[str]) -> bool:
        """Blank lines and comments are not."""
        if len(cells) == len(self.header):
            return True
        if len(cells) < 2 and not "".join(cells).strip(BLANKS + "\x1a"):
            return False
        return not cells[0].startswith(("#", "```"))

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """A row of another width than the header is fine if only empty cells make the difference."""
        width = len(self.header)
        lost = not self.by_line and any(self.header[len(cells) :]) and any(map(clean, cells))
        if lost or "".join(cells[width:]).strip(BLANKS):
            fix = "Complete or delete it" if lost else f"Put a value that holds {self.delimiter!r} in quotes"
            raise UserError(
                f"{self.name}, line {line}: the row has {len(cells)} cells and the header has {width}. {fix}"
            )
        return cells if len(cells) == width else (cells + [""] * width)[:width]

    def _unquoted(self, cells: Cells) -> Cells:
        if not self.by_line or not pc.any(pc.starts_with(cells, '"')).as_py():
            return cells
        inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
        return pc.if_else(pc.match_substring_regex(cells, '^"([^"]|"")*"$'), inner, cells)


@dataclass(frozen=True)
class LongDelimited:
    """Each part of a long file is read like a short one."""

    head: Delimited  # of the first block
    rest: Callable[[], Iterator[bytes]]

    def read(self, places: Sequence[int], most: int | None) -> list[Cells]:
        if most is not None:
            return next(self._parts(places, most))[1]
        columns = list(map(end_to_end, zip(*self.pieces(places), strict=True)))
        check_limit(self.head.name, max(map(len, columns), default=0), "rows")
        return columns

    def pieces(self, places: Sequence[int]) -> Iterator[list[Cells]]:
        return (columns for _, columns in self._parts(places))

    def where(self, row: int) -> str:
        for part, [cells] in self._parts([0], numbered=True):
            if row < len(cells):
                return part.where(row)
            row -= len(cells)
        return self.head.name

    def _parts(
        self, places: Sequence[int], most: int | None = None, numbered: bool = False
    ) -> Iterator[tuple[Delimited, list[Cells]]]:
        """Counting lines is slow, so they are only `numbered` for a message."""
        blocks, line = chain([self.head.content], self.rest()), self.head.body_line
        start = self.head.body_start
        for block in blocks:
            held = [block]
            while not self.head.can_end(held[-1]) and (block := next(blocks, b"")):
                held.append(block)
            while True:
                part = replace(
                    self.head, content=b"".join(held), body_start=start, body_line=line
                ).tightened()
                try:
                    columns = part.read(places, most)
                    break
                except UserError:
                    if part.has_quotes and (others := list(blocks)):  # It may end within a cell after all.
                        held += others
                        continue
                    if not numbered:
                        deque(self._parts(places, most, numbered=True), maxlen=0)
                    raise
            yield part, columns
            line, start = line + (len(part.content[start:].splitlines()) if numbered else 0), 0


def from_delimited(source: File, wanted: Wanted) -> Table:
    name, _, content, long = source
    csv.field_size_limit(2**31 - 1)  # One cell of a pyKT file holds a whole history.
    lines = content[: 2**20].splitlines(keepends=True)[: LINES_ABOVE_HEADER + _BELOW]
    texts = [line.decode(errors="ignore") for line in lines]
    start, end, delimiter, rows = _header(texts, wanted)
    header = rows[0]
    if wanted.numbered:
        header, end = numbered_header(len(header)), start
    elif rows[1:] and all(
        len(row) == len(header) + 1 and row[0] == str(n) for n, row in enumerate(rows[1:], 1)
    ):
        header = [""] * any(row[-1] for row in rows[1:]) + header  # R gives its row numbers no name.
    file = Delimited(name, content, delimiter, header, end + 1, sum(map(len, lines[:end])))
    preamble = content[: file.body_start] if end and lines[end - 1].endswith((b"\n", b"\r")) else None
    if delimiter == "\t" and wanted.format(header).line_records:
        file = replace(file, by_line=True)
    elif _rows(texts[end:], delimiter) != _rows(texts[end:], delimiter, spaces=False):
        file = replace(file, is_spaced=True)
    if long is None:
        file = file.tightened()
        return Table(name, header, file.read, file.where, start + 1, True, source.read, preamble)
    parts = LongDelimited(file, long.rest)
    return Table(name, header, parts.read, parts.where, start + 1, True, source.read, pieces=parts.pieces)


def _rows(texts: list[str], delimiter: str, spaces: bool = True) -> list[list[str]]:
    return [list(map(clean, row)) for row in csv.reader(texts, delimiter=delimiter, skipinitialspace=spaces)]


def _header(texts: list[str], wanted: Wanted) -> tuple[int, int, str, list[list[str]]]:
    """Its first line, the line after it, the delimiter, and it and the next rows."""
    best: Any = None
    for start, text in enumerate(texts[:LINES_ABOVE_HEADER]):
        for delimiter in [mark for mark in DELIMITERS if mark in text] or " ":
            reader = csv.reader(texts[start:], delimiter=delimiter, skipinitialspace=True)
            header, end = list(map(clean, next(reader))), start + reader.line_num
            below = _rows(texts[end : end + _BELOW], delimiter)
            rank = likeness(header, below, wanted)
            if delimiter == " " and not (rank[1] and all(len(row) in (0, len(header)) for row in below)):
                header, delimiter, rank = [clean(text)], ",", (0, False, False, bool(clean(text)))
            found = (rank, -start, len(header)), (start, end, delimiter, [header, *filter(None, below)])
            best = max(best or found, found, key=lambda candidate: candidate[0])
        if best[0][0][0] == CERTAIN:
            break
    return best[1]
