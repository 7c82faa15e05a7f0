"""CSV and its relatives: where the header is, what separates the cells, and the cells as text."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ktray.data.logs.cells import BLANKS, Cells, arrow_buffer, clean, one_cell
from ktray.data.logs.headers import Match, match_header
from ktray.data.logs.limits import LIMITS, check_limit
from ktray.data.source import DataSource
from ktray.errors import UserError

DELIMITERS = ",\t;|"
_LINES_ABOVE_HEADER = 50


@dataclass
class Delimited:
    name: str
    content: bytes  # UTF-8
    delimiter: str
    match: Match
    header_line: int  # from 1
    body_line: int
    body_start: int  # in bytes
    is_text = True

    @property
    def header_place(self) -> str:
        return f"{self.name}, line {self.header_line}"

    def read(self, places: list[int]) -> list[Cells]:
        if len(self.content) > LIMITS["rows"] * len(self.match.header):  # else there can't be so many
            check_limit(self.name, self.content.count(b"\n", self.body_start), "rows")
        if self._quotes != "irregular":
            with suppress(pa.ArrowInvalid):
                return self._read_regular(places)
        records, batches = (cells for _, cells in self._records()), []
        while batch := list(islice(records, 20_000)):
            batches.append([pa.array([cells[place] for cells in batch], pa.string()) for place in places])
        return [pa.chunked_array([batch[n] for batch in batches], pa.string()) for n in range(len(places))]

    def where(self, row: int) -> str:
        return f"{self.name}, line {next(islice(self._records(), int(row), None))[0]}"

    @cached_property
    def _quotes(self) -> str:
        """`none` if quotes mean nothing here, `regular` if each opens or closes a cell, else `irregular`."""
        if self.content.find(b'"', self.body_start) < 0:
            return "none"
        by_line = self.match.format.line_records and self.delimiter == "\t"
        end = rf"\x{ord(self.delimiter):02x}\r\n"
        cell = rf'("([^"{end if by_line else ""}]|"")*" *| *([^" {end}][^{end}]*)?)'
        body = one_cell(memoryview(self.content)[self.body_start :], pa.large_binary())
        if pc.match_substring_regex(body, f"^({cell}[{end}])*{cell}$")[0].as_py():
            return "regular"
        return "none" if by_line else "irregular"

    def _read_regular(self, places: list[int]) -> list[Cells]:
        """The fast way, for a file whose rows all have the header's width."""
        names = [str(place) for place in range(len(self.match.header))]
        wanted = [names[place] for place in places]
        quoted = self._quotes == "regular"
        table = pyarrow.csv.read_csv(
            arrow_buffer(self.content)[self.body_start :],
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=2**22 if self.match.format.lists else 2**20
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, quote_char='"' if quoted else False, newlines_in_values=quoted
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
        return table.columns

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The slow way, which knows each row's line and can say what is wrong with it."""
        stream = io.BytesIO(self.content)
        stream.seek(self.body_start)
        lines: list[str] = []  # of the current record

        def remembered() -> Iterator[str]:
            for text in io.TextIOWrapper(stream, "utf-8", newline=""):
                lines.append(text)
                yield text

        line, width = self.body_line, len(self.match.header)
        quoting: Literal[0, 3] = csv.QUOTE_NONE if self._quotes == "none" else csv.QUOTE_MINIMAL
        for cells in csv.reader(
            remembered(), delimiter=self.delimiter, quoting=quoting, skipinitialspace=True
        ):
            if len(lines) > 1 and self._quotes == "irregular":
                self._check_closed(lines, line)
            if len(cells) == width:
                yield line, cells
            elif "".join(cells).strip(BLANKS + "\x1a") and not cells[0].startswith(("#", "```")):
                yield line, self._fitted(cells, line)
            line += len(lines)
            lines.clear()

    def _check_closed(self, lines: list[str], line: int) -> None:
        try:
            list(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise UserError(f'{self.name}, line {line}: a quote (") opens and is never closed') from None

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """A row of another width than the header is fine if only empty cells make the difference."""
        header = self.match.header
        lost = "" if self.match.format.line_records else "".join(header[len(cells) :])
        if lost or "".join(cells[len(header) :]).strip(BLANKS):
            fix = "Complete or delete it" if lost else f"Put a value that holds {self.delimiter!r} in quotes"
            raise UserError(
                f"{self.name}, line {line}: the row has {len(cells)} cells "
                f"and the header has {len(header)}. {fix}"
            )
        return (cells + [""] * len(header))[: len(header)]


def find_table(name: str, content: bytes, source: DataSource) -> Delimited:
    """The first line that is a whole header, or else the one that looks most like one."""
    csv.field_size_limit(2**31 - 1)  # One cell of a pyKT file holds a whole history.
    lines = content[: 2**18].splitlines(keepends=True)[: _LINES_ABOVE_HEADER + 5]
    texts = [line.decode(errors="ignore") for line in lines]
    candidates = []
    for start, text in enumerate(texts[:_LINES_ABOVE_HEADER]):
        for delimiter in [mark for mark in DELIMITERS if mark in text] or ",":
            reader = csv.reader(texts[start : start + 5], delimiter=delimiter, skipinitialspace=True)
            match = match_header([clean(cell) for cell in next(reader)], source)
            end = start + reader.line_num
            table = Delimited(name, content, delimiter, match, start + 1, end + 1, sum(map(len, lines[:end])))
            if match.is_complete:
                return table
            candidates.append(table)
    return max(candidates, key=_likeness)


def _likeness(table: Delimited) -> tuple[int, int]:
    words = sum(bool(re.match(r"[^\W\d]", name)) for name in table.match.header)
    return (table.match.found if words > 1 else 0), min(words, 3)
