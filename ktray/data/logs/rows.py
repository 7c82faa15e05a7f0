"""What every format is read into, and what comes out: `Rows` in the file's order, then a `Log`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ktray.data.attempts import Attempts
from ktray.data.features import Feature
from ktray.data.logs.arrays import take
from ktray.data.logs.cells import Column, Where
from ktray.data.logs.skills import Skills

NO_OUTCOME = -1


@dataclass
class Counts:
    """What became of the rows that aren't an attempt of their own."""

    no_outcome: int = 0  # attempts
    no_skill: int = 0  # attempts that do have an outcome
    merged_rows: int = 0  # each gave another skill of an attempt
    duplicate_rows: int = 0  # each repeated an attempt and its skill
    not_first_try_rows: int = 0
    unmatched_rows: int = 0  # a joined table had nothing for them
    filtered_rows: int = 0  # by the query

    @property
    def dropped(self) -> int:
        return self.no_outcome + self.no_skill


@dataclass
class Choices:
    """How a log was read, filled in along the way."""

    columns: dict[str, list[str]] = field(default_factory=dict)  # by role
    reasons: dict[str, str] = field(default_factory=dict)  # by role
    options: dict[str, Any] = field(default_factory=dict)  # keys of `data:` that the content settled
    joined: list[str] = field(default_factory=list)  # the columns that came from other tables
    top_score: float | None = None
    no_times: str | None = None  # why a column of dates gave none

    def note(self, role: str, names: list[str], reason: str) -> None:
        self.columns[role], self.reasons[role] = names, reason


@dataclass
class Histories:
    """The N rows that are kept, by student. The arrays of values are [N] in the file's order."""

    kept: np.ndarray | None  # [N] their numbers among all rows; None if they are all
    offsets: np.ndarray  # [S + 1]
    order: np.ndarray  # [N] into `kept`, by student and then in order
    tied: np.ndarray | None = None  # [N] along `order`: nothing sorted by tells it from the one before
    seconds: Callable[[np.ndarray], np.ndarray] | None = None  # of any of them
    numbers: np.ndarray | None = None  # that give the order, where the moments are unknown

    def rows(self, places: np.ndarray) -> np.ndarray:
        """These ones' numbers among all rows."""
        return places if self.kept is None else take(self.kept, places)


@dataclass
class Rows:
    format: str
    where: Where
    student: Column
    skill: Skills
    outcome: np.ndarray  # [rows] 0, 1 or NO_OUTCOME
    item: Column | None = None
    attempt: np.ndarray | None = None  # [rows] a student's rows with the same number are one attempt
    fold: Column | None = None
    sort: Callable[[Histories, np.ndarray], None] | None = None  # gives them their order and their times
    ignored: np.ndarray | None = None  # [rows] true for what is no attempt at all, such as padding
    has_ids: bool = True
    starts: bool = False  # the times tell when the question was shown
    keeps_unanswered: bool = False  # as attempts whose `correct` is NO_OUTCOME
    repeats: str | None = "keep"  # as `data.repeats`
    row: np.ndarray | None = None  # [rows] each one's number in the user's file, where that isn't its own
    features: Mapping[str, Callable[[np.ndarray], Feature]] = field(default_factory=dict)
    groups: Mapping[str, Callable[[np.ndarray], Feature]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)
    choices: Choices = field(default_factory=Choices)


@dataclass(frozen=True, eq=False)
class Log:
    """Attempts, with how they were read."""

    name: str
    attempts: Attempts
    format: str
    choices: Choices = field(default_factory=Choices)
    counts: Counts = field(default_factory=Counts)
    has_ids: bool = True  # false where students are only numbered by their place in the file
    folds: Column | None = None  # [N] each attempt's value in the fold column
    fold_conflict: str | None = None  # a student who has two such values
    tied: np.ndarray | None = None  # [N] true where the time is that of the attempt before
    with_unanswered: Callable[[], Attempts] | None = None  # reads a later log again, keeping those

    @property
    def columns(self) -> dict[str, str]:
        """By role."""
        return {role: " + ".join(names) for role, names in self.choices.columns.items() if names}
