"""Several batches under way at once, which is how a large log gains from a second core.

These models' operations are too small to share out, so a core takes whole batches, each on a twin of the
model. A batch then meets weights that lack the two steps just before it. That holds on one core as well, so
the numbers don't depend on how many there are.
"""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ktray.models.base import Model
from ktray.models.dropout import Dropout
from ktray.threads import ahead
from ktray.training.optimizer import move_towards

CORES = 2
LANES = CORES + 1  # so that a core that ends early finds a batch waiting

Gradients = Callable[[int, np.random.Generator, Model | None], list[Tensor]]  # of a step, on a twin
Apply = Callable[[int, list[Tensor]], None]


def one_by_one(steps: int, gradients: Gradients, apply: Apply, rng: np.random.Generator) -> None:
    for step in range(steps):
        apply(step, gradients(step, rng, None))


def twin_of(model: Model) -> Model:
    """The summary of the data is frozen, and slow to copy."""
    return copy.deepcopy(model, {id(model.trained_on): model.trained_on})


def draws_in_any_order(model: Model) -> bool:
    """torch's recurrent layers take their dropout from the generator that all threads share."""
    return any(isinstance(layer, torch.nn.RNNBase) and layer.dropout for layer in model.modules())


class Lanes:
    def __init__(self, model: Model, device: torch.device, threaded: bool) -> None:
        self._model, self._device, self._threads = model, device, CORES * threaded
        self._twins = [twin_of(model) for _ in range(LANES)]

    def run(self, steps: int, gradients: Gradients, apply: Apply, rng: np.random.Generator) -> None:
        rngs, weights = rng.spawn(LANES), [*self._model.parameters()]
        for twin, own in zip(self._twins, rngs, strict=True):
            self._prepare(twin, int(own.integers(2**62)))

        def on_its_twin(step: int) -> list[Tensor]:
            torch.get_num_threads()  # A new thread takes on the process's count only when it is asked.
            return gradients(step, rngs[step % LANES], self._twins[step % LANES])

        for step, found in enumerate(ahead(on_its_twin, range(steps), self._threads)):
            apply(step, found)
            move_towards([*self._twins[step % LANES].parameters()], weights)
        move_towards([*self._model.buffers()], [*self._twins[0].buffers()])

    def _prepare(self, twin: Model, seed: int) -> None:
        twin.load_state_dict(self._model.state_dict())
        generator = torch.Generator().manual_seed(seed) if self._device.type == "cpu" else None
        for module in twin.modules():
            if isinstance(module, Dropout):
                module.generator = generator
