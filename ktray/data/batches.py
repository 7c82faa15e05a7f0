"""What a model is given: histories, and questions about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ktray.data.attempts import Attempts
from ktray.data.features import Feature
from ktray.data.ledger import Earlier, earlier_in
from ktray.data.summary import DataSummary
from ktray.data.windows import Windows

FIXED = "fixed inputs"  # the note in which a model may find its own, [B, A, F]


@dataclass(frozen=True)
class Batch:
    """B histories of T attempts, and A questions about each. An attempt has up to K skills.

    A question asks: having seen the first `seen` attempts, will the student get these skills right?
    Code 0 pads. A code above the model's number of skills or items is one that training never saw.
    """

    skills: Tensor  # [B, T, K]
    items: Tensor  # [B, T]
    correct: Tensor  # [B, T] 0.0 or 1.0
    asked_skills: Tensor  # [B, A, K]
    asked_items: Tensor  # [B, A]
    seen: Tensor  # [B, A] from 0 to T
    stepwise: bool = False  # question a has seen exactly a attempts, for a from 0 to T
    features: Mapping[str, Tensor] = field(default_factory=dict)  # [B, T] scaled numbers, or codes from 1
    asked_features: Mapping[str, Tensor] = field(default_factory=dict)  # [B, A] those known before the answer
    # [B, T + 1] the latest moment that is known after 0 to T attempts: when the next question was shown if
    # `times_at_start`, and else when the last answer came. None if the log has no times.
    moments: Tensor | None = None
    times_at_start: bool = False
    earlier: Earlier | None = None  # What came before these attempts, for a model that sums it up.
    # What a model has worked out about it. A changed copy starts with none.
    notes: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def times(self) -> Tensor:
        """[B, T] seconds since the history's first attempt, in float64. Zeros if the log has no times."""
        return self._moments[:, :-1] if self.times_at_start else self._moments[:, 1:]

    @property
    def asked_times(self) -> Tensor:
        """[B, A] on the same clock: the latest moment that a question may know."""
        return self._moments.gather(1, self.seen)

    @property
    def gaps(self) -> Tensor:
        """[B, T] seconds since the attempt before."""
        return pad(self.times.diff(dim=1), (1, 0)).float()

    @property
    def asked_gaps(self) -> Tensor:
        """[B, A] seconds since the last seen attempt. Zeros unless the times are those of starts."""
        return (self.asked_times - self.when_asked(self.times[..., None])[..., 0]).float()

    @property
    def _moments(self) -> Tensor:
        return (
            pad(torch.zeros_like(self.correct, dtype=torch.double), (1, 0))
            if self.moments is None
            else self.moments
        )

    def when_asked(self, states: Tensor) -> Tensor:
        """[B, T, H] states after each attempt become [B, A, H] at each question; zeros before the first."""
        states = pad(states, (0, 0, 1, 0))
        if self.stepwise:
            return states
        rows, steps, width = states.shape
        index = self.seen + steps * torch.arange(rows, device=states.device)[:, None]
        return states.flatten(0, 1).index_select(0, index.flatten()).view(*index.shape, width)

    def asking(
        self, skills: Tensor, items: Tensor, seen: Tensor, features: Mapping[str, Tensor] | None = None
    ) -> Self:
        """The same histories with other questions. Their features are typical unless they are given."""
        if features is None:  # A typical number is 0, and the commonest category is 1.
            known = self.asked_features.items()
            features = {name: own.new_full(items.shape, not own.is_floating_point()) for name, own in known}
        return replace(
            self, asked_skills=skills, asked_items=items, seen=seen, stepwise=False, asked_features=features
        )

    def asking_attempts(self, seen: Tensor) -> Self:
        """With each of the T attempts as a question."""
        return self.asking(
            self.skills, self.items, seen, {name: self.features[name] for name in self.asked_features}
        )

    def asking_only(self, questions: Tensor) -> Self:
        """Only some of each history's questions: `questions` is [B, A], or [B] for one."""
        rows = len(questions)
        at = torch.arange(rows, device=questions.device)[:, None], questions.view(rows, -1)
        features = {name: values[at] for name, values in self.asked_features.items()}
        return self.asking(self.asked_skills[at], self.asked_items[at], self.seen[at], features)

    def with_typical_inputs(self, data: DataSummary) -> Self:
        """For made-up histories: evenly spaced times, and the typical value of each feature."""
        (rows, steps), device = self.items.shape, self.items.device
        features, asked = {}, {}
        for name, feature in data.encoded_features({}, 1).items():
            typical = _feature_tensor(feature, device)
            features[name] = typical.repeat(rows, steps)
            if feature.before:
                asked[name] = typical.repeat(*self.seen.shape)
        moments = None
        if data.typical_gap is not None:
            times = data.typical_gap * np.arange(steps + 1)[None]
            moments = _moments(Feature(times, before=data.times_at_start), device).repeat(rows, 1)
        return replace(
            self, features=features, asked_features=asked, moments=moments, times_at_start=data.times_at_start
        )


