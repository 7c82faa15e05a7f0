import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Dropout that draws four units' luck from each random number.

    On a CPU `nn.Dropout` spends about as long on its draws as a small LSTM does on its forward pass.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        # The size of a batch that is split up, and which of its rows come here. They get the luck that
        # they would have had in the whole batch, so the split doesn't change the result.
        self.part_of: tuple[int, slice] | None = None
        self.generator: torch.Generator | None = None  # Threads would draw from torch's own in any order.

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        rows, here = self.part_of or (len(values), slice(None))
        size = math.prod(shape := (rows, *values.shape[1:]))
        bits = torch.empty(-(-size // 4), dtype=torch.int64, device=values.device)
        luck = bits.random_(-(2**63), None, generator=self.generator)
        luck = luck.view(torch.int16)[:size].view(shape)[here]
        keep = luck.float().ge_(int((self.rate - 0.5) * 2**16))  # Comparing into booleans isn't vectorised.
        return values * keep.to(values.dtype).mul_(1 / (1 - self.rate))

    def replaying(self) -> AbstractContextManager[None]:
        """Within it, its own generator gives again what it is about to give now."""
        return self._drawing_from(self.generator and self.generator.clone_state())

    @contextmanager
    def _drawing_from(self, generator: torch.Generator | None) -> Iterator[None]:
        own, self.generator = self.generator, generator
        try:
            yield
        finally:
            self.generator = own
