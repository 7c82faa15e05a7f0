"""A student's record on each asked skill, found by sorting, so its cost doesn't grow with the skills."""

from copy import copy
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from ktray.data.batches import Batch
from ktray.data.sorting import entries_between, sort_order
from ktray.models.skill_list import SkillList


class Recall:
    """A batch's histories regrouped by skill: E entries, one for every skill of every attempt.

    `asked` lists the Q skills of its questions. Entries `first` up to `end`, both [Q], are the attempts that
    a question has seen on its skill. Skills are compared by code, so new ones work as well as any.
    """

    def __init__(self, batch: Batch, *, of_items: bool = False) -> None:
        """With `of_items`, an attempt's item stands in for its skills."""
        self._rows, steps = batch.correct.shape
        self._step_bits = steps.bit_length()
        self._row = torch.arange(self._rows, device=batch.seen.device)[:, None]
        step = torch.arange(steps + 1, device=batch.seen.device)
        self.asked = SkillList(batch.asked_items[..., None] if of_items else batch.asked_skills)
        if batch.stepwise:  # The questions are the attempts, so no search is needed. None sees the last.
            listed = self.asked
        else:
            listed, step = SkillList(batch.items[..., None] if of_items else batch.skills), step[:-1]
        keys = self._keys_of(listed, step)
        self._keys = keys.index_select(0, order := sort_order(keys))
        self.group = self._keys >> self._step_bits  # [E] the same for one history's entries on one skill
        self._place = listed.each(self._row * (steps + 1) + step).index_select(0, order)
        if batch.stepwise:
            self.first, self.end = (
                torch.empty_like(order).scatter_(0, order, run_starts(own))
                for own in (self.group, self._keys)
            )
        else:
            ends = (self._keys_of(self.asked, own) for own in (torch.zeros_like(batch.seen), batch.seen))
            self.first, self.end = entries_between(self._keys, *ends)
        self.correct = self.of_attempts(batch.correct)

    @property
    def skill(self) -> Tensor:
        """[E]"""
        return self.group // self._rows

    @property
    def count(self) -> Tensor:
        """[Q] the attempts on the asked skill."""
        return self.end - self.first

    @property
    def right(self) -> Tensor:
        """[Q] the right answers among them."""
        running = self._running_right
        return (running.index_select(0, self.end) - running.index_select(0, self.first)).float()

    def of_attempts(self, values: Tensor) -> Tensor:
        """[B, T] becomes [E]."""
        return pad(values, (0, 1)).flatten().index_select(0, self._place)

    def since(self, step: Tensor) -> Self:
        """With only the attempts from each question's `step` [B, A] on."""
        recent = copy(self)
        recent.first = torch.searchsorted(self._keys, self._keys_of(self.asked, step)).clamp(
            self.first, self.end
        )
        return recent

    def latest(self, values: Tensor, count: int) -> Tensor:
        """[count, Q] `values` [E] at the latest attempts on the skill, newest first; else 0."""
        entry = self.end - torch.arange(count, device=values.device)[:, None]  # from 1, and 0 is none
        return pad(values, (1, 0)).index_select(0, (entry * (entry > self.first)).flatten()).view_as(entry)

    @cached_property
    def _running_right(self) -> Tensor:
        return pad(self.correct.cumsum(0, dtype=torch.double), (1, 0))

    def _keys_of(self, listed: SkillList, step: Tensor) -> Tensor:
        """They sort by skill, history and step."""
        return listed.codes * (self._rows << self._step_bits) + listed.each(
            (self._row << self._step_bits) + step
        )


def run_starts(values: Tensor) -> Tensor:
    """[E] for each of the sorted `values`, where its equals begin."""
    is_start = values != pad(values, (1, 0), value=-1)[:-1]
    return (torch.arange(len(values), device=values.device) * is_start).cummax(0).values


def repeats(codes: Tensor) -> Tensor:
    """[B, T, K] becomes [B, T]: 1.0 where an attempt has the codes of the one before."""
    differences = (codes[:, 1:] ^ codes[:, :-1]).sum(-1)  # Comparing into booleans isn't vectorised.
    return pad(((differences == 0) & (codes[:, 1:, 0] > 0)).float(), (1, 0))
