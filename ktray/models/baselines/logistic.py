from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ktray.data.batches import Batch
from ktray.models.base import Model
from ktray.models.baselines.settings import LogisticSettings
from ktray.models.embeddings import Difficulty
from ktray.models.recall import Recall


class Logistic(Model):
    """Logistic regression on log counts of right and wrong answers and on the latest answers.

    It has both for the asked skill and for all skills, in the manner of performance factors analysis
    (Pavlik, Cen and Koedinger 2009).
    """

    def __init__(self, settings: LogisticSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items)
        self.recent = settings.recent
        self.weights = nn.Parameter(torch.zeros(2 * (2 + self.recent)))
        self.bias = nn.Parameter(torch.zeros(()))
        self.difficulty = Difficulty(skills if settings.skill_ids else 0, spread=0.7)

    def fitted_values(self) -> dict[Literal["skill", "item"], dict[str, Tensor]]:
        return {"skill": {"difficulty": self.difficulty.weight}} if len(self.difficulty.weight) else {}

    def forward(self, batch: Batch) -> Tensor:
        recall = Recall(batch)
        counts = torch.stack([right := recall.right, recall.count - right])
        on_skill = torch.cat([counts.log1p(), recall.latest(2 * recall.correct - 1, self.recent)])

        totals = torch.stack([batch.correct, 1 - batch.correct], -1).cumsum(1)  # [B, T, 2]
        latest = pad(2 * batch.correct - 1, (self.recent, 0)).unfold(1, self.recent + 1, 1)[..., 1:]
        overall = batch.when_asked(torch.cat([totals.log1p(), latest], -1))

        features = torch.cat([recall.asked.mean_of_rows(on_skill), overall], -1)
        return features @ self.weights + self.bias - self.difficulty.of_skills(recall.asked)
