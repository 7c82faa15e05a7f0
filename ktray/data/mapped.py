"""A prepared log as an Arrow file, whose arrays are used where they lie.

The file has one row. Its first column is JSON that describes the objects, and each other one is an array.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ktray.data.attempts import Attempts
from ktray.data.audit import Finding
from ktray.data.dataset import Dataset
from ktray.data.features import Feature
from ktray.data.logs.cells import Column
from ktray.data.logs.rows import Choices, Counts, Log

# No file can make an object of any other class.
_CLASSES = {own.__name__: own for own in (Attempts, Choices, Column, Counts, Dataset, Feature, Finding, Log)}
_PLAIN = {str, int, float, bool, type(None)}


def packed(value: Any, title: str, shared: object = None) -> pa.RecordBatch:
    """With whatever its objects have computed so far, such as checksums. `shared` is left out."""
    arrays: list[np.ndarray] = []

    def described(own: Any) -> Any:
        if own is None or isinstance(own, str | int | float):
            return own
        if own is shared:
            return ["shared", None]
        if isinstance(own, np.generic):
            return own.item()
        if isinstance(own, np.ndarray):
            arrays.append(own)
            return ["array", [len(arrays), own.dtype.str, own.shape]]
        if isinstance(own, list) and set(map(type, own)) <= _PLAIN:  # It may name a million students.
            return ["plain", own]
        if isinstance(own, list | tuple):
            return ["list" if isinstance(own, list) else "tuple", list(map(described, own))]
        if isinstance(own, dict):
            return ["dict", [list(map(described, pair)) for pair in own.items()]]
        assert _CLASSES.get(type(own).__name__) is type(own), f"can't store a {type(own).__name__}"
        return [type(own).__name__, described(vars(own))]

    description = np.frombuffer(json.dumps(described(value)).encode(), np.uint8)
    columns = list(map(_one_cell, [description, *arrays]))
    return pa.RecordBatch.from_arrays(columns, list(map(str, range(len(columns)))), metadata={"title": title})


def mapped(path: Path, shared: Callable[[], object]) -> Any:
    """Its arrays are read-only, and take no memory that the system can't take back."""
    with pa.memory_map(str(path)) as file:
        batch = pa.ipc.open_file(file).get_batch(0)
    buffers = [column.values.buffers()[1] for column in batch.columns]

    def built(own: Any) -> Any:
        match own:
            case ["shared", _]:
                return shared()
            case ["array", [column, dtype, shape]]:
                array = np.frombuffer(buffers[column], dtype, np.prod(shape, dtype=int)).reshape(shape)
                array.flags.writeable = False
                return array
            case ["plain", values]:
                return values
            case ["list" | "tuple" as kind, values]:
                return (list if kind == "list" else tuple)(map(built, values))
            case ["dict", pairs]:
                return {built(key): built(value) for key, value in pairs}
            case [name, attributes]:
                made = object.__new__(_CLASSES[name])
                vars(made).update(built(attributes))
                return made
        return own

    return built(json.loads(buffers[0].to_pybytes()[: len(batch.column(0).values)]))


def title_of(path: Path) -> str:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).schema.metadata[b"title"].decode()


def _one_cell(array: np.ndarray) -> pa.Array:
    values = np.ascontiguousarray(array).ravel()
    values = values.view(np.uint8) if values.dtype == bool else values  # Arrow's own would be bits.
    cells = pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)]
    )
    offsets = pa.py_buffer(np.array([0, len(values)], np.int64))
    return pa.Array.from_buffers(pa.large_list(cells.type), 1, [None, offsets], children=[cells])
