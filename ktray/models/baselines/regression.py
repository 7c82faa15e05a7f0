"""The building block of the logistic models: sparse features, one weight each, and their exact fit."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ktray.data.attempts import Attempts
from ktray.data.batches import Batch, Block
from ktray.data.windows import Windowing, group_by_length
from ktray.models.base import Model
from ktray.models.baselines.settings import RegressionSettings
from ktray.models.skill_list import SkillList

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Table = Literal["skill", "item", "shared"]
INTERCEPT_L2 = 0.01  # only so that it is finite when every answer is the same
TOKENS = 2**15  # whose features are made at once


class Terms(NamedTuple):
    """What the questions take from one table."""

    rows: SkillList  # Q codes from 1: a question's skills, its item, or 1 for the shared row
    values: Tensor  # [columns, Q]


class Regression(Model):
    """A logit is an intercept plus features times weights, under an L2 penalty.

    Each skill has a row of weights, and so has each item; `shared` has one row. A new skill or item has none.
    """

    def __init__(
        self, settings: RegressionSettings, skills: int, items: int, columns: Mapping[Table, Sequence[str]]
    ) -> None:
        """`columns` names the features of each table that the model has."""
        super().__init__(settings, skills, items)
        self.l2, self.columns = settings.l2, columns
        rows = {"skill": skills, "item": items, "shared": 1}
        self.intercept = nn.Parameter(torch.zeros(()))
        self.tables = nn.ParameterDict(
            {table: torch.zeros(rows[table], len(names)) for table, names in columns.items()}
        )

    def features(self, batch: Batch) -> dict[Table, Terms]:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.intercept
        for table, (rows, values) in self.features(batch).items():
            weights = pad(self.tables[table], (0, 0, 1, 1))  # for padding and for new codes
            row = rows.codes.clamp(max=len(weights) - 1)
            logits = logits + rows.sum((weights.index_select(0, row) * values.T).sum(1))
        return logits

    def penalty(self) -> Tensor:
        squares = sum(weights.square().sum() for weights in self.tables.values())
        return (INTERCEPT_L2 * self.intercept.square() + self.l2 * squares) / 2

    def fitted_values(self) -> dict[Literal["skill", "item"], dict[str, Tensor]]:
        return {
            table: dict(zip(names, self.tables[table].T, strict=True))
            for table, names in self.columns.items()
            if table != "shared"
        }

    @torch.no_grad()
    def warm_start(self, train: Attempts) -> None:
        """The objective is convex, so training can start at its optimum."""
        from scipy import sparse

        parts, correct, windows = [], [], Windowing(self.trained_on.sequence_length).cut(train)
        for rows in group_by_length(windows.size, TOKENS):
            block = Block.of(windows[rows])
            parts.append(self._design(block.batch(train, torch.device("cpu")), block.scored))
            correct.append(train.correct[block.attempt[block.scored]])
        design = sparse.vstack(parts, "csr")
        parts.clear()
        l2 = np.append(INTERCEPT_L2, np.full(design.shape[1] - 1, self.l2))
        fitted = _minimise(design, np.concatenate(correct), l2)
        self.assign(fitted, [self.intercept, *(self.tables[table] for table in self.columns)])

    @staticmethod
    def assign(values: np.ndarray, weights: Sequence[Tensor]) -> None:
        parts = torch.from_numpy(values).split([own.numel() for own in weights])
        for own, part in zip(weights, parts, strict=True):
            own.copy_(part.view_as(own))

    def _design(self, batch: Batch, scored: np.ndarray) -> "csr_array":
        """A row for each question marked in `scored` [B, A]: the intercept's column, then each table's."""
        from scipy import sparse

        features, parts = self.features(batch), [sparse.csr_array(np.ones((scored.sum(), 1)))]
        parts += [_spread_out(features[table], scored, len(self.tables[table])) for table in self.columns]
        return sparse.hstack(parts, "csr")


def with_difficulty(rows: SkillList, *values: Tensor) -> Terms:
    """First the feature whose weight is a difficulty: the higher, the lower the logit. Each other is [Q]."""
    return Terms(rows, torch.stack([torch.full_like(rows.codes, -1, dtype=torch.float), *values]))


def item_difficulty(batch: Batch) -> Terms:
    return with_difficulty(SkillList(batch.asked_items[..., None]))


def _spread_out(terms: Terms, scored: np.ndarray, rows: int) -> "csr_array":
    """[N, rows * columns] for the N questions marked in `scored` [B, A]."""
    from scipy import sparse

    number = np.where(scored, scored.cumsum().reshape(scored.shape) - 1, -1)
    question = terms.rows.each(torch.from_numpy(number)).numpy()
    codes, values, width = terms.rows.codes.numpy(), terms.values.numpy(), len(terms.values)
    entry, feature = np.nonzero(((values != 0) & (codes > 0) & (question >= 0)).T)
    place = question[entry].astype(np.int32), ((codes[entry] - 1) * width + feature).astype(np.int32)
    return sparse.csr_array((values[feature, entry], place), (scored.sum(), rows * width), np.float64)


def _minimise(design: "csr_array", correct: np.ndarray, l2: np.ndarray) -> np.ndarray:
    """The weights with the least summed log loss plus `l2` / 2 times their squares, by Newton's method."""
    from scipy.optimize import minimize
    from scipy.special import expit

    # In these units every weight has about the same curvature, though counts range from one to millions.
    unit = (design.power(2).sum(0) / 5 + l2) ** -0.5
    design.data *= unit[design.indices]
    l2 = l2 * unit**2
    curvature, curved_at = np.empty(len(correct)), np.full(len(l2), np.nan)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ weights
        value = (np.logaddexp(0, logits) - correct * logits).sum() + (l2 * weights**2).sum() / 2
        return value, design.T @ (expit(logits) - correct) + l2 * weights

    def hessian_times(weights: np.ndarray, vector: np.ndarray) -> np.ndarray:
        if not np.array_equal(weights, curved_at):  # It is asked many times at each point.
            curved_at[:], chance = weights, expit(design @ weights)
            curvature[:] = chance * (1 - chance)
        return design.T @ (curvature * (design @ vector)) + l2 * vector

    options = {"gtol": 1e-3, "initial_trust_radius": 100.0}
    start = np.zeros(len(l2))
    found = minimize(loss, start, method="trust-ncg", jac=True, hessp=hessian_times, options=options)
    return unit * found.x
