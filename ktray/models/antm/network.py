import torch
from torch import Tensor, nn

from ktray.data.batches import Batch
from ktray.models.antm.controllers import CONTROLLERS
from ktray.models.antm.memory import Memory
from ktray.models.antm.settings import ANTMSettings
from ktray.models.base import Model
from ktray.models.dropout import Dropout
from ktray.models.embeddings import Difficulty, SkillEmbedding


class ANTM(Model):
    """Zhao et al. 2020, "Cold Start Knowledge Tracing with Attentive Neural Turing Machine".

    A controller drives an external memory, and a prediction is made from its output and from what was read.
    """

    def __init__(self, settings: ANTMSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items)
        hidden, width = settings.hidden_size, settings.embedding_size
        self.attempts = SkillEmbedding(skills, width, scale=0.1, by_answer=True)
        self.answers = nn.Parameter(0.5 * torch.randn(width))
        self.questions = SkillEmbedding(skills, width, scale=0.1)
        self.controller = CONTROLLERS[settings.controller](settings)
        self.memory = Memory(settings) if settings.memory else None
        self.dropout = Dropout(settings.dropout)
        self.combine = nn.Linear(2 * hidden + settings.memory * settings.memory_width + width, hidden)
        self.output = nn.Linear(hidden, 1)
        self.difficulty = Difficulty(skills, spread=0.7, pace=10.0)

    def forward(self, batch: Batch) -> Tensor:
        inputs = self.attempts(batch.skills, batch.correct) + self.answers * (
            2 * batch.correct[..., None] - 1
        )
        control, recalled = self.controller(inputs, self.questions, batch)
        states = control if self.memory is None else torch.cat([control, self.memory(control)], -1)
        features = torch.cat([batch.when_asked(states), recalled, self.questions(batch.asked_skills)], -1)
        logits = self.output(self.dropout(self.combine(features).relu()))[..., 0]
        return logits - self.difficulty.of_skills(batch.asked_skills)
