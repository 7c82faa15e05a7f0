"""How easy each skill and item was for the training students, by counting.

Unlike a model's own difficulties it is fixed, so a whole history is set against it once. And a training
attempt can be given what the other students say of its item, which keeps rare items from being memorised.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from ktray.data.attempts import Attempts
from ktray.data.features import Feature
from ktray.data.histories import Histories

# The features that it adds. No column's name starts with a space.
EXPECTED = " expected"  # an average student's chance
ITEM_EASE = " item ease"  # in logits

GROUPS = 16  # of the training students. Each is given the ease that the others show
FEWEST_STUDENTS = 32  # With fewer, the others say too little of an item, and a lone student has none.
SLOPE = 0.18  # of a typical chance, for each logit
SKILL_DOUBT, STUDENT_DOUBT, ITEM_DOUBT = 5, 10, 1.2  # priors: the first two in attempts, the last a precision


class Ease(BaseModel):
    model_config = ConfigDict(frozen=True)

    share: float  # of all answers that are right
    skills: list[float]  # by code, what each adds to that
    items: list[float]  # by code, in logits

    @classmethod
    def counted(cls, train: Histories, of_items: bool = True) -> tuple[Self, "EaseByOthers | None"]:
        """`train` is in the model's codes. The second is for its own attempts."""
        share, sets = train.share_correct, train.log.skill_sets
        _, skill_set, correct, attempts = train.counts
        by_set = (np.bincount(skill_set, own, len(sets)) for own in (attempts, attempts * correct))
        counts, right = (np.bincount(sets[sets > 0], own.repeat(train.log.skill_counts)) for own in by_set)
        known = np.flatnonzero(counts).max(initial=0)
        effects = ((right - share * counts) / (counts + SKILL_DOUBT))[1 : 1 + known]
        by_skill = cls(share=share, skills=effects.round(4).tolist(), items=[])
        if not of_items or len(train.students) < FEWEST_STUDENTS or not train.counts.item.any():
            return by_skill, None
        groups = by_skill._evidence(train)
        whole = groups.sum(2, keepdims=True)
        items = _estimate(whole)[1:, 0].round(4).tolist()
        return cls(share=share, skills=by_skill.skills, items=items), EaseByOthers(_estimate(whole - groups))

    def features(self, attempts: Attempts, item_ease: np.ndarray | None = None) -> dict[str, Feature]:
        """Training attempts bring their own `item_ease` [N]."""
        item = self._tables[1].take(attempts.item, mode="clip") if item_ease is None else item_ease
        return _features(self._by_skill_set(attempts)[attempts.skill_set] + SLOPE * item, item)

    def typical_features(self, size: int) -> dict[str, Feature]:
        return _features(np.full(size, self.share), np.zeros(size))

    def expected(
        self, skills: np.ndarray, shares: np.ndarray, items: np.ndarray, counts: np.ndarray
    ) -> float:
        """The sum of `EXPECTED` over attempts with these `shares` on `skills` and `counts` on `items`."""
        by_skill, by_item = (
            self._tables[0].take(skills, mode="clip"),
            self._tables[1].take(items, mode="clip"),
        )
        return float((self.share + by_skill) @ shares + SLOPE * by_item @ counts)

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        """No code, or a new one, adds nothing."""
        return [np.pad(np.array(own, float), 1) for own in (self.skills, self.items)]

    def _by_skill_set(self, attempts: Attempts) -> np.ndarray:
        effects = self._tables[0].take(attempts.skill_sets, mode="clip").sum(1)
        return self.share + effects / attempts.skill_counts.clip(min=1)

    def _evidence(self, train: Histories) -> np.ndarray:
        """[2, items + 1, GROUPS] how far answers were above their skills' and students', and their weight."""
        chances, cells = self._by_skill_set(train.log), (train.counts.item.max() + 1) * GROUPS

        def count(part: Attempts, rows: np.ndarray) -> np.ndarray:
            chance = chances.take(part.skill_set)
            surprise = part.correct - chance
            by_student = np.add.reduceat(surprise, part.offsets[:-1]) / (part.lengths + STUDENT_DOUBT)
            surprise -= by_student.repeat(part.lengths)
            cell = _cells(part, rows)
            return np.array([np.bincount(cell, own, cells) for own in (surprise, chance * (1 - chance))])

        return reduce(np.add, train.bare().map(count)).reshape(2, -1, GROUPS)


@dataclass(frozen=True, eq=False)
class EaseByOthers:
    """Each item's ease for each group of the training students, as the other groups found it."""

    table: np.ndarray  # [items + 1, GROUPS]

    def of(self, part: Attempts, rows: np.ndarray) -> np.ndarray:
        """[N] for a part that holds these `rows` [S] of the training histories."""
        return self.table.take(_cells(part, rows), mode="clip") * (part.item > 0)


def _cells(part: Attempts, rows: np.ndarray) -> np.ndarray:
    return part.item.astype(np.int64) * GROUPS + np.repeat(rows % GROUPS, part.lengths)


def _estimate(evidence: np.ndarray) -> np.ndarray:
    return evidence[0] / (evidence[1] + ITEM_DOUBT)


def _features(expected: np.ndarray, item: np.ndarray) -> dict[str, Feature]:
    return {
        EXPECTED: Feature(expected.astype(np.float32)),
        ITEM_EASE: Feature(item.astype(np.float32), before=True),
    }
