"""ANTM's memory. Equation numbers are those of Zhao et al. 2020.

The loop over attempts is bound by the number of torch calls in it, so all that can be is computed before it.
"""

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.nn.functional import pad, softplus

from ktray.models.antm.settings import ANTMSettings

TINY = torch.tensor(1e-6)


def content_weights(memory: Tensor, keys: Tensor, strengths: Tensor) -> Tensor:
    """Eq. 1. Memory [B, N, W], keys [B, heads, W] and strengths [B, heads, 1] give [B, heads, N]."""
    lengths = vector_norm(keys, dim=2, keepdim=True) * vector_norm(memory, dim=2)[:, None]
    return (keys.bmm(memory.mT) * strengths / (lengths + TINY)).softmax(2)


def interpolate(content: Tensor, previous: Tensor, gate: Tensor) -> Tensor:
    """Eq. 4. Weights are [B, N] and the gate is [B, 1]."""
    return previous.lerp(content, gate)


def rotations(slots: int) -> Tensor:
    """[N, 3 * N] moves weights by -1, 0 and +1 slots, around the circle."""
    return torch.cat([torch.eye(slots).roll(move, 1) for move in (-1, 0, 1)], 1)


def rotate(weights: Tensor, shift: Tensor, moves: Tensor) -> Tensor:
    """Eq. 5. `shift` [B, 3, 1] is the share that makes each of the `moves`."""
    return (weights.mm(moves).view(len(weights), 3, -1) * shift).sum(1)


def sharpen(weights: Tensor, exponent: Tensor) -> Tensor:
    """Eq. 6 with Graves's exponent. Without one it changes nothing: Eqs. 1, 4 and 5 keep the sum at 1."""
    return (exponent * (weights + TINY).log()).softmax(1)


def write(memory: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> Tensor:
    """M (1 - w erase) + w add, with `erase` and `add` [B, 1, W]."""
    return memory.addcmul(weights[..., None], add.addcmul(erase, memory, value=-1))


class Memory(nn.Module):
    """The controller's heads, and the memory that they read and write once for each attempt.

    The last read is an input of the layer that emits the next keys, erase and add vectors.
    """

    moves: Tensor

    def __init__(self, settings: ANTMSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.memory_width
        # Random, because equal slots would get equal weights and stay equal for ever.
        self.start = nn.Parameter(0.5 * torch.randn(settings.memory_size, width))
        self.vectors = nn.Linear(settings.hidden_size, 4 * width)  # read key, write key, erase, add
        self.feedback = nn.Parameter(0.5 * width**-0.5 * torch.randn(width, 4 * width))
        self.scalars = nn.Linear(settings.hidden_size, 7)  # two strengths, gate, three shifts, exponent
        self.register_buffer("moves", rotations(settings.memory_size), persistent=False)

    def forward(self, control: Tensor) -> Tensor:
        """The controller's outputs [B, T, H] give the reads [B, T, W]. A step reads, then writes."""
        control = control.transpose(0, 1)
        vectors, scalars = self.vectors(control).float(), self.scalars(control).float()
        strengths, gates, shifts, exponents = scalars.split([2, 1, 3, 1], 2)
        steps = zip(
            vectors,
            1 + softplus(strengths)[..., None],
            gates.sigmoid(),
            shifts.softmax(2)[..., None],
            1 + softplus(exponents),
            strict=True,
        )
        rows, (slots, width) = control.shape[1], self.start.shape
        memory, read = self.start.expand(rows, -1, -1), vectors.new_zeros(rows, width)
        weights, reads = pad(vectors.new_ones(rows, 1), (0, slots - 1)), []
        with torch.autocast(control.device.type, enabled=False):
            for vector, strength, gate, shift, exponent in steps:
                keys, erase, add = vector.addmm(read, self.feedback).view(rows, 4, width).split([2, 1, 1], 1)
                reading, content = content_weights(memory, keys, strength).unbind(1)
                weights = interpolate(content, weights, gate) if self.settings.gate else content
                if self.settings.shift:
                    weights = rotate(weights, shift, self.moves)
                if self.settings.sharpen:
                    weights = sharpen(weights, exponent)
                read = (memory * reading[..., None]).sum(1)
                memory = write(memory, weights, erase.sigmoid(), add.tanh())
                reads.append(read)
        return torch.stack(reads, 1)
