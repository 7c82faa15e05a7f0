import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Dropout that draws four units' luck from each random number.

    On a CPU `nn.Dropout` spends about as long on its draws as a small LSTM does on its forward pass.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64, device=values.device)
        luck = bits.random_(-(2**63), None).view(torch.int16)[: values.numel()].view(values.shape)
        keep = luck >= int((self.rate - 0.5) * 2**16)
        return values * keep.to(values.dtype).mul_(1 / (1 - self.rate))
