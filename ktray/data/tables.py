"""Attempts as a table, under the user's own ids."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from ktray.data.attempts import Attempts, offsets_of
from ktray.data.features import Feature

_CHUNK = 2**20  # rows; one chunk of text holds at most 2 GB


def attempts_table(attempts: Attempts) -> pa.Table:
    """An attempt a row, in order. `skills` is a list."""
    names = pa.array(attempts.skills, pa.string()).take(attempts.skill_sets[attempts.skill_sets > 0] - 1)
    skill_sets = pa.ListArray.from_arrays(offsets_of(attempts.skill_counts).astype(np.int32), names)
    return pa.table(
        {
            "student": _taken(pa.array(attempts.students, pa.string()), attempts.student),
            "skills": _taken(skill_sets, attempts.skill_set),
            "item": _named(attempts.items, attempts.item),
            "correct": attempts.correct,
            "position": attempts.position.astype(np.int32),
            "time": _moments(attempts),
            "row": (np.arange(len(attempts)) if attempts.row is None else attempts.row).astype(np.int64),
        }
    )


def with_features(table: pa.Table, features: Mapping[str, Feature]) -> pa.Table:
    """A name that the table has already gets underscores after it."""
    for name, feature in features.items():
        while name in table.column_names:
            name += "_"
        if feature.categories is None:
            table = table.append_column(name, pa.array(feature.values, mask=np.isnan(feature.values)))
        else:
            table = table.append_column(name, _named(feature.categories, feature.values))
    return table


def _moments(attempts: Attempts) -> pa.Array:
    if attempts.time is None:
        return pa.nulls(len(attempts), pa.timestamp("us"))
    seconds = attempts.time.values
    microseconds = np.round(np.nan_to_num(seconds) * 1e6).astype(np.int64)
    return pa.array(microseconds, pa.timestamp("us"), mask=np.isnan(seconds))


def _named(names: Sequence[str], codes: np.ndarray) -> pa.ChunkedArray:
    return _taken(pa.array([None, *names], pa.string()), codes)


def _taken(values: pa.Array, indices: np.ndarray) -> pa.ChunkedArray:
    starts = range(0, max(len(indices), 1), _CHUNK)
    return pa.chunked_array([values.take(indices[start : start + _CHUNK]) for start in starts])
