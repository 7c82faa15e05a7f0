from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ktray.data.attempts import Attempts
from ktray.data.batches import Batch
from ktray.models.base import Model
from ktray.models.baselines.settings import SkillMeanSettings
from ktray.models.skill_list import SkillList

PSEUDO_ATTEMPTS = 5


class SkillMean(Model):
    """Each skill's share of right answers, shrunk towards the overall share. It ignores the history."""

    share: Tensor

    def __init__(self, settings: SkillMeanSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items)
        self.register_buffer("share", torch.full((skills + 2,), 0.5))  # padding, the skills, any new one

    def warm_start(self, train: Attempts) -> None:
        attempt, skill = train.skill_pairs()
        overall = (train.correct.sum() + 1) / (len(train) + 2)
        right = np.bincount(skill, train.correct[attempt], len(self.share)) + PSEUDO_ATTEMPTS * overall
        count = np.bincount(skill, minlength=len(self.share)) + PSEUDO_ATTEMPTS
        self.share.copy_(torch.from_numpy(right / count))

    def fitted_values(self) -> dict[Literal["skill", "item"], dict[str, Tensor]]:
        return {"skill": {"share_correct": self.share[1:-1]}}

    def forward(self, batch: Batch) -> Tensor:
        asked = SkillList(batch.asked_skills)
        return asked.mean(self.share.index_select(0, asked.codes.clamp(max=len(self.share) - 1))).logit()
