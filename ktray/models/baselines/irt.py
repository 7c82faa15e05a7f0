from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from ktray.data.attempts import Attempts
from ktray.data.batches import Batch
from ktray.models.baselines.regression import INTERCEPT_L2, Regression, Table, Terms, item_difficulty
from ktray.models.baselines.settings import IRTSettings

GRID = np.linspace(-4, 4, 49)  # abilities, in standard deviations


class IRT(Regression):
    """The Rasch model (Rasch 1960): a logit is the student's ability minus the item's difficulty.

    Abilities are normal, with a fitted spread. A prediction averages over those that the earlier answers
    allow, so the summed log loss is the marginal likelihood of Bock and Aitkin 1981.

    Where it departs: difficulties are drawn towards their mean by the L2 penalty, and the spread towards 1.
    With `ability: false` it is the IRT of Gervet et al. 2020, in which only the item counts.
    """

    def __init__(self, settings: IRTSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items, {"item": ["difficulty"]})
        self.log_spread = nn.Parameter(torch.zeros(())) if settings.ability else None

    def features(self, batch: Batch) -> dict[Table, Terms]:
        return {"item": item_difficulty(batch)}

    def forward(self, batch: Batch) -> Tensor:
        asked = super().forward(batch)
        if self.log_spread is None:
            return asked
        grid = torch.linspace(GRID[0], GRID[-1], len(GRID), device=asked.device)
        ability = self.log_spread.exp() * grid
        past = super().forward(batch.asking_attempts(torch.zeros_like(batch.items)))  # [B, T]
        evidence = logsigmoid((2 * batch.correct - 1)[..., None] * (past[..., None] + ability))
        belief = (batch.when_asked(evidence.cumsum(1)) - grid.square() / 2).softmax(-1)  # [B, A, grid]
        return (belief * (asked[..., None] + ability).sigmoid()).sum(-1).logit(eps=1e-6)

    def penalty(self) -> Tensor:
        return super().penalty() + (0 if self.log_spread is None else self.log_spread.square() / 2)

    def fitted_values(self) -> dict[Literal["skill", "item"], dict[str, Tensor]]:
        """On the abilities' scale: a student whose ability equals it has an even chance."""
        return {"item": {"difficulty": self.tables["item"][:, 0] - self.intercept}}

    @torch.no_grad()
    def warm_start(self, train: Attempts) -> None:
        if self.log_spread is None:
            super().warm_start(train)
        else:
            fitted = _marginal_fit(train, len(self.tables["item"]), self.l2)
            self.assign(fitted, [self.log_spread, self.intercept, self.tables["item"]])


def _marginal_fit(train: Attempts, items: int, l2: float) -> np.ndarray:
    """The log spread, the intercept and each difficulty.

    Fitting an ability for each student instead would pull the difficulties together when histories are short.
    """
    from scipy import optimize, sparse, special

    place = train.student, train.item
    shape = len(train.students), items + 1
    asked, right = (
        sparse.csr_array((own, place), shape, float) for own in (np.ones(len(train)), train.correct)
    )
    right_by_item, right_by_student = right.sum(0), right.sum(1)
    penalties = np.array([1, INTERCEPT_L2, *[l2] * items])
    # In these units every weight has about the same curvature.
    unit = (np.append([shape[0]] * 2, asked.sum(0)[1:] / 5) + penalties) ** -0.5

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = unit * scaled
        ability, ease = np.exp(weights[0]) * GRID, weights[1] - np.append(0, weights[2:])
        logits = ease[:, None] + ability  # [items + 1, grid]
        log_wrong = logsigmoid(torch.from_numpy(-logits)).numpy()
        joint = asked @ log_wrong + np.outer(right_by_student, ability) - GRID**2 / 2  # [S, grid]
        marginal = special.logsumexp(joint, 1, keepdims=True)
        belief = np.exp(joint - marginal)
        expected = (asked.T @ belief) * -np.expm1(log_wrong)  # right answers, by item and ability
        by_item, by_ability = expected.sum(1) - right_by_item, expected.sum(0) - right_by_student @ belief
        gradient = np.concatenate([[by_ability @ ability, by_item.sum()], -by_item[1:]]) + penalties * weights
        value = (penalties * weights**2).sum() / 2 - marginal.sum() - (right_by_item * ease).sum()
        return value, unit * gradient

    options = {"gtol": 1e-3, "ftol": 1e-10}
    return unit * optimize.minimize(loss, np.zeros(len(unit)), method="L-BFGS-B", jac=True, options=options).x
