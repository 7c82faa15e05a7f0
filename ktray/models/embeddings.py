"""Learned values for skills, items and features, with a sensible one for those that training never saw."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from ktray.data.summary import DataSummary
from ktray.models.skill_list import SkillList

# For shorter vectors, the sort in a bag's backward pass costs more than the bag saves.
BAGGED_FROM = 64


class SkillEmbedding(nn.Module):
    """Skill codes [..., K] become [..., width]: the mean over an attempt's skills.

    A new skill gets the mean of the known ones. With `by_answer`, right and wrong have a vector each.
    """

    def __init__(self, skills: int, width: int, scale: float = 1.0, by_answer: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(scale * torch.randn(max(skills, 1), 1 + by_answer, width))

    def forward(self, skills: Tensor | SkillList, correct: Tensor | None = None) -> Tensor:
        if correct is not None and isinstance(skills, Tensor):
            skills = skills.expand(*torch.broadcast_tensors(skills[..., 0], correct)[0].shape, -1)
        listed, (known, answers, width) = SkillList.of(skills), self.weight.shape
        answer = torch.zeros_like(listed.codes) if correct is None else listed.each(correct.long())
        table, row = self.weight.view(-1, width), (listed.codes - 1).clamp_(0, known - 1)
        row, is_new = row * answers + answer if answers > 1 else row, listed.codes > known
        any_new = not row.is_cpu or is_new.any()  # On a GPU, asking would cost more than the mean does.
        if listed.is_packed and width >= BAGGED_FROM and not any_new:
            starts = listed.counts.cumsum(0) - listed.counts
            return embedding_bag(row, table, starts, mode="mean").view(*listed.shape, width)
        vectors = table.index_select(0, row)
        if any_new:
            vectors = vectors.where(~is_new[:, None], self.weight.mean(0)[answer])
        return listed.mean(vectors)


class ItemEmbedding(SkillEmbedding):
    """Item codes [...] become [..., width]. No item, or a new one, gets the mean of the known ones."""

    def forward(self, items: Tensor, correct: Tensor | None = None) -> Tensor:  # type: ignore[override]
        return super().forward(items.where(items > 0, len(self.weight) + 1)[..., None], correct)


class FeatureEmbedding(nn.Module):
    """A batch's `features` or `asked_features` become [..., width]: the sum of a vector for each."""

    def __init__(self, data: DataSummary, width: int, scale: float = 1.0) -> None:
        super().__init__()
        features = data.encoded_features({}, 0)
        self.place = {
            name: number for number, name in enumerate(features)
        }  # A module's name can't be any text.
        self.tables = nn.ModuleList(
            ItemEmbedding(len(own.categories or ()), width, scale) for own in features.values()
        )
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        """With no features it is [width], which broadcasts."""
        total: Tensor = self.bias
        for name, values in features.items():
            table = self.tables[self.place[name]]
            is_number = values.is_floating_point()
            total = total + (
                values[..., None] * table.get_parameter("weight")[0, 0] if is_number else table(values)
            )
        return total


class Difficulty(nn.Module):
    """Codes [...] become logits [...], under a normal prior. Code 0 and new codes give 0.

    The stored value is a fraction of the logit, so it moves faster than the network's weights:
    a rare code is in too few batches to get anywhere at their pace.
    """

    def __init__(self, count: int, spread: float, pace: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(count))
        self.spread, self.pace = spread, pace

    def forward(self, codes: Tensor) -> Tensor:
        row = codes.clamp(max=len(self.weight) + 1)
        return pad(self.pace * self.weight, (1, 1)).index_select(0, row.flatten()).view(row.shape)

    def of_skills(self, skills: Tensor | SkillList) -> Tensor:
        """[..., K] becomes [...]."""
        listed = SkillList.of(skills)
        return listed.mean(self(listed.codes))

    def penalty(self) -> Tensor:
        return self.weight.square().sum() * (0.5 * (self.pace / self.spread) ** 2)
