import math

from torch import Tensor, nn

from ktray.data.batches import Batch
from ktray.models.base import Model
from ktray.models.dkt.settings import DKTSettings
from ktray.models.dropout import Dropout
from ktray.models.embeddings import SkillEmbedding

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}


class DKT(Model):
    """Piech et al. 2015, "Deep Knowledge Tracing": a recurrent network with an output for each skill.

    Only the asked skill's output is computed.
    """

    def __init__(self, settings: DKTSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items)
        hidden, width = settings.hidden_size, settings.embedding_size
        if isinstance(width, str):
            width = hidden if width == "hidden" else math.ceil(math.log(2 * max(skills, 1)))
        between_layers = settings.dropout if settings.layers > 1 else 0.0
        self.inputs = SkillEmbedding(skills, width, by_answer=True)
        self.rnn = CELLS[settings.cell](
            width, hidden, settings.layers, batch_first=True, dropout=between_layers
        )
        self.dropout = Dropout(settings.dropout)
        self.outputs = SkillEmbedding(skills, hidden, scale=(3 * hidden) ** -0.5)  # nn.Linear's variance
        self.biases = SkillEmbedding(skills, 1, scale=0.0)

    def forward(self, batch: Batch) -> Tensor:
        states, _ = self.rnn(self.inputs(batch.skills, batch.correct))  # [B, T, H]
        state = batch.when_asked(self.dropout(states))  # [B, A, H]
        return (state * self.outputs(batch.asked_skills)).sum(-1) + self.biases(batch.asked_skills)[..., 0]
