"""The loss of one batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ktray.config.settings import RunSettings
from ktray.data.attempts import Attempts
from ktray.data.batches import Batch, Block, to_device
from ktray.data.windows import Windowing, Windows
from ktray.evaluation.probes import after_a_miss, flip_pairs, probe_batch
from ktray.evaluation.targets import targets
from ktray.models.base import Model
from ktray.models.dropout import Dropout
from ktray.process_group import ProcessGroup

WAVINESS_SKILLS = 4  # drawn for each window, as an unbiased estimate of the mean over all
MONOTONIC_PAIRS = 16  # of each kind, in each step
MARGIN = 0.05  # logits that one more right answer should add


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Attempts to learn from, real or made up."""

    attempts: Attempts
    windowing: Windowing
    settings: RunSettings
    part_of: int | None = None  # so many attempts in all
    fixed: Tensor | None = None  # [N, F] the model's fixed inputs

    @property
    def total(self) -> int:
        return self.part_of or len(self.attempts)

    @cached_property
    def windows(self) -> Windows:
        return self.windowing.cut(self.attempts)

    @cached_property
    def targets(self) -> np.ndarray:
        return targets(self.attempts, self.settings)

    @cached_property
    def after_a_miss(self) -> Windows:
        attempt = after_a_miss(self.attempts, self.windowing)
        return self.windowing.ending_at(attempt, self.attempts.position[attempt])


def batch_loss(
    model: Model,
    data: TrainingData,
    rows: np.ndarray,
    skills: int,
    group: ProcessGroup,
    rng: np.random.Generator,
) -> Tensor:
    """This member's part of the loss on these windows. The parts add up to the mean over real answers."""
    weights, windows = data.settings.loss, data.windows[rows]
    loss = torch.zeros((), device=group.device)
    # Every member draws everything, so that their generators stay in step.
    if weights.monotonic:
        with _without_dropout(model):  # The two of a pair must differ only in their answers.
            hinge = _monotonic(model, data, skills, group.device, rng)
        loss = loss + weights.monotonic / group.size * hinge
    wavy = weights.waviness_l1 or weights.waviness_l2
    share, block = _own_share(model, windows, group)
    drawn = rng.integers(1, skills + 1, (len(rows), WAVINESS_SKILLS))[share] if wavy else None

    batch = block.batch(data.attempts, group.device, fixed=data.fixed)
    weight = to_device(block.scored / windows.answers, group.device, torch.float)  # [B, T + 1]
    target = to_device(data.targets[block.attempt], group.device, torch.float)
    logits = model(batch).float()
    if data.settings.target == "knowledge_state":
        loss = loss + (weight * (logits.sigmoid() - target).square()).sum()
    else:
        loss = loss + binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    if (extra := model.extra_loss(batch, logits, target)) is not None:
        loss = loss + (weight * extra).sum()
    if weights.reconstruction:
        loss = loss + weights.reconstruction * _reconstruction(model, batch, weight[:, 1:])
    if drawn is not None:
        change = _changes(model, batch, to_device(drawn, group.device, torch.long))
        waviness = weights.waviness_l1 * change.abs() + weights.waviness_l2 * change.square()
        loss = loss + (waviness.mean(2) * weight[:, 2:]).sum()
    return loss


def _own_share(model: Model, windows: Windows, group: ProcessGroup) -> tuple[slice, Block]:
    """This member's rows of a batch, padded and dropped out as they would be in the whole."""
    is_spare = group.rank >= len(windows)  # It works on the first row, which then counts for nothing.
    share, whole = slice(0, 1) if is_spare else group.share, Block.of(windows)
    for module in model.modules() if group.size > 1 else ():
        if isinstance(module, Dropout):
            module.part_of = len(windows), share
    earlier = None if whole.earlier is None else whole.earlier[share]
    return share, Block(whole.attempt[share], whole.scored[share] & (not is_spare), earlier)


def _reconstruction(model: Model, batch: Batch, weight: Tensor) -> Tensor:
    """Just after an attempt, the prediction for its own skills should match its answer."""
    logits = model(batch.asking_attempts(batch.seen[:, 1:])).float()
    return binary_cross_entropy_with_logits(logits, batch.correct, weight, reduction="sum")


def _changes(model: Model, batch: Batch, skills: Tensor) -> Tensor:
    """[B, T - 1, S] how the predictions for `skills` [B, S] move from one attempt to the next."""
    steps, count = batch.correct.shape[1], skills.shape[1]
    asked, seen = skills.repeat(1, steps), batch.seen[:, 1:].repeat_interleave(count, 1)
    logits = model(batch.asking(asked[..., None], torch.zeros_like(asked), seen)).float()
    return logits.sigmoid().view(-1, steps, count).diff(dim=1)


def _monotonic(
    model: Model, data: TrainingData, skills: int, device: torch.device, rng: np.random.Generator
) -> Tensor:
    """A hinge on pairs of histories, where the one with more right answers should be predicted higher.

    Some pairs are probes, of any length up to twice the measured one; the others are real histories.
    """
    length = int(rng.integers(1, 2 * data.settings.probe.length + 1))
    fewer = rng.integers(length, size=MONOTONIC_PAIRS)
    more = rng.integers(fewer + 1, length + 1)
    skill = np.tile(rng.integers(1, skills + 1, MONOTONIC_PAIRS), 2)
    right = to_device(np.append(fewer, more), device, torch.long)
    pairs = probe_batch(to_device(skill, device, torch.long), right, length, model.trained_on)
    low, high = model(pairs).float().chunk(2)
    loss = (MARGIN + low - high).relu().mean()
    if len(data.after_a_miss):
        drawn = data.after_a_miss[rng.integers(len(data.after_a_miss), size=MONOTONIC_PAIRS)]
        before, after, _ = flip_pairs(data.attempts, drawn, device)
        loss = loss + (MARGIN + model(before).float() - model(after).float()).relu().mean()
    return loss


@contextmanager
def _without_dropout(model: Model) -> Iterator[None]:
    """Recurrent layers stay in training mode, the only one in which cuDNN has a backward pass."""
    rates = {layer: layer.dropout for layer in model.modules() if isinstance(layer, torch.nn.RNNBase)}
    model.eval()
    for layer in rates:
        layer.train().dropout = 0.0
    try:
        yield
    finally:
        model.train()
        for layer, rate in rates.items():
            layer.dropout = rate
