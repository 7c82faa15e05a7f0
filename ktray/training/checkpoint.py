"""A trainer's state between two epochs or parts, as one safetensors file."""

import safetensors.torch
import torch

from ktray.training.optimizer import move_towards
from ktray.training.progress import Progress
from ktray.training.trainer import Trainer


def dump_checkpoint(trainer: Trainer) -> bytes:
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in trainer.tensors.items()}
    progress = torch.frombuffer(bytearray(trainer.progress.model_dump_json(), "utf-8"), dtype=torch.uint8)
    return safetensors.torch.save(tensors | {"progress": progress})


def restore_checkpoint(trainer: Trainer, content: bytes) -> None:
    """One that is damaged, or holds other tensors, is passed over: starting again gives the same numbers."""
    try:
        stored = safetensors.torch.load(content)
        progress = Progress.model_validate_json(stored.pop("progress").numpy().tobytes())
    except (safetensors.SafetensorError, KeyError, ValueError):
        return
    own = trainer.tensors
    if _shapes(stored) == _shapes(own):
        trainer.progress = progress
        move_towards(list(own.values()), [stored[name].to(trainer.group.device) for name in own])


def _shapes(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
