import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ktray.data.batches import Batch
from ktray.models.base import Model
from ktray.models.dropout import Dropout
from ktray.models.embeddings import Difficulty, SkillEmbedding, mean_over_skills
from ktray.models.practice import Practice
from ktray.models.ratchet.layers import RisingLSTM, RisingReadout
from ktray.models.ratchet.settings import RatchetSettings

RECENT = 6  # attempts on the asked skill that the readout sees one by one
RECORD = 2 + RECENT


class Ratchet(Model):
    """ktray's own model: turning any answer from wrong to right never lowers any prediction.

    That holds for any weights, by how it is built (see `layers`), so it needs no loss to enforce it.
    """

    def __init__(self, settings: RatchetSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items)
        self.settings, units, width = settings, settings.hidden_size, settings.embedding_size
        self.blind_units = units // 4
        self.skill_difficulty = Difficulty(skills, spread=1.0, pace=10.0)
        self.item_difficulty = Difficulty(items if settings.items else 0, spread=0.7, pace=10.0)
        self.ease = nn.Parameter(torch.tensor(0.5))
        self.attempted = SkillEmbedding(skills, 2 * width, scale=0.3)  # what it is, and what its answer tells
        self.tells = nn.Parameter(torch.full((width,), 0.3))
        self.hardness = nn.Parameter(torch.zeros(width))
        self.lstm = RisingLSTM(width, self.blind_units, units, settings.monotone)
        self.dropout = Dropout(settings.dropout)
        self.asked = SkillEmbedding(skills, width, scale=0.1)
        self.draws_on = SkillEmbedding(skills, units - self.blind_units, scale=0.1)
        self.draws_on.weight.data.abs_()  # so that their mean, which a new skill gets, is a typical one
        self.count_weight = nn.Parameter(torch.tensor(-2.0))
        evidence = [False] * self.blind_units + [True] * (units - self.blind_units + 1 + RECORD)
        blind = [False] * (RECORD + 1 + width)
        self.readout = RisingReadout(torch.tensor(evidence + blind), max(2, units // 2), settings.monotone)

    def forward(self, batch: Batch) -> Tensor:
        skill, tells = self.attempted(batch.skills).chunk(2, -1)  # [B, T, E]
        prior = self._prior(batch.asked_skills, batch.asked_items)
        expected = prior[:, :-1] if batch.stepwise else self._prior(batch.skills, batch.items)
        expected = expected.detach()[..., None]
        surprise = 2 * (batch.correct[..., None] - expected.sigmoid())
        inputs = [skill.addcmul(expected, self.hardness), self._rising(tells + self.tells) * surprise]
        state = batch.when_asked(self.dropout(self.lstm(torch.cat(inputs, -1))))  # [B, A, H]

        last_answer = batch.when_asked(2 * batch.correct[..., None] - 1)
        record = self._record(batch)
        asked = self.asked(batch.asked_skills)
        in_sequence = asked.addcmul(asked, batch.when_asked(skill))  # how it relates to the last attempt's
        features = [state, last_answer, record, prior.detach()[..., None], in_sequence]
        drawn = (state[..., self.blind_units :] * self._rising(self.draws_on(batch.asked_skills))).sum(-1)
        # Never zero, so one more right answer on the asked skill always raises the prediction.
        counted = (0.01 + softplus(self.count_weight)) * (record[..., 0] + record[..., 1])
        return prior + counted + drawn + self.readout(torch.cat([f.to(state.dtype) for f in features], -1))

    def _prior(self, skills: Tensor, items: Tensor) -> Tensor:
        """The logit for a student we know nothing about."""
        return self.ease - self.skill_difficulty.of_skills(skills) - self.item_difficulty(items)

    def _rising(self, weights: Tensor) -> Tensor:
        return weights.abs() if self.settings.monotone else weights

    def _record(self, batch: Batch) -> Tensor:
        """[B, A, 2 * RECORD] on the asked skill: the answers as evidence, then, blind, how many and when."""
        if not self.settings.counts:
            return batch.correct.new_zeros(*batch.seen.shape, 2 * RECORD)
        practice = Practice(batch)
        count, right = practice.count[..., None].float(), practice.total(practice.correct)[..., None]
        answers = practice.latest(2 * practice.correct - 1, RECENT)  # 0 where there is none
        age = batch.seen[..., None, None] - practice.latest(practice.step.float(), RECENT)
        evidence = [(1 + right).log(), -(1 + count - right).log(), answers]
        blind = [(1 + count).log(), (1 - count).relu(), 0.5 * (1 + age).log() * answers.abs()]
        return mean_over_skills(torch.cat(evidence + blind, -1), batch.asked_skills)
