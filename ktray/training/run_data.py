"""One run's training, validation and test attempts, as its model sees them, a part at a time."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ktray.config.settings import RunSettings
from ktray.config.spec import RunSpec
from ktray.data.attempts import Attempts
from ktray.data.batches import Block
from ktray.data.dataset import Dataset
from ktray.evaluation.cold_start import histories_for
from ktray.evaluation.inference import fixed_inputs, predict
from ktray.evaluation.scoring import MOST_TOKENS
from ktray.evaluation.targets import targets
from ktray.models.base import Model
from ktray.process_group import ProcessGroup
from ktray.threads import ahead
from ktray.training.losses import TrainingData

SAMPLE = 2**17  # attempts of a large log, for a check within an epoch and for probes
PIECES = 4


class Answers(NamedTuple):
    """Of scored attempts."""

    target: np.ndarray
    probability: np.ndarray


class _ToScore(NamedTuple):
    attempts: Attempts  # encoded
    target: np.ndarray
    fixed: Tensor | None = None


class RunData:
    """Skills and items that training has come first in the codes. What is small is prepared only once."""

    def __init__(self, spec: RunSpec, settings: RunSettings, dataset: Dataset, group: ProcessGroup) -> None:
        self._spec, self._group, cores = spec, group, group.cores
        self._pool = ThreadPoolExecutor(1)
        self._begun: dict[tuple[int, int], Future[TrainingData]] = {}
        validates = settings.train.final_epochs is None
        chosen = histories_for(dataset, spec.fold, spec.seed, settings.cold_start, validates)
        self._settings, self.train = settings, replace(chosen[0], cores=cores).in_own_codes()
        self.valid, self.test = (replace(own, log=self.train.log, cores=cores) for own in chosen[1:])
        self.skills, self.items = self.train.used()
        self.summary, self._by_others = settings.summary_of(self.train)
        # Threads hold the GIL for a smaller share of a larger batch.
        self._tokens = MOST_TOKENS[group.device.type] * (2 if self.train.of_a_large_log else 1)
        self._kept: TrainingData | None = None
        self._checked: list[_ToScore] = []

    def whole(self) -> TrainingData:
        """All the training attempts at once."""
        return self._only_part if self.train.part_count == 1 else self._training_data(self._everyone)

    def sample(self) -> TrainingData:
        """All the training attempts, unless they are large."""
        return self._only_part if self.train.part_count == 1 else self._training_data(self.train.parts()[0])

    @cached_property
    def test_sample(self) -> Attempts:
        """Encoded. All the test attempts, unless they are large."""
        return self.summary.encoded(self.test.sample(SAMPLE).attempts())

    def part(self, model: Model, epoch: int, number: int) -> TrainingData:
        """Each epoch deals the students out afresh."""
        if self.train.part_count == 1:
            if self._kept is None:
                data = self._only_part
                self._kept = replace(
                    data, fixed=fixed_inputs(model, data.attempts, data.windowing, self._group)
                )
            return self._kept
        begun = self._begun.pop((epoch, number), None)
        return self._prepared(epoch, number) if begun is None else begun.result()

    def begin_part(self, epoch: int, number: int) -> None:
        """Have a spare core prepare it."""
        if self.train.part_count > 1 and self._group.cores > 1:
            self._begun = {(epoch, number): self._pool.submit(self._prepared, epoch, number)}

    def _prepared(self, epoch: int, number: int) -> TrainingData:
        rng = np.random.default_rng([self._spec.seed, self._spec.fold, epoch, *b"parts"])
        data = self._training_data(self.train.parts(rng)[number])
        late = data.windows[data.windows.context.argmax(0, keepdims=True)]
        Block.of(late).batch(data.attempts, self._group.device)  # so that the ledger is there for both lanes
        return data

    def validated(self, model: Model, sample: bool = False) -> Answers:
        def answers(own: _ToScore) -> Answers:
            scored = own.attempts.scored
            return Answers(own.target[scored], self._predicted(model, own.attempts, own.fixed)[scored])

        if sample or not self.valid.of_a_large_log:
            self._checked = self._checked or self._to_check(model)
            parts = ahead(answers, self._checked, self.valid.threads)
        else:
            parts = self.valid.map(lambda part, _: answers(self._to_score(part)))
        return Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def tested(self, model: Model) -> np.ndarray:
        """[N] for the test attempts, context included."""
        if not self.test.of_a_large_log:
            return self._predicted(model, self.test_sample)
        parts = self.test.map(lambda part, _: self._predicted(model, self.summary.encoded(part)))
        return np.concatenate([*parts])

    def _predicted(self, model: Model, encoded: Attempts, fixed: Tensor | None = None) -> np.ndarray:
        return predict(model, encoded, self._settings.scoring_windows, self._group, self._tokens, fixed)

    @property
    def _everyone(self) -> np.ndarray:
        return np.arange(len(self.train.students))

    @cached_property
    def _only_part(self) -> TrainingData:
        return self._training_data(self._everyone)

    def _to_check(self, model: Model) -> list[_ToScore]:
        """A large log's sample is in pieces that cores can share."""
        sample, windowing = self.valid.sample(SAMPLE), self._settings.scoring_windows
        pieces = np.array_split(np.arange(len(sample.students)), PIECES if sample.of_a_large_log else 1)
        return [
            own._replace(fixed=fixed_inputs(model, own.attempts, windowing, self._group))
            for own in (self._to_score(sample[rows].attempts()) for rows in pieces)
        ]

    def _to_score(self, attempts: Attempts) -> _ToScore:
        return _ToScore(self.summary.encoded(attempts), targets(attempts, self._settings))

    def _training_data(self, rows: np.ndarray) -> TrainingData:
        attempts = self.train[rows].attempts()
        attempts = self.summary.encoded(
            attempts, self._by_others.of(attempts, rows) if self._by_others else None
        )
        return TrainingData(attempts, self._settings.training_windows, self._settings, len(self.train))
