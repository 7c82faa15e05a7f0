"""Using a trained model: `load_model` and `predict`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ktray.data.attempts import Attempts
from ktray.data.load import open_log_like
from ktray.data.logs.cells import listed
from ktray.errors import UserError
from ktray.results.folder import ResultFolder
from ktray.search.ensemble import best_runs
from ktray.serving.candidates import Candidates, read_candidates
from ktray.serving.ensemble import Ensemble
from ktray.serving.loading import open_ensemble
from ktray.serving.reading import Reading, check_names
from ktray.serving.state import SavedState
from ktray.serving.student import Student

if TYPE_CHECKING:
    import pandas as pd


class TrainedModel:
    """`log` is a file, a catalog name or a data frame; `options` are the keys of a search space's `data:`."""

    def __init__(self, model: Ensemble) -> None:
        self._model, card = model, model.members[0].card
        self.location, self.settings, self.warnings = model.location, card.settings, card.warnings
        self.skills, self.runs = model.skills, [member.location for member in model.members]

    def student(
        self,
        history: Any = None,
        *,
        state: SavedState | None = None,
        new_skills: Iterable[str | int] = (),
        **options: Any,
    ) -> Student:
        """A new student, one with a `history`, or the one whose `state` was saved.

        A history is one student's log, or a list with the arguments of `answer` for each attempt.
        `new_skills` are known to be new, and so are no typing mistakes.
        """
        is_log = isinstance(history, str | os.PathLike) or hasattr(history, "columns")
        if history is not None and state is not None:
            raise UserError("a student starts from a history or from a state, not from both")
        if options and not is_log:
            raise UserError(
                f"{next(iter(options))}= applies only to a history that is a file or a data frame"
            )
        student = Student(self._model, new_skills)
        if state is not None:
            student.restore(state)
        elif not is_log:
            _answer_all(student, () if history is None else history)
        elif not getattr(history, "empty", False):
            student.follow(self._only_student(history, options))
        return student

    def _only_student(self, history: Any, options: dict[str, Any]) -> Attempts:
        try:
            log = self.read(history, allow_new=True, **options).log
        except UserError as error:  # One student's log needn't name them.
            try:
                nameless = options | {"columns": {"student": ""} | options.get("columns", {})}
                log = self.read(history, allow_new=True, **nameless).log
            except UserError:
                raise error from None
        if len(students := log.attempts.students) > 1:
            raise UserError(f"{log.name} should be one student's history, but has {listed(students, 3)}")
        return log.attempts

    def read(self, log: Any, *, allow_new: bool = False, **options: Any) -> Reading:
        """The log as this model sees it, to ask several things of it."""
        model = self._model
        reading = Reading(model, open_log_like(log, model.reading, options, model.item_skills, model.skills))
        if not allow_new:
            check_names(model, reading.log.name, reading.attempts)
        return reading

    def read_candidates(self, candidates: Any, *, allow_new: bool = False, **options: Any) -> Candidates:
        read = read_candidates(self._model, candidates, options)
        if not allow_new:
            check_names(self._model, read.name, read.questions, "candidates")
        return read

    def predict(
        self, log: Any, candidates: Any = None, *, allow_new: bool = False, **options: Any
    ) -> "pd.DataFrame":
        """A probability for every attempt, or else for each of the `candidates` as the next attempt.

        Those are a file or a data frame. `attrs` has the log's `new_skills`, and any `warnings`.
        """
        asked = (
            None if candidates is None else self.read_candidates(candidates, allow_new=allow_new, **options)
        )
        reading = self.read(log, allow_new=allow_new, **options)
        table, warnings = reading.predictions() if asked is None else reading.on_candidates(asked)
        frame = table.to_pandas()
        frame.attrs = {"new_skills": reading.new_skills, "warnings": [*reading.warnings, *warnings]}
        return frame

    def mastery(self, log: Any, **options: Any) -> "pd.DataFrame":
        """A row for each student and skill, after the student's last attempt."""
        return self.read(log, **options).mastery().to_pandas()

    def plot_mastery(self, log: Any, student: str | int, path: str | Path, **options: Any) -> None:
        """One student's mastery over time, as a PNG, SVG or PDF file."""
        save_picture(self.read(log, **options), str(student), path)

    def __repr__(self) -> str:
        runs = f", the mean of {len(self.runs)} runs" * (len(self.runs) > 1)
        return (
            f"<{self.settings['model.type']} model of {len(self.skills)} skills{runs}, from {self.location}>"
        )


def _answer_all(student: Student, history: Any) -> None:
    names = ("skills", "correct", "item", "time", "features")
    if isinstance(history, Mapping) or not isinstance(history, Iterable):
        raise UserError("a history is a file, a data frame or a list. For a saved student, pass state=")
    for number, attempt in enumerate(history, 1):
        if isinstance(attempt, tuple | list) and len(attempt) <= len(names):
            attempt = dict(zip(names, attempt, strict=False))
        try:
            if not isinstance(attempt, Mapping) or not attempt.keys() <= set(names):
                raise UserError(f"it should be a tuple or a dict of {', '.join(names)}; two may be enough")
            student.answer(**attempt)
        except UserError as error:
            raise UserError(f"attempt {number:,} of the history: {error}") from None


def save_picture(reading: Reading, student: str, path: str | Path) -> None:
    from ktray.reporting.mastery import save_mastery_picture, shown_skills, shown_steps

    attempts = reading.attempts
    if student not in attempts.students:
        raise UserError(f"the log has no student {student!r}; its first is {attempts.students[0]!r}")
    own = attempts.of_students(np.array([attempts.students.index(student)]))
    attempted = [[code - 1 for code in row if code] for row in own.skill_sets[own.skill_set].tolist()]
    column = {skill: n for n, skill in enumerate(shown_skills(attempted, len(own.skills)))}
    names, labels = (
        [own.skills[skill] for skill in column],
        {**reading.model.skill_labels, **own.skill_labels},
    )
    save_mastery_picture(
        path,
        student,
        [labels.get(name, name) for name in names],
        reading.model.mastery_over_time(own, names, shown_steps(len(own))),
        [[column[skill] for skill in skills if skill in column] for skills in attempted],
        own.correct,
    )


def load_model(location: Any, *, trust_code: bool = False, device: str = "auto") -> TrainedModel:
    """The mean of the winner's runs in a result folder (or in what `sweep` or `train` returned), or one run.

    A user's own model runs its stored code, so it needs `trust_code` unless it was trained on this machine.
    `device` is `cpu`, `cuda` or `cuda:NUMBER`; `auto` takes a GPU if it works.
    """
    return TrainedModel(load_ensemble(location, trust_code, device))


def load_ensemble(location: Any, trust_code: bool = False, device: str = "auto") -> Ensemble:
    folder = ResultFolder.at(getattr(location, "location", location))
    storage = folder.storage
    runs = [storage.address(f"runs/{run.run_id}") for run in best_runs(folder)] if folder.is_ktrays() else []
    return open_ensemble(storage.location, runs or [storage.location], trust_code, device)


def predict(
    location: Any, log: Any, *, trust_code: bool = False, device: str = "auto", **options: Any
) -> "pd.DataFrame":
    """`load_model(location).predict(log)`, which also takes `candidates=`."""
    return load_model(location, trust_code=trust_code, device=device).predict(log, **options)
