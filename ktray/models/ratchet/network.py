from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ktray.data.batches import FIXED, Batch
from ktray.data.ease import ITEM_EASE
from ktray.data.summary import DataSummary
from ktray.models.base import Model
from ktray.models.dropout import Dropout
from ktray.models.embeddings import Difficulty, SkillEmbedding
from ktray.models.ratchet.context import Context
from ktray.models.ratchet.layers import RisingLSTM, RisingReadout
from ktray.models.ratchet.record import Record
from ktray.models.ratchet.settings import RatchetSettings
from ktray.models.skill_list import SkillList
from ktray.models.vector_prior import vector_penalty


class Ratchet(Model):
    """ktray's own model: turning any answer from wrong to right never lowers any prediction.

    That holds for any weights, by how it is built (see `layers`), so it needs no loss to enforce it.
    """

    def __init__(
        self, settings: RatchetSettings, skills: int, items: int, data: DataSummary | None = None
    ) -> None:
        super().__init__(settings, skills, items)
        self.settings, data, items = settings, data or DataSummary(), items * settings.items
        units, width = settings.hidden_size, settings.embedding_width(items)
        self.blind_units, has_ease = units // 4, data.ease is not None and bool(data.ease.items)
        self.skill_difficulty = Difficulty(skills, spread=1.0, pace=10.0)
        # Beside the ease, it only corrects that for the items that many have met.
        self.item_difficulty = Difficulty(items, spread=0.4 if has_ease else 0.7, pace=10.0)
        self.ease = nn.Parameter(torch.tensor(0.5))
        self.trust = nn.Parameter(torch.tensor(0.8)) if has_ease else None
        self.attempted = SkillEmbedding(skills, 2 * width, scale=0.3)  # what it is, and what its answer tells
        self.tells = nn.Parameter(torch.full((width,), 0.3))
        self.hardness = nn.Parameter(torch.zeros(width))
        self.lstm = RisingLSTM(width, self.blind_units, units, settings.monotone, settings.sparse_start)
        self.dropout = Dropout(settings.dropout)
        self.asked = SkillEmbedding(skills, width, scale=0.1)
        self.draws_on = SkillEmbedding(skills, units - self.blind_units, scale=0.1)
        self.draws_on.weight.data.abs_()  # so that their mean, which a new skill gets, is a typical one
        self.count_weight = nn.Parameter(torch.tensor(-2.0))
        self.record, self.context = Record(settings, data, items > 0), Context(settings, items, data, width)
        self.fixed_width = len(self.record.evidence)
        evidence = [False] * self.blind_units + [True] * (units - self.blind_units + 1) + self.record.evidence
        blind = [False] * (1 + width + self.context.item_size)
        readout_size = settings.readout_size or max(2, units // 2)
        self.readout = RisingReadout(torch.tensor(evidence + blind), readout_size, settings.monotone)

    def forward(self, batch: Batch) -> Tensor:
        skills, asked_skills = SkillList(batch.skills), SkillList(batch.asked_skills)
        skill, tells = self.attempted(skills).chunk(2, -1)  # [B, T, E]
        prior = self._prior(asked_skills, batch.asked_items, batch.asked_features)
        expected = prior[:, :-1] if batch.stepwise else self._prior(skills, batch.items, batch.features)
        expected = expected.detach()[..., None]
        surprise = 2 * (batch.correct[..., None] - expected.sigmoid())
        asked = self.asked(asked_skills)
        in_sequence = asked.addcmul(asked, batch.when_asked(skill))  # how it relates to the last attempt's
        practised, question = self.context(batch, skill.addcmul(expected, self.hardness), in_sequence)
        inputs = [practised, self._rising(tells + self.tells) * surprise]
        state = batch.when_asked(self.dropout(self.lstm(torch.cat(inputs, -1))))  # [B, A, H]

        last_answer = batch.when_asked(2 * batch.correct[..., None] - 1)
        record = batch.notes[FIXED] if FIXED in batch.notes else self.fixed_inputs(batch)
        features = [state, last_answer, record, prior.detach()[..., None], *question]
        drawn = (state[..., self.blind_units :] * self._rising(self.draws_on(asked_skills))).sum(-1)
        # Never zero, so one more right answer on the asked skill always raises the prediction.
        counted = (0.01 + softplus(self.count_weight)) * (record[..., 0] + record[..., 1])
        return prior + counted + drawn + self.readout(torch.cat([f.to(state.dtype) for f in features], -1))

    def fixed_inputs(self, batch: Batch) -> Tensor:
        return self.record(batch)

    def penalty(self) -> Tensor | float:
        on_skills = vector_penalty((self.attempted, self.asked, self.draws_on), self.settings.skill_spread)
        return super().penalty() + on_skills + self.context.penalty()

    def _prior(self, skills: SkillList, items: Tensor, features: Mapping[str, Tensor]) -> Tensor:
        """The logit for a student we know nothing about."""
        prior = self.ease - self.skill_difficulty.of_skills(skills) - self.item_difficulty(items)
        return prior if self.trust is None else prior.addcmul(self.trust, features[ITEM_EASE])

    def _rising(self, weights: Tensor) -> Tensor:
        return weights.abs() if self.settings.monotone else weights
