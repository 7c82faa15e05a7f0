"""One student, followed an answer at a time."""

import math
import warnings
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ktray.data.attempts import Attempts
from ktray.data.features import Feature
from ktray.data.ledger import Earlier
from ktray.data.logs.cells import listed, shown
from ktray.data.logs.single import moment_of, outcome_of
from ktray.errors import UserError, suggest
from ktray.serving.ensemble import Ensemble, SumUp
from ktray.serving.names import Name, Names, Skills, name_of
from ktray.serving.predictor import Predictor
from ktray.serving.questions import Pairs, named_attempts, on_skills
from ktray.serving.running import Running
from ktray.serving.state import MOST_SECONDS, STATE_VERSION, Answer, SavedState, State, parse_state

Value = float | str | None  # of a feature


class Student:
    """Gives the probabilities that `predict` would for the same history.

    It keeps a window of attempts, and sums of the rest if the model reads those. So its cost doesn't grow.
    A time or a feature that is left out is a typical one.
    """

    def __init__(self, model: Ensemble, new_skills: Iterable[Name] = ()) -> None:
        self._model, self._names, self._data = model, Names(model, new_skills), model.data
        self._recent: deque[Answer] = deque(maxlen=model.windowing.length)
        self._new_skills: dict[str, None] = {}  # those that the student has met, in order
        self._now: float | None = None  # the last attempt's time
        self._running = Running()
        self._expected: dict[Predictor, float] = {}  # of `_running`, until it changes
        self.attempts = 0

    def answer(
        self,
        skills: Skills | None = None,
        correct: Any = None,
        item: Name | None = None,
        *,
        time: Any = None,
        features: Mapping[str, Any] | None = None,
    ) -> None:
        """Record an attempt on one skill or several, or on an item that the model knows."""
        pass_mark = self._model.reading.get("pass_mark")
        if (pass_mark or 0) > 1 and name_of(correct) == "1":
            raise UserError(f"the answer 1 may be right, or a score below {pass_mark:g}. Pass True or False")
        answer, self._now = self._attempt(skills, outcome_of(correct, pass_mark), item, time, features)
        self._record(answer)
        self._meet(answer.skills)

    def probability(
        self,
        skills: Skills | None = None,
        item: Name | None = None,
        *,
        time: Any = None,
        features: Mapping[str, Any] | None = None,
    ) -> float:
        """That the next answer is right. Of `time` and `features`, it uses only what is known before it."""
        seen = self._seen()
        log = self._log(seen) if seen else None
        now = log.time.values[-1] if log and log.time else 0.0
        question = self._log([self._attempt(skills, False, item, time, features)[0]], now)
        pairs = Pairs(*np.array([[0], [len(seen)], [0]]))
        return float(self._model.ask(log or question, question, pairs, self._earlier)[0])

    def mastery(self) -> dict[str, float]:
        """Of every skill that the model or this student has met."""
        seen, skills = self._seen(), [*self._model.skills, *self._new_skills]
        if not skills:  # of a model that has met no learner
            return {}
        questions, question = on_skills(skills), np.arange(len(skills))
        pairs = Pairs(np.zeros_like(question), np.full_like(question, len(seen)), question)
        values = self._model.ask(self._log(seen) if seen else questions, questions, pairs, self._earlier)
        return dict(zip(skills, values.tolist(), strict=True))

    def state(self) -> dict[str, Any]:
        """For `json.dumps`, and later for `model.student(state=...)`."""
        state = State(
            version=STATE_VERSION,
            attempts=self.attempts,
            time=self._now,
            new_skills=list(self._new_skills),
            recent=list(self._recent),
            running=self._running if self._running.attempts else None,
        )
        return state.model_dump(exclude_defaults=True)

    def restore(self, saved: SavedState) -> None:
        """Become the student whose `state` this was, with this model or another."""
        state = parse_state(saved)
        sums_up, first = self._model.windowing.sums_up, self._first_seen(state.attempts)
        running = state.running if state.running and sums_up else Running()
        needed = state.attempts - (running.attempts if sums_up else first)
        if len(state.recent) < needed or running.attempts > first:
            raise UserError(
                f"the student's state holds {min(len(state.recent), needed):,} attempts one by one, and this "
                f"model looks back on {max(needed, state.attempts - first):,}. "
                "Start from the history: model.student(history)"
            )
        recent = state.recent[-max(needed, self._model.windowing.length) :]
        for name, value in (pair for answer in recent for pair in answer.features.items()):
            own = self._data.features.get(name)
            if own and value is not None and isinstance(value, str) == (own.categories is None):
                kind = "a number" if own.categories is None else "text"
                raise UserError(f"the student's state is damaged: the feature {shown(name)} is not {kind}")
        self._running, self._expected, self._new_skills = running, {}, {}
        self._now, self.attempts = state.time, state.attempts
        self._sum_up(recent, first)
        self._recent = deque(recent, self._recent.maxlen)
        self._meet(state.new_skills)
        declared = len(self._new_skills)
        self._meet([*running.skills, *(name for answer in recent for name in answer.skills)])
        if (others := list(self._new_skills)[declared:]) and not self._model.expects_new_names:
            problem = f"the student's state has skills that this model lacks, such as {listed(others, 3)}"
            warnings.warn(f"{problem}. They count as average skills", stacklevel=3)
        self._names.expect(self._new_skills)

    def follow(self, log: Attempts) -> None:
        """Become the only student of this log."""
        self._names.admit(skills := log.used()[0])
        self._meet(skills)
        clock = None if log.time is None or not self._data.has_times else log.clock
        gaps = None if clock is None else np.nan_to_num(np.diff(clock, prepend=clock[0]))
        windowing = self._model.windowing
        self.attempts = 0 if windowing.sums_up else max(len(log) - windowing.length, 0)
        for at in range(self.attempts, len(log)):
            answer = Answer(
                skills=[log.skills[code - 1] for code in log.skill_sets[log.skill_set[at]] if code],
                item=log.items[log.item[at] - 1] if log.item[at] else "",
                correct=bool(log.correct[at]),
                gap=None if gaps is None else float(gaps[at]),
                features={name: _value_at(feature, at) for name, feature in log.features.items()},
            )
            self._record(answer)
        self._now = None if clock is None or np.isnan(clock[-1]) else float(clock[-1])

    def _record(self, answer: Answer) -> None:
        self._sum_up(self._recent, self._first_seen(self.attempts + 1))
        self._recent.append(answer)
        self.attempts += 1

    def _sum_up(self, recent: Sequence[Answer], first: int) -> None:
        """Add those of the `recent` attempts that a window from `first` on leaves behind."""
        while self._model.windowing.sums_up and self._running.attempts < first:
            answer, self._expected = recent[self._running.attempts - self.attempts], {}
            self._running.add(answer.skills, answer.item, answer.correct, answer.gap)

    @property
    def _earlier(self) -> SumUp | None:
        def earlier(member: Predictor, questions: Attempts) -> Earlier:
            if member not in self._expected:
                self._expected[member] = self._running.expected_by(member)
            gap, typical = self._gap(self._seen()[0]), self._data.typical_gap or 0.0
            return self._running.earlier(member, questions, self._expected[member], gap, typical)

        return earlier if self._running.attempts else None

    def _gap(self, answer: Answer) -> float:
        return (self._data.typical_gap or 0.0) if answer.gap is None else answer.gap

    def _meet(self, skills: Iterable[str]) -> None:
        self._new_skills |= dict.fromkeys(name for name in skills if name not in self._model.known_skills)

    def _attempt(
        self, skills: Skills | None, correct: bool, item: Name | None, time: Any, features: Mapping | None
    ) -> tuple[Answer, float | None]:
        """With its time."""
        gap, now = self._passed(time)
        values = {name: self._value(name, value) for name, value in (features or {}).items()}
        names, item_name = self._names.of(skills, item)
        return Answer(skills=list(names), item=item_name, correct=correct, gap=gap, features=values), now

    def _passed(self, time: Any) -> tuple[float | None, float | None]:
        """The gap before an attempt, and its time. As in a log, a blank or earlier time is the last one."""
        typical = self._data.typical_gap
        if typical is None or time is None:
            return None, None if self._now is None else self._now + (typical or 0.0)
        if not name_of(time):
            return 0.0, self._now
        if abs(moment := moment_of(time, self._model.reading)) > MOST_SECONDS:
            raise UserError(f"the time {time!r} is too far off for the training log's unit. Give a datetime")
        return (0.0, moment) if self._now is None else (max(moment - self._now, 0.0), max(moment, self._now))

    def _value(self, name: str, value: Any) -> Value:
        if name not in self._data.features:
            hint = suggest(name, self._data.features) if self._data.features else "it was trained with none"
            raise UserError(f"the model has no feature {name!r}; {hint}")
        if not (text := name_of(value)):
            return None
        if (categories := self._data.features[name].categories) is not None:
            if not Feature(np.array([1]), [text]).coded_by(categories, loosely=True)[0]:
                warnings.warn(
                    f"training never saw {text!r} in {name!r}; it saw {listed(categories, 5)}", stacklevel=5
                )
            return text
        try:
            return _value_at(Feature(np.array([float(value)], np.float32)), 0)
        except (TypeError, ValueError):
            raise UserError(f"the feature {name!r} should be a number, not {value!r}") from None

    def _first_seen(self, attempts: int) -> int:
        return int(self._model.windowing.first_seen(np.array(attempts)))

    def _seen(self) -> list[Answer]:
        """What the next prediction sees."""
        return list(self._recent)[len(self._recent) - self.attempts + self._first_seen(self.attempts) :]

    def _log(self, answers: list[Answer], since: float = 0.0) -> Attempts:
        log = named_attempts(*zip(*((own.skills, own.item, own.correct) for own in answers), strict=True))
        features = {}
        for name, summary in self._data.features.items():
            typical = summary.categories[0] if summary.categories else summary.mean
            values = [own.features.get(name, typical) for own in answers]
            features[name] = (
                Feature(np.array(values, float))
                if summary.categories is None
                else Feature(np.arange(1, len(values) + 1), [str(value or "") for value in values])
            )
        time = Feature(since + np.cumsum(list(map(self._gap, answers)))) if self._data.has_times else None
        return replace(log, time=time, features=features)


def _value_at(feature: Feature, at: int) -> Value:
    value = feature.values[at]
    if feature.categories is not None:
        return feature.categories[value - 1] if value else None
    return float(value) if math.isfinite(value) else None
