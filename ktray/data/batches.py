"""What a model is given: histories, and questions about them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ktray.data.attempts import Attempts
from ktray.data.windows import Windows


@dataclass(frozen=True)
class Batch:
    """B histories of T attempts, and A questions about each. An attempt has up to K skills.

    A question asks: having seen the first `seen` attempts, will the student get these skills right?
    Code 0 pads. A code above the model's number of skills or items is one that training never saw.
    """

    skills: Tensor  # [B, T, K]
    items: Tensor  # [B, T]
    correct: Tensor  # [B, T] 0.0 or 1.0
    asked_skills: Tensor  # [B, A, K]
    asked_items: Tensor  # [B, A]
    seen: Tensor  # [B, A] from 0 to T
    stepwise: bool = False  # question a has seen exactly a attempts, for a from 0 to T

    def when_asked(self, states: Tensor) -> Tensor:
        """[B, T, H] states after each attempt become [B, A, H] at each question; zeros before the first."""
        states = pad(states, (0, 0, 1, 0))
        if self.stepwise:
            return states
        rows, steps, width = states.shape
        index = self.seen + steps * torch.arange(rows, device=states.device)[:, None]
        return states.flatten(0, 1).index_select(0, index.flatten()).view(*index.shape, width)

    def asking(self, skills: Tensor, items: Tensor, seen: Tensor) -> Self:
        """The same histories with other questions."""
        return replace(self, asked_skills=skills, asked_items=items, seen=seen, stepwise=False)

    def asking_only(self, question: Tensor) -> Self:
        """Only one of each history's questions; `question` is [B]."""
        at = torch.arange(len(question), device=question.device)[:, None], question[:, None]
        return self.asking(self.asked_skills[at], self.asked_items[at], self.seen[at])


@dataclass(frozen=True)
class Block:
    """Windows padded to a rectangle: [B, T + 1] attempts."""

    attempt: np.ndarray  # indices into the log; padding repeats the window's last
    scored: np.ndarray

    @classmethod
    def of(cls, windows: Windows, spare: int = 0) -> Self:
        """With a `spare` column, a window's last attempt is part of its history too."""
        step = np.arange(max(2, windows.size.max() + spare))
        size = windows.size[:, None]
        scored = (step >= windows.context[:, None]) & (step < size)
        return cls(windows.start[:, None] + np.minimum(step, size - 1), scored)

    def batch(self, attempts: Attempts, device: torch.device) -> Batch:
        """Each attempt as a question, with the attempts before it as its history."""
        skill_set = attempts.skill_set[self.attempt]
        widest = attempts.skill_counts[skill_set].max()
        skills = to_device(attempts.skill_sets[skill_set, :widest], device, torch.long)
        items = to_device(attempts.item[self.attempt], device, torch.long)
        correct = to_device(attempts.correct[self.attempt[:, :-1]], device, torch.float)
        seen = torch.arange(items.shape[1], device=device).expand_as(items)
        return Batch(skills[:, :-1], items[:, :-1], correct, skills, items, seen, stepwise=True)


def to_device(array: np.ndarray, device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array)).to(device, dtype, non_blocking=True)
