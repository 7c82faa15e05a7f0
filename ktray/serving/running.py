"""A live student's attempts before their window, summed up by name as they leave it."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from ktray.data.attempts import Attempts
from ktray.data.ledger import LATEST, Earlier, Ledger, item_topics, skill_topics
from ktray.serving.predictor import Predictor
from ktray.settings import Count

Seconds = Annotated[float, Field(ge=0, le=1e23)]


class _Sums(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    attempts: Count = 0
    right: Count = 0


class Total(_Sums):
    """Of one skill or item."""

    share: Annotated[float, Field(ge=0, le=10**9)] = 0.0  # An attempt is shared among its skills.
    marks: list[int] = Field(default=[], max_length=LATEST)  # as in `Tally`, but oldest first
    # `Running.seconds` and `Running.untimed` at each of those
    times: list[Seconds] = Field(default=[], max_length=LATEST)
    untimed: list[Count] = Field(default=[], max_length=LATEST)


class Running(_Sums):
    seconds: Seconds = 0.0  # the sum of the known gaps
    untimed: Count = 0  # The other gaps are counted, since each model has its own typical one.
    skills: dict[str, Total] = {}
    items: dict[str, Total] = {}

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        for own in (*self.skills.values(), *self.items.values()):
            places = [0, *map(abs, own.marks), self.attempts + 1]
            is_whole = len(own.times) == len(own.untimed) == len(own.marks) == min(own.attempts, LATEST) > 0
            fits = max(own.right, own.share) <= own.attempts <= self.attempts
            if not (is_whole and fits and places == sorted(set(places))):
                raise ValueError("a skill's or an item's attempts don't add up")
        if self.right > self.attempts:
            raise ValueError("it has more right answers than attempts")
        return self

    def add(self, skills: list[str], item: str, correct: bool, gap: float | None) -> None:
        self.attempts += 1
        self.right += correct
        self.seconds += gap or 0.0
        self.untimed += gap is None
        for totals, name in [*((self.skills, name) for name in skills), *[(self.items, item)] * bool(item)]:
            own = totals.get(name) or totals.setdefault(name, Total())
            own.attempts += 1
            own.right += correct
            own.share += 1 / len(skills) if totals is self.skills else 0
            own.marks = [*own.marks, self.attempts if correct else -self.attempts][-LATEST:]
            own.times = [*own.times, self.seconds][-LATEST:]
            own.untimed = [*own.untimed, self.untimed][-LATEST:]

    def expected_by(self, member: Predictor) -> float:
        """How many of these answers its average student would get right."""
        if (ease := member.card.data.ease) is None:
            return 0.0
        skills, items = member.codes(list(self.skills), list(self.items))
        shares, counts = (
            [own.share for own in self.skills.values()],
            [own.attempts for own in self.items.values()],
        )
        return ease.expected(skills[1:], np.array(shares), items[1:], np.array(counts))

    def earlier(
        self, member: Predictor, questions: Attempts, expected: float, gap: float, typical_gap: float
    ) -> Earlier:
        """With only what the questions are about. The window begins `gap` seconds later."""
        skills, items = member.codes(questions.skills, questions.items)
        asked = [
            np.unique(own[own > 0]) for own in (questions.skill_sets[questions.skill_set], questions.item)
        ]
        topics = np.append(skill_topics(skills[asked[0]]), item_topics(items[asked[1]])).tolist()
        totals = [self.skills.get(questions.skills[code - 1]) for code in asked[0]]
        totals += [self.items.get(questions.items[code - 1]) for code in asked[1]]
        entries = []
        for topic, own in zip(topics, totals, strict=True):
            if own is not None:
                # The oldest of the latest stands for all before it too.
                later = [(1, mark > 0) for mark in own.marks[1:]]
                oldest = own.attempts - len(later), own.right - sum(right for _, right in later)
                each = zip(own.marks, own.times, own.untimed, [oldest, *later], strict=True)
                entries += [
                    (topic, mark, time + untimed * typical_gap, *sums) for mark, time, untimed, sums in each
                ]
        table = np.array(entries).reshape(-1, 5)
        (topic, marks), stands_for = table[:, :2].T.astype(np.int64), table[:, 3:].astype(np.int64)
        keys = topic * self.attempts + abs(marks) - 1
        ledger = Ledger(keys, max(topics) + 2, marks, table[:, 2], member.device, stands_for)
        return ledger.before(
            *np.array([[0], [self.attempts], [self.attempts], [self.right]]),
            np.array([expected]),
            np.array([self.seconds + self.untimed * typical_gap + gap]),
        )
