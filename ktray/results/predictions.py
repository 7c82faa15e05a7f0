"""What a folder stores about single attempts: each run's predictions, and what slices need to know."""

import json
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128

from ktray.data.attempts import Attempts, whole_histories
from ktray.data.dataset import TEST, Dataset
from ktray.data.features import Feature
from ktray.data.tables import attempts_table, with_features
from ktray.results.folder import parquet_bytes
from ktray.results.schema import FORMAT_VERSION
from ktray.storage import Storage

COLUMNS = ["student", "position", "skills", "correct", "probability", "item", "time", "row"]
GROUP_PREFIX = "group:"
_PIECE = 2**20  # attempts
_SEAL, _UNSEALED = "xxh3-128:", b"0" * 32  # in the footer; the digest is taken with zeros in its place


def predictions_table(attempts: Attempts, probability: np.ndarray) -> pa.Table:
    """A row for each attempt."""
    return attempts_table(attempts).append_column("probability", [probability]).select(COLUMNS)


def scored_tables(
    test: Attempts, probability: np.ndarray, more: Mapping[str, np.ndarray]
) -> Iterator[pa.Table]:
    """The scored attempts' `predictions_table` with `more` columns, a few students at a time."""
    for some in whole_histories(test.lengths, _PIECE):
        own = test.of_students(np.arange(some.start, some.stop))
        rows = slice(test.offsets[some.start], test.offsets[some.stop])
        table = predictions_table(own, probability[rows])
        for name, values in more.items():
            table = table.append_column(name, [values[rows]])
        yield table.filter(own.scored)


def histories_path(data_checksum: str) -> str:
    return f"data/{data_checksum}.parquet"


def write_histories(storage: Storage, dataset: Dataset) -> None:
    """The tested students' whole histories, without their answers, and with a column for each group.

    It is kept apart from the runs, so that naming another group trains nothing again.
    """
    path, groups = histories_path(dataset.checksum), dataset.attempts.groups
    before, mark, after = (storage.read(path) or b"").rpartition(_SEAL.encode())
    if mark and _seal(groups, before + mark + _UNSEALED + after[len(_UNSEALED) :]) in after:
        return
    content = parquet_bytes(_histories(dataset), {"ktray.seal": _SEAL + _UNSEALED.decode()})
    before, mark, after = content.rpartition(_SEAL.encode())
    storage.write(path, before + mark + _seal(groups, content) + after[len(_UNSEALED) :])


def _histories(dataset: Dataset) -> Iterator[pa.Table]:
    """A few students at a time, since names take far more memory than codes."""
    tested = np.flatnonzero(dataset.role[dataset.attempts.offsets[1:] - 1] == TEST)
    for some in whole_histories(dataset.attempts.lengths[tested], _PIECE):
        attempts = dataset.attempts.of_students(tested[some])
        table = attempts_table(attempts).select(["student", "position", "skills", "item"])
        yield with_features(table, {GROUP_PREFIX + name: group for name, group in attempts.groups.items()})


def _seal(groups: Mapping[str, Feature], content: bytes) -> bytes:
    """Shows that a file is whole, and has these groups. Its name tells the rest of what went into it."""
    digest = xxh3_128(content, seed=FORMAT_VERSION)
    for name, group in groups.items():
        digest.update(json.dumps([name, group.categories]).encode())
        digest.update(np.ascontiguousarray(group.values).data)
    return digest.hexdigest().encode()
