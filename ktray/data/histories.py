"""A choice of a log's histories. It copies nothing until it is used, and then a part at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from ktray.data.attempts import Attempts
from ktray.threads import ahead

LARGE = 2**22  # attempts. A log with more is worked on in parts
PART = 2**20

Result = TypeVar("Result")


class Counts(NamedTuple):
    """[P] each item, skill set and outcome that occur together, in that order, and in how many attempts."""

    item: np.ndarray
    skill_set: np.ndarray
    correct: np.ndarray
    attempts: np.ndarray


@dataclass(frozen=True, eq=False)
class Histories:
    """The first `lengths` attempts of each of these `students` of the `log`."""

    log: Attempts
    students: np.ndarray  # [S]
    lengths: np.ndarray  # [S]
    unscored: np.ndarray | None = None  # [S] leading attempts that are only context
    cores: int = 1  # that `map` may use

    @classmethod
    def of(cls, log: Attempts) -> Self:
        return cls(log, np.arange(len(log.students)), log.lengths)

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def __getitem__(self, rows: np.ndarray) -> Self:
        unscored = None if self.unscored is None else self.unscored[rows]
        return replace(self, students=self.students[rows], lengths=self.lengths[rows], unscored=unscored)

    @property
    def answers(self) -> int:
        """How many attempts are scored."""
        return len(self) - (0 if self.unscored is None else int(self.unscored.clip(max=self.lengths).sum()))

    @property
    def of_a_large_log(self) -> bool:
        return len(self.log) > LARGE

    @property
    def threads(self) -> int:
        return self.cores if self.cores > 1 else 0

    @property
    def part_count(self) -> int:
        """Even, so that two cores end together."""
        if not self.of_a_large_log or len(self) <= PART:
            return 1
        return min(2 * math.ceil(len(self) / PART / 2), len(self.students))

    def to_score(self, earlier: np.ndarray | int = 0) -> Self:
        """The first `earlier` [S] of each history are context, and always the very first."""
        return replace(self, unscored=np.maximum(np.broadcast_to(earlier, self.lengths.shape), 1))

    def attempts(self) -> Attempts:
        """A copy of them all."""
        attempts = self.log.of_students(self.students, self.lengths)
        if self.unscored is None:
            return attempts
        return replace(attempts, context=attempts.position < np.repeat(self.unscored, self.lengths))

    def parts(self, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        """`part_count` sets of rows with about as many attempts each: consecutive, or drawn at random."""
        if (count := self.part_count) == 1:
            return [np.arange(len(self.students))]
        rows = np.arange(len(self.students)) if rng is None else rng.permutation(len(self.students))
        number = np.arange(1, count)
        cuts = np.searchsorted(np.cumsum(self.lengths[rows]), number * len(self) / count)
        # A very long history must leave no part empty.
        cuts = number + np.maximum.accumulate((cuts - number).clip(0, len(rows) - count))
        return [np.sort(part) for part in np.split(rows, cuts)]

    def map(self, work: Callable[[Attempts, np.ndarray], Result]) -> Iterator[Result]:
        """`work(attempts, rows)` on each part, in order."""
        if len(parts := self.parts()) == 1:
            return iter([work(self.attempts(), parts[0])])
        return ahead(lambda rows: work(self[rows].attempts(), rows), parts, self.threads)

    def sample(self, attempts: int) -> Self:
        """Random students with about so many scored attempts, the same in every run. All, of a small log."""
        if not self.of_a_large_log:
            return self
        rows = np.random.default_rng(0).permutation(len(self.students))
        scored = self.lengths - (0 if self.unscored is None else self.unscored)
        counted = np.maximum(scored, self.lengths // 8)  # Long contexts must not make it large.
        return self[np.sort(rows[: 1 + np.searchsorted(np.cumsum(counted[rows]), attempts)])]

    def bare(self, with_features: bool = False) -> Self:
        """With only skills, items and answers, which are quicker to copy."""
        features = self.log.features if with_features else {}
        return replace(
            self, log=replace(self.log, time=None, order=None, row=None, features=features, groups={})
        )

    def used(self) -> tuple[list[str], list[str]]:
        """The skills and the items that occur."""
        items, sets = np.unique(self.counts.item), np.unique(self.counts.skill_set)
        skills = np.unique(self.log.skill_sets[sets])
        return [self.log.skills[c - 1] for c in skills if c], [self.log.items[c - 1] for c in items if c]

    def in_own_codes(self) -> Self:
        """With the skills and items that are `used` first."""
        if (used := self.used()) == (self.log.skills, self.log.items):
            return self
        own, item = replace(self, log=self.log.recoded(*used)), np.diff(self.counts.item, prepend=0) > 0
        vars(own)["counts"] = self.counts._replace(item=item.cumsum())  # This saves a pass.
        return own

    def item_skills(self) -> list[list[int]]:
        """For each item that occurs, the skills that it has most often."""
        item, skill_set, _, attempts = self.counts
        starts = np.flatnonzero(np.diff(item, prepend=-1) | np.diff(skill_set, prepend=-1))
        order = starts[np.lexsort((np.add.reduceat(attempts, starts), item[starts]))]
        commonest = order[(np.diff(item[order], append=-1) != 0) & (item[order] > 0)]
        return [list(filter(None, own)) for own in self.log.skill_sets[skill_set[commonest]].tolist()]

    @cached_property
    def counts(self) -> Counts:
        shape = len(self.log.items) + 1, len(self.log.skill_sets), 2
        kind = np.int32 if math.prod(shape) < 2**31 else np.int64  # It sorts twice as fast.

        def count(part: Attempts, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            key = (part.item.astype(kind) * shape[1] + part.skill_set) * 2 + part.correct
            return np.unique(key, return_counts=True)

        keys, attempts = map(np.concatenate, zip(*self.bare().map(count), strict=True))
        keys, place = np.unique(keys, return_inverse=True)
        item, skill_set, correct = np.unravel_index(keys, shape)
        return Counts(item, skill_set, correct, np.bincount(place, attempts))

    @property
    def share_correct(self) -> float:
        return self.counts.attempts @ self.counts.correct / len(self) if len(self) else 0.5
