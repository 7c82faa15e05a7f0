"""Attempts together with the split of their students."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ktray.data.attempts import Attempts
from ktray.errors import UserError

TEST = -1
ALWAYS_TRAIN = 0


class Split(NamedTuple):
    train: Attempts
    valid: Attempts
    test: Attempts


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    attempts: Attempts
    role: np.ndarray  # [S] TEST, ALWAYS_TRAIN, or the fold (from 1) that validates on this student
    warnings: tuple[str, ...] = ()  # what anyone who reads a score on this data must be told
    reading: dict[str, Any] = field(default_factory=dict)  # the `DataSource` options that its file needed

    @property
    def folds(self) -> int:
        return int(self.role.max())

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.attempts.checksum.encode() + self.role.astype("<i4").tobytes()).hexdigest()

    def split(self, fold: int) -> Split:
        if not 1 <= fold <= self.folds:
            raise UserError(f"folds: {self.name} has no fold {fold}; its folds are 1 to {self.folds}")
        test, valid = self.role == TEST, self.role == fold
        return Split(*(self.attempts.of_students(np.flatnonzero(s)) for s in (~test & ~valid, valid, test)))


def assign_roles(students: list[str], test_share: float, folds: int, seed: int) -> np.ndarray:
    """[S] a seeded split that depends on the students' ids alone, not on their order or their answers.

    A small log gets fewer folds than asked, so that none is empty. With a `test_share` of 0 none is tested.
    """
    tested = max(1, round(test_share * len(students))) if test_share else 0
    if len(students) - tested < 2:
        raise UserError(
            f"{len(students)} students are too few: training, validation and test each need one of their own"
        )
    order = np.argsort([hashlib.sha256(f"{seed}:{name}".encode()).digest() for name in students])
    role = np.full(len(students), TEST, np.int32)
    role[order[tested:]] = np.arange(len(students) - tested) % folds + 1
    return role
