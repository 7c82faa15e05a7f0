import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from ktray.data.batches import Batch
from ktray.models.base import Model
from ktray.models.dropout import Dropout
from ktray.models.embeddings import ItemEmbedding
from ktray.models.log_bins import log_bin
from ktray.models.lpkt.settings import LPKTSettings
from ktray.models.lpkt.slots import Slots
from ktray.models.vector_prior import vector_penalty

CHUNK = 32  # steps whose states are held at once; slots are added between chunks
INTERVAL_BINS = 16  # of minutes; the last holds the paper's cap of 30 days
RESPONSE_BINS = 13  # of seconds, up to an hour
SUREST = 30.0  # logits, beyond which a sigmoid's logarithm would soon be infinite


class LPKT(Model):
    """Shen et al. 2021, "Learning Process-consistent Knowledge Tracing": a state for each skill, which
    gains from each attempt and is then partly forgotten.

    Departures: all skills share one learned start and one dropout mask; a read is a weighted mean of the
    states, as in pyKT, not a sum; times are binned on a log scale; and items' vectors have a normal prior,
    unless `item_spread` is null.
    """

    def __init__(self, settings: LPKTSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items)
        self.settings, self.skills, width = settings, max(skills, 1), settings.hidden_size
        self.items = ItemEmbedding(items, width, scale=0.01)
        self.intervals = nn.Embedding.from_pretrained(torch.zeros(INTERVAL_BINS, width), freeze=False)
        self.responses = nn.Embedding.from_pretrained(torch.zeros(RESPONSE_BINS, width), freeze=False)
        self.answer = nn.Parameter(torch.randn(width))  # what W1 makes of the paper's repeated 0s or 1s
        self.learning = nn.Linear(2 * width, width)  # the paper's W1
        self.gain = nn.Linear(4 * width, 2 * width)  # W2 and W3
        self.keep = nn.Linear(3 * width, width)  # W4
        self.output = nn.Linear(2 * width, width)  # W5
        # The outputs are averaged, so unless their weights start alike they cancel and learning is slow.
        self.output.weight.data.add_(0.3 * torch.randn(2 * width))
        self.start = nn.Parameter(torch.zeros(width))
        self.dropout = Dropout(settings.dropout)

    def forward(self, batch: Batch) -> Tensor:
        asked = self.items(batch.asked_items)
        attempted = asked[:, :-1] if batch.stepwise else self.items(batch.items)
        # The states are small and add up over many steps, so bfloat16 would be both slower and rougher.
        with torch.autocast(asked.device.type, enabled=False):
            reads = self._reads(batch, attempted)
        units = self.output(torch.cat([asked, reads], -1)).float().clamp(-SUREST, SUREST)
        return units.sigmoid().sum(-1).log() - (-units).sigmoid().sum(-1).log()  # of their mean probability

    def penalty(self) -> Tensor | float:
        return vector_penalty([self.items], self.settings.item_spread)

    def _reads(self, batch: Batch, attempted: Tensor) -> Tensor:
        """[B, A, H] what each question reads from the skills' states."""
        slots, (rows, steps, width) = Slots(batch.skills), attempted.shape
        asked = slots.of(batch.asked_skills)
        practised = asked[:, :-1] if batch.stepwise else slots.of(batch.skills)
        drives, state, reads = self._drives(batch, attempted), self.start.expand(rows, 1, width), []
        answered = attempted.new_zeros(*batch.seen.shape, width)
        for number, chunk in enumerate(zip(*(part.split(CHUNK, 1) for part in drives), strict=True)):
            first, end = number * CHUNK, min((number + 1) * CHUNK, steps)
            state = torch.cat([state, state[:, :1].expand(-1, slots.needed[end - 1] - state.shape[1], -1)], 1)
            sizes = slots.sizes(state.shape[1], self.skills)
            weights = self._weights(batch.skills[:, first:end], practised[:, first:end], sizes)
            states, own_reads = self._advance(state, *weights, *chunk)
            state = states[-1]
            if batch.stepwise:  # An attempt reads what its question does.
                reads += own_reads
            else:
                read = self._read(
                    torch.stack(states, 1), batch.seen - first, batch.asked_skills, asked, sizes
                )
                answered = read.where(batch.seen[..., None] >= first, answered)
        if not batch.stepwise:
            return answered
        last, _ = self._weights(batch.asked_skills[:, -1:], asked[:, -1:], sizes)
        return torch.stack([*reads, (last @ state)[:, 0]], 1)

    def _drives(self, batch: Batch, attempted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each attempt, the parts of the two gates that need no state, and the gain's dropout."""
        width = attempted.shape[-1]
        interval = self.intervals(log_bin(batch.gaps / 60, INTERVAL_BINS))
        response = self.responses(log_bin(self._response_seconds(batch), RESPONSE_BINS))
        learning = self.learning(torch.cat([attempted, response], -1))
        learning = learning + (batch.correct[..., None] - 0.5) * self.answer
        joined = torch.cat([pad(learning[:, :-1], (0, 0, 1, 0)), interval, learning], -1)
        return (
            linear(joined, self.gain.weight[:, width:], self.gain.bias),
            linear(interval, self.keep.weight[:, 2 * width :], self.keep.bias),
            self.dropout(torch.ones_like(attempted)),
        )

    def _response_seconds(self, batch: Batch) -> Tensor:
        if (name := self.settings.response_time) is None:
            return torch.zeros_like(batch.correct)
        scale = self.trained_on.features[name]
        return batch.features[name] * scale.spread + scale.mean

    def _weights(self, skills: Tensor, slots: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """[B, C, U] twice: each slot's share in a read, and in a gain. `sizes` is [B, U]."""
        other = self.settings.other_skills
        own = self.start.new_zeros(*skills.shape[:2], sizes.shape[1]).scatter_add_(
            2, slots, skills.sign().float()
        )
        read = own * (1 - other) + other * sizes[:, None]
        return read / read.sum(-1, keepdim=True), own.sign() * (1 - other) + other

    def _advance(self, state: Tensor, *chunk: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """From `state` [B, U, H] and a chunk's weights and drives: its C + 1 states, and its C reads."""
        rows, _, width = state.shape
        gain_by_read = self.gain.weight[:, :width].T
        keep_by_state, keep_by_gain, _ = self.keep.weight.T.split(width)
        states, reads = [state], []
        reading, gaining, *drives = chunk
        parts = reading[:, :, None], gaining[..., None], *drives
        for reading, gaining, gain_drive, keep_drive, kept in zip(*(p.unbind(1) for p in parts), strict=True):
            read = reading.bmm(state).view(rows, width)
            gate, size = gain_drive.addmm(read, gain_by_read).sigmoid().chunk(2, -1)
            gain = gate * size  # The paper's (1 + tanh x) / 2 is the sigmoid of 2x.
            keep = (state @ keep_by_state + keep_drive.addmm(gain, keep_by_gain)[:, None]).sigmoid()
            state = (keep * state).addcmul(gaining, (gain * kept)[:, None])
            states.append(state)
            reads.append(read)
        return states, reads

    def _read(self, states: Tensor, step: Tensor, skills: Tensor, slots: Tensor, sizes: Tensor) -> Tensor:
        """[B, A, H] from `states` [B, C, U, H], each question's at its `step`."""
        rows, steps, count, _ = states.shape
        row, step = torch.arange(rows, device=step.device)[:, None], step.clamp(0, steps - 1)
        own = states[row[..., None], step[..., None], slots.where(slots < count, 0)]
        every = (sizes[:, None, :, None] * states).sum(2)[row, step]
        other, real = self.settings.other_skills, (skills > 0)[..., None]
        total = other * self.skills + (1 - other) * real.sum(2)
        return (other * every + (1 - other) * (own * real).sum(2)) / total
