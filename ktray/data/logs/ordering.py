"""A column of numbers or times becomes a key to sort each student's attempts by."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs.arrays import filled, first, stable_order
from ktray.data.logs.cells import BLANKS, NO_VALUE, Cells, Where, shown, to_numpy
from ktray.data.logs.typed import as_text
from ktray.data.source import DataSource, how_to_set
from ktray.errors import UserError

_EXACT_TYPES = (pa.int64(), pa.timestamp("s"), pa.timestamp("ns"), pa.timestamp("ns", "UTC"))
_FILE_ORDER = "pass --column order= to keep the file's order"


@dataclass(frozen=True)
class Ordering:
    name: str  # the column's
    cells: Cells  # text, numbers or times
    where: Where
    source: DataSource
    grouped: bool  # the format lists a student's rows roughly in order, so a row's place stands in for a time

    def __call__(self, kept: np.ndarray, student: np.ndarray) -> np.ndarray:
        cells = self.cells if len(kept) == len(self.cells) else self.cells.take(kept)
        if (key := _exact(cells)) is not None:
            return key
        text = pc.utf8_trim(as_text(cells), BLANKS)
        missing = pc.is_in(pc.ascii_lower(text), pa.array(NO_VALUE)).to_numpy(zero_copy_only=False)
        if not missing.any():
            return self._parsed(text, kept, student)
        if missing.all():
            return np.zeros(len(kept), np.int64)
        time = self._parsed(text.filter(~missing), kept[~missing], student[~missing])
        rank = np.full(len(kept), -1)
        rank[~missing] = np.unique(time, return_inverse=True)[1]
        return self._filled(rank, kept, student)

    def _parsed(self, text: Cells, kept: np.ndarray, student: np.ndarray) -> np.ndarray:
        """The one order that every possible reading gives."""
        if (key := _exact(text)) is not None:
            return key
        setting, readings = _readings(text)
        if chosen := getattr(self.source, setting):
            readings = {chosen: readings[chosen]}
        possible = [key for key in readings.values() if not np.isnan(key).any()]
        if not possible:
            row = max(first(np.isnan(key)) for key in readings.values())
            raise UserError(
                f"{self.where(kept[row])}: {shown(text[row].as_py())} in {shown(self.name)} is not a number "
                f"or a date like the others{f' ({chosen})' if chosen else ''}. Correct it, or {_FILE_ORDER}"
            )
        if len(possible) == 2 and not np.array_equal(possible[0], possible[1]):
            one, other = (stable_order(student, key) for key in possible)
            if (one != other).any():
                row = one[first(one != other)]
                raise UserError(
                    f"{self.where(kept[row])}: ambiguous {'dates' if setting == 'dates' else 'decimal mark'} "
                    f"such as {shown(text[row].as_py())}: {' and '.join(readings)} give different orders. "
                    f"Say which: {how_to_set(setting, next(iter(readings)))} (or {list(readings)[1]})"
                )
        return possible[0]

    def _filled(self, rank: np.ndarray, kept: np.ndarray, student: np.ndarray) -> np.ndarray:
        """A row with no time (rank -1) follows the student's row above it, if their rows are in order."""
        order = stable_order(student)
        student, own = student[order], rank[order]
        starts = np.diff(student, prepend=-1) != 0
        placed = own[np.maximum.accumulate(np.where(starts | (own >= 0), np.arange(len(own)), 0))]
        unsure = (own < 0) & np.isin(student, student[~starts & (np.diff(placed, prepend=0) < 0)])
        if unsure.any() and not self.grouped:
            raise UserError(
                f"{self.where(kept[order[first(unsure)]])}: {shown(self.name)} is blank, and this student's "
                f"rows aren't in order, so the attempt can't be placed. Fill it in, or {_FILE_ORDER}"
            )
        rank[order] = placed
        return rank


def _exact(cells: Cells) -> np.ndarray | None:
    """Typed values, whole numbers and ISO times, which can be read in one way only."""
    if cells.null_count:
        return None
    if pa.types.is_floating(cells.type):
        return None if pc.any(pc.is_nan(cells)).as_py() else to_numpy(cells)
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))
    for kind in _EXACT_TYPES:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells[:100].cast(kind)  # A cast is slow to fail, so try a few first.
            return _whole_numbers(cells, kind)
    return None


def _whole_numbers(cells: Cells, kind: pa.DataType) -> np.ndarray:
    return filled(len(cells), np.int64, lambda at: to_numpy(cells[at].cast(kind).cast(pa.int64())))


def _readings(text: Cells) -> tuple[str, dict[str, np.ndarray]]:
    """The setting that chooses between two ways to read the column, and the result of each."""
    sample = text[:100]
    if np.isnan(np.fmax(_numbers(sample, ".", ","), _numbers(sample, ",", "."))).mean() < 0.5:
        return "decimal", {"point": _numbers(text, ".", ","), "comma": _numbers(text, ",", ".")}
    from ktray.data.logs.dates import read_dates

    return "dates", read_dates(text)


def _numbers(text: Cells, decimal: str, thousands: str) -> np.ndarray:
    """NaN where a cell is not a number written in this way."""
    gap = f"[{thousands} '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    pattern = rf"^[+-]?(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+)([{decimal}]\d+)?([eE][+-]?\d{{1,2}})?$"
    text = pc.if_else(pc.match_substring_regex(text, pattern), text, "nan")
    if pc.any(pc.match_substring_regex(text, gap)).as_py():
        text = pc.replace_substring_regex(text, gap, "")
    return to_numpy(pc.replace_substring(text, decimal, ".").cast(pa.float64()))
