"""Stored columns of text as small codes, so that millions of rows take little memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs.cells import to_numpy


def encoded(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """Values, and each row's index into them. A gap comes after them all."""
    whole = pc.dictionary_encode(column).combine_chunks()
    gap = pc.count(whole.dictionary).cast(pa.int32())  # A Python number would make Arrow import pandas.
    return whole.dictionary.to_pylist(), to_numpy(whole.indices.cast(pa.int32()).fill_null(gap))
