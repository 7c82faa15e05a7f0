"""One run's model, asked about logs. It takes names as they are, and turns them into its own codes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from ktray.config.settings import RunSettings
from ktray.data.attempts import Attempts, whole_histories
from ktray.data.batches import Batch, Block, to_device
from ktray.data.ledger import Earlier
from ktray.data.windows import Windows
from ktray.evaluation.inference import predict, probabilities
from ktray.evaluation.precision import true_float32
from ktray.evaluation.scoring import score_in_batches
from ktray.models.base import Model
from ktray.process_group import ProcessGroup
from ktray.results.model_card import ModelCard
from ktray.serving.questions import Pairs

ATTEMPTS_AT_ONCE = 2**18  # What a model is given of each takes over a hundred bytes.


class Predictor:
    def __init__(
        self, network: Model, card: ModelCard, settings: RunSettings, location: str, group: ProcessGroup
    ) -> None:
        self.card, self.location, self.settings = card, location, settings
        self.windowing = settings.next_step_windows
        self._group, self.device = group, group.device
        self.network = network.to(self.device).eval()
        # Also for a caller who has the network itself.
        network.forward = partial(_in_float32, network, self.device)  # type: ignore[method-assign]

    @cached_property
    def _codes(self) -> list[dict[str, int]]:
        return [
            {name: code for code, name in enumerate(own, 1)} for own in (self.card.skills, self.card.items)
        ]

    def codes(self, skills: list[str], items: list[str]) -> list[np.ndarray]:
        """For each list, 0 and then the model's codes. Each name that is new to it gets its own, after those.

        It costs no more for a model that knows many names.
        """
        return list(map(_code_table, (skills, items), self._codes))

    def coded(self, attempts: Attempts) -> Attempts:
        """In the model's codes, and without names."""
        skill, item = self.codes(attempts.skills, attempts.items)
        return replace(
            attempts, skills=[], items=[], skill_sets=skill[attempts.skill_sets], item=item[attempts.item]
        )

    def probabilities(self, coded: Attempts) -> np.ndarray:
        """[N] for each attempt, from the attempts before it."""
        pieces = self._pieces(coded, np.arange(len(coded.students)))
        return np.concatenate([predict(self.network, own, self.windowing, self._group) for _, own in pieces])

    def ask(
        self,
        log: Attempts,
        questions: Attempts,
        pairs: Pairs,
        waits: np.ndarray,
        earlier: Earlier | None = None,
    ) -> np.ndarray:
        """[P] each pair's probability, if its question is shown `waits` [P] seconds after the last attempt.

        The log and the questions are `coded`, and the questions `encoded` too.
        With `earlier`, the log is one window, and that came before it.
        """
        if len(log.students) == 1:  # A live student's every question comes this way.
            return self._ask(self.card.data.encoded(log), questions, pairs, waits, earlier)
        result, order = np.empty(len(pairs), np.float32), np.argsort(pairs.student, kind="stable")
        student = pairs.student[order]
        for students, piece in self._pieces(log, np.flatnonzero(np.bincount(student))):
            rows = order[student.searchsorted(students[0]) : student.searchsorted(students[-1], "right")]
            own = Pairs(students.searchsorted(pairs.student[rows]), pairs.seen[rows], pairs.question[rows])
            result[rows] = self._ask(piece, questions, own, waits[rows], earlier)
        return result

    def _pieces(self, coded: Attempts, students: np.ndarray) -> Iterator[tuple[np.ndarray, Attempts]]:
        """A few of these students at a time, with their `encoded` histories."""
        for some in whole_histories(coded.lengths[students], ATTEMPTS_AT_ONCE):
            yield students[some], self.card.data.encoded(coded.of_students(students[some]))

    @torch.inference_mode()
    def _ask(
        self, log: Attempts, questions: Attempts, pairs: Pairs, waits: np.ndarray, earlier: Earlier | None
    ) -> np.ndarray:
        """Pairs with one window share a pass over it."""
        first = self.windowing.first_seen(pairs.seen)
        seen = pairs.seen - first
        start = np.where(seen > 0, log.offsets[pairs.student] + first, 0)
        # The time at which a question is shown is part of its window, if the model can tell.
        is_timed = self.card.data.times_at_start and self.settings.model.reads("times")
        keys = (waits, seen, start) if is_timed else (start,)
        order = np.lexsort(keys)
        begins = np.flatnonzero(np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)))
        counts, steps = np.diff(begins, append=len(order)), np.maximum.reduceat(seen[order], begins)
        result = np.empty(len(pairs), np.float32)

        def score(rows: np.ndarray) -> None:
            # [B, A] Padding repeats a row's last pair.
            pair = order[
                begins[rows, None] + np.minimum(np.arange(counts[rows].max()), counts[rows, None] - 1)
            ]
            own, summed = pair[:, 0], first[pair[:, 0]] * self.windowing.sums_up
            windows = Windows(start[own], np.maximum(steps[rows], 1), np.zeros_like(own), summed)
            histories = self._histories(log, windows, waits[own])
            histories = histories if earlier is None else replace(histories, earlier=earlier)

            def score_columns(columns: np.ndarray) -> None:
                some = pair[:, columns]
                logits = self.network(self._asking(histories, questions, pairs.question[some], seen[some]))
                result[some] = probabilities(logits)

            each = np.full(pair.shape[1], len(rows))
            score_in_batches(score_columns, each, self.device, history=histories.correct.shape[1])

        score_in_batches(score, steps + counts, self.device, history=int(steps.max()))
        return result

    def _histories(self, log: Attempts, windows: Windows, waits: np.ndarray) -> Batch:
        batch = Block.of(windows, spare=1).batch(log, self.device)
        if not batch.times_at_start or batch.moments is None:
            return batch
        is_next = np.arange(batch.moments.shape[1]) >= windows.size[:, None]
        wait = to_device(is_next * waits[:, None], self.device, torch.double)
        return replace(batch, moments=batch.moments + wait)

    def _asking(self, histories: Batch, questions: Attempts, question: np.ndarray, seen: np.ndarray) -> Batch:
        asked = Block(question, np.ones_like(question, bool)).batch(questions, self.device)
        after = to_device(seen, self.device, torch.long)
        return histories.asking(asked.asked_skills, asked.asked_items, after, asked.asked_features)


def _code_table(names: list[str], known: dict[str, int]) -> np.ndarray:
    codes = np.array([0, *(known.get(name, -1) for name in names)], np.int32)
    is_new = codes < 0
    codes[is_new] = len(known) + 1 + np.arange(is_new.sum())
    return codes


def _in_float32(network: Model, device: torch.device, batch: Batch) -> Tensor:
    with true_float32(device):
        return type(network).forward(network, batch)
