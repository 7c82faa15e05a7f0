"""The processes that train one run together. Alone, every method is a no-op."""

import re
import socket
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from ktray.errors import UserError


def gpu_fault(device: str | torch.device = "cuda") -> str | None:
    """Why this process can't compute on the GPU, or None if it can.

    `torch.cuda.is_available()` is no proof: it is true of a card that the wheel has no kernels for.
    """
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is built without CUDA"
    try:
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()  # A kernel's error surfaces only when its result is read.
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0]
    return None


def usable_gpu() -> bool:
    return gpu_fault() is None


@dataclass(frozen=True)
class ProcessGroup:
    """All members draw the same batches and each takes a share of every one, so none waits for another."""

    device: torch.device
    rank: int = 0
    size: int = 1
    cores: int = 1  # that each member may keep busy

    @classmethod
    def alone(cls, device: str | torch.device = "auto") -> Self:
        """`auto` is the GPU if it works, and else the CPU."""
        if (name := str(device)) == "auto":
            name = "cuda" if usable_gpu() else "cpu"
        elif not re.fullmatch(r"cpu|cuda(:[0-9]{1,2})?", name):
            raise UserError(f"the device should be auto, cpu, cuda or cuda:NUMBER, not {name!r}")
        elif name != "cpu" and (fault := gpu_fault(name)):
            raise UserError(f"the device {name} can't be used: {fault}")
        return cls(torch.device(name))

    @classmethod
    def joined(cls, device: torch.device) -> Self:
        return cls(device, dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        """Only the leader writes files."""
        return self.rank == 0

    @property
    def share(self) -> slice:
        return slice(self.rank, None, self.size)

    def add_up(self, tensors: list[Tensor]) -> list[Tensor]:
        """Each tensor's sum over the members, in one exchange."""
        if self.size == 1:
            return tensors
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        parts = flat.split([tensor.numel() for tensor in tensors])
        return [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]

    def hosts(self) -> list[str]:
        names = np.zeros((self.size, 255), np.uint8)
        own = socket.gethostname().encode()
        names[self.rank, : len(own)] = list(own)
        everyone = self.add_up([torch.from_numpy(names).to(self.device)])[0].cpu().numpy()
        return [name.tobytes().rstrip(b"\0").decode() for name in everyone]
