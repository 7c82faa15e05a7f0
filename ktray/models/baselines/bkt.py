from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ktray.data.batches import Batch
from ktray.models.base import Model
from ktray.models.baselines.settings import BKTSettings
from ktray.models.embeddings import Difficulty
from ktray.models.recall import Recall


class BKT(Model):
    """Bayesian knowledge tracing (Corbett and Anderson 1994): a skill is known or not, hidden from us.

    Each skill's rates are shared ones plus an offset under a prior, fitted by gradient descent.
    Guess and slip stay below a half, which rules out fits in which knowing a skill hurts.
    """

    def __init__(self, settings: BKTSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items)
        ceilings = {
            "known": 1.0,
            "learn": 1.0,
            "guess": 0.5,
            "slip": 0.5,
            "forget": 0.5 * settings.forgetting,
        }
        self.skills, self.ceilings = skills, ceilings
        self.shared = nn.Parameter(torch.tensor([0.0, -2.0, 0.0, -1.0, -3.0]))
        self.offsets = nn.ModuleList(Difficulty(skills, spread=1.0) for _ in ceilings)

    def rates(self, skills: Tensor) -> list[Tensor]:
        """Known at the start, learn, guess, slip and forget, each shaped like `skills`."""
        return [
            ceiling * (shared + offset(skills)).sigmoid()
            for ceiling, shared, offset in zip(self.ceilings.values(), self.shared, self.offsets, strict=True)
        ]

    def fitted_values(self) -> dict[Literal["skill", "item"], dict[str, Tensor]]:
        rates = self.rates(torch.arange(1, self.skills + 1, device=self.shared.device))
        named = zip(self.ceilings, rates, strict=True)
        return {"skill": {name: rate for name, rate in named if self.ceilings[name]}}

    def forward(self, batch: Batch) -> Tensor:
        recall = Recall(batch)
        start, learn, guess, slip, forget = self.rates(recall.skill)  # [E]
        right = recall.correct > 0
        if_known, if_unknown = torch.where(right, 1 - slip, slip), torch.where(right, guess, 1 - guess)
        # An attempt multiplies the belief (known, unknown) by the matrix [[a, b], [c, d]].
        steps = [if_known * (1 - forget), if_unknown * learn, if_known * forget, if_unknown * (1 - learn)]
        a, b, c, d = _products_within_skills(torch.stack(steps), recall.group, batch.correct.shape[1])
        known, unknown = a * start + b * (1 - start), c * start + d * (1 - start)

        prior, _, guess, slip, _ = self.rates(recall.asked.codes)  # [Q]
        belief = torch.where(recall.count > 0, recall.latest(known / (known + unknown), 1)[0], prior)
        return recall.asked.mean(belief * (1 - slip) + (1 - belief) * guess).logit(eps=1e-6)


def _products_within_skills(matrices: Tensor, group: Tensor, steps: int) -> Tensor:
    """[4, E] each entry's 2x2 matrix times all earlier ones of its group, in log2(steps) doublings."""
    span = 1
    while span < min(steps, len(group)):
        a, b, c, d = matrices
        e, f, g, h = pad(matrices[..., :-span], (span, 0), value=1.0)
        product = torch.stack([a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h])
        same_skill = group == pad(group[:-span], (span, 0), value=-1)
        # Only ratios matter. The floor keeps a long run of one answer from ruling a state out for good.
        matrices = torch.where(same_skill, (product / product.sum(0)).clamp(min=1e-12), matrices)
        span *= 2
    return matrices
