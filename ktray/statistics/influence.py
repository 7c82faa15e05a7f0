"""How much each test student moves a run's scores.

A score's sampling variance is the sum of these squared, so no bootstrap is needed. For AUC this is DeLong's
method with students as clusters (Obuchowski 1997).
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ktray.data.attempts import count_within
from ktray.data.logs.arrays import changes
from ktray.data.logs.cells import to_numpy
from ktray.results.folder import PREDICTIONS, ResultFolder, run_path
from ktray.results.schema import RunRecord
from ktray.statistics.columns import encoded

FLOOR = np.finfo(np.float32).eps  # as in `metrics.log_loss`
BLOCKS, SHORTEST_BLOCK = 6, 30  # Answers near each other go together, so blocks are few and long.
PIECE = 2**14  # answers, whose work stays in the cache
CLUSTER_BITS = 2**32 - 1


@dataclass(frozen=True)
class Predictions:
    """A run's test answers, in the order of student and position."""

    students: list[str]
    student: np.ndarray  # [N] an index into `students`
    position: np.ndarray
    target: np.ndarray  # the answer, or the knowledge state
    probability: np.ndarray
    threshold: np.float32  # at or above it, a target or a prediction counts as right, or as mastered

    @property
    def label(self) -> np.ndarray:
        return self.target >= self.threshold

    @property
    def clusters(self) -> np.ndarray:
        """[N] the sets of answers that are taken to be independent of each other: as a rule, the students.

        Under a split by time a score is about these students' later answers, and there may be just one
        student. A history that holds much of the test set is then cut into stretches.
        """
        if (self.position[changes(self.student)] <= 1).all():  # None was seen before the test.
            return self.student
        sizes = np.bincount(self.student)
        starts = np.cumsum(sizes) - sizes
        blocks = np.minimum(sizes * BLOCKS // len(self.student), sizes // SHORTEST_BLOCK).clip(min=1)
        owner, number = np.repeat(np.arange(len(sizes)), blocks), count_within(blocks)
        firsts = starts[owner] - (-number * sizes[owner] // blocks[owner])  # rounded up
        return np.repeat(np.arange(len(firsts), dtype=np.int32), np.diff(firsts, append=len(self.student)))

    @property
    def fingerprint(self) -> str:
        """Equal for runs that scored the same answers of the same students."""
        digest = hashlib.sha256(repr(self.students).encode())
        for values in (self.student, self.position, self.target, self.threshold):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()


def read_predictions(folder: ResultFolder, run: RunRecord) -> Predictions:
    target = "knowledge_state" if run.settings.get("target") == "knowledge_state" else "correct"
    students, student, columns = read_in_order(folder, run, [target, "probability"])
    return Predictions(
        students,
        student,
        columns["position"],
        columns[target].astype(np.float32, copy=False),
        columns["probability"],
        np.float32(run.settings.get("mastery_threshold", 0.5)),
    )


def read_in_order(
    folder: ResultFolder, run: RunRecord, names: list[str]
) -> tuple[list[str], np.ndarray, dict[str, np.ndarray]]:
    """The sorted students, each answer's index into them, and `position` with any of these columns."""
    table = folder.table(run_path(run.run_id, PREDICTIONS), ["student", "position", *names], coded=True)
    known, code = encoded(table["student"])
    columns = {name: to_numpy(table[name]) for name in table.column_names if name != "student"}
    del table
    # A student's answers are stored together, so it is enough to sort stretches of them.
    position = columns["position"]
    begins = changes(code)
    begins[1:] |= position[1:] != position[:-1] + 1
    starts = np.flatnonzero(begins)
    students, student = np.unique(np.array(known, object)[code[starts]], return_inverse=True)
    order = np.lexsort((position[starts], student))
    sizes = np.diff(starts, append=len(code))[order]
    rows = np.repeat(starts[order] - (np.cumsum(sizes) - sizes), sizes)
    rows += np.arange(len(rows), dtype=np.int32)
    in_order = {name: columns.pop(name)[rows] for name in list(columns)}
    return students.tolist(), np.repeat(student[order].astype(np.int32), sizes), in_order


def influences(predictions: Predictions, clusters: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """For each score on test answers, values that add up to 0: one for each student, or of `clusters` [N]."""
    if not len(predictions.student):
        return {}
    scoring = Scoring(predictions, predictions.student if clusters is None else clusters)
    squared = scoring.mean(lambda target, p: (p - target) ** 2)
    threshold = predictions.threshold
    return {
        "test_auc": scoring.auc().influence,
        "test_acc": scoring.mean(lambda target, p: (p >= threshold) == (target >= threshold)).influence,
        "test_rmse": squared.influence / (2 * np.sqrt(squared.value) or 1),
        "test_log_loss": scoring.log_loss().influence,
    }


class Score(NamedTuple):
    value: float
    influence: np.ndarray  # [clusters]


class Scoring:
    """Sums by cluster, a piece of the answers at a time: all at once would be slower, and take gigabytes."""

    def __init__(self, predictions: Predictions, clusters: np.ndarray) -> None:
        self._predictions, self._clusters, self._count = predictions, clusters, int(clusters.max()) + 1
        self.sizes = self._sums(lambda part: (clusters[part], 1.0), len(clusters))

    def mean(self, of_answers: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Score:
        """Of a function of the targets and the probabilities."""
        target, p = self._predictions.target, self._predictions.probability

        def piece(part: slice) -> tuple[np.ndarray, np.ndarray]:
            return self._clusters[part], of_answers(target[part], p[part].astype(np.float64))

        return _mean(self._sums(piece, len(p)), self.sizes)

    def log_loss(self) -> Score:
        def loss(target: np.ndarray, p: np.ndarray) -> np.ndarray:
            clipped = p.clip(FLOOR, 1 - FLOOR)
            return -target * np.log(clipped) - (1 - target) * np.log1p(-clipped)

        return self.mean(loss)

    def auc(self) -> Score:
        """It is either class's mean share of the other class that it is rightly ranked against."""
        label = self._predictions.label
        if label.all() or not label.any():
            return Score(np.nan, np.zeros(self._count))
        right, wrong = self._ranked(label), self._ranked(~label)
        above, below = self._outscored(right, wrong), self._outscored(wrong, right)
        return Score(above.value, above.influence - below.influence)

    def _ranked(self, chosen: np.ndarray) -> np.ndarray:
        """Sorted keys: a probability's bits, which rise with it, and then its cluster."""
        keys, filled = np.empty(np.count_nonzero(chosen), np.int64), 0
        for start in range(0, len(chosen), PIECE):
            rows = start + np.flatnonzero(chosen[start : start + PIECE])
            bits = np.abs(self._predictions.probability[rows], dtype=np.float32).view(np.int32)  # -0 is 0
            keys[filled : filled + len(rows)] = bits.astype(np.int64) << 32 | self._clusters[rows]
            filled += len(rows)
        keys.sort()
        return keys

    def _outscored(self, own: np.ndarray, others: np.ndarray) -> Score:
        """The mean share of `others` that are below one of `own`. Ties count half."""

        def twice_below(part: slice) -> tuple[np.ndarray, np.ndarray]:
            lowest, highest = own[part] & ~CLUSTER_BITS, own[part] | CLUSTER_BITS
            first, end = others.searchsorted([lowest[0], highest[-1]])
            near = others[first:end]
            return own[part] & CLUSTER_BITS, 2 * first + near.searchsorted(lowest) + near.searchsorted(
                highest
            )

        sizes = self._sums(lambda part: (own[part] & CLUSTER_BITS, 1.0), len(own))
        twice = _mean(self._sums(twice_below, len(own)), sizes)
        return Score(twice.value / (2 * len(others)), twice.influence / (2 * len(others)))

    def _sums(self, piece: Callable[[slice], tuple[np.ndarray, np.ndarray | float]], rows: int) -> np.ndarray:
        """[clusters] `piece` gives the clusters and the values of some rows."""
        sums = np.zeros(self._count)
        for start in range(0, rows, PIECE):
            clusters, values = piece(slice(start, start + PIECE))
            np.add.at(sums, clusters, np.asarray(values, np.float64))
        return sums


def _mean(sums: np.ndarray, sizes: np.ndarray) -> Score:
    mean = sums.sum() / sizes.sum()
    return Score(float(mean), (sums - sizes * mean) / sizes.sum())
