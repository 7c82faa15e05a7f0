"""Which columns put the attempts in order, and which gives their times."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ktray.data.logs.arrays import first, take
from ktray.data.logs.cells import Cells, shown
from ktray.data.logs.formats import Format
from ktray.data.logs.questions import ask, result_of
from ktray.data.logs.rows import Choices, Histories
from ktray.data.logs.table import Table
from ktray.data.logs.times.clocks import Clocks, finest_first, with_time_of_day
from ktray.data.logs.times.moments import give_times, one_key
from ktray.data.logs.times.numbers import contradicting, may_be_durations, periods_of, plain, together
from ktray.data.logs.times.sorting import Sorted
from ktray.data.logs.times.values import FILE_ORDER, Standing, Values, order_setting
from ktray.data.source import DataSource

_START_AND_END = ("start", "answer"), ("answer", "start")
_DOUBTS = {
    "number": "may be the time of each attempt or how long it took",
    "moment": "may be the time of each attempt or of something else",
    "day of year": "has no years",
    "time of day": "has no dates",
}


@dataclass
class Ordering:
    table: Table
    source: DataSource
    format: Format
    choices: Choices
    cells: dict[int, Cells]  # by place
    outcome: np.ndarray  # [rows]
    question: np.ndarray  # [rows] the item's code, or else the skills'
    fixed: list[int] | None  # the places of the order columns that the user or the format names
    time: int | None  # likewise
    likely: list[int] = field(default_factory=list)
    others: list[int] = field(default_factory=list)
    _used: list[Values] = field(default_factory=list)

    def __call__(self, histories: Histories, student: np.ndarray) -> None:
        """`student` has the codes of the first rows."""
        kept, table = histories.kept, self.table
        if kept is not None:
            self.outcome, self.question = take(self.outcome, kept), take(self.question, kept)
        self._file = Sorted(histories.order, histories.offsets)
        self._clocks = Clocks(table, self.source, self.cells, kept, student, self.question)
        self._where = self._clocks.where
        self._now, self._judged = self._file, self._clocks.judge(self.likely)
        clock, reason = self._as_found() if self.fixed is None else self._as_fixed(self.fixed)
        histories.tied, leading = self._now.ties, len(self._used)
        is_one = isinstance(self.source.columns.order, str) and not self.format.documented
        if self._used and (self.fixed is None or is_one):
            self._break_ties()
        if self._used and "order" not in self.source.columns.given() and not self.format.documented:
            self._check_against_file(self._used[0])
        if not self._used and self.fixed is None and table.stretch is not None:
            self._check_stretches(table.stretch if kept is None else table.stretch[kept])
        histories.order = self._now.order
        names = [name for values in self._used for name in values.names]
        self.choices.note("order", names, reason + "; the rest break ties" * (len(self._used) > leading))
        starts = [own for own in self._having(Standing.CLOCK) if own.is_named("start")]
        if starts and clock and not clock.is_named("start"):
            self.choices.options["times"] = "answer"  # `times: start` would take another column.
        give_times(histories, clock, self._used, self.source, self.choices, self._where)

    def _sorted_by(self, values: Values) -> Sorted:
        return self._now.by(one_key(values, self._file, self._where, self.format.line_records))

    def _use(self, values: Values, now: Sorted | None = None) -> None:
        self._now = now or self._sorted_by(values)
        self._used.append(values)

    def _having(self, standing: Standing) -> list[Values]:
        return [own for own in self._judged if own.standing is standing]

    def _as_fixed(self, fixed: list[int]) -> tuple[Values | None, str]:
        """The clock, and the reason for the order."""
        keys: list[Values] = []
        for values in filter(None, map(self._clocks.read, fixed)):
            is_its_time = keys and keys[-1].is_dates and values.kind == "time of day"
            keys.append(keys.pop().at_time_of_day(values) if is_its_time else values)
        if len(fixed) == len(keys) == 1 and not isinstance(self.source.columns.order, list):
            keys = [self._sure(with_time_of_day(keys[0], self._judged))]
        for values in keys:
            if values.kind != "number" or len(set(values.ends)) > 1:
                self._use(values)
        if self.time is not None and [self.time] != fixed:
            clock = self._clocks.read(self.time)
        else:
            found = finest_first(self._judged, self.source) if fixed and self.time is None else []
            clock = next((own for own in keys + found if own.kind == "moment"), keys[0] if keys else None)
        is_given = "order" in self.source.columns.given()
        if self.format.name == "ktray" and not is_given:
            if self._now.ties is not None and self._now.ties.any():  # Two such files were put together.
                self._now, self._used = self._file, []
                if clock:
                    self._use(clock)
            else:
                self._used = []  # Its positions mean nothing across students.
                self._now = replace(self._now, ties=None)
        return self._in_unit(clock), "as given" if is_given else f"as in the format {self.format.name}"

    def _in_unit(self, clock: Values | None) -> Values | None:
        if clock is None or not (clock.kind == "number" or clock.was_number):
            return clock
        own = self.format.unit if clock.kind == "number" or self.format.from_first_event else None
        if own and not clock.known.any() and not self.format.from_first_event:
            return None
        return clock.in_unit(unit) if (unit := self.source.time_unit or own) else clock

    def _as_found(self) -> tuple[Values | None, str]:
        if clocks := finest_first(self._judged, self.source):
            self._use(self._sure(clocks[0]))
            for rival in clocks[1:]:
                self._compare(clocks[0], rival)
            return clocks[0], "its values are moments"
        if self._clocks.unread:
            raise self._clocks.unread[0]
        if named := self._having(Standing.ORDER):
            values = self._sure(named[0])
            now = self._sorted_by(values)
            may_restart = values.kind == "number" and "date" not in values.shown.lower()
            is_suspect = may_restart and now.moved_from(self._file)
            if is_suspect and (now.tied & now.differs(self.outcome)).mean() > 0.05:
                raise self._ask_file_order(values, "often repeats within a student, so it may start over")
            self._use(values, now)
            self._judged.remove(named[0])
            return self._in_unit(values), "its name"
        return self._from_unsure()

    def _from_unsure(self) -> tuple[Values | None, str]:
        """Such a column is used if the file is in its order already, or if it numbers the rows one by one."""
        unsure = sorted(self._having(Standing.UNSURE), key=lambda own: own.kind != "moment")
        unsure = unsure or [own for own in self._others if own.is_named("other event")]
        days = [own for own in plain(unsure) if own.is_named("period")]
        for own in unsure:
            periods = periods_of(days + self._counters, self.question) if own in days else []
            values = together(periods) if periods[1:] else own  # Days start over with each week or month.
            is_agreed = any(not self._file.falls(values.spread(key)).any() for key in values.keys)
            is_id = own.is_named("id") and values.kind == "number"
            if is_agreed or is_id or (values is own and self._file.counts_up(values.key)):
                self._use(values)
                self._judged = [other for other in self._judged if other is not own]
                reason = "the file is in its order" if is_agreed else "it numbers the rows"
                return self._in_unit(values), reason
            if own in days:
                raise self._ask_file_order(self._contradicting(days) or values, "may number the attempts")
            raise self._ask_file_order(values, _DOUBTS[values.kind])
        if numbers := self._contradicting([]):
            raise self._ask_file_order(numbers, "may number the attempts")
        return None, "no column gives one, so the file's own is kept"

    def _contradicting(self, days: list[Values]) -> Values | None:
        return contradicting(self._counters, periods_of(days + self._counters, self.question), self._file)

    @cached_property
    def _others(self) -> list[Values]:
        """The columns that weren't read so far."""
        return self._clocks.judge(self.others)

    @property
    def _counters(self) -> list[Values]:
        return plain(self._having(Standing.COUNTER) + self._others)

    def _sure(self, clock: Values) -> Values:
        if (dates := clock.unsure_of) and self._sorted_by(clock).moved_from(self._sorted_by(dates)):
            problem = f"{shown(clock.names[1])} may be the time of day or how long an attempt took"
            answers = {"If it is the time of day": clock.names, "If not": dates.names}
            raise self._ask(problem, answers)
        return clock

    def _compare(self, clock: Values, rival: Values) -> None:
        """Starts and ends may overlap, and so may the sessions that attempts belong to."""
        can_sort = rival.blank is None and len(rival.keys) == 1
        now = self._now.by(rival.key) if can_sort else self._now
        if all((now.falls(rival.spread(key)) & ~now.tied).any() for key in rival.keys):
            is_pair = any(all(map(Values.is_named, (clock, rival), ends)) for ends in _START_AND_END)
            is_coarse = clock.is_named("answer", "start") and rival.distinct < clock.distinct / 2
            if not (is_pair or is_coarse):
                raise self._ask_which(clock, rival)
        elif now.moved_from(self._now):
            self._use(rival, now)

    def _break_ties(self) -> None:
        """By a column that is named for the order, or by one that rises wherever the order is known."""
        for own in plain(self._having(Standing.ORDER)):
            self._try(own)
        if not (unresolved := self._unresolved(self._now)):
            return
        if len(self._now.order) > max(10**6, 100 * unresolved):  # too few for another pass over a large file
            self.others = []
        if self._clocks.unread and self._used[0].is_dates:  # It may be their time of day.
            raise self._clocks.unread[0]
        for own in self._counters + plain(self._having(Standing.UNSURE)):
            self._try(own)

    def _try(self, counter: Values) -> None:
        key, is_order, before = counter.key, counter.standing is Standing.ORDER, self._now
        now, steps = before.by(key), before.follows & ~before.tied
        falls = now.falls(key).any()
        if falls and is_order and self.fixed is None and not self._unresolved(self._file.by(key)):
            raise self._ask_which(self._used[0], counter)
        if not now.moved_from(before):
            return
        is_named, left = is_order or counter.is_named("counter", "time"), self._unresolved(now)
        rises = not falls and now.differs(key)[steps].all() and steps.sum() >= (3 if is_named else 20)
        # In a file that is in order so far, the rows' own order is the likelier one.
        is_open = (before.moved_from(self._file) or not steps.any()) and left < self._unresolved(before) / 2
        if not left and (rises or is_order):
            self._use(counter, now)
        elif is_open and is_named and not counter.names[0].lower().endswith("id"):
            names = [name for values in self._used for name in values.names]
            raise self._ask(
                f"{self._used[0].shown} leaves ties, which {counter.shown} and the file order differently",
                {f"To go by {counter.shown}": names + counter.names, "To go by the file": names},
            )

    def _unresolved(self, now: Sorted) -> int:
        """How many ties are between different attempts."""

        def count(piece: slice) -> int:
            at = np.flatnonzero(now.tied[piece]) + piece.start
            one, other = now.order[at], now.order[at - 1]
            differs = (self.outcome[one] != self.outcome[other]) | (
                self.question[one] != self.question[other]
            )
            return int(np.count_nonzero(differs))

        return sum(map(count, now.pieces))

    def _check_against_file(self, values: Values) -> None:
        """A name doesn't make a clock, and a file that is newest first may be so within ties too."""
        if self.format.layout:
            return
        is_stamp = values.kind == "number" and values.is_named("time")
        if is_stamp and not self.source.time_unit and may_be_durations(values.key, self._file):
            raise self._ask_file_order(values, _DOUBTS["number"])
        clocks = self._having(Standing.CLOCK)
        is_other = clocks and all(own.is_named("other deed") for own in [values, *clocks])
        if is_other and all(0 < self._file.falling_share(key) < 1 for key in values.keys):
            raise self._ask_file_order(values, _DOUBTS["moment"])
        is_reversed = self._file.head.falling_share(values.key) > 0.9
        if is_reversed and self._unresolved(self._now) > max(2, 0.02 * len(values.key)):
            query = f"SELECT * FROM {result_of(self.source.query)} ORDER BY row_number() OVER () DESC"
            raise ask(
                self.table.name,
                f"the file has the newest attempts first, and many share their {values.shown}",
                {
                    "If those are newest first too": ("query", query),
                    "If they are oldest first": ("columns.order", values.names),
                },
            )

    def _check_stretches(self, stretch: np.ndarray) -> None:
        if self._file.differs(stretch).any():
            raise self._ask(
                "no column gives the order, and a student's rows come from several files, "
                "or from a query with no ORDER BY",
                {"If a column holds it": "NAME", "To take the rows as they come": ""},
            )

    def _ask(self, problem: str, orders: Mapping[str, str | list[str]]) -> Exception:
        return ask(self.table.name, problem, {case: ("columns.order", own) for case, own in orders.items()})

    def _ask_file_order(self, values: Values, doubt: str) -> Exception:
        row = self._file.order[first(self._file.falls(values.spread(values.key)))]
        problem = f"the file isn't in the order of {values.shown}, which {doubt}"
        return ask(self._where(row), problem, FILE_ORDER | {"To sort by it": order_setting(values)})

    def _ask_which(self, one: Values, other: Values) -> Exception:
        problem = f"{one.shown} and {other.shown} put some attempts in different orders"
        return ask(self.table.name, problem, {f"For {own.shown}": order_setting(own) for own in (one, other)})
