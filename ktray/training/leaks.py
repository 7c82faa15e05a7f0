"""A user's model is checked on its run's real batches, before training and again after it."""

import copy

import numpy as np
import torch

from ktray.data.attempts import Attempts
from ktray.data.batches import Block, to_device
from ktray.data.windows import Windowing, Windows
from ktray.evaluation.scoring import score_in_batches
from ktray.models.base import Model
from ktray.models.contract import find_leak, shaken
from ktray.training.trainer import Trainer

FEWEST_WINDOWS = 256
LEAST_TOKENS = 2**18  # that a check may take: enough for every position of windows of 500


class Leaks(Exception):
    pass


def check_untrained(trainer: Trainer) -> None:
    if trainer.spec.config.model_code is not None:
        model, data = shaken(copy.deepcopy(trainer.model)), trainer.data.sample()
        _check(trainer, model, data.attempts, data.windowing)
        _check(
            trainer,
            model.train(),
            data.attempts,
            data.windowing,
            trainer.settings.train.tokens_for(data.total),
        )


def check_trained(trainer: Trainer) -> None:
    if trainer.spec.config.model_code is not None:
        _check(trainer, trainer.best, trainer.data.test_sample, trainer.settings.scoring_windows)


def _check(
    trainer: Trainer, model: Model, attempts: Attempts, windowing: Windowing, tokens: int | None = None
) -> None:
    device, windows = trainer.group.device, windowing.cut(attempts)
    if not len(windows):
        return
    rows, seen = _one_for_each_position(windows, windowing.hidden, max(LEAST_TOKENS, len(attempts)))

    def check(some: np.ndarray) -> None:
        batch = Block.of(windows[rows[some]]).batch(attempts, device, windowing.hidden)
        if problem := find_leak(model, batch, to_device(seen[some], device, torch.long)):
            raise Leaks(f"{trainer.settings.model.type} {problem}")

    score_in_batches(check, windows.size[rows], device, tokens=tokens)


def _one_for_each_position(windows: Windows, hidden: int, tokens: int) -> tuple[np.ndarray, np.ndarray]:
    """Windows, and where each is cut: at every position if `tokens` allow, since a leak may be at one."""
    rng, steps = np.random.default_rng(0), np.maximum(windows.size - 1 - hidden, 1)
    longest_first = np.argsort(-steps, kind="stable")
    longest = steps.max()
    seen = rng.permutation(longest)[: max(FEWEST_WINDOWS, tokens // longest)]
    seen = np.resize(seen, max(len(seen), min(FEWEST_WINDOWS, steps.sum())))
    long_enough = np.searchsorted(-steps[longest_first], -seen)
    return longest_first[rng.integers(long_enough)], seen
