"""Which skills need a state of their own."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ktray.data.batches import to_device
from ktray.models.recall import run_starts
from ktray.models.skill_list import SkillList


class Slots:
    """Numbers each history's skills from 1, as they first appear. Slot 0 stands for all the others.

    Skills that are practised in just the same attempts, or in none, start alike and are updated alike, so
    one state serves them all.
    """

    def __init__(self, skills: Tensor) -> None:
        (rows, steps, _), listed, device = skills.shape, SkillList(skills), skills.device
        self._row = torch.arange(rows, device=device)[:, None]
        self._keys, order = self._keys_of(listed).sort(stable=True)
        row, step = self._keys % rows, listed.each(torch.arange(steps, device=device))[order]
        first = run_starts(self._keys)
        is_first = (first == torch.arange(len(first), device=device)) & (self._keys >= rows)

        # Two sets of steps have the same sum of these with a chance of 2 ** -48.
        tags = to_device(np.random.default_rng(0).integers(2**48, size=steps), device, torch.long)
        tag = torch.zeros_like(first).index_add_(0, first, tags[step]).where(is_first, -1)
        place = row * steps + step
        order = tag.argsort()
        order = order[place[order].argsort(stable=True)]
        place, tag = place[order], tag[order]
        is_new = ((pad(place.diff(), (1, 0), value=1) != 0) | (pad(tag.diff(), (1, 0)) != 0)) & (tag >= 0)

        met = place.new_zeros(rows * steps).index_add_(0, place, is_new.long()).view(rows, steps).cumsum(1)
        in_rows_above = met[:, -1].cumsum(0) - met[:, -1]
        number = torch.empty_like(first).scatter_(0, order, is_new.cumsum(0))
        self._slot = (number - in_rows_above[row]) * is_first
        # For each step, how many slots the batch has used by its end. The meta device has no values.
        self.needed: list[int] = [1] * steps if met.is_meta else (met.amax(0) + 1).tolist()
        sizes = torch.zeros(rows * self.needed[-1], device=device)
        self._sizes = sizes.index_add_(0, row * self.needed[-1] + self._slot, is_first.float()).view(rows, -1)

    def of(self, skills: Tensor) -> Tensor:
        """Codes [B, A, K] become slots."""
        keys = self._keys_of(listed := SkillList(skills))
        at = torch.searchsorted(self._keys, keys).clamp(max=len(self._keys) - 1)
        return listed.padded(self._slot[at] * (self._keys[at] == keys))

    def sizes(self, count: int, skills: int) -> Tensor:
        """[B, count] how many of all the `skills` each of the first slots stands for."""
        own = self._sizes[:, 1:count].clamp(min=1)
        return torch.cat([skills - own.sum(1, keepdim=True), own], 1)

    def _keys_of(self, listed: SkillList) -> Tensor:
        return listed.codes * len(self._row) + listed.each(self._row)
