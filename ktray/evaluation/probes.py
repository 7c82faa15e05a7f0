"""Does a right answer raise the prediction? Asked of made-up histories (r1, r2) and of real ones."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ktray.data.attempts import Attempts, count_within, whole_histories
from ktray.data.batches import Batch, Block, to_device
from ktray.data.summary import DataSummary
from ktray.data.windows import Windowing, Windows
from ktray.evaluation.scoring import score_in_batches
from ktray.models.base import Model

# A smaller fall in a logit is rounding, not an inversion.
ROUNDING = 1e-5
STRETCH = 2**18  # attempts that are searched for misses at once, so that memory doesn't grow with the log


def probe_batch(skill: Tensor, right: Tensor, length: int, data: DataSummary) -> Batch:
    """For each `skill` [B], `length` attempts of which the last `right` [B] are right, then one question."""
    step = torch.arange(length, device=skill.device)
    skills = skill[:, None, None].expand(-1, length, 1)
    items = torch.zeros_like(skills[..., 0])
    correct = (step >= length - right[:, None]).float()
    return Batch(
        skills, items, correct, skills[:, :1], items[:, :1], items[:, :1] + length
    ).with_typical_inputs(data)


def skill_sample(skills: list[str], count: int) -> set[str]:
    """Not by the run's seed or fold, so that runs are compared on the same. A larger one holds a smaller."""
    return {skills[n] for n in np.random.default_rng(0).permutation(len(skills))[:count]}


@torch.inference_mode()
def probe_curves(model: Model, skills: np.ndarray, length: int, device: torch.device) -> Tensor:
    """[skills, length + 1] the logits y_0 .. y_T. Probabilities would saturate into ties."""

    def score(rows: np.ndarray) -> Tensor:
        skill = to_device(skills[rows // (length + 1)], device, torch.long)
        right = to_device(rows % (length + 1), device, torch.long)
        return model(probe_batch(skill, right, length, model.trained_on))

    logits = score_in_batches(score, np.full(len(skills) * (length + 1), length), device)
    return torch.cat(logits).view(len(skills), length + 1)


def flip_pairs(attempts: Attempts, windows: Windows, device: torch.device) -> tuple[Batch, Batch, Tensor]:
    """A question about each window's last attempt, as it was and with one answer turned right.

    That answer is the latest wrong one on an asked skill. The [B] mask says which windows have one.
    """
    last, miss = (
        to_device(own, device, torch.long) for own in (windows.size - 1, _last_miss(attempts, windows))
    )
    batch = Block.of(windows).batch(attempts, device).asking_only(last)
    return batch, _turned_right(batch, miss), miss >= 0


def after_a_miss(attempts: Attempts, windowing: Windowing) -> np.ndarray:
    """The scored attempts whose prediction sees a wrong answer on one of their skills."""
    found, offsets = np.zeros(len(attempts), bool), attempts.offsets
    for students in whole_histories(attempts.lengths, STRETCH):
        start, position = offsets[students.start], count_within(attempts.lengths[students])
        stretch, bits = slice(start, offsets[students.stop]), len(position).bit_length()
        attempt, skill = attempts.skill_pairs(stretch)
        keys = np.sort(skill.astype(np.int64) << bits | attempt)
        attempt = keys & (2**bits - 1)
        misses = np.maximum.accumulate(np.where(attempts.correct[stretch][attempt], -1, keys))
        seen = position - windowing.first_seen(position)
        found[start + attempt[1:][keys[1:] - misses[:-1] <= seen[attempt[1:]]]] = True
    return np.flatnonzero(found & attempts.scored)


def inversion_sample(attempts: Attempts, windowing: Windowing, count: int) -> Windows:
    """What the predictions for up to `count` attempts after a miss see, in random order."""
    candidates = after_a_miss(attempts, windowing) if count else np.zeros(0, int)
    # Not the run's seed, so that runs are compared on the same attempts.
    chosen = np.random.default_rng(0).choice(candidates, min(count, len(candidates)), replace=False)
    student = np.searchsorted(attempts.offsets, chosen, "right") - 1
    return windowing.ending_at(chosen, chosen - attempts.offsets[student])


@torch.inference_mode()
def inversion_rate(
    model: Model, attempts: Attempts, windowing: Windowing, sample: int, device: torch.device
) -> float:
    """How often turning the latest wrong answer on a skill into a right one lowers the prediction."""
    windows = inversion_sample(attempts, windowing, sample)
    if not len(windows):
        return np.nan
    turned = np.append(np.full(len(windows), -1), _last_miss(attempts, windows))
    twice = windows[np.tile(np.arange(len(windows)), 2)]
    before, after = _last_logits(model, attempts, twice, turned, device).chunk(2)
    return int((after < before - ROUNDING).sum()) / len(windows)


def _last_logits(
    model: Model, attempts: Attempts, windows: Windows, turned: np.ndarray, device: torch.device
) -> Tensor:
    """[W] for each window's last attempt, with the answer at step `turned` [W] made right; -1 is none.

    Windows that differ only in where they end share one pass over the longest.
    """
    order = np.lexsort((windows.size, turned, windows.start))
    begins = np.flatnonzero(np.diff(np.stack([windows.start, turned])[:, order], prepend=-2).any(0))
    counts = np.diff(begins, append=len(order))
    longest, logits = order[begins + counts - 1], torch.empty(len(order), device=device)

    def score(rows: np.ndarray) -> None:
        # [B, A] Padding repeats a row's last question.
        asked = order[begins[rows, None] + np.minimum(np.arange(counts[rows].max()), counts[rows, None] - 1)]
        place, step, miss = (
            to_device(own, device, torch.long)
            for own in (asked, windows.size[asked] - 1, turned[asked[:, 0]])
        )
        batch = Block.of(windows[longest[rows]]).batch(attempts, device).asking_only(step)
        logits[place] = model(_turned_right(batch, miss))

    score_in_batches(score, windows.size[longest] + counts - 1, device)
    return logits


def _turned_right(batch: Batch, step: Tensor) -> Batch:
    steps = torch.arange(batch.correct.shape[1], device=step.device)
    return replace(batch, correct=batch.correct + (steps == step[:, None]))


def _last_miss(attempts: Attempts, windows: Windows) -> np.ndarray:
    """[W] the step of the latest wrong answer on a skill of each window's last attempt, or -1."""
    window, step = np.repeat(np.arange(len(windows)), windows.size - 1), count_within(windows.size - 1)
    wrong = np.flatnonzero(attempts.correct[windows.start[window] + step] == 0)
    miss, skill = attempts.skill_pairs(windows.start[window[wrong]] + step[wrong])
    asker, asked = attempts.skill_pairs(windows.start + windows.size - 1)
    miss, count = wrong[miss], np.int64(len(windows))  # The codes have only 32 bits.
    miss = miss[np.isin(skill * count + window[miss], asked * count + asker)]
    latest = np.full(len(windows), -1)
    np.maximum.at(latest, window[miss], step[miss])
    return latest
