"""A student's record as the readout sees it: on the asked skills, on the asked item, and overall."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ktray.data.batches import Batch
from ktray.data.ease import EXPECTED
from ktray.data.ledger import LATEST, Tally, item_topics, skill_topics
from ktray.data.summary import DataSummary
from ktray.models.ratchet.settings import RatchetSettings
from ktray.models.recall import Recall

NEAR = 2  # attempts whose nearness is given too: a logarithm hardly tells one attempt ago from two
TIMED = 4  # attempts whose age is given in seconds too


@dataclass(frozen=True)
class Clock:
    unit: float  # seconds

    @classmethod
    def of(cls, settings: RatchetSettings, data: DataSummary) -> Self | None:
        return cls(data.typical_gap or 1.0) if settings.times and data.has_times else None

    def scaled(self, seconds: Tensor) -> Tensor:
        """From 0 for none to about 3 for months."""
        return 0.25 * (1 + seconds.float().clamp(min=0) / self.unit).log()


class Record:
    """A batch becomes [B, A, len(evidence)] values. It has no weights."""

    def __init__(self, settings: RatchetSettings, data: DataSummary, has_items: bool) -> None:
        self.settings, self.on_item = settings, settings.item_record and has_items
        self.clock = Clock.of(settings, data)
        timed = self.clock is not None
        blind = 2 + LATEST + NEAR * settings.recency + TIMED * timed
        self._topic = [True] * (2 + LATEST) + [False] * blind
        overall = [True, True, False] * settings.standing + [False, False] * timed
        self.evidence = self._topic * (1 + self.on_item) + overall

    def __call__(self, batch: Batch) -> Tensor:
        """The first two are the logarithms of the right and, negated, the wrong answers on the skill."""
        if self.settings.counts:
            parts = [self._on_topics(batch, Recall(batch), skill_topics)]
        else:
            parts = [batch.correct.new_zeros(1).expand(*batch.seen.shape, len(self._topic))]
        if self.on_item:
            on_item = self._on_topics(batch, Recall(batch, of_items=True), item_topics)
            parts.append(on_item * (batch.asked_items > 0)[..., None])
        if self.settings.standing:
            parts.append(_standing(batch))
        if self.clock is not None:
            gaps = [batch.asked_gaps[..., None], batch.when_asked(batch.gaps[..., None])]
            parts.append(self.clock.scaled(torch.cat(gaps, -1)))
        return torch.cat(parts, -1)

    def _on_topics(self, batch: Batch, recall: Recall, topics: Callable[[Tensor], Tensor]) -> Tensor:
        """[B, A, values] the answers as evidence, then, blind, how many and when."""
        asked, tally = recall.asked, self._tally(batch, recall, topics)
        count, right, answers = tally.count[None].float(), tally.right[None], tally.marks.sign()
        is_real = answers.abs()
        age = (asked.each(batch.seen + 1 + _before(batch)).float() - tally.marks.abs()) * is_real
        values = [(1 + right).log(), -(1 + count - right).log(), answers]
        values += [(1 + count).log(), (1 - count).relu(), 0.5 * (1 + age).log()]
        if self.settings.recency:
            values.append(is_real[:NEAR] / age[:NEAR].clamp(min=1))
        if self.clock is not None and tally.times is not None:
            values.append(self.clock.scaled(asked.each(batch.asked_times) - tally.times) * is_real[:TIMED])
        return asked.mean_of_rows(torch.cat(values))

    def _tally(self, batch: Batch, recall: Recall, topics: Callable[[Tensor], Tensor]) -> Tally:
        rows, steps = (torch.arange(size, device=batch.seen.device) for size in batch.correct.shape)
        marks = recall.of_attempts((2 * batch.correct - 1) * (steps + 1 + _before(batch)))
        times = None if self.clock is None else recall.latest(recall.of_attempts(batch.times), TIMED)
        tally = Tally(recall.count, recall.right, recall.latest(marks, LATEST), times)
        if batch.earlier is None:
            return tally
        return batch.earlier.added_to(tally, recall.asked.each(rows[:, None]), topics(recall.asked.codes))


def _before(batch: Batch) -> Tensor | int:
    """[B, 1] how many attempts came before the window."""
    return 0 if batch.earlier is None else batch.earlier.attempts[:, None]


def _standing(batch: Batch) -> Tensor:
    """[B, A, 3] the share right, how far it is above an average student's, and, blind, how many attempts."""
    sums = batch.when_asked(torch.stack([batch.correct, batch.features[EXPECTED]], -1).cumsum(1))
    count, (right, expected) = batch.seen.float(), sums.unbind(-1)
    if (earlier := batch.earlier) is not None:
        count, right = count + earlier.attempts[:, None], right + earlier.right[:, None]
        expected = expected + earlier.expected[:, None].float()
    # An answer varies by about 0.2, so the second is a step towards the student's ability in logits.
    above = (right - expected) / (1.5 + 0.2 * count)
    return torch.stack([(2 * right - count) / (2 + count), above, (1 + count).log()], -1)
