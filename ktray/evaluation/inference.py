"""A model's predictions for a log. Validation, test scoring and `ktray predict` all come through here."""

import numpy as np
import torch
from torch import Tensor

from ktray.data.attempts import Attempts
from ktray.data.batches import Block, to_device
from ktray.data.windows import Windowing
from ktray.evaluation.scoring import score_in_batches
from ktray.models.base import Model
from ktray.process_group import ProcessGroup


@torch.inference_mode()
def predict(
    model: Model, attempts: Attempts, windowing: Windowing, group: ProcessGroup, tokens: int | None = None
) -> np.ndarray:
    """[N] each scored attempt's probability. Each member of the group gets them all."""
    torch.get_num_threads()  # A new thread takes on the process's count only when it is asked.
    windows = windowing.cut(attempts)
    logits = torch.zeros(len(attempts) + 1, device=group.device)  # Padding is written to the spare place.

    def score(rows: np.ndarray) -> None:
        block = Block.of(windows[rows])
        place = to_device(np.where(block.scored, block.attempt, -1), group.device, torch.long)
        logits[place] = model(block.batch(attempts, group.device, windowing.hidden))

    score_in_batches(score, windows.size, group.device, tokens=tokens, share=group.share)
    return probabilities(group.add_up([logits[:-1]])[0])


def probabilities(logits: Tensor) -> np.ndarray:
    return logits.sigmoid().cpu().numpy()
