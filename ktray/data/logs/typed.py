"""Tables whose columns have types: Parquet files and data frames."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs.cells import Cells, arrow_buffer, clean, shown
from ktray.data.logs.headers import Match, match_header
from ktray.data.logs.limits import check_limit
from ktray.data.logs.spelling import join_skills
from ktray.data.source import DataSource
from ktray.errors import UserError


@dataclass
class Typed:
    name: str
    match: Match
    column: Callable[[int], Cells]
    is_text = False

    @property
    def header_place(self) -> str:
        return self.name

    def read(self, places: list[int]) -> list[Cells]:
        return [self._plain(place) for place in places]

    def where(self, row: int) -> str:
        return f"{self.name}, row {row + 1}"

    def _plain(self, place: int) -> Cells:
        try:
            cells = self.column(place)
            if pa.types.is_dictionary(cells.type):
                cells = cells.cast(cells.type.value_type)
            if not (pa.types.is_primitive(cells.type) or is_list(cells)):
                return as_text(cells)
            as_text(cells[:1])  # so that a type with no text fails here
            return cells
        except (pa.ArrowException, OSError) as error:
            column = shown(self.match.header[place])
            raise UserError(f"{self.name}: can't read the column {column}: {_brief(error)}") from error


def from_parquet(name: str, content: bytes, source: DataSource) -> Typed:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(arrow_buffer(content)))
        names = file.schema_arrow.names
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{name} is a damaged Parquet file: {_brief(error)}") from error
    check_limit(name, file.metadata.num_rows, "rows")

    def column(place: int) -> Cells:
        cells = file.read([names[place]]).column(0)
        cells.validate(full=True)
        return cells

    return Typed(name, match_header([clean(name) for name in names], source), column)


def from_frame(name: str, frame: Any, source: DataSource) -> Typed:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise UserError(
            f"data must be a catalog name, a file or a pandas data frame, not {type(frame).__name__}"
        )
    check_limit(name, len(frame), "rows")
    frame = frame.reset_index([level for level in frame.index.names if level and level not in frame])

    def column(place: int) -> Cells:
        series = frame.iloc[:, place]
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # of mixed types
            return pa.array(series.map(cell_text, na_action="ignore"), pa.string(), from_pandas=True)

    return Typed(name, match_header([clean(str(name)) for name in frame.columns], source), column)


def is_list(cells: Cells) -> bool:
    return pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type")


def as_text(cells: Cells) -> Cells:
    """What a CSV file would hold; no value is the empty text."""
    if is_list(cells):
        return join_skills(cells)
    if pa.types.is_floating(cells.type):  # One blank turns a column of whole ids into floats.
        values = pc.unique(cells)
        return pa.array(map(cell_text, values.to_pylist()), pa.string()).take(pc.index_in(cells, values))
    cells = cells.cast(pa.string())
    return cells.fill_null("") if cells.null_count else cells


def cell_text(value: object) -> str:
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _brief(error: Exception) -> str:
    return ascii(str(error).partition("\n")[0])[1:-1]
