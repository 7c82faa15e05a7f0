"""Weight updates, their rate, and a running average of the weights."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from ktray.config.settings import Train

AUTO_RATE, FALLS_FROM = 0.01, 500_000  # attempts


class Optimizer:
    """torch's functional optimizers, since its classes import the compiler: a fifth of a short run.

    Their state is also plain tensors, which a checkpoint can hold without pickling.
    """

    def __init__(self, named: dict[str, Tensor], settings: Train) -> None:
        weights = list(named.values())
        self.names, self.weights, self.settings = list(named), weights, settings
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.steps = [weight.new_zeros(()) for weight in weights]

    @property
    def state(self) -> dict[str, Tensor]:
        parts = {"mean": self.means, "square": self.squares, "steps": self.steps}
        return {f"{part}/{name}": own[n] for part, own in parts.items() for n, name in enumerate(self.names)}

    def reset(self) -> None:
        for tensor in self.state.values():
            tensor.zero_()

    @torch.no_grad()
    def step(self, gradients: list[Tensor], rate: float) -> None:
        # The fused kernel reads memory in order, whatever a tensor's strides.
        gradients = [gradient.contiguous() for gradient in gradients]
        if self.settings.clip:
            scale = (self.settings.clip / torch.nn.utils.get_total_norm(gradients)).clamp(max=1)
            gradients = [gradient * scale for gradient in gradients]
        decay = self.settings.weight_decay
        if self.settings.optimizer == "sgd":
            no_momentum: list[Tensor | None] = [None] * len(gradients)
            sgd(
                self.weights, gradients, no_momentum,
                lr=rate, weight_decay=decay, momentum=0.0, dampening=0.0, nesterov=False, maximize=False,
            )  # fmt: skip
        else:
            adam(
                self.weights, gradients, self.means, self.squares, [], self.steps,
                lr=rate, weight_decay=decay, decoupled_weight_decay=True,
                beta1=self.settings.beta1, beta2=0.999, eps=1e-8, fused=True, amsgrad=False, maximize=False,
            )  # fmt: skip


def learning_rate(settings: Train, attempts: int, step: int, epochs: float) -> float:
    """For the `step`, from 1, that begins after this many `epochs` on so many `attempts`."""
    rate = settings.learning_rate
    if rate == "auto":  # A large log has steps to spare, and gains from less noise in each.
        rate = max(AUTO_RATE * math.sqrt(min(FALLS_FROM / attempts, 1)), AUTO_RATE / 10)
    span = settings.decay_epochs or (10 if settings.decay == "step" else settings.max_epochs)
    done, warm = min(epochs / span, 1.0), step / max(settings.warmup_steps, 1)
    share = {
        "none": 1.0,
        "linear": 1 - done,
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "step": 0.5 ** (epochs // span),
        "inverse_sqrt": max(warm, 1.0) ** -0.5,
    }[settings.decay]
    return rate * min(warm, 1.0) * share


@torch.no_grad()
def move_towards(targets: Sequence[Tensor], sources: Sequence[Tensor], share: float = 1.0) -> None:
    if targets and share != 1:
        torch._foreach_lerp_(list(targets), list(sources), share)
    elif targets:
        torch._foreach_copy_(list(targets), list(sources))
