"""`data.query`: one SELECT over the table `log`. It may come from a stranger's saved model."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs.cells import NO_VALUE, Cells, Column, clean, shown
from ktray.data.logs.database import connect
from ktray.data.logs.files.sandbox import ROW, has_order, parsed, run_query
from ktray.data.logs.headers import columns_of
from ktray.data.logs.limits import LIMITS
from ktray.data.logs.table import Table, numbered_rows
from ktray.data.logs.times.dates import read_dates
from ktray.data.logs.times.values import numbers_in
from ktray.data.logs.typed import flattened
from ktray.errors import UserError

_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = {"unnest", "range", "generate_series"}
_FILE_OR_VIEW = re.compile(r"\W|^(duckdb|pg|sqlite|pragma)_", re.I)
# These tell of the machine, or act on it.
_BARRED = re.compile(
    r"getenv|current_setting|getvariable|sleep.*|write_log|(json_\w*serialize|pg_|duckdb_|format_type)\w*"
)
# What changes from one run to the next, though DuckDB's list of functions doesn't say so.
_CHANGING = {
    "sample",
    "tablesample",
    "age",
    "localtime",
    "localtimestamp",
    "current_time",
    "current_timestamp",
}


def queried(table: Table, query: str, ids: set[int]) -> Table:
    """`ids` are the places of the columns whose text must come out as it went in."""
    tree, whole, names = _checked(connect(), query), table.whole(), _distinct(table.header)
    is_used = [
        name.casefold().replace('"', '""') in query.casefold() or "columns" in query.lower() for name in names
    ]
    cells = [_typed(own, place in ids) if is_used[place] else own for place, own in enumerate(whole)]
    try:
        result, rows = run_query(pa.table(cells, names), query), len(whole[0])
    except UserError as error:
        raise type(error)(f"data.query failed on {table.name}: {error}. {columns_of(table)}") from None
    if not len(result):
        raise UserError(f"data.query leaves no row of {table.name}: {' '.join(query.split())}")
    is_sorted, is_traced = has_order(tree), result.column_names.count(ROW) == 1
    fields: dict[str, Any] = {"counts": table.counts | {"filtered_rows": max(0, rows - len(result))}}
    if is_traced:
        result = result if is_sorted else result.sort_by(ROW)
        fields["rows"], result = result[ROW].to_numpy(), result.drop_columns([ROW])
    else:
        fields |= {"row": None, "stretch": np.arange(len(result)), "header_line": None}
        fields["where"] = numbered_rows(f"the query's result from {table.name}")
    fields |= {"stretch": None} if is_sorted else {}
    columns = flattened(zip(result.column_names, result.columns, strict=True))
    header = [table.header[names.index(own)] if own in names else clean(own) for own, _ in columns]
    return table.rebuilt(header, [(own, None) for _, own in columns], **fields)


def is_repeatable(query: str) -> bool:
    """False if any word in it may ask for the clock or for chance."""
    # Of those that hold within a query, the ones with arguments depend only on the time zone, which is fixed.
    varies = "stability = 'VOLATILE' OR (stability = 'CONSISTENT_WITHIN_QUERY' AND len(parameters) = 0)"
    listing = f"SELECT function_name, {varies}, macro_definition FROM duckdb_functions()"
    functions = connect().execute(listing).fetchall()
    changing = _CHANGING | {name for name, does_vary, _ in functions if does_vary}
    macros = [(name, _words(text)) for name, _, text in functions if text]
    while more := {name for name, words in macros if words & changing} - changing:
        changing |= more
    return changing.isdisjoint(_words(query))


def _words(sql: str) -> set[str]:
    """Without `error`, which DuckDB marks as volatile only to keep it from being run early."""
    return set(re.findall(r"\w+", sql.lower())) - {"error"}


def _checked(database: Any, query: str) -> dict[str, Any]:
    """The parsed query. DuckDB is locked down as well, so this is the first of two fences."""
    if len(query) > LIMITS["characters in a query"]:
        raise UserError(f"data.query is past ktray's limit of {LIMITS['characters in a query']:,} characters")
    try:
        tree = parsed(database, query)
        nodes = list(_nodes(tree))
    except RecursionError:
        raise UserError("data.query is nested too deeply") from None
    if tree["error"] and tree["error_type"] == "parser":
        raise UserError(f"data.query isn't valid SQL: {' '.join(tree['error_message'].split())}")
    if ROW in query.lower():
        raise UserError(f"data.query can't use the name {ROW}, which ktray needs")
    kinds = {node["type"] for node in nodes if isinstance(node.get("type"), str)}
    is_select = {kind for kind in kinds if kind.endswith("_NODE")} <= _NODES and "SHOW_REF" not in kinds
    if tree["error"] or len(tree["statements"]) != 1 or not is_select:
        raise UserError(
            "data.query must be a single SELECT, such as: SELECT * FROM log WHERE event = 'answer'"
        )
    tables = {"log"} | {
        own["key"].lower() for node in nodes for own in node.get("cte_map", {}).get("map", ())
    }
    for node in nodes:
        if node.get("type") == "BASE_TABLE":
            name = ".".join(node["qualified_name"]["path"])
            # A CTE's name means something else outside its scope, so it can't be that of a file or a view.
            is_barred = name.lower() not in tables or bool(_FILE_OR_VIEW.search(name))
        elif node.get("type") == "TABLE_FUNCTION":
            name = node["function"].get("function_name", "a function")
            is_barred = name not in _TABLE_FUNCTIONS
        else:
            name = str(node.get("function_name", ""))
            is_barred = bool(_BARRED.fullmatch(name.lower()))
        if is_barred:
            raise UserError(
                f"data.query can read only the table `log`, not {shown(name)}. Name other files in data.join"
            )
    return tree


def _nodes(tree: Any) -> Iterator[dict]:
    if isinstance(tree, dict):
        yield tree
    for inner in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(inner)


def _distinct(header: list[str]) -> list[str]:
    """SQL tells neither repeated names nor letter cases apart."""
    names: dict[str, str] = {}
    for place, name in enumerate(header):
        name = name or f"column{place + 1}"
        while name.lower() in names:
            name += "_"
        names[name.lower()] = name
    return list(names.values())


def _typed(cells: Cells, is_id: bool) -> Cells:
    """Text as the numbers or times that it holds, so that it compares as they do. A blank is NULL."""
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    column = Column.of(cells.fill_null(""))
    is_filled = np.array(list(map(bool, column.values)), bool)
    is_known = is_filled & np.array([is_id or own.casefold() not in NO_VALUE for own in column.values], bool)
    text = pa.array(column.values, pa.large_string())
    values = _as_numbers(text.filter(is_known), is_id) if is_known.any() else None
    if values is None and is_known.any() and not is_id:
        values = _as_moments(text.filter(is_known))
    if values is None:
        values, is_known = text.filter(is_filled), is_filled
    return values.take(pa.array((np.cumsum(is_known) - 1)[column.codes], mask=~is_known[column.codes]))


def _as_moments(text: pa.Array) -> pa.Array | None:
    dates = read_dates(text)
    possible = [own for own in dates.readings.values() if not np.isnan(own).any()]
    if dates.kind != "moment" or dates.zones or not possible or not np.array_equal(possible[0], possible[-1]):
        return None
    return pa.array(possible[0].astype(np.int64), pa.timestamp("us"))


def _as_numbers(text: pa.Array, is_id: bool) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        numbers = text.cast(pa.int64())
        return numbers if numbers.cast(text.type).equals(text) else None  # 007 stays text
    if is_id:
        return None
    point, comma = (numbers_in(text, mark) for mark in ("point", "comma"))
    possible = [own for own in (point, comma) if not np.isnan(own).any() and np.abs(own).max() < 2**53]
    if len(possible) == 2 and pc.any(pc.match_substring(text, ",")).as_py():  # 1,234 could be either.
        return None
    return pa.array(possible[0]) if possible else None
