"""What scored attempts can be sliced by, and each attempt's value."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.attempts import in_natural_order, whole_histories
from ktray.data.logs.arrays import changes
from ktray.data.logs.cells import to_numpy
from ktray.errors import UserError
from ktray.results.damage import Damaged
from ktray.results.folder import ResultFolder, parse_record, run_path
from ktray.results.model_card import CARD, ModelCard
from ktray.results.predictions import GROUP_PREFIX, histories_path
from ktray.results.schema import RunRecord
from ktray.statistics.columns import encoded
from ktray.statistics.influence import Predictions

ALL, POSITION, NEW_ITEM, FIRST_MEETING = OWN_NAMES = ("all", "position", "new_item", "first_meeting")
BIN_STARTS = np.array([1, 5, *(step * 10**power for power in range(1, 9) for step in (1, 2, 5))])
BINS = [f"{start}-{end - 1}" for start, end in pairwise(BIN_STARTS)]
FLAGS = ["false", "true", None]
PIECE = 2**20  # attempts, rounded to whole histories
NO_HISTORIES = (
    "new_item, first_meeting and data.groups need the test students' histories, and {} is missing or "
    "damaged. The same sweep, run again, writes it. That trains nothing, unless the log has times or "
    "the model has changed since."
)
NO_CARD = "new_item needs {}, which is missing or damaged. The same sweep, run again, redoes that run."


class Labels(NamedTuple):
    values: Sequence[str | None]  # the same in every run; None is a gap in the log
    code: np.ndarray  # [N] an index into `values`


class Slicer:
    """For the runs of one configuration. `faults` say what is left out for lack of a file."""

    def __init__(self, folder: ResultFolder, runs: Sequence[RunRecord]) -> None:
        self.names, self.faults, self._new_items = [ALL, POSITION], list[str](), {}
        try:
            self._histories = Histories(folder, runs[0])
        except Damaged:
            self.faults.append(NO_HISTORIES.format(histories_path(runs[0].data_checksum)))
            return
        for run in runs if self._histories.items[0] else ():
            path = run_path(run.run_id, CARD)
            try:
                trained = set(parse_record(folder.storage.read(path) or b"", ModelCard, path).items)
            except Damaged:
                self.faults.append(NO_CARD.format(path))
                break
            self._new_items[run.run_id] = _narrow([*(n not in trained for n in self._histories.items[0]), 2])
        self.names += [
            *[NEW_ITEM] * (len(self._new_items) == len(runs)),
            FIRST_MEETING,
            *self._histories.groups,
        ]

    def labels(
        self, names: Sequence[str], run: RunRecord, scored: Predictions
    ) -> Iterator[tuple[str, Labels]]:
        rows = None
        for name in names:
            if name == ALL:
                yield name, Labels([ALL], np.zeros(len(scored.position), np.uint8))
            elif name == POSITION:
                bins = np.searchsorted(
                    BIN_STARTS[1:-1], np.arange(scored.position.max(initial=0) + 1), "right"
                )
                yield name, Labels(BINS, _narrow(bins)[scored.position])
            else:
                rows = self._histories.rows(scored) if rows is None else rows
                values, code = self._in_histories(name, run)
                yield name, Labels(values, code[rows])

    def _in_histories(self, name: str, run: RunRecord) -> Labels:
        if name == NEW_ITEM:
            return Labels(FLAGS, self._new_items[run.run_id][self._histories.items[1]])
        return self._histories.first_meeting if name == FIRST_MEETING else self._histories.groups[name]


class Histories:
    """The H attempts of the tested students, scored or not, grouped by student and in order."""

    def __init__(self, folder: ResultFolder, run: RunRecord) -> None:
        path = histories_path(run.data_checksum)
        self.address, table = folder.storage.address(path), folder.table(path, coded=True)
        self.skill, self._skills = run.settings.get("cold_start.skill"), table["skills"]
        students, student = encoded(table["student"])
        starts = np.flatnonzero(changes(student))
        self._offsets = np.append(starts, len(table))
        self._number = {students[code]: number for number, code in enumerate(student[starts].tolist())}
        items, item = encoded(table["item"])
        self.items = items, _narrow(item)
        self.groups: dict[str, Labels] = {}  # [H] by name. One that is called `position` keeps its prefix.
        for column in (name for name in table.column_names if name.startswith(GROUP_PREFIX)):
            name, (values, code) = column.removeprefix(GROUP_PREFIX), encoded(table[column])
            place = {value: number for number, value in enumerate(in_natural_order(values))}
            ordered = _narrow([*map(place.__getitem__, values), len(values)])[code]
            self.groups[column if name in OWN_NAMES else name] = Labels([*place, None], ordered)

    @cached_property
    def first_meeting(self) -> Labels:
        """[H] whether any of an attempt's skills is new to its student."""
        code = np.zeros(len(self._skills), np.uint8)
        for some in whole_histories(np.diff(self._offsets), PIECE):
            start, end = self._offsets[[some.start, some.stop]].tolist()
            _, skill, row = _skill_pairs(self._skills[start:end], start)
            order = np.argsort(skill, kind="stable")
            student = self._offsets.searchsorted(row, "right")
            code[row[order[changes(skill[order], student[order])]]] = 1
        return Labels(FLAGS, code)

    def rows(self, predictions: Predictions) -> np.ndarray:
        """[N] where each scored attempt is."""
        offsets = self._offsets if self._seen is None else self._seen.searchsorted(self._offsets)
        number = np.array([self._number.get(name, -1) for name in predictions.students], int)
        rows = offsets[number][predictions.student]
        rows += predictions.position
        last = np.roll(changes(predictions.student), -1)
        if (number < 0).any() or (rows[last] >= offsets[number + 1]).any():
            raise UserError(
                f"{self.address} lacks attempts that were scored; run the same sweep again to rewrite it"
            )
        return rows if self._seen is None else self._seen[rows]

    @cached_property
    def _seen(self) -> np.ndarray | None:
        """The rows that a run's positions count, unless all do."""
        if self.skill is None:
            return None
        names, skill, row = _skill_pairs(self._skills)
        return np.unique(row[np.array([name == str(self.skill) for name in names], bool)[skill]])


def _skill_pairs(skills: pa.ChunkedArray, first_row: int = 0) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The skills' names, then a code and a row for every skill of every attempt."""
    names, code = encoded(pc.list_flatten(skills))
    counts = to_numpy(pc.list_value_length(skills))
    return names, _narrow(code), np.repeat(first_row + np.arange(len(counts)), counts)


def _narrow(codes: np.ndarray | Sequence[int]) -> np.ndarray:
    """Codes of up to 16 bits are also sorted in linear time."""
    return np.asarray(codes).astype(np.min_scalar_type(np.max(codes, initial=0)))
