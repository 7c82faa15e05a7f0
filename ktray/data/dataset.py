"""Attempts together with their split."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ktray.data.attempts import Attempts, in_pieces
from ktray.data.histories import Histories
from ktray.data.source import how_to_set
from ktray.errors import UserError

TEST = -1
ALWAYS_TRAIN = 0
NO_TEST = "`data.test_share` is 0, so nothing is held out for testing and there are no test scores"


class Use(IntEnum):
    """What a fold does with an attempt. Within a history they come in this order."""

    TRAIN = 0
    VALID = 1
    CONTEXT = 2  # after an earlier fold's validation, and before the test
    TEST = 3


class Split(NamedTuple):
    """Each holds its own attempts and, as `context`, their students' earlier ones. None holds a later one."""

    train: Attempts
    valid: Attempts
    test: Attempts


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    attempts: Attempts
    role: np.ndarray  # [N] TEST, ALWAYS_TRAIN, or the fold (from 1) that validates on this attempt
    warnings: tuple[str, ...] = ()  # what anyone who reads a score on this data must be told
    reading: dict[str, Any] = field(default_factory=dict)  # the `DataSource` options that its file needed
    by_time: bool = False  # fold 1 is then the latest, and a fold trains only on what came before it

    def __post_init__(self) -> None:
        if self.by_time:  # Its saved models say so, since those of its folds aren't equals.
            object.__setattr__(self, "reading", self.reading | {"split": "time"})

    @classmethod
    def by_student(
        cls, name: str, attempts: Attempts, role: np.ndarray, warnings: tuple[str, ...] = ()
    ) -> Self:
        """`role` is [S]."""
        return cls(name, attempts, np.repeat(role.astype(np.int8), attempts.lengths), warnings)

    @cached_property
    def folds(self) -> int:
        return int(self.role.max())

    @cached_property
    def checksum(self) -> str:
        """Of the answers and their split. Runs that share it can be compared."""
        roles = self.role if self.by_time else self.role[self.attempts.offsets[:-1]]
        digest = hashlib.sha256(self.attempts.checksum.encode())
        for piece in in_pieces(roles):
            digest.update(piece.astype("<i4").data)
        digest.update(b"time" * self.by_time)
        return digest.hexdigest()

    @property
    def is_large(self) -> bool:
        return Histories.of(self.attempts).of_a_large_log

    @property
    def key(self) -> str:
        """The checksum, and after a `+` what else decides a run's numbers: times, features, and parts."""
        return "+".join(filter(None, [self.checksum, self.attempts.inputs_checksum, "parts" * self.is_large]))

    @cached_property
    def layout(self) -> str:
        """A checksum of how the file holds these attempts, which changes no number."""
        digest = hashlib.sha256(json.dumps(self.reading, sort_keys=True).encode())
        digest.update(
            b"" if self.attempts.row is None else np.ascontiguousarray(self.attempts.row, "<i4").data
        )
        return digest.hexdigest()[:12]

    def where(self, keep: np.ndarray) -> Self:
        return replace(self, attempts=self.attempts.where(keep), role=self.role[keep])

    def without_test(self) -> Self:
        """The test students are always trained on. By time, the test stretch becomes the latest fold."""
        role = self.role + (self.role > ALWAYS_TRAIN) * np.int8(self.by_time)
        role[self.role == TEST] = 1 if self.by_time else ALWAYS_TRAIN
        return replace(self, role=role, warnings=(*self.warnings, NO_TEST))

    def without_validation(self) -> Self:
        return replace(self, role=np.minimum(self.role, ALWAYS_TRAIN))

    def uses(self, fold: int, attempts: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each attempt's `Use` in this fold."""
        role = self.role[attempts]
        use = np.full(len(role), Use.TRAIN, np.int8)
        if self.by_time:
            use[(role > ALWAYS_TRAIN) & (role < fold)] = Use.CONTEXT
        use[role == fold], use[role == TEST] = Use.VALID, Use.TEST
        return use

    def check_fold(self, fold: int) -> None:
        if not 1 <= fold <= self.folds:
            raise UserError(f"folds: {self.name} has no fold {fold}; its folds are 1 to {self.folds}")

    @cached_property
    def stretches(self) -> np.ndarray:
        """Where each starts. A history is a few of one role each, far quicker to count than its attempts."""
        is_start = np.append(True, self.role[1:] != self.role[:-1])[: len(self.role)]
        is_start[self.attempts.offsets[:-1]] = True
        return np.flatnonzero(is_start)

    def chosen(self, fold: int, use: Use) -> Histories:
        """Those with such attempts, up to the last of them. The earlier ones are context."""
        offsets, starts = self.attempts.offsets, self.stretches
        uses, sizes = self.uses(fold, starts), np.diff(starts, append=len(self.role))
        first = np.searchsorted(starts, offsets[:-1])
        earlier, own = (np.add.reduceat(sizes * marked, first) for marked in (uses < use, uses == use))
        students = np.flatnonzero(own)
        chosen = Histories(self.attempts, students, (earlier + own)[students])
        return chosen if use == Use.TRAIN else chosen.to_score(earlier[students])

    def part(self, fold: int, use: Use) -> Attempts:
        return self.chosen(fold, use).attempts()

    def split(self, fold: int) -> Split:
        self.check_fold(fold)
        with ThreadPoolExecutor() as pool:  # NumPy copies without the GIL.
            return Split(*pool.map(partial(self.part, fold), (Use.TRAIN, Use.VALID, Use.TEST)))


def assign_roles(students: list[str], test_share: float, folds: int, seed: int) -> np.ndarray:
    """[S] a seeded split that depends on the students' ids alone, not on their order or their answers.

    A small log gets fewer folds than asked, so that none is empty. With a `test_share` of 0 none is tested.
    """
    tested = max(1, round(test_share * len(students))) if test_share else 0
    if len(students) - tested < 2:
        raise UserError(
            f"{len(students)} students are too few: training, validation and test each need their own. "
            f"To test on later attempts, {how_to_set('split', 'time')}"
        )
    order = np.argsort([hashlib.sha256(f"{seed}:{name}".encode()).digest() for name in students])
    role = np.full(len(students), TEST, np.int32)
    role[order[tested:]] = np.arange(len(students) - tested) % folds + 1
    return role
