"""What students did before their windows, in sum: how `sequence_length: all` costs no more than a window."""

from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from ktray.data.attempts import Attempts, offsets_of
from ktray.data.ease import EXPECTED
from ktray.data.sorting import entries_between

LATEST = 6  # attempts on a topic that are kept one by one

Codes = TypeVar("Codes", np.ndarray, Tensor)


def skill_topics(skills: Codes) -> Codes:
    """A topic is a skill or an item, under one numbering. 0 is none."""
    return 2 * skills


def item_topics(items: Codes) -> Codes:
    return (2 * items - 1).clip(min=0)


@dataclass(frozen=True)
class Tally:
    """A student's attempts on each of Q topics. The latest are [LATEST, Q] or fewer, newest first."""

    count: Tensor
    right: Tensor
    marks: Tensor  # an attempt's place in the history, from 1, and negated if it was wrong. 0 is none
    times: Tensor | None  # on the window's clock


class Ledger:
    """An entry for each topic of each attempt, sorted by student, topic and position.

    An entry's key is `topics * start + topic * length + position`, for a history of that start and length.
    """

    def __init__(
        self,
        keys: np.ndarray,
        topics: int,
        marks: np.ndarray,
        times: np.ndarray | None,
        device: torch.device,
        stands_for: np.ndarray | None = None,
    ) -> None:
        """With `stands_for` [E, 2], an entry counts as so many attempts and right answers."""
        order = np.argsort(keys)
        count, right = (marks != 0, marks > 0) if stands_for is None else stands_for.T

        def entries(values: np.ndarray, dtype: torch.dtype) -> Tensor:
            return torch.from_numpy(np.append(values, values.dtype.type(0))).to(device, dtype)

        self.topics = topics  # The last never occurs, and stands for all that are higher.
        self.keys = entries(keys[order], torch.long)
        self.keys[-1] = torch.iinfo(torch.long).max  # A last entry keeps an empty ledger from being special.
        self.marks = entries(marks[order], torch.float)
        self.times = None if times is None else entries(times[order], torch.double)
        self.count, self.right = (entries(offsets_of(own[order]), torch.int32) for own in (count, right))

    def before(self, *columns: np.ndarray) -> "Earlier":
        """From its other fields."""
        return Earlier(self, *(torch.from_numpy(own).to(self.keys.device) for own in columns))


@dataclass(frozen=True)
class Earlier:
    """The attempts before each of B windows. All but the ledger are [B]."""

    ledger: Ledger
    start: Tensor  # of the window's history
    length: Tensor
    attempts: Tensor  # before the window
    right: Tensor
    expected: Tensor  # the right answers that an average student would have given
    origin: Tensor  # the time at which the window's clock is 0

    def added_to(self, later: Tally, window: Tensor, topics: Tensor) -> Tally:
        """`later` is of the attempts in each `window` [Q] on its one of `topics` [Q]."""
        ledger = self.ledger
        start, length, attempts = (
            own.index_select(0, window) for own in (self.start, self.length, self.attempts)
        )
        lowest = ledger.topics * start + topics.clamp(max=ledger.topics - 1) * length
        first, end = entries_between(ledger.keys, lowest, lowest + attempts)
        entry = end + later.count - torch.arange(1, LATEST + 1, device=topics.device)[:, None]
        is_real = (entry >= first) & (entry < end)
        entry, times = entry * is_real, later.times
        if times is not None and ledger.times is not None:
            timed = slice(len(times))
            times = times + (_at(ledger.times, entry[timed]) - _at(self.origin, window)) * is_real[timed]
        return Tally(
            later.count + (_at(ledger.count, end) - _at(ledger.count, first)),
            later.right + (_at(ledger.right, end) - _at(ledger.right, first)),
            later.marks + _at(ledger.marks, entry) * is_real,
            None if ledger.times is None else times,
        )


def _at(values: Tensor, index: Tensor) -> Tensor:
    """As `take`, which is slower."""
    return values.index_select(0, index.flatten()).view_as(index)


class _LogLedger:
    """The ledger of a whole log, from which any of its windows gets what came before it."""

    def __init__(self, log: Attempts, device: torch.device) -> None:
        self._offsets, self.device = log.offsets, device
        self._times = None if log.time is None else log.time.values
        on_skill, skill = log.skill_pairs()
        on_item = np.flatnonzero(log.item)
        attempt = np.append(on_skill, on_item)
        topic = np.append(skill_topics(skill), item_topics(log.item[on_item])).astype(np.int64)
        student, topics = log.student[attempt], int(topic.max(initial=0)) + 2
        keys = (topics - 1) * log.offsets[student] + topic * log.lengths[student] + attempt
        times = None if self._times is None else self._times[attempt]
        marks = ((log.position + 1) * (2 * log.correct - 1)).astype(np.float32)
        self._ledger = Ledger(keys, topics, marks[attempt], times, device)
        self._right = offsets_of(log.correct)
        self._expected = np.append(0.0, np.cumsum(log.features[EXPECTED].values, dtype=np.float64))

    def before(self, first: np.ndarray, attempts: np.ndarray) -> Earlier:
        start = first - attempts
        length = self._offsets[np.searchsorted(self._offsets, start, "right")] - start
        right, expected = (running[first] - running[start] for running in (self._right, self._expected))
        origin = np.zeros(len(first)) if self._times is None else self._times[first]
        return self._ledger.before(start, length, attempts, right, expected, origin)


_ledgers: WeakKeyDictionary[Attempts, _LogLedger] = WeakKeyDictionary()


def earlier_in(log: Attempts, first: np.ndarray, attempts: np.ndarray, device: torch.device) -> Earlier:
    """For windows that begin at `first` [B], after so many `attempts` [B] of their histories."""
    if (ledger := _ledgers.get(log)) is None or ledger.device != device:
        ledger = _ledgers[log] = _LogLedger(log, device)
    return ledger.before(first, attempts)
