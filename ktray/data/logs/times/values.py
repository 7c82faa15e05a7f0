"""What a column of numbers, dates or times of day says."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs.arrays import filled, first
from ktray.data.logs.cells import NO_VALUE, Cells, Where, from_texts, in_one_piece, shown, to_numpy
from ktray.data.logs.questions import ask
from ktray.data.logs.times.candidates import is_named
from ktray.data.logs.times.dates import read_dates
from ktray.data.logs.times.units import DAY, EPOCH_UNITS, YEARS, in_seconds, unit_by_size
from ktray.data.logs.typed import trimmed
from ktray.data.source import DataSource

FILE_ORDER = {"To keep the file's order": ("columns.order", "")}
_EXACT_TYPES = (pa.int64(), pa.timestamp("s"), pa.timestamp("ns"), pa.timestamp("ns", "UTC"))
_NO_TIME = NO_VALUE | {"0000-00-00", "0000-00-00 00:00:00"}


class Standing(Enum):
    CLOCK = auto()  # the moments of the attempts
    ORDER = auto()  # named for the order or the time, but not known to be moments
    UNSURE = auto()  # may be the time, or else a duration or the moment of something else
    COUNTER = auto()  # may number the attempts


@dataclass(frozen=True, eq=False)
class Values:
    """Of the N rows that are kept."""

    names: list[str]  # of its column, or of a date's and a time of day's
    kind: str  # number, moment, day of year, or time of day
    keys: list[np.ndarray]  # [N] by each reading that makes sense; anything at a blank
    unit: str | None = None  # of the keys, unless they are numbers
    blank: np.ndarray | None = None
    setting: str | None = None  # the key of `data:` that chooses a reading
    readings: list[str] = field(default_factory=list)  # its value for each of `keys`
    was_number: bool = False
    standing: Standing | None = None  # once it is judged
    unsure_of: "Values | None" = None  # the date alone, if its time of day may be a duration

    def is_named(self, *kinds: str) -> bool:
        return is_named(self.names[0], *kinds)

    def seconds(self, keys: np.ndarray) -> np.ndarray:
        return in_seconds(keys, self.unit or "s")

    @property
    def key(self) -> np.ndarray:
        return self.keys[0]

    def first_known(self, count: int) -> np.ndarray:
        if self.blank is None:
            return self.key[:count]
        end = count + np.count_nonzero(self.blank)
        return self.key[:end][~self.blank[:end]][:count]

    @property
    def known(self) -> np.ndarray:
        return self.first_known(len(self.key))

    @property
    def ends(self) -> tuple[Any, Any]:
        """The lowest and the highest that is known."""
        known, some = True if self.blank is None else ~self.blank, self.first_known(1)[0]
        return self.key.min(where=known, initial=some), self.key.max(where=known, initial=some)

    @property
    def distinct(self) -> int:
        """Among the first rows."""
        return len(np.unique(self.first_known(20_000)))

    @property
    def shown(self) -> str:
        return " + ".join(map(shown, self.names))

    def spread(self, values: np.ndarray) -> np.ndarray:
        """With NaN at the blanks."""
        values = values.astype(np.float64, copy=False)
        return values if self.blank is None else np.where(self.blank, np.nan, values)

    def in_unit(self, unit: str) -> "Values":
        return replace(self, kind="moment", unit=unit, was_number=True)

    def by_size(self) -> "Values":
        """As moments, if the numbers count from 1970 to a plausible year. 0 or less is then no time."""
        low, high = self.ends
        if unit := unit_by_size(low, high):
            return self.in_unit(unit)
        if not unit_by_size(high, high):
            return self
        seconds = np.full(len(self.key), np.nan)
        for unit in EPOCH_UNITS:  # A platform may change its unit, or two exports be put together.
            own = in_seconds(self.key, unit)
            seconds = np.where((own >= YEARS[0]) & (own < YEARS[1]), own, seconds)
        blank = (self.key <= 0) if self.blank is None else self.blank | (self.key <= 0)
        if np.isnan(seconds[~blank]).any() or np.ptp(seconds[~blank]) > 20 * 365 * DAY:
            return self
        return Values(self.names, "moment", [seconds], "s", blank if blank.any() else None)

    def at_time_of_day(self, time: "Values") -> "Values":
        """Times that are mostly small may be durations."""
        keys = [self.seconds(key) + time.seconds(time.key) for key in self.keys]
        blanks = [own for own in (self.blank, time.blank) if own is not None]
        blank, names = np.any(blanks, axis=0) if blanks else None, self.names + time.names
        dates = self if np.median(time.seconds(time.known)) < 4 * 3600 else None
        return replace(self, names=names, keys=keys, unit="s", blank=blank, was_number=False, unsure_of=dates)

    @property
    def is_dates(self) -> bool:
        """With no time of day."""
        return (
            self.kind in ("moment", "day of year")
            and not (self.seconds(self.first_known(10_000)) % DAY).any()
        )


def order_setting(values: Values) -> tuple[str, str | list[str]]:
    return "columns.order", values.names if len(values.names) > 1 else values.names[0]


def read_values(name: str, cells: Cells, source: DataSource, where: Where) -> Values | None:
    """None if every cell is blank."""
    if (values := _exact(name, cells)) is not None:
        return values
    text = trimmed(cells)
    none = from_texts(sorted(_NO_TIME)).cast(text.type)
    blank = filled(
        len(text), bool, lambda at: to_numpy(pc.is_in(pc.ascii_lower(text[at]), none).cast(pa.uint8()))
    )
    if not blank.any():
        return _parsed(name, text, source, where)
    if blank.all():
        return None
    rows, known = np.flatnonzero(~blank), pa.array(~blank)
    values = _exact(name, cells.filter(known))
    values = values or _parsed(name, text.filter(known), source, lambda row: where(rows[row]))
    place = np.maximum(np.cumsum(~blank) - 1, 0)
    return replace(values, keys=[key[place] for key in values.keys], blank=blank)


def _parsed(name: str, text: Cells, source: DataSource, where: Where) -> Values:
    if (values := _exact(name, text)) is not None:
        return values
    sample, kind, setting = text[:100], "number", "decimal"
    if np.isnan(np.fmax(numbers_in(sample, "point"), numbers_in(sample, "comma"))).mean() < 0.5:
        readings = {mark: _numbers_if_likely(text, sample, mark) for mark in ("point", "comma")}
    else:
        dates = read_dates(text)
        readings, kind, setting = dates.readings, dates.kind, "dates"
        if len(dates.zones) > 1:
            problem = f"{shown(name)} mixes the time zones {' and '.join(sorted(filter(None, dates.zones)))}"
            raise ask(where(0), f"{problem}, whose offsets aren't known. Write them as +02:00", FILE_ORDER)
    one, other = readings.values()
    is_plain = np.array_equal(one, other)  # such as 13 March, or whole numbers
    if chosen := getattr(source, setting):
        readings = {chosen: readings[chosen]}
    possible = {own: key for own, key in readings.items() if not np.isnan(key).any()}
    if not possible:
        row = max(first(np.isnan(key)) for key in readings.values())
        problem = f"{shown(text[row].as_py())} in {shown(name)} is not a number or a date like the others"
        remedy = "Correct it" if row or kind == "number" else "Write dates as 2024-03-13 09:30"
        raise ask(where(row), f"{problem}{f' ({chosen})' if chosen else ''}. {remedy}", FILE_ORDER)
    keys, unit = list(possible.values())[: 1 if is_plain else 2], None if kind == "number" else "us"
    return Values([name], kind, keys, unit, setting=None if is_plain else setting, readings=list(possible))


def _numbers_if_likely(text: Cells, sample: Cells, mark: str) -> np.ndarray:
    """Only the sample's, if that rules this mark out."""
    if np.isnan(numbers := numbers_in(sample, mark)).any():
        return numbers
    return filled(len(text), np.float64, lambda at: numbers_in(text[at], mark))


