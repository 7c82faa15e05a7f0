"""A student's record on each asked skill, in the padded shape of the batch. `Recall` costs less."""

import torch
from torch import Tensor

from ktray.data.batches import Batch


class Practice:
    """Each history regrouped by skill: [B, E] entries, one for every skill of every attempt.

    Entries `first` up to `end`, both [B, A, K], are the attempts a question has seen on its skill.
    Skills are compared by code, so this works as well for those that training never saw.
    """

    def __init__(self, batch: Batch) -> None:
        _, steps, width = batch.skills.shape
        step = torch.arange(steps, device=batch.skills.device)
        keys, entry = (batch.skills * (steps + 1) + step[:, None]).flatten(1).sort()
        self.step = entry // width
        asked = batch.asked_skills * (steps + 1)
        self._keys, self._asked = keys, asked
        self.first, self.end = self._entry_at(torch.zeros_like(batch.seen)), self._entry_at(batch.seen)
        self.count = self.end - self.first

    def latest(self, values: Tensor, count: int) -> Tensor:
        """[B, A, K, count] `values` [B, E] at the latest attempts on the skill, newest first; else 0."""
        entry = self.end[..., None] - torch.arange(1, count + 1, device=values.device)
        return _pick(values, entry.clamp(min=0)) * (entry >= self.first[..., None])

    def _entry_at(self, step: Tensor) -> Tensor:
        """[B, A, K] the asked skill's first entry at or after `step` [B, A]."""
        keys = self._asked + step[..., None]
        return torch.searchsorted(self._keys, keys.flatten(1)).view_as(keys)


def _pick(values: Tensor, index: Tensor) -> Tensor:
    return values.gather(1, index.flatten(1)).view_as(index)
