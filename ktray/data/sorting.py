"""Sorting and searching a batch's keys, which on a CPU NumPy does several times as fast as torch."""

import numpy as np
import torch
from torch import Tensor


def sort_order(keys: Tensor) -> Tensor:
    """Of `keys` [E]. Equal ones come in any order."""
    return torch.from_numpy(np.argsort(keys.numpy())) if keys.is_cpu else keys.argsort()


def entries_between(keys: Tensor, lowest: Tensor, beyond: Tensor) -> tuple[Tensor, Tensor]:
    """[Q] twice: where each range begins and ends among the sorted `keys`."""
    if not keys.is_cpu:
        return torch.searchsorted(keys, lowest), torch.searchsorted(keys, beyond)
    # In order, each search takes much the same turns as the last.
    order, places = np.argsort(lowest.numpy()), np.empty((2, len(lowest)), np.int64)
    for own, wanted in zip(places, (lowest, beyond), strict=True):
        own[order] = np.searchsorted(keys.numpy(), wanted.numpy()[order])
    return torch.from_numpy(places[0]), torch.from_numpy(places[1])
