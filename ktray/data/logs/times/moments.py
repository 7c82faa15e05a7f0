"""A column's values become a key to sort by, and the attempts' times."""

from collections.abc import Callable, Sequence

import numpy as np

from ktray.data.logs.arrays import filled, first, ranks, stable_order, take
from ktray.data.logs.cells import Where
from ktray.data.logs.questions import ask
from ktray.data.logs.rows import Choices, Histories
from ktray.data.logs.times.sorting import Sorted
from ktray.data.logs.times.units import in_seconds
from ktray.data.logs.times.values import FILE_ORDER, Values
from ktray.data.source import DataSource, how_to_set
from ktray.errors import UserError

_LATEST = 2.5e11  # seconds; the year 9892


def one_key(values: Values, file: Sorted, where: Where, is_grouped: bool) -> np.ndarray:
    """[N] the one order that every reading gives. If `is_grouped`, a blank may always follow its row."""
    blank = values.blank
    for piece in file.pieces if len(values.keys) > 1 else ():
        rows, student = file.order[piece], np.cumsum(~file.follows[piece])
        rows, student = (rows, student) if blank is None else (rows[~blank[rows]], student[~blank[rows]])
        one, other = (stable_order(student, key[rows]) for key in values.keys)
        if (one != other).any():
            raise _ambiguous(values, where(rows[one[first(one != other)]]), "orders")
    if blank is None:
        return values.key
    # A row with no time follows the student's row above it, if their rows are in order.
    ranked = np.empty(len(blank), np.int32)  # Only a student's own are compared.
    for piece in file.pieces:
        rows, starts = file.order[piece], ~file.follows[piece]
        own = np.where(blank[rows], -1, np.unique(values.key[rows], return_inverse=True)[1])
        placed = own[np.maximum.accumulate(np.where(starts | (own >= 0), np.arange(len(own)), 0))]
        student = np.cumsum(starts)
        unsure = (own < 0) & np.isin(student, student[~starts & (np.diff(placed, prepend=0) < 0)])
        if unsure.any() and not is_grouped:
            problem = (
                f"{values.shown} is blank, and this student's rows aren't in order, so it can't be placed"
            )
            raise ask(where(rows[first(unsure)]), f"{problem}. Fill it in", FILE_ORDER)
        ranked[rows] = placed
    return ranked


def give_times(
    histories: Histories,
    clock: Values | None,
    used: Sequence[Values],
    source: DataSource,
    choices: Choices,
    where: Where,
) -> None:
    """The clock's moments, if they are certain; or else the numbers that the attempts were sorted by."""
    for values in (*used, clock):
        if values and values.setting and len(values.keys) == 1:
            choices.options[values.setting] = values.readings[0]
    if used and histories.tied is not None and used[0].blank is not None:
        histories.tied = histories.tied & ~take(used[0].blank, histories.order)
    if clock and clock.kind == "moment" and len(clock.keys) == 1:
        histories.seconds = _seconds(clock, where)
        choices.note("time", clock.names, f"numbers in {clock.unit}" if clock.was_number else "dates")
        choices.options |= {"time_unit": clock.unit} if clock.was_number else {}
        return
    if clock and clock.kind == "moment":
        row = first(clock.keys[0] != clock.keys[1])
        if source.split == "time" or source.times == "start" or source.columns.time:
            raise _ambiguous(clock, where(row), "times")
        choices.no_times = (
            f"{clock.shown} gives no times, since it can be read as {' or '.join(clock.readings)}. "
            f"To use them, {how_to_set(clock.setting or '', clock.readings[0])} (or {clock.readings[1]})"
        )
    ambiguous = (own.keys for own in used if len(own.keys) > 1)
    if used and all(np.array_equal(stable_order(one), stable_order(other)) for one, other in ambiguous):
        histories.numbers = used[0].spread(ranks(*(own.key for own in used)) if used[1:] else used[0].key)


def _seconds(clock: Values, where: Where) -> Callable[[np.ndarray], np.ndarray]:
    """Of any rows. To the microsecond, as `convert` writes them."""
    if np.abs(clock.seconds(np.array(clock.ends))).max() > _LATEST:
        row = first(np.abs(clock.spread(clock.seconds(clock.key))) > _LATEST)
        raise UserError(
            f"{where(row)}: {clock.shown} is no moment if its unit is {clock.unit}. Check data.time_unit"
        )

    def of(rows: np.ndarray) -> np.ndarray:
        seconds = clock.seconds(clock.key.take(rows)).astype(np.float64, copy=False)
        seconds = seconds if clock.blank is None else np.where(clock.blank[rows], np.nan, seconds)
        return seconds if clock.key.dtype.kind == "i" else in_seconds(np.round(seconds * 1e6), "us")

    return lambda rows: filled(len(rows), np.float64, lambda at: of(rows[at]))


def _ambiguous(values: Values, place: str, what: str) -> UserError:
    setting = values.setting or ""
    return ask(
        place,
        f"ambiguous {'dates' if setting == 'dates' else 'decimal mark'} in {values.shown}: "
        f"{' and '.join(values.readings)} give different {what}",
        {f"For {reading}": (setting, reading) for reading in values.readings},
    )
