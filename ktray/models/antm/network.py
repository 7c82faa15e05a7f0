import torch
from torch import Tensor, nn

from ktray.data.batches import Batch
from ktray.models.antm.controllers import CONTROLLERS
from ktray.models.antm.memory import Memory
from ktray.models.antm.settings import ANTMSettings
from ktray.models.base import Model
from ktray.models.dropout import Dropout
from ktray.models.embeddings import Difficulty, SkillEmbedding
from ktray.models.skill_list import SkillList
from ktray.models.vector_prior import vector_penalty


class ANTM(Model):
    """Zhao et al. 2020, "Cold Start Knowledge Tracing with Attentive Neural Turing Machine".

    A controller drives an external memory, and a prediction is made from its output and from what was read.
    """

    def __init__(self, settings: ANTMSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items)
        hidden, width = settings.hidden_size, settings.embedding_size
        self.attempts = SkillEmbedding(skills, width, by_answer=True)
        self.answers = nn.Parameter(0.5 * torch.randn(width))
        self.questions = SkillEmbedding(skills, width, scale=0.2)
        self.attempts.weight.data.copy_(self.questions.weight.data)  # A skill starts with one vector.
        self.controller = CONTROLLERS[settings.controller](settings)
        self.memory = Memory(settings) if settings.memory else None
        self.dropout = Dropout(settings.dropout)
        self.combine = nn.Linear(2 * hidden + settings.memory * settings.memory_width + width, hidden)
        self.output = nn.Linear(hidden, 1)
        self.skill_outputs = SkillEmbedding(skills, hidden, scale=0.0) if settings.skill_spread else None
        # These layers' results are scaled by the pace, so the rate that suits the skills doesn't shake them.
        self.pace, self.skill_spread = settings.output_pace, settings.skill_spread
        for weight in (*self.combine.parameters(), *self.output.parameters()):
            weight.data.div_(self.pace)
        self.difficulty = Difficulty(skills, spread=0.7, pace=10.0)

    def forward(self, batch: Batch) -> Tensor:
        inputs = self.attempts(batch.skills, batch.correct) + self.answers * (
            2 * batch.correct[..., None] - 1
        )
        control, recalled = self.controller(inputs, self.questions, batch)
        asked, state = SkillList(batch.asked_skills), batch.when_asked(control)
        read = [] if self.memory is None else [batch.when_asked(self.memory(control).to(control.dtype))]
        features = torch.cat([state, *read, recalled, self.questions(asked).to(control.dtype)], -1)
        logits = self.pace * self.output(self.dropout(self.combine(features).relu()))[..., 0]
        if self.skill_outputs is not None:
            logits = logits + (
                self.skill_outputs(asked).to(state.dtype) * self.dropout(state + recalled)
            ).sum(-1)
        return self.pace * logits - self.difficulty.of_skills(asked)

    def penalty(self) -> Tensor | float:
        own = [] if self.skill_outputs is None else [self.skill_outputs]
        return super().penalty() + vector_penalty(own, self.skill_spread / self.pace or None)
