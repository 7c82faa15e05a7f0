"""ANTM's memory. Equation numbers are those of Zhao et al. 2020."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ktray.models.antm.settings import ANTMSettings

TINY = 1e-6


def content_weights(memory: Tensor, keys: Tensor, strengths: Tensor) -> Tensor:
    """Eq. 1. Memory [B, W, N], keys [B, heads, W] and strengths [B, heads, 1] give [B, heads, N]."""
    keys = keys * (strengths / (torch.linalg.vector_norm(keys, dim=2, keepdim=True) + TINY))
    return (keys.bmm(memory) * (memory.square().sum(1, keepdim=True) + TINY).rsqrt()).softmax(2)


def interpolate(content: Tensor, previous: Tensor, gate: Tensor) -> Tensor:
    """Eq. 4. Weights are [B, 1, N] and the gate is [B, 1, 1]."""
    return previous.lerp(content, gate)


def rotate(weights: Tensor, shift: Tensor) -> Tensor:
    """Eq. 5. `shift` [B, 1, 3] gives the shares that move by -1, 0 and +1 slots, around the circle."""
    return shift.bmm(torch.cat([weights.roll(-1, 2), weights, weights.roll(1, 2)], 1))


def sharpen(weights: Tensor, exponent: Tensor) -> Tensor:
    """Eq. 6 with Graves's exponent. Without one it changes nothing: Eqs. 1, 4 and 5 keep the sum at 1."""
    return (exponent * (weights + TINY).log()).softmax(2)


def write(memory: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> Tensor:
    """M * (1 - erase w) + add w, with `erase` and `add` [B, W, 1] and `weights` [B, 1, N]."""
    return memory.addcmul(weights, add.addcmul(erase, memory, value=-1))


class Memory(nn.Module):
    """Reads and writes once for each attempt. What is read goes back into the controller's next output."""

    def __init__(self, settings: ANTMSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.memory_width
        # Random, because equal slots would get equal weights and stay equal for ever.
        self.start = nn.Parameter(0.5 * torch.randn(width, settings.memory_size))
        self.feedback = nn.Linear(width, settings.hidden_size, bias=False)
        # Two keys, two strengths, the gate, three shifts, the exponent, erase and add.
        self.sizes = [2 * width, 2, 1, 3, 1, width, width]
        self.heads = nn.Linear(settings.hidden_size, sum(self.sizes))

    def forward(self, drive: Tensor) -> tuple[Tensor, Tensor]:
        """From the controller's `drive` [B, T, H]: its outputs [B, T, H], and the reads [B, T, W]."""
        rows, (width, slots) = len(drive), self.start.shape
        memory = self.start.expand(rows, -1, -1)
        weights = drive.new_zeros(rows, 1, slots)
        weights[..., 0] = 1
        read = drive.new_zeros(rows, width)
        feedback, heads = self.feedback.weight.T, self.heads.weight.T
        outputs, reads = [], []
        for step in drive.unbind(1):
            output = step.addmm(read, feedback).tanh()
            signals = self.heads.bias.addmm(output, heads)[..., None]
            keys, strengths, gate, shift, exponent, erase, add = signals.split(self.sizes, 1)
            both = content_weights(memory, keys.view(rows, 2, width), 1 + softplus(strengths))
            reading, content = both.split(1, 1)
            read = (memory * reading).sum(2)
            weights = interpolate(content, weights, gate.sigmoid()) if self.settings.gate else content
            if self.settings.shift:
                weights = rotate(weights, shift.mT.softmax(2))
            if self.settings.sharpen:
                weights = sharpen(weights, 1 + softplus(exponent))
            memory = write(memory, weights, erase.sigmoid(), add.tanh())
            outputs.append(output)
            reads.append(read)
        return torch.stack(outputs, 1), torch.stack(reads, 1)