def _exact(name: str, cells: Cells) -> Values | None:
    """Typed values, whole numbers and ISO times, which can be read in one way only."""
    if pa.types.is_floating(cells.type) and len(cells) and not cells.null_count:
        numbers = to_numpy(cells.cast(pa.float64()))
        return Values([name], "number", [numbers]) if np.isfinite(numbers).all() else None
    if (typed := exactly_typed(cells)) is None:
        return None
    unit, numbers, blank = getattr(typed.type, "unit", None), in_one_piece(typed).view(pa.int64()), None
    if numbers.null_count:
        blank = to_numpy(numbers.is_null().cast(pa.uint8())).view(bool)
        numbers = pc.fill_null_backward(pc.fill_null_forward(numbers))
    return Values([name], "moment" if unit else "number", [to_numpy(numbers)], unit, blank)


def exactly_typed(cells: Cells) -> Cells | None:
    """As 64-bit integers or timestamps, with nulls for empty cells. None unless all the others are such."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))
    if cells.type in (pa.string(), pa.large_string()):
        if pc.min(lengths := pc.binary_length(cells)).as_py() == 0:
            cells = pc.if_else(lengths.cast(pa.bool_()), cells, pa.nulls(1, cells.type)[0])
    elif cells.null_count and not (pa.types.is_integer(cells.type) or pa.types.is_timestamp(cells.type)):
        return None
    if cells.null_count == len(cells) or pa.types.is_floating(cells.type) or pa.types.is_time(cells.type):
        return None
    for kind in [cells.type] if pa.types.is_timestamp(cells.type) else _EXACT_TYPES:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells[:100].cast(kind)  # A cast is slow to fail, so try a few first.
            return cells.cast(kind)
    return None


def numbers_in(text: Cells, decimal_mark: str) -> np.ndarray:
    """NaN where a cell is not a number written in this way."""
    decimal, thousands = ".," if decimal_mark == "point" else ",."
    gap = f"[{thousands} '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    pattern = rf"^[+-]?(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+)([{decimal}]\d+)?([eE][+-]?\d{{1,2}})?$"
    text = pc.if_else(pc.match_substring_regex(text, pattern), text, "nan")
    if pc.any(pc.match_substring_regex(text, gap)).as_py():
        text = pc.replace_substring_regex(text, gap, "")
    return to_numpy(pc.replace_substring(text, decimal, ".").cast(pa.float64()))
