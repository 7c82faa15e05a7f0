"""Stored columns of text as small codes, so that millions of rows take little memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def encoded(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """Values, and each row's index into them. A gap comes after them all."""
    whole = pc.dictionary_encode(column).combine_chunks()
    names = whole.dictionary.to_pylist()
    return names, whole.indices.cast(pa.int32()).fill_null(len(names)).to_numpy()


def changes(values: np.ndarray) -> np.ndarray:
    """[N] true for the first, and for each that differs from the one before."""
    differs = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs
