"""A model's predictions for a log. Validation, test scoring and `ktray predict` all come through here."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ktray.data.attempts import Attempts
from ktray.data.batches import Batch, Block, to_device
from ktray.data.windows import Windowing
from ktray.evaluation.scoring import score_in_batches
from ktray.models.base import Model
from ktray.process_group import ProcessGroup

MOST_KEPT = 2**21  # attempts with fixed inputs, at up to 200 bytes each


@torch.inference_mode()
def predict(
    model: Model,
    attempts: Attempts,
    windowing: Windowing,
    group: ProcessGroup,
    tokens: int | None = None,
    fixed: Tensor | None = None,
) -> np.ndarray:
    """[N] each scored attempt's probability. Each member of the group gets them all."""
    logits = torch.zeros(len(attempts) + 1, device=group.device)
    _fill(logits, model, attempts, windowing, group, tokens, fixed)
    return probabilities(group.add_up([logits[:-1]])[0])


@torch.inference_mode()
def fixed_inputs(
    model: Model, attempts: Attempts, windowing: Windowing, group: ProcessGroup
) -> Tensor | None:
    """[N, F] the model's, if they are worth keeping. A member of a group would need only some."""
    if not model.fixed_width or len(attempts) > MOST_KEPT or group.size > 1:
        return None
    table = torch.zeros(len(attempts) + 1, model.fixed_width, device=group.device)
    _fill(table, model.fixed_inputs, attempts, windowing, group)
    return table[:-1]


def _fill(
    table: Tensor,
    work: Callable[[Batch], Tensor],
    attempts: Attempts,
    windowing: Windowing,
    group: ProcessGroup,
    tokens: int | None = None,
    fixed: Tensor | None = None,
) -> None:
    """A row of `table` [N + 1, ...] for each scored attempt. Padding is written to the last."""
    torch.get_num_threads()  # A new thread takes on the process's count only when it is asked.
    windows = windowing.cut(attempts)

    def score(rows: np.ndarray) -> None:
        block = Block.of(windows[rows])
        place = to_device(np.where(block.scored, block.attempt, -1), group.device, torch.long)
        table[place] = work(block.batch(attempts, group.device, windowing.hidden, fixed))

    score_in_batches(score, windows.size, group.device, tokens=tokens, share=group.share)


def probabilities(logits: Tensor) -> np.ndarray:
    return logits.sigmoid().cpu().numpy()
