"""Skills without their padding, so that an attempt with many doesn't make the rest of its batch cost more."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor


class SkillList:
    """Codes [..., K] as a list of E entries, in the order of their attempts.

    On a GPU the padding is listed too, with a share of 0: to count it would make the CPU wait.
    """

    def __init__(self, skills: Tensor) -> None:
        self.shape, self._width = skills.shape[:-1], skills.shape[-1]
        self.is_packed = self._width > 1 and skills.is_cpu
        if self.is_packed:
            codes = skills.numpy()
            self._slots = slots = np.flatnonzero(codes > 0)  # several times as fast as torch's
            self.codes = torch.from_numpy(codes.take(slots) if skills.is_contiguous() else codes.flat[slots])
            self._attempt = torch.from_numpy(slots // self._width)
        else:
            self.codes = skills.flatten()

    @classmethod
    def of(cls, skills: "Tensor | SkillList") -> "SkillList":
        return skills if isinstance(skills, SkillList) else cls(skills)

    @cached_property
    def counts(self) -> Tensor:
        """How many skills each attempt has, flat."""
        if self.is_packed:
            return torch.bincount(self._attempt, minlength=self.shape.numel())
        return (self.codes.view(-1, self._width) > 0).sum(1)

    def each(self, values: Tensor) -> Tensor:
        """[E] the value of each entry's attempt, from `values` that broadcast to [...]."""
        if self.is_packed:
            return values.expand(self.shape).flatten().index_select(0, self._attempt)
        return values[..., None].expand(*self.shape, self._width).flatten()

    def padded(self, values: Tensor) -> Tensor:
        """[E] becomes [..., K], laid out as the codes were."""
        if self.is_packed:
            slots = values.new_zeros(self.shape.numel() * self._width)
            values = slots.index_copy_(0, torch.from_numpy(self._slots), values)
        return values.view(*self.shape, self._width)

    def sum(self, values: Tensor) -> Tensor:
        """[E, *] becomes [..., *]. The values of padding must be 0."""
        rest = values.shape[1:]
        if self.is_packed:
            values = values.new_zeros(self.shape.numel(), *rest).index_add_(0, self._attempt, values)
        elif self._width > 1:
            values = values.unflatten(0, (-1, self._width)).sum(1)
        return values.view(self.shape + rest)

    def mean(self, values: Tensor) -> Tensor:
        """[E, *] becomes [..., *]."""
        return self.sum(
            values if self._width == 1 else values * self._shares.view(-1, *[1] * (values.ndim - 1))
        )

    def mean_of_rows(self, values: Tensor) -> Tensor:
        """[F, E] becomes [..., F]. A few values for each entry are worked out much faster in that layout."""
        if not self.is_packed:
            return self.mean(values.T)
        sums = values.new_zeros(len(values), self.shape.numel())
        return sums.scatter_add_(1, self._attempt.expand_as(values), values * self._shares).T.view(
            *self.shape, -1
        )

    @cached_property
    def _shares(self) -> Tensor:
        return (self.codes > 0) / self.each(self.counts.view(self.shape).clamp(min=1))
