"""The one form that every log takes inside ktray."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Attempts:
    """N attempts by S students, grouped by student and in time order.

    Skills and items are codes from 1: code `c` is `skills[c - 1]`, and 0 is none.
    Attempts point into a table of skill sets, so one attempt with many skills doesn't widen the rest.
    """

    students: list[str]
    skills: list[str]
    items: list[str]
    offsets: np.ndarray  # [S + 1] student s made attempts offsets[s] to offsets[s + 1]
    skill_sets: np.ndarray  # [C, K] skill codes, padded on the right with 0
    skill_set: np.ndarray  # [N] a row of skill_sets
    item: np.ndarray  # [N]
    correct: np.ndarray  # [N] 0 or 1
    skill_labels: Mapping[str, str] = field(default_factory=dict)  # for display only

    @classmethod
    def from_codes(cls, lengths: np.ndarray, skill: np.ndarray, correct: np.ndarray, skills: int) -> Self:
        """Made-up attempts with one skill each, where students and skills are named by number."""
        return cls(
            students=[str(number + 1) for number in range(len(lengths))],
            skills=[str(number + 1) for number in range(skills)],
            items=[],
            offsets=offsets_of(lengths),
            skill_sets=np.arange(1, skills + 1, dtype=np.int32)[:, None],
            skill_set=(skill - 1).astype(np.int32),
            item=np.zeros(len(skill), np.int32),
            correct=correct.astype(np.int8),
        )

    def __len__(self) -> int:
        return len(self.correct)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def student(self) -> np.ndarray:
        """[N] each attempt's index into `students`."""
        return np.repeat(np.arange(len(self.students), dtype=np.int32), self.lengths)

    @property
    def position(self) -> np.ndarray:
        """[N] each attempt's place in its student's history, from 0."""
        return count_within(self.lengths)

    @cached_property
    def skill_counts(self) -> np.ndarray:
        """[C] the size of each skill set."""
        return np.count_nonzero(self.skill_sets, axis=1)

    def skill_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """An attempt's index and a skill's code, for every skill of every attempt."""
        counts = self.skill_counts[self.skill_set]
        attempt = np.repeat(np.arange(len(self)), counts)
        return attempt, self.skill_sets[self.skill_set[attempt], count_within(counts)]

    def of_students(self, students: np.ndarray) -> Self:
        """The histories of these students, in this order. Codes keep their meaning."""
        lengths = self.lengths[students]
        rows = np.repeat(self.offsets[students], lengths) + count_within(lengths)
        return self._take(rows, students, lengths)

    def where(self, keep: np.ndarray) -> Self:
        """The attempts marked in `keep` [N], without the students who are left with none."""
        lengths = np.bincount(self.student[keep], minlength=len(self.students))
        students = np.flatnonzero(lengths)
        return self._take(np.flatnonzero(keep), students, lengths[students])

    def used(self) -> tuple[list[str], list[str]]:
        """The skills and the items that occur."""
        skills = np.flatnonzero(np.bincount(self.skill_sets[np.bincount(self.skill_set).nonzero()].ravel()))
        items = np.flatnonzero(np.bincount(self.item))
        return [self.skills[c - 1] for c in skills if c], [self.items[c - 1] for c in items if c]

    def recoded(self, skills: Sequence[str], items: Sequence[str]) -> Self:
        """The same attempts, with these skills and items first. Any others follow, each with its own code."""
        all_skills, skill_code = _extend(skills, self.skills)
        all_items, item_code = _extend(items, self.items)
        return replace(
            self,
            skills=all_skills,
            items=all_items,
            skill_sets=skill_code[self.skill_sets],
            item=item_code[self.item],
        )

    @cached_property
    def checksum(self) -> str:
        """Of the content, so it is the same however and wherever the log was saved."""
        digest = hashlib.sha256(json.dumps([self.students, self.skills, self.items]).encode())
        for array in (self.offsets, self.skill_sets, self.skill_set, self.item, self.correct):
            digest.update(np.ascontiguousarray(array, "<i4").data)
        return digest.hexdigest()

    def _take(self, rows: np.ndarray, students: np.ndarray, lengths: np.ndarray) -> Self:
        return replace(
            self,
            students=[self.students[s] for s in students],
            offsets=offsets_of(lengths),
            skill_set=self.skill_set[rows],
            item=self.item[rows],
            correct=self.correct[rows],
        )


def concatenate(parts: Sequence[Attempts]) -> Attempts:
    """One log with the students of each part in turn. Skills and items are matched by name."""
    skills = in_natural_order({name for part in parts for name in part.skills})
    items = in_natural_order({name for part in parts for name in part.items})
    parts = [part.recoded(skills, items) for part in parts]
    width = max(part.skill_sets.shape[1] for part in parts)
    tables = [np.pad(part.skill_sets, ((0, 0), (0, width - part.skill_sets.shape[1]))) for part in parts]
    skill_sets, row = np.unique(np.concatenate(tables), axis=0, return_inverse=True)
    rows = np.split(row.astype(np.int32), np.cumsum([len(table) for table in tables]))
    return Attempts(
        students=[name for part in parts for name in part.students],
        skills=skills,
        items=items,
        offsets=offsets_of(np.concatenate([part.lengths for part in parts])),
        skill_sets=skill_sets,
        skill_set=np.concatenate([rows[n][part.skill_set] for n, part in enumerate(parts)]),
        item=np.concatenate([part.item for part in parts]),
        correct=np.concatenate([part.correct for part in parts]),
        skill_labels={name: label for part in parts for name, label in part.skill_labels.items()},
    )


def in_natural_order(names: Iterable[str]) -> list[str]:
    """9 before 10, and numbers before words."""
    names = sorted(names)
    return sorted(filter(str.isdecimal, names), key=len) + [name for name in names if not name.isdecimal()]


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def count_within(lengths: np.ndarray) -> np.ndarray:
    """`[2, 3]` gives `[0, 1, 0, 1, 2]`."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)


def _extend(first: Sequence[str], names: list[str]) -> tuple[list[str], np.ndarray]:
    """`first` and then the other `names`, and the new code for each old one."""
    code = {name: number for number, name in enumerate(dict.fromkeys([*first, *names]), 1)}
    return list(code), np.array([0, *(code[name] for name in names)], np.int32)
