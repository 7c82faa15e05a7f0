"""What each candidate turns out to be, once all its values are known."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ktray.data.logs.cells import Cells
from ktray.data.logs.formats import name_key
from ktray.data.logs.gathering import Typed, gathered
from ktray.data.logs.table import Table
from ktray.data.logs.times.candidates import is_named, is_usual
from ktray.data.logs.times.dates import read_dates
from ktray.data.logs.times.sorting import depends_on
from ktray.data.logs.times.units import DAY, SPREADSHEET_DAYS
from ktray.data.logs.times.values import Standing, Values, read_values
from ktray.data.source import DataSource
from ktray.errors import UserError
from ktray.memory import make_room


@dataclass
class Clocks:
    table: Table
    source: DataSource
    cells: dict[int, Cells]  # the columns read so far, by place
    kept: np.ndarray | None  # None is all rows
    student: np.ndarray  # of the first rows
    question: np.ndarray  # the item's code, or else the skills'
    unread: list[UserError] = field(default_factory=list)  # of columns that are named for the time

    def where(self, row: int) -> str:
        return self.table.where(row if self.kept is None else self.kept[row])

    def read(self, place: int) -> Values | None:
        """Numbers are moments if their size says so. Ids reach those sizes too, but lie closer together."""
        if self.kept is not None and len(self.cells[place]) > len(self.kept):
            self.cells[place] = self.cells[place].take(self.kept)
            make_room(len(self.kept))
        values = read_values(self.table.header[place], self.cells[place], self.source, self.where)
        if values is None or values.kind != "number":
            return values
        is_open = not self.source.time_unit and not values.is_named("duration", "id")
        if is_open and (dates := _compact_dates(values) or _spreadsheet_dates(values)):
            return dates
        sized, is_id = values.by_size(), values.is_named("id")
        if sized.kind == "number" or (values.is_named("time", "start") and not is_id):
            return sized
        gaps = np.diff(np.unique(sized.seconds(sized.first_known(10_000))))
        if not len(gaps) or gaps.sum() > 15 * 365 * DAY:
            return values
        is_spread = sized.unit == "ms" and np.median(gaps) >= 1 if is_id else gaps.mean() > 2
        return sized if is_spread else values

    def judge(self, places: list[int]) -> list[Values]:
        """A date takes in the time of day beside it. Columns that tell nothing are left out."""
        if lacking := [place for place in places if place not in self.cells]:
            self.cells.update(zip(lacking, gathered(self.table, [Typed([p]) for p in lacking]), strict=True))
        found = list(filter(None, map(self._if_readable, places)))
        if self.source.time_unit and not any(own.kind == "moment" and not own.was_number for own in found):
            for n, values in enumerate(found):
                if values.kind != "time of day" and values.is_named("time", "start"):
                    found[n] = values.in_unit(self.source.time_unit)
                    break
        judged = [replace(own, standing=standing) for own in found if (standing := self._standing(own))]
        leading = Standing.CLOCK, Standing.ORDER
        return [with_time_of_day(own, found) if own.standing in leading else own for own in judged]

    def _if_readable(self, place: int) -> Values | None:
        try:
            return self.read(place)
        except UserError as error:
            name = self.table.header[place]
            if not is_named(name, "counter", "bookkeeping", "other event") or is_usual(name):
                self.unread.append(error)
            return None

    def _standing(self, values: Values) -> Standing | None:
        name, is_time = values.names[0], values.is_named("time", "start") and not values.is_named("id")
        of_question = depends_on(self.question, values.key)
        if of_question and name in self.table.joined:
            return None
        if values.is_named("other event"):  # Birthdays, deadlines and exports come at few times of day.
            is_own = values.kind == "moment" and not of_question and not depends_on(self.student, values.key)
            of_day = values.seconds(values.first_known(1000)) % DAY
            return Standing.UNSURE if is_own and len(np.unique(of_day)) > max(len(of_day) / 2, 1) else None
        if values.kind == "moment":
            is_id = values.is_named("id")
            if not is_time and ((of_question and is_id) or depends_on(self.student, values.key)):
                return None
            is_sparse = values.blank is not None and values.blank.mean() > 0.2 and not is_usual(name)
            # A class may answer a question on one day, but nobody keeps coming back to it at one instant.
            is_odd = of_question and (
                not values.is_named("answer", "start") or (not values.is_dates and self._questions_recur())
            )
            is_unsure = is_sparse or is_odd or is_id or values.is_named("bookkeeping")
            return Standing.UNSURE if is_unsure else Standing.CLOCK
        if len(set(values.ends)) == 1 or name in self.source.features:
            return None
        if values.kind == "day of year":  # Without years, only dates within half of one are sure not to wrap.
            is_short = all(np.ptp(values.seconds(key)) < 183 * DAY for key in values.keys)
            return Standing.ORDER if is_short or len(values.keys) > 1 else Standing.UNSURE
        if values.kind == "number" and is_usual(name):
            return Standing.ORDER
        return Standing.UNSURE if is_time or name_key(name) == "logid" else Standing.COUNTER

    def _questions_recur(self) -> bool:
        pairs = self.student.astype(np.int64) << 32 | self.question[: len(self.student)]
        return len(np.unique(pairs)) < 0.9 * len(pairs)


def finest_first(judged: list[Values], source: DataSource) -> list[Values]:
    """The best named of the clocks that tell about as many moments apart as any, and then the others."""
    clocks = [own for own in judged if own.standing is Standing.CLOCK]
    if len(clocks) < 2:
        return clocks
    if source.times == "start":
        clocks.sort(key=lambda own: not own.is_named("start"))
    most = max(own.distinct for own in clocks)
    best = next(own for own in clocks if own.distinct >= 0.8 * most)
    return [best, *(own for own in clocks if own is not best)]


def with_time_of_day(dates: Values, columns: list[Values]) -> Values:
    """The one that is named most like the date, if this is a date alone and there is any."""
    times = [own for own in columns if own.kind == "time of day"]
    if not times or not dates.is_dates:
        return dates
    return dates.at_time_of_day(max(times, key=lambda own: dates.is_named("start") and own.is_named("start")))


def _spreadsheet_dates(values: Values) -> Values | None:
    """Days since the end of 1899, from 1990 to 2100; and the time of day as a share of one."""
    low, high = values.ends
    if high >= SPREADSHEET_DAYS[1]:
        return None
    has_parts = values.key.dtype.kind == "f" and bool((values.known % 1).any())
    if low >= 0 and high < 1 and has_parts and values.is_named("time", "start"):
        return replace(values, kind="time of day", keys=[np.round(values.key * DAY)], unit="s")
    if not (low >= SPREADSHEET_DAYS[0] and (has_parts or "date" in values.names[0].lower())):
        return None
    return replace(values, kind="moment", keys=[np.round((values.key - 25569) * DAY)], unit="s")


def _compact_dates(values: Values) -> Values | None:
    """Such as 20240313 and 20240313093000."""
    low, high = values.ends
    if not any(19900101 * scale <= low and high < 21000000 * scale for scale in (1, 10**6)):
        return None
    moments = read_dates(pa.array(values.key.astype(np.int64)).cast(pa.string())).readings["day-first"]
    return None if np.isnan(moments).any() else replace(values, kind="moment", keys=[moments], unit="us")
