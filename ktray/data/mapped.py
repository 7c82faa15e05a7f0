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
_CONTAINERS: dict[str, Callable] = {"list": list, "tuple": tuple, "dict": dict}
_PLAIN = {str, int, float, bool, type(None)}


def packed(value: Any, title: str, shared: object = None) -> pa.RecordBatch:
    """With whatever its objects have computed so far, such as checksums. `shared` is left out."""
    arrays: list[np.ndarray] = []
    description = np.frombuffer(json.dumps(_described(value, arrays, shared)).encode(), np.uint8)
    columns = list(map(_one_cell, [description, *arrays]))
    return pa.RecordBatch.from_arrays(columns, list(map(str, range(len(columns)))), metadata={"title": title})


def mapped(path: Path, shared: Callable[[], object]) -> Any:
    """Its arrays are read-only, and take no memory that the system can't take back."""
    with pa.memory_map(str(path)) as file:
        batch = pa.ipc.open_file(file).get_batch(0)
    buffers = [column.values.buffers()[1] for column in batch.columns]
    return _built(json.loads(buffers[0][: len(batch.column(0).values)].to_pybytes()), buffers, shared)


def _described(value: Any, arrays: list[np.ndarray], shared: object) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if value is shared:
        return ["shared", None]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return ["array", [len(arrays), value.dtype.str, value.shape]]
    if isinstance(value, list) and set(map(type, value)) <= _PLAIN:  # It may name a million students.
        return ["plain", value]
    if isinstance(value, list | tuple):
        return [type(value).__name__, [_described(own, arrays, shared) for own in value]]
    if isinstance(value, dict):
        return ["dict", [_described(pair, arrays, shared) for pair in value.items()]]
    assert _CLASSES.get(type(value).__name__) is type(value), f"can't store a {type(value).__name__}"
    return [type(value).__name__, _described(vars(value), arrays, shared)]


def _built(described: Any, buffers: list[pa.Buffer], shared: Callable[[], object]) -> Any:
    match described:
        case ["shared", _]:
            return shared()
        case ["array", [column, dtype, shape]]:
            array = np.frombuffer(buffers[column], dtype, np.prod(shape, dtype=int)).reshape(shape)
            array.flags.writeable = False
            return array
        case ["plain", values]:
            return values
        case ["list" | "tuple" | "dict" as kind, values]:
            return _CONTAINERS[kind](_built(own, buffers, shared) for own in values)
        case [name, attributes]:
            made = object.__new__(_CLASSES[name])
            vars(made).update(_built(attributes, buffers, shared))
            return made
    return described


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
