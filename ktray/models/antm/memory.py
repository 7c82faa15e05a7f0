"""ANTM's memory: a loop over attempts, since each read feeds the next step.

The loop is bound by the number of torch calls in it. So all that can be is computed before it, and it has a
backward pass of its own, which makes far fewer calls than autograd would.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad, softplus

from ktray.models.antm.addressing import (
    ContentWeights,
    Interpolation,
    Read,
    Rotation,
    Sharpening,
    Write,
    rotations,
)
from ktray.models.antm.settings import ANTMSettings


class Heads(NamedTuple):
    """What the controller emits, for one attempt or with T of them in front."""

    vectors: Tensor  # [4 W, B] the read key, write key, erase and add, before the last read is fed back
    strengths: Tensor  # [2, 1, B]
    gate: Tensor  # [1, B]
    shift: Tensor  # [3, 1, B]
    exponent: Tensor  # [1, B]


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
        self.vectors = nn.Linear(settings.hidden_size, 4 * width)
        self.feedback = nn.Parameter(0.5 * width**-0.5 * torch.randn(width, 4 * width))
        self.scalars = nn.Linear(settings.hidden_size, 7)  # two strengths, gate, three shifts, exponent
        self.register_buffer("moves", rotations(settings.memory_size), persistent=False)

    def forward(self, control: Tensor) -> Tensor:
        """The controller's outputs [B, T, H] give the reads [B, T, W]. A step reads, then writes."""
        vectors, scalars = (
            layer(control).permute(1, 2, 0).to(self.start.dtype).contiguous()
            for layer in (self.vectors, self.scalars)
        )
        with torch.autocast(control.device.type, enabled=False):
            strengths, gate, shift, exponent = scalars.split([2, 1, 3, 1], 1)
            heads = Heads(
                vectors,
                1 + softplus(strengths).unsqueeze(2),
                gate.sigmoid(),
                shift.softmax(1).unsqueeze(2),
                1 + softplus(exponent),
            )
            if torch.is_grad_enabled():
                reads = _Loop.apply(self, self.start, self.feedback, *heads)
            else:
                reads = torch.stack([step.read.vector for step in self.steps(heads)])
        return reads.permute(2, 0, 1)

    def steps(self, heads: Heads) -> Iterator["_Step"]:
        rows, (slots, width) = heads.gate.shape[-1], self.start.shape
        memory, read = self.start[..., None].repeat(1, 1, rows), self.start.new_zeros(width, rows)
        weights, feedback = pad(self.start.new_ones(1, rows), (0, 0, 0, slots - 1)), self.feedback.T
        settings, moves = self.settings, self.moves
        for vectors, *scalars in zip(*heads, strict=True):
            step = _Step(memory, weights, Heads(vectors.addmm(feedback, read), *scalars), settings, moves)
            memory, weights, read = step.write.memory, step.weights, step.read.vector
            yield step


class _Step:
    """One attempt's read and write. `weights` [N, B] are those that it wrote with."""

    def __init__(
        self, memory: Tensor, previous: Tensor, heads: Heads, settings: ANTMSettings, moves: Tensor
    ) -> None:
        _, width, rows = memory.shape
        keys, erase, add = heads.vectors.split_with_sizes([2 * width, width, width])
        self.content = ContentWeights(memory, keys.view(2, 1, width, rows), heads.strengths)
        reading, weights = self.content.weights.unbind()
        self.gated = self.shifted = self.sharpened = None
        if settings.gate:
            self.gated = Interpolation(weights, previous, heads.gate)
            weights = self.gated.weights
        if settings.shift:
            self.shifted = Rotation(weights, heads.shift, moves)
            weights = self.shifted.weights
        if settings.sharpen:
            self.sharpened = Sharpening(weights, heads.exponent)
            weights = self.sharpened.weights
        self.weights, self.erase, self.add = weights, erase.sigmoid_(), add.tanh_()
        self.read = Read(memory, reading.unsqueeze(1))
        self.write = Write(memory, weights.unsqueeze(1), erase, add)

    def back(
        self, d_read: Tensor, d_weights: Tensor | None, d_memory: Tensor
    ) -> tuple[tuple[Any, ...], Tensor | None]:
        """The gradients of its `Heads` and of the previous weights. None is that of what it didn't use."""
        d_writing, d_erase, d_add = self.write.back(d_memory)
        d_reading = self.read.back(d_read, d_memory)
        d_writing = d_writing if d_weights is None else d_writing.add_(d_weights)
        d_previous = d_gate = d_shift = d_exponent = None
        if self.sharpened:
            d_writing, d_exponent = self.sharpened.back(d_writing)
        if self.shifted:
            d_writing, d_shift = self.shifted.back(d_writing)
        if self.gated:
            d_writing, d_previous, d_gate = self.gated.back(d_writing)
        d_keys, d_strengths = self.content.back(torch.stack([d_reading, d_writing]), d_memory)
        d_erase = torch.ops.aten.sigmoid_backward.default(d_erase, self.erase)
        d_add = torch.ops.aten.tanh_backward.default(d_add, self.add)
        d_vectors = torch.cat([d_keys.flatten(0, 2), d_erase, d_add])
        return (d_vectors, d_strengths, d_gate, d_shift, d_exponent), d_previous


class _Loop(torch.autograd.Function):
    """The reads [T, W, B]. Inference mode spares each call autograd's bookkeeping."""

    @staticmethod
    def forward(context: Any, memory: Memory, start: Tensor, feedback: Tensor, *heads: Tensor) -> Tensor:
        with torch.inference_mode():
            context.steps = list(memory.steps(Heads(*heads)))
        reads = torch.stack([step.read.vector for step in context.steps])
        context.save_for_backward(feedback, reads)
        return reads

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_reads: Tensor) -> tuple[Tensor | None, ...]:
        (feedback, reads), steps = context.saved_tensors, context.steps
        with torch.inference_mode(), torch.autocast(reads.device.type, enabled=False):
            d_memory, d_weights = torch.zeros_like(steps[0].write.memory), None
            d_steps: list[tuple[Any, ...]] = []
            for step, d_read in zip(steps[::-1], d_reads.contiguous().unbind()[::-1], strict=True):
                d_read = d_read.addmm(feedback, d_steps[-1][0]) if d_steps else d_read
                d_step, d_weights = step.back(d_read, d_weights, d_memory)
                d_steps.append(d_step)
        vectors, *scalars = zip(*d_steps[::-1], strict=True)
        d_vectors, d_scalars = (
            torch.stack(vectors),
            [None if own[0] is None else torch.stack(own) for own in scalars],
        )
        d_feedback = reads[:-1].bmm(d_vectors[1:].mT).sum(0)
        return None, d_memory.sum(2), d_feedback, d_vectors, *d_scalars
