"""The parts of one attempt's read and write. Equation numbers are those of Zhao et al. 2020.

The B students come last, so that every call works on long rows however small the memory, which is [N, W, B].
A part keeps what its `back` needs. That takes the gradient of its result and gives those of its inputs,
but adds the memory's to `d_memory`.
"""

import torch
from torch import Tensor

TINY = torch.tensor(1e-6)


class ContentWeights:
    """Eq. 1. Keys [heads, 1, W, B] and strengths [heads, 1, B] give `weights` [heads, N, B]."""

    def __init__(self, memory: Tensor, keys: Tensor, strengths: Tensor) -> None:
        self.memory, self.keys, self.strengths = memory, keys, strengths
        self.key_lengths, self.slot_lengths = (keys * keys).sum(2).sqrt_(), (memory * memory).sum(1).sqrt_()
        self.lengths = (self.key_lengths * self.slot_lengths).add_(TINY)
        self.cosines = (memory * keys).sum(2).div_(self.lengths)
        self.weights = (self.cosines * strengths).softmax(1)

    def back(self, d_weights: Tensor, d_memory: Tensor) -> tuple[Tensor, Tensor]:
        d_scores = _softmax_back(d_weights, self.weights, 1)
        d_strengths = (d_scores * self.cosines).sum(1, keepdim=True)
        d_products = d_scores.mul_(self.strengths).div_(self.lengths)
        shrink = d_products * self.cosines
        of_keys = (shrink * self.slot_lengths).sum(1, keepdim=True).div_(self.key_lengths + TINY)
        of_slots = shrink.mul_(self.key_lengths).sum(0).div_(self.slot_lengths + TINY)
        d_products = d_products.unsqueeze(2)
        d_memory.addcmul_(self.memory, of_slots.unsqueeze(1), value=-1)
        for d_product, key in zip(d_products.unbind(), self.keys.unbind(), strict=True):
            d_memory.addcmul_(d_product, key)
        d_keys = (self.memory * d_products).sum(1, keepdim=True)
        return d_keys.addcmul_(self.keys, of_keys.unsqueeze(2), value=-1), d_strengths


class Interpolation:
    """Eq. 4. Weights are [N, B] and the gate is [1, B]."""

    def __init__(self, content: Tensor, previous: Tensor, gate: Tensor) -> None:
        self.change, self.gate = content - previous, gate
        self.weights = previous.addcmul(self.change, gate)

    def back(self, d_weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        d_content = d_weights * self.gate
        return d_content, d_weights - d_content, (d_weights * self.change).sum(0, keepdim=True)


def rotations(slots: int) -> Tensor:
    """[3 * N, N] moves weights by -1, 0 and +1 slots, around the circle."""
    return torch.cat([torch.eye(slots).roll(move, 0) for move in (-1, 0, 1)])


class Rotation:
    """Eq. 5. `shift` [3, 1, B] is the share that makes each of the `moves`."""

    def __init__(self, weights: Tensor, shift: Tensor, moves: Tensor) -> None:
        self.moved, self.shift, self.moves = moves.mm(weights).view(3, *weights.shape), shift, moves
        self.weights = (self.moved * shift).sum(0)

    def back(self, d_weights: Tensor) -> tuple[Tensor, Tensor]:
        d_shift = (self.moved * d_weights).sum(1, keepdim=True)
        return self.moves.T.mm((d_weights * self.shift).flatten(0, 1)), d_shift


class Sharpening:
    """Eq. 6 with Graves's exponent [1, B]. Without one it changes nothing: the weights add up to 1."""

    def __init__(self, weights: Tensor, exponent: Tensor) -> None:
        self.blunt, self.exponent = weights + TINY, exponent
        self.logs = self.blunt.log()
        self.weights = (self.logs * exponent).softmax(0)

    def back(self, d_weights: Tensor) -> tuple[Tensor, Tensor]:
        d_scores = _softmax_back(d_weights, self.weights, 0)
        return d_scores * self.exponent / self.blunt, (d_scores * self.logs).sum(0, keepdim=True)


class Read:
    """Weights [N, 1, B] give a `vector` [W, B]."""

    def __init__(self, memory: Tensor, weights: Tensor) -> None:
        self.memory, self.weights = memory, weights
        self.vector = (memory * weights).sum(0)

    def back(self, d_vector: Tensor, d_memory: Tensor) -> Tensor:
        d_memory.addcmul_(self.weights, d_vector)
        return (self.memory * d_vector).sum(1)


class Write:
    """M (1 - w erase) + w add, with weights [N, 1, B], and `erase` and `add` [W, B]."""

    def __init__(self, memory: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> None:
        self.before, self.weights, self.erase = memory, weights, erase
        self.change = add.addcmul(erase, memory, value=-1)
        self.memory = memory.addcmul(weights, self.change)

    def back(self, d_memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`d_memory` goes from that of the memory after the write to that of the memory before."""
        d_weights, d_change = (d_memory * self.change).sum(1), d_memory * self.weights
        d_memory.addcmul_(d_change, self.erase, value=-1)
        d_add = d_change.sum(0)
        return d_weights, d_change.mul_(self.before).sum(0).neg_(), d_add


def _softmax_back(d_shares: Tensor, shares: Tensor, dim: int) -> Tensor:
    return torch._softmax_backward_data(d_shares, shares, dim, shares.dtype)
