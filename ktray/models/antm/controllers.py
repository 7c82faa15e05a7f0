"""ANTM's controllers. Each turns the inputs into what drives the memory, and what it recalls for a question."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ktray.data.batches import Batch
from ktray.models.antm.settings import ANTMSettings

HIDDEN = -1e4  # an attention score that leaves no weight


class AttentionController(nn.Module):
    """Causal multi-head attention over the inputs (Eq. 2), queried by each attempt and by each question.

    The paper doesn't say how inputs carry their order or their skill. Here each head discounts the past
    at a rate of its own, and half of a question's heads look only at attempts on the asked skill.
    """

    def __init__(self, settings: ANTMSettings) -> None:
        super().__init__()
        self.heads, hidden = settings.heads, settings.hidden_size
        self.project = nn.Linear(settings.embedding_size, 3 * hidden)
        self.project_question = nn.Linear(settings.embedding_size, hidden)
        # A key and a value that are always there. The weight left on them tells how little has been seen.
        self.blank = nn.Parameter(0.1 * torch.randn(2, 1, self.heads, 1, hidden // self.heads))

    def forward(self, inputs: Tensor, questions: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        rows, steps, _ = inputs.shape
        projected = self.project(inputs)
        queries, keys, values = (self._split(part) for part in projected.chunk(3, -1))  # [B, heads, T, D]
        step = torch.arange(steps, device=inputs.device)
        attended = scaled_dot_product_attention(queries, keys, values, self._recency(step[None] + 1, step))
        drive = (queries + attended).transpose(1, 2).flatten(2)

        scores = self._recency(batch.seen[:1] if batch.stepwise else batch.seen, step)
        scores = torch.nn.functional.pad(scores, (1, 0)).expand(rows, -1, -1, -1).contiguous()
        scores[:, 1::2, :, 1:] += torch.where(_shares_a_skill(batch), 0.0, HIDDEN)[:, None]
        blank_key, blank_value = self.blank.expand(-1, rows, -1, -1, -1)
        keys, values = torch.cat([blank_key, keys], 2), torch.cat([blank_value, values], 2)
        recalled = scaled_dot_product_attention(
            self._split(self.project_question(questions)), keys, values, scores
        )
        return drive, recalled.transpose(1, 2).flatten(2)

    def _split(self, values: Tensor) -> Tensor:
        return values.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def _recency(self, seen: Tensor, step: Tensor) -> Tensor:
        """[B, heads, A, T] scores that fall with an attempt's age, and hide those not yet `seen` [B, A]."""
        age = (seen[:, None, :, None] - step).float()
        pair = torch.arange(self.heads, device=step.device) // 2
        decay = pair / max(1, (self.heads - 1) // 2)  # from none to 1 / age, for each kind of head
        return torch.where(age > 0, age.clamp(min=1).log() * -decay[:, None, None], HIDDEN)


class LSTMController(nn.Module):
    def __init__(self, settings: ANTMSettings) -> None:
        super().__init__()
        self.lstm = nn.LSTM(settings.embedding_size, settings.hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, questions: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        drive, _ = self.lstm(inputs)
        return drive, batch.when_asked(drive)


class FeedForwardController(nn.Module):
    """Sees one attempt at a time, so all that it knows of earlier ones comes through the memory."""

    def __init__(self, settings: ANTMSettings) -> None:
        super().__init__()
        self.layer = nn.Linear(settings.embedding_size, settings.hidden_size)

    def forward(self, inputs: Tensor, questions: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        drive = self.layer(inputs)
        return drive, batch.when_asked(drive)


CONTROLLERS = {"attention": AttentionController, "lstm": LSTMController, "feedforward": FeedForwardController}


def _shares_a_skill(batch: Batch) -> Tensor:
    """[B, A, T] whether a question and an attempt have a skill in common."""
    shared = torch.zeros((), dtype=torch.bool, device=batch.skills.device)
    for asked in batch.asked_skills.where(batch.asked_skills > 0, -1).unbind(2):
        for attempted in batch.skills.unbind(2):
            shared = shared | (asked[:, :, None] == attempted[:, None, :])
    return shared
