"""Two batches under way at once, which is how a large log gains from a second core.

These models' operations are too small to share out, so each core takes whole batches, on a twin of the model.
A batch can't wait for the step just before it, and takes that to be like the one before: without this guess,
a run needs twice the epochs. One core does the same, so the numbers don't depend on how many there are.
"""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event, Semaphore

import numpy as np
import torch
from torch import Tensor

from ktray.models.base import Model
from ktray.models.dropout import Dropout
from ktray.training.optimizer import move_towards

LANES = 2  # With three, the guess is too poor.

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
        self._model, self._device = model, device
        self._twins = [twin_of(model) for _ in range(LANES)]
        self._second_core = ThreadPoolExecutor(1) if threaded else None

    def run(self, steps: int, gradients: Gradients, apply: Apply, rng: np.random.Generator) -> None:
        """Steps are applied in order, each by its own lane: waking a third thread for it costs more."""
        rngs, weights = rng.spawn(LANES), [*self._model.parameters()]
        turns, abandoned = [Semaphore(1), Semaphore(0)], Event()
        for twin, own in zip(self._twins, rngs, strict=True):
            self._prepare(twin, int(own.integers(2**62)))

        def take(step: int) -> None:
            lane, twin = step % LANES, self._twins[step % LANES]
            found, guess = gradients(step, rngs[lane], twin), [*twin.parameters()]
            turns[lane].acquire()
            if not abandoned.is_set():
                move_towards(guess, weights)
                apply(step, found)
                move_towards(guess, weights, 2.0)
            turns[1 - lane].release()

        @contextmanager
        def failing_together() -> Iterator[None]:
            """A lane that waited for its turn for ever would keep Python from exiting."""
            try:
                yield
            except BaseException:
                abandoned.set()
                for turn in turns:
                    turn.release()
                raise

        def drive(own_steps: range) -> None:
            torch.get_num_threads()  # A new thread takes on the process's count only when it is asked.
            for step in own_steps:
                if not abandoned.is_set():
                    take(step)

        if self._second_core is None:
            drive(range(steps))
        else:
            with failing_together():
                odd = self._second_core.submit(failing_together()(drive), range(1, steps, LANES))
                drive(range(0, steps, LANES))
                odd.result()
        move_towards([*self._model.buffers()], [*self._twins[0].buffers()])

    def _prepare(self, twin: Model, seed: int) -> None:
        twin.load_state_dict(self._model.state_dict())
        generator = torch.Generator().manual_seed(seed) if self._device.type == "cpu" else None
        for module in twin.modules():
            if isinstance(module, Dropout):
                module.generator = generator
