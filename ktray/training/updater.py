"""One step: from a batch to new weights."""

import math

import numpy as np
import torch
from torch import Tensor

from ktray.config.settings import RunSettings
from ktray.evaluation.precision import mixed_precision
from ktray.models.base import Model
from ktray.models.embeddings import Difficulty
from ktray.process_group import ProcessGroup
from ktray.training.losses import TrainingData, batch_loss
from ktray.training.optimizer import Optimizer, move_towards

# In real attempts for each unit of `pretrain.anchor`:
PULL_HALVED = 4  # A prior of fixed strength still cost AUC with thousands of learners.
STEPS_HALVED = 30  # in variance
START_HALVED = 8  # times `pretrain.anchor_halved`


class Updater:
    """With `pretrain.anchor`, real data is learnt under a normal prior around the pre-trained weights.

    That prior rules a few learners and fades among many.
    """

    def __init__(self, model: Model, settings: RunSettings, skills: int, group: ProcessGroup) -> None:
        self.model, self.group, self._skills = model, group, max(skills, 1)
        self.optimizer = Optimizer(
            {n: w for n, w in model.named_parameters() if w.requires_grad}, settings.train
        )
        self.weights = self.optimizer.weights
        self.in_bfloat16 = _uses_bfloat16(settings.train.precision, group.device)
        self._strength = 0.0 if "anchor" in settings.pretrain.unused() else settings.pretrain.anchor
        self._halved = settings.pretrain.anchor_halved if self._strength else None
        # Difficulties have a prior of their own, and are the first thing that real data should teach.
        free = {id(module.weight) for module in model.modules() if isinstance(module, Difficulty)}
        self._anchors = {
            number: weight.detach().clone()
            for number, weight in enumerate(self.weights)
            if self._strength and id(weight) not in free
        }

    @property
    def state(self) -> dict[str, Tensor]:
        names = self.optimizer.names
        return self.optimizer.state | {
            f"anchor/{names[number]}": own for number, own in self._anchors.items()
        }

    def unlearnt(self, attempts: int) -> float:
        """The share of pre-training that is undone for so many real attempts: plenty do best afresh."""
        return 1 - self._held(attempts / START_HALVED)

    def _held(self, attempts: float) -> float:
        return _fading(attempts**2, self._halved**2) if self._halved else 1.0

    def drop_anchor(self) -> None:
        move_towards(list(self._anchors.values()), [self.weights[number] for number in self._anchors])

    def apply(self, gradients_and_loss: list[Tensor], rate: float, attempts: int | None) -> Tensor:
        """`attempts` counts all the real ones, or is None for a batch of made-up ones. Returns the loss."""
        *gradients, loss = gradients_and_loss
        if attempts is not None:
            strength = self._strength * self._held(attempts)
            pull = strength / attempts * _fading(attempts, PULL_HALVED * strength)
            for number, anchor in self._anchors.items():
                drift = self.weights[number].detach() - anchor
                gradients[number] = gradients[number].add(drift, alpha=pull)
            # Adam's steps don't shrink with the evidence, so full ones would shake an anchored model loose.
            rate *= math.sqrt(1 - _fading(attempts, STEPS_HALVED * strength))
        if self.weights:
            self.optimizer.step(gradients, rate)
        return loss

    def gradients(
        self, data: TrainingData, rows: np.ndarray, rng: np.random.Generator, twin: Model | None = None
    ) -> list[Tensor]:
        """The whole group's gradient for each weight, and last its loss. A `twin` stands in for the model."""
        model = self.model if twin is None else twin
        weights = self.weights if twin is None else [own for own in twin.parameters() if own.requires_grad]
        with mixed_precision(self.group.device, self.in_bfloat16):
            loss = batch_loss(model, data, rows, self._skills, self.group, rng)
        total = loss + model.penalty() / (data.total * self.group.size)
        gradients = torch.autograd.grad(total, weights, materialize_grads=True) if weights else ()
        return self.group.add_up([*gradients, loss.detach()])


def _fading(attempts: float, halved_at: float) -> float:
    return halved_at / (halved_at + attempts)


def _uses_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` means on a CPU with instructions for it. Without them it would be slower than float32."""
    if precision != "auto" or device.type != "cpu":
        return precision == "bfloat16"
    capabilities = torch.cpu.get_capabilities()
    has_instructions = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return bool(has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported())
