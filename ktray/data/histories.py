"""A choice of a log's histories. It copies nothing until it is used, and then a part at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from ktray.data.attempts import Attempts
from ktray.threads import ahead

LARGE = 2**22  # attempts. A log with more is worked on in parts
PART = 2**20

Result = TypeVar("Result")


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
            return iter([work(self._only_part, parts[0])])
        return ahead(lambda rows: work(self[rows].attempts(), rows), parts, self.threads)

    def sample(self, attempts: int) -> Self:
        """Random students with about so many attempts, the same for every run. All, of a small log."""
        if not self.of_a_large_log:
            return self
        rows = np.random.default_rng(0).permutation(len(self.students))
        return self[np.sort(rows[: 1 + np.searchsorted(np.cumsum(self.lengths[rows]), attempts)])]

    def used(self) -> tuple[list[str], list[str]]:
        """The skills and the items that occur."""
        item, skill_set, _ = self._pairs
        skills, items = np.unique(self.log.skill_sets[np.unique(skill_set)]), np.unique(item)
        return [self.log.skills[c - 1] for c in skills if c], [self.log.items[c - 1] for c in items if c]

    def item_skills(self) -> list[list[int]]:
        """For each item that occurs, the skills that it has most often, by their places in `used`."""
        item, skill_set, counts = self._pairs
        order = np.lexsort((counts, item))
        commonest = order[(np.diff(item[order], append=-1) != 0) & (item[order] > 0)]
        known = np.union1d(self.log.skill_sets[np.unique(skill_set)], [0])
        codes = np.searchsorted(known, self.log.skill_sets[skill_set[commonest]])
        return [list(filter(None, own)) for own in codes.tolist()]

    @cached_property
    def _only_part(self) -> Attempts:
        return self.attempts()

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each item and skill set that occur together, and how often."""
        sets = len(self.log.skill_sets)

        def count(part: Attempts, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.unique(part.item.astype(np.int64) * sets + part.skill_set, return_counts=True)

        keys, counts = map(np.concatenate, zip(*self.map(count), strict=True))
        pairs, place = np.unique(keys, return_inverse=True)
        return *np.divmod(pairs, sets), np.bincount(place, counts)
