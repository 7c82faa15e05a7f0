"""The one form that every log takes inside ktray."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from ktray.data.features import Feature, end_to_end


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
    time: Feature | None = None  # seconds since 1970; `before` if they tell when the question was shown
    order: np.ndarray | None = None  # [N] in place of `time`: numbers of no known unit, NaN for a gap
    features: Mapping[str, Feature] = field(default_factory=dict)
    groups: Mapping[str, Feature] = field(default_factory=dict)  # categories for slices; no model sees them
    row: np.ndarray | None = None  # [N] from 0, in the user's file. None is each attempt's own index
    context: np.ndarray | None = None  # [N] true for those that are seen but not scored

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

    @property
    def scored(self) -> np.ndarray:
        """[N] the attempts that count in a score."""
        return np.ones(len(self), bool) if self.context is None else ~self.context

    @property
    def clock(self) -> np.ndarray | None:
        """[N] the times, or else the order, with no gaps: one with none follows the attempt before it.

        It never runs backwards within a history. NaN is left only for a student with no time at all.
        """
        if (values := self.order if self.time is None else self.time.values) is None:
            return None
        backwards = ~(values[1:] >= values[:-1])
        backwards[self.offsets[1:-1] - 1] = False
        if not backwards.any():
            return values
        import pandas as pd  # slow to import, and most logs don't come this far

        student = self.student
        known = pd.Series(values).groupby(student).cummax()
        return known.groupby(student).ffill().groupby(student).bfill().to_numpy()

    @cached_property
    def skill_counts(self) -> np.ndarray:
        """[C] the size of each skill set."""
        return np.count_nonzero(self.skill_sets, axis=1)

    def skill_pairs(self, some: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """An attempt's index among `some`, and a skill's code, for every skill of each."""
        skill_set = self.skill_set[some]
        counts = self.skill_counts[skill_set]
        attempt = np.repeat(np.arange(len(skill_set)), counts)
        return attempt, self.skill_sets[skill_set[attempt], count_within(counts)]

    def of_students(self, students: np.ndarray, lengths: np.ndarray | None = None) -> Self:
        """These students' histories, or the first `lengths` of each, in this order. Codes stay."""
        lengths = self.lengths[students] if lengths is None else lengths
        rows = np.repeat(self.offsets[students] - offsets_of(lengths)[:-1], lengths)
        rows += np.arange(len(rows))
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
            for piece in in_pieces(array):
                digest.update(np.ascontiguousarray(piece, "<i4").data)
        return digest.hexdigest()

    @cached_property
    def inputs_checksum(self) -> str:
        """Of what else a model is given. Empty if that is nothing."""
        digest, inputs = hashlib.sha256(), [("", self.time), *sorted(self.features.items())]
        for name, feature in inputs:
            if feature is not None:
                digest.update(json.dumps([name, feature.before, feature.categories]).encode())
                for piece in in_pieces(feature.values):
                    gaps = np.isnan(piece)  # NaN has many bit patterns.
                    digest.update(np.ascontiguousarray(np.where(gaps, np.inf, piece), "<f8").data)
        return digest.hexdigest() if self.time is not None or self.features else ""

    def regrouped(self, students: list[str], student: np.ndarray) -> Self:
        """With `student` [N] as each attempt's index into `students`. A history keeps the present order."""
        everyone, lengths = np.arange(len(students)), np.bincount(student, minlength=len(students))
        return replace(self, students=students)._take(np.argsort(student, kind="stable"), everyone, lengths)

    def _take(self, rows: np.ndarray, students: np.ndarray, lengths: np.ndarray) -> Self:
        return replace(
            self,
            students=list(map(self.students.__getitem__, students.tolist())),
            offsets=offsets_of(lengths),
            skill_set=self.skill_set.take(rows),
            item=self.item.take(rows),
            correct=self.correct.take(rows),
            time=None if self.time is None else self.time[rows],
            order=None if self.order is None else self.order.take(rows),
            features={name: feature[rows] for name, feature in self.features.items()},
            groups={name: group[rows] for name, group in self.groups.items()},
            row=rows.astype(np.int32) if self.row is None else self.row.take(rows),
            context=None if self.context is None else self.context.take(rows),
        )


def concatenate(parts: Sequence[Attempts]) -> Attempts:
    """One log with the students of each part in turn. Skills and items are matched by name.

    It has the columns that every part has.
    """
    skills = in_natural_order({name for part in parts for name in part.skills})
    items = in_natural_order({name for part in parts for name in part.items})
    parts = [part.recoded(skills, items) for part in parts]
    width = max(part.skill_sets.shape[1] for part in parts)
    tables = [np.pad(part.skill_sets, ((0, 0), (0, width - part.skill_sets.shape[1]))) for part in parts]
    skill_sets, row = np.unique(np.concatenate(tables), axis=0, return_inverse=True)
    rows = np.split(row.ravel().astype(np.int32), np.cumsum([len(table) for table in tables]))
    times = [part.time for part in parts if part.time is not None]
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
        time=end_to_end(times) if len(times) == len(parts) else None,
        order=_of_all([part.order for part in parts]),
        features=_shared([part.features for part in parts]),
        groups=_shared([part.groups for part in parts]),
        row=_of_all([part.row for part in parts]),
    )


def _of_all(parts: Sequence[np.ndarray | None]) -> np.ndarray | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if len(present) == len(parts) else None


def _shared(parts: Sequence[Mapping[str, Feature]]) -> dict[str, Feature]:
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: end_to_end([part[name] for part in parts]) for name in names}


def in_natural_order(names: Iterable[str]) -> list[str]:
    """9 before 10, and numbers before words."""
    names = sorted(names)
    return sorted(filter(str.isdecimal, names), key=len) + [name for name in names if not name.isdecimal()]


def in_pieces(values: np.ndarray, rows: int = 2**16) -> Iterator[np.ndarray]:
    """So that no step needs a copy of them all."""
    return (values[start : start + rows] for start in range(0, len(values), rows))


def whole_histories(lengths: np.ndarray, attempts: int) -> list[slice]:
    """One or more stretches of the histories of these `lengths`, with about so many attempts each."""
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // attempts)) + 1
    return [slice(first, end) for first, end in pairwise([0, *cuts.tolist(), len(lengths)])]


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