@dataclass(frozen=True)
class Block:
    """Windows padded to a rectangle: [B, A] attempts."""

    attempt: np.ndarray  # indices into the log; padding repeats the window's last
    scored: np.ndarray
    earlier: np.ndarray | None = None  # [B] as in `Windows`

    @classmethod
    def of(cls, windows: Windows, spare: int = 0) -> Self:
        """With a `spare` column, a window's last attempt is part of its history too."""
        step = np.arange(max(2, windows.size.max() + spare))
        size = windows.size[:, None]
        scored = (step >= windows.context[:, None]) & (step < size)
        return cls(windows.start[:, None] + np.minimum(step, size - 1), scored, windows.earlier)

    def batch(
        self, attempts: Attempts, device: torch.device, hidden: int = 0, fixed: Tensor | None = None
    ) -> Batch:
        """Each attempt as a question. Its history is the attempts before it, but for the latest `hidden`.

        `fixed` [N, F] has the model's fixed inputs for each attempt, which hold only where it is scored.
        """
        steps = max(1, self.attempt.shape[1] - 1 - hidden)
        skills = _skills(attempts, attempts.skill_set[self.attempt]).to(device, non_blocking=True)
        items = to_device(attempts.item[self.attempt], device, torch.long)
        correct = to_device(attempts.correct[self.attempt[:, :steps]], device, torch.float)
        seen = torch.arange(items.shape[1], device=device)
        seen = ((seen - hidden).clamp(min=0) if hidden else seen).expand_as(items)
        features = {
            name: _feature_tensor(own[self.attempt], device) for name, own in attempts.features.items()
        }
        time, earlier = attempts.time, None
        if self.earlier is not None and self.earlier.any():
            earlier = earlier_in(attempts, self.attempt[:, 0], self.earlier, device)
        batch = Batch(
            skills[:, :steps],
            items[:, :steps],
            correct,
            skills,
            items,
            seen,
            stepwise=not hidden,
            features={name: values[:, :steps] for name, values in features.items()},
            asked_features={
                name: values for name, values in features.items() if attempts.features[name].before
            },
            moments=None if time is None else _moments(time[self.attempt[:, : steps + 1]], device),
            times_at_start=time is not None and time.before,
            earlier=earlier,
        )
        if fixed is not None:
            own = fixed.index_select(0, to_device(self.attempt.ravel(), device, torch.long))
            batch.notes[FIXED] = own.view(*items.shape, -1)
        return batch


def _skills(attempts: Attempts, skill_set: np.ndarray) -> Tensor:
    """[B, A, K] only the attempts with several skills have more than their first written."""
    counts = attempts.skill_counts[skill_set]
    skills = np.zeros((*skill_set.shape, widest := counts.max()), np.int64)
    skills[..., :1] = attempts.skill_sets[skill_set, :1]
    if widest > 1:
        several = np.nonzero(counts > 1)
        skills[several] = attempts.skill_sets[skill_set[several], :widest]
    return torch.from_numpy(skills)


def _feature_tensor(feature: Feature, device: torch.device) -> Tensor:
    return to_device(feature.values, device, torch.float if feature.categories is None else torch.long)


def _moments(time: Feature, device: torch.device) -> Tensor:
    """Of [B, T + 1] attempts. An answer's time holds its response time, so it is known a step later."""
    seconds = to_device(time.values - time.values[:, :1], device, torch.double)
    return seconds if time.before else pad(seconds[:, :-1], (1, 0))


def to_device(array: np.ndarray, device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array)).to(device, dtype, non_blocking=True)
