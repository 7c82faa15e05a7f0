"""ANTM's controllers.

Each takes the inputs [B, T, E], a way to embed skills as questions, and the batch. It gives its output
after each attempt [B, T, H], which drives the memory, and what it recalls for each question [B, A, H].
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ktray.data.batches import Batch
from ktray.models.antm.settings import ANTMSettings
from ktray.models.attention.attend import Tokens, lots_of, within_memory
from ktray.models.recall import repeats
from ktray.models.skill_list import SkillList

HIDDEN = -1e4  # an attention score that leaves no weight


class AttentionController(nn.Module):
    """Causal multi-head attention over the inputs (Eq. 2), queried by the skill at hand.

    The paper doesn't say how inputs carry their order or their skill. Here every second head looks only at
    attempts on that skill, and each pair of heads discounts the past at a rate of its own. A weighted sum
    blurs the order of the latest answers, so each input also holds those of its streak on the same skills.
    """

    def __init__(self, settings: ANTMSettings) -> None:
        super().__init__()
        self.heads, self.decay, hidden = settings.heads, settings.decay, settings.hidden_size
        self.keys_and_values = nn.Linear(settings.embedding_size, 2 * hidden)
        self.queries = nn.Linear(settings.embedding_size, hidden)
        # Keys start as their queries, so that skills are attended to as soon as their vectors grow alike.
        self.keys_and_values.weight.data[:hidden] = self.queries.weight.data.mul_(2)
        # A key and a value that are always there. The weight left on them tells how little has been seen.
        self.blank = nn.Parameter(0.1 * torch.randn(1, 1, 2 * hidden))
        shape = settings.streak, settings.embedding_size
        self.streak = nn.Parameter(0.3 * torch.randn(shape)) if settings.streak else None

    def forward(self, inputs: Tensor, embed: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.streak is not None:
            inputs = inputs + _streaks(batch, len(self.streak)) @ self.streak
        tokens, projected, steps = Tokens.of(batch), self.keys_and_values(inputs), inputs.shape[1]
        blank = self.blank.to(projected.dtype).expand(len(inputs), -1, -1)
        width = _in_whole_vectors(1 + steps)
        spare = projected.new_zeros(len(inputs), width - 1 - steps, projected.shape[2])
        keys, values = torch.cat([blank, projected, spare], 1).chunk(2, 2)
        # [B, heads, D, width], as their gradient comes. Adding it up across layouts is slow.
        keys, values = keys.mT.contiguous().unflatten(1, (self.heads, -1)), self._by_head(values)
        queries = self._by_head(self.queries(embed(tokens.skills))) * keys.shape[2] ** -0.5
        apart = _no_skill_in_common(tokens.skills, batch.skills, width)
        read = within_memory(self._read, scores=queries.shape[:3].numel() * steps)

        in_line, reads = apart.shape[1] - tokens.loose.shape[1], []
        lots = [(tokens.places[:1, lot], _in_whole_vectors(lot.stop)) for lot in lots_of(in_line)]
        lots += [(tokens.loose[:, lot], width) for lot in lots_of(tokens.loose.shape[1])]
        sizes = [places.shape[1] for places, _ in lots]
        for (places, end), own, own_apart in zip(
            lots, queries.split(sizes, 2), apart.split(sizes, 1), strict=True
        ):
            seen = (keys, values) if end == width else (keys[..., :end], values[:, :, :end])
            reads.append(read(own, *seen, places, own_apart[:, None, :, :end]).transpose(1, 2))
        recalled = torch.cat(reads, 1).flatten(2)
        return (projected.chunk(2, 2)[1] + recalled[:, :steps]).tanh(), tokens.asked(recalled)

    def _by_head(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()

    def _read(self, queries: Tensor, keys: Tensor, values: Tensor, places: Tensor, apart: Tensor) -> Tensor:
        """For queries that have seen `places` [B or 1, queries] attempts. The blank is the first key."""
        ages = places[:, None, :, None] - torch.arange(keys.shape[3] - 1, device=keys.device)
        head = torch.arange(self.heads, device=keys.device)[:, None, None]
        decay = head // 2 * (self.decay / max(1, (self.heads - 1) // 2))
        recency = pad(torch.where(ages > 0, -decay * ages.clamp(min=1).log(), HIDDEN), (1, 0))
        scores = queries @ keys
        fixed = scores.detach()  # A constant needs no place in the graph.
        fixed.add_(recency.to(scores.dtype))[:, 1::2].add_(apart.to(scores.dtype), alpha=HIDDEN)
        return scores.softmax(3) @ values


class LSTMController(nn.Module):
    def __init__(self, settings: ANTMSettings) -> None:
        super().__init__()
        self.lstm = nn.LSTM(settings.embedding_size, settings.hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, embed: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        outputs, _ = self.lstm(inputs)
        return outputs, batch.when_asked(outputs)


class FeedForwardController(nn.Module):
    """Sees one attempt at a time, so all that it knows of earlier ones comes through the memory."""

    def __init__(self, settings: ANTMSettings) -> None:
        super().__init__()
        self.layer = nn.Linear(settings.embedding_size, settings.hidden_size)

    def forward(self, inputs: Tensor, embed: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        outputs = self.layer(inputs).tanh()
        return outputs, batch.when_asked(outputs)


CONTROLLERS = {"attention": AttentionController, "lstm": LSTMController, "feedforward": FeedForwardController}


def _streaks(batch: Batch, count: int) -> Tensor:
    """[B, T, count] the answers before each attempt, newest first, as 1 or -1. 0 once the skills change."""
    answers, goes_on = [2 * batch.correct - 1], repeats(batch.skills)
    for _ in range(count):
        answers.append(pad(answers[-1], (1, -1)) * goes_on)
    return torch.stack(answers[1:], -1)


def _in_whole_vectors(keys: int) -> int:
    """On a CPU, a softmax in bfloat16 over any other number takes up to four times as long."""
    return -(-keys // 16) * 16


def _no_skill_in_common(asked: Tensor, attempted: Tensor, width: int) -> Tensor:
    """Skills [B, N, K] and [B, T, K] give [B, N, width] of 0 or 1: 0 for the blank, and then the attempts."""
    (rows, steps, _), device = attempted.shape, asked.device
    queries, keys = SkillList(asked), SkillList(attempted)
    row = torch.arange(rows, device=device)[:, None]
    wanted, met = (listed.codes * rows + listed.each(row) for listed in (queries, keys))
    # A line of the table for each skill of each history marks its attempts. The last line is empty.
    known = pad(met.sort().values, (0, 1), value=2**62)
    table = torch.zeros(len(known), width, dtype=torch.uint8, device=device)
    column = keys.each(torch.arange(1, 1 + steps, device=device))
    table[torch.searchsorted(known, met), column] = (keys.codes > 0).to(table.dtype)
    line = torch.searchsorted(known, wanted)
    line = line.where(known[line] == wanted, len(known) - 1)
    # Eight marks are added at once. None carries over, since an attempt has fewer than 256 skills.
    shared = queries.sum(table.view(torch.long).index_select(0, line)).view(torch.uint8)
    shared[..., 0] = 1
    return shared.clamp_(max=1).bitwise_xor_(1)
