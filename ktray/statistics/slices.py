"""Where the best configuration is weak: its scores on slices of the test attempts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ktray.data.logs.arrays import changes
from ktray.errors import UserError, suggest
from ktray.statistics.contrasts import MODEL
from ktray.statistics.influence import read_predictions
from ktray.statistics.slices_by import FIRST_MEETING, NEW_ITEM, Slicer
from ktray.statistics.slices_scores import Measured, Scores, in_stretches, measure, pooled
from ktray.statistics.study_results import Entry, Group, StudyResults

NOT_RANKED = "No configuration is ranked, so these are the scores of the first."
ONE_RUN = "With one run, the intervals are about this trained model and leave out training noise."
FEW_LEARNERS = (
    "So few students were tested that the intervals are about them alone, and not about other students."
)


@dataclass(frozen=True)
class Slice:
    by: str
    value: str | None  # None is a gap in the log
    scores: Scores


@dataclass(frozen=True)
class Slices:
    """Of one group of scored answers."""

    group: Group
    entry: Entry
    runs: int
    names: Sequence[str]  # all that it can be sliced by
    faults: Sequence[str]  # why not by more
    rows: Sequence[Slice]
    notes: Sequence[str]

    @property
    def title(self) -> str:
        model = str(self.entry.settings[MODEL])
        name = ", ".join(dict.fromkeys([model, *self.group.full_name(self.entry).split(", ")]))
        return f"{name} on {self.group.title}, over {self.runs} run{'s' * (self.runs > 1)}"


def slice_results(results: StudyResults, by: Sequence[str] = ()) -> list[Slices]:
    """A name need only be known to one of the folder's data sets."""
    found = [slice_group(group, by) for group in results.groups if group.finished]
    if not found:
        raise UserError(f"{results.folder.storage.location} has no finished run to slice")
    known = list(dict.fromkeys(name for one in found for name in one.names))
    for name in by:
        if name not in known:
            raise UserError(f"--by: can't slice by {name!r}{_why_not(name, known, found)}")
    return found


def slice_group(group: Group, by: Sequence[str] = ()) -> Slices:
    entry = group.finished[0]
    runs = entry.reported or entry.done
    slicer = Slicer(entry.folder, runs)
    measured: dict[str, dict[int, list[Measured]]] = {n: {} for n in by or slicer.names if n in slicer.names}
    values, stretches = {}, False
    for run in runs:
        predictions = read_predictions(entry.folder, run)
        stretches = in_stretches(predictions)
        for name, (values[name], code) in slicer.labels(list(measured), run, predictions):
            for value, members in _members(code):
                measured[name].setdefault(value, []).append(
                    measure(predictions, members, run.fold, stretches)
                )
    rows = [
        Slice(name, values[name][value], pooled(parts[value]))
        for name, parts in measured.items()
        for value in sorted(parts)
    ]
    is_judged = any(row.scores.note is None for row in rows)
    notes = {
        NOT_RANKED: entry.rank is None and len(group.finished) > 1,
        ONE_RUN: is_judged and len(runs) == 1,
        FEW_LEARNERS: is_judged and stretches,
    }
    told = [*slicer.faults, *filter(notes.get, notes)]
    return Slices(group, entry, len(runs), slicer.names, slicer.faults, rows, told)


def _members(code: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each code that occurs, with its rows in order."""
    order = np.argsort(code, kind="stable")
    for rows in np.split(order, np.flatnonzero(changes(code[order])))[1:]:
        yield int(code[rows[0]]), rows


def _why_not(name: str, known: Sequence[str], found: Sequence[Slices]) -> str:
    faults = [fault for one in found for fault in one.faults]
    if faults and (name == NEW_ITEM or FIRST_MEETING not in known):
        return f": {faults[0]}"
    if name == NEW_ITEM:
        return ": the log has no items"
    return (
        f"; {suggest(name, known).rstrip('?')}. For another column of the log, name it under `data.groups` "
        "and run the same sweep again, which trains nothing"
    )
