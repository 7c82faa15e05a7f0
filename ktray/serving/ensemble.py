"""The runs of one configuration, asked as one model. A single run is an ensemble of one."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ktray.data.attempts import Attempts, in_natural_order
from ktray.data.features import Feature
from ktray.data.ledger import Earlier
from ktray.data.summary import DataSummary, FeatureSummary
from ktray.evaluation.targets import mean_probability
from ktray.models.settings import Input
from ktray.serving.predictor import Predictor
from ktray.serving.questions import Pairs, on_skills

PAIRS_AT_ONCE = 2**20  # Each takes about a hundred bytes while it is asked.

# What a member is told of the attempts before a live student's window, for these questions.
SumUp = Callable[[Predictor, Attempts], Earlier]


class Ensemble:
    """It knows a name if any member does. What is typical is settled here, so that all are asked the same."""

    def __init__(self, members: Sequence[Predictor], location: str) -> None:
        self.members, self.location = list(members), location
        first, cards = members[0], [member.card for member in members]
        self.settings, self.windowing, self.reading = first.settings, first.windowing, first.card.reading
        self.skills = _united([card.skills for card in cards])
        self.items = _united([card.items for card in cards])
        self.skill_labels = {name: label for card in cards for name, label in card.skill_labels.items()}
        self.data = _shared_summary([card.data for card in cards])

    @cached_property
    def known_skills(self) -> frozenset[str]:
        return frozenset(self.skills)

    @cached_property
    def item_skills(self) -> dict[str, list[str]]:
        """Of every item, by the first member that knows it. A model of format 1 doesn't say."""
        skills: dict[str, list[str]] = {item: [] for item in self.items}
        for card in (member.card for member in reversed(self.members)):
            pairs = zip(card.items, card.item_skills, strict=False)
            skills |= {item: [card.skills[code - 1] for code in codes] for item, codes in pairs}
        return skills

    @property
    def expects_new_names(self) -> bool:
        """A cold start meets few of a course's skills and items."""
        cold_start = self.settings.cold_start
        return cold_start.learners is not None or cold_start.skill is not None or cold_start.fraction < 1

    def reads(self, input: Input) -> bool:
        return self.settings.model.reads(input)

    def probabilities(self, log: Attempts) -> np.ndarray:
        """[N] for each attempt, from the attempts before it."""
        log = self._completed(log)
        return mean_probability(member.probabilities(member.coded(log)) for member in self.members)

    def ask(
        self, log: Attempts, questions: Attempts, pairs: Pairs, earlier: SumUp | None = None
    ) -> np.ndarray:
        """[P] what each question would get as the attempt that follows those seen."""
        return self._ask(log, questions, lambda: [pairs], earlier)

    def ask_everyone(self, log: Attempts, questions: Attempts) -> np.ndarray:
        """[S, Q] after each student's last attempt."""
        students, count = len(log.students), len(questions)

        def parts() -> Iterator[Pairs]:
            for start in range(0, students * count, PAIRS_AT_ONCE):
                numbers = np.arange(start, min(start + PAIRS_AT_ONCE, students * count))
                yield Pairs.after(log, *np.divmod(numbers, count))

        return self._ask(log, questions, parts).reshape(students, count)

    def mastery_over_time(
        self, log: Attempts, skills: list[str], steps: np.ndarray | None = None
    ) -> np.ndarray:
        """[steps, skills] of the log's only student, after so many attempts: by default, 0 to all."""
        steps = np.arange(len(log) + 1) if steps is None else steps
        seen, question = np.repeat(steps, len(skills)), np.tile(np.arange(len(skills)), len(steps))
        pairs = Pairs(np.zeros_like(seen), seen, question)
        return self.ask(log, on_skills(skills), pairs).reshape(-1, len(skills))

    def _ask(
        self,
        log: Attempts,
        questions: Attempts,
        parts: Callable[[], Iterable[Pairs]],
        earlier: SumUp | None = None,
    ) -> np.ndarray:
        shown = None if questions.time is None or log.time is None else questions.time.values
        # With one list of names, a new one has the same code in a history and in a question.
        questions = self._completed(replace(questions.recoded(log.skills, log.items), time=None))
        log = self._completed(replace(log, skills=questions.skills, items=questions.items))

        def answers(member: Predictor) -> np.ndarray:
            history, asked = member.coded(log), member.card.data.encoded(member.coded(questions))
            before = earlier(member, questions) if earlier else None
            each = (
                member.ask(history, asked, pairs, self._waits(log, shown, pairs), before) for pairs in parts()
            )
            return np.concatenate(list(each))

        return mean_probability(map(answers, self.members))

    def _waits(self, log: Attempts, shown: np.ndarray | None, pairs: Pairs) -> np.ndarray:
        """[P] seconds since the last seen attempt. As in a log, an earlier time counts as that attempt's."""
        typical = self.data.typical_gap or 0.0
        if shown is None or (clock := log.clock) is None:
            return np.full(len(pairs), typical)
        time, last = shown[pairs.question], clock[log.offsets[pairs.student] + pairs.seen - 1]
        return np.where(np.isnan(time), typical, np.fmax(time - last, 0.0)) * (pairs.seen > 0)

    def _completed(self, attempts: Attempts) -> Attempts:
        """With typical times and features for those that it lacks."""
        time, features = attempts.time, dict(attempts.features)
        if time is None and self.data.typical_gap is not None:
            time = Feature(attempts.position * self.data.typical_gap)
        for name, own in self.data.features.items():
            if name not in features:
                # With no learners there is no commonest category, and 0 is a gap.
                typical = own.mean if own.categories is None else min(len(own.categories), 1)
                features[name] = Feature(np.full(len(attempts), typical), own.categories)
        return replace(attempts, time=time, features=features)


def _united(lists: Sequence[list[str]]) -> list[str]:
    return lists[0] if len(lists) == 1 else in_natural_order({name for own in lists for name in own})


def _shared_summary(parts: Sequence[DataSummary]) -> DataSummary:
    def shared(own: list[FeatureSummary]) -> FeatureSummary:
        names = list(dict.fromkeys(name for one in own for name in one.categories or ()))
        mean = statistics.fmean(one.mean for one in own)
        return own[0].model_copy(update={"mean": mean, "categories": own[0].categories and names})

    gaps = [part.typical_gap for part in parts if part.typical_gap is not None]
    features = {name: shared([part.features[name] for part in parts]) for name in parts[0].features}
    typical_gap = statistics.fmean(gaps) if gaps else None
    return parts[0].model_copy(update={"typical_gap": typical_gap, "features": features})
