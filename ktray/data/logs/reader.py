"""The steps from a path to a `Log`: open, join, query, give the columns their roles, and assemble."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from ktray.data.logs.assemble import assemble
from ktray.data.logs.cells import listed
from ktray.data.logs.files.columnar import from_frame
from ktray.data.logs.files.join import joined
from ktray.data.logs.files.links import has_named_link, told_links
from ktray.data.logs.files.opening import open_table
from ktray.data.logs.files.query import queried
from ktray.data.logs.files.titles import CERTAIN, Wanted
from ktray.data.logs.formats import TABLE, Format
from ktray.data.logs.headers import Match, match_header, named
from ktray.data.logs.interpret import Interpreter
from ktray.data.logs.lines import LINE_FORMATS, detect_lines, read_lines, unnamed_blocks
from ktray.data.logs.lists import unrolled
from ktray.data.logs.outcomes import to_number
from ktray.data.logs.rows import Log, Rows
from ktray.data.logs.skill_columns import with_one_name
from ktray.data.logs.table import Table
from ktray.data.logs.wide import long_form
from ktray.data.source import Columns, DataSource
from ktray.errors import UserError


def read_log(source: DataSource, frame: Any = None) -> Log:
    """Read what is at `source.path`, or a pandas data frame that stands in for it."""
    links: list[str] = []
    rows = rows_of(prepared(opened(source, frame), source, links), source)
    if links:
        rows.choices.reasons["join"] = "; ".join(links)
    return assembled(rows, source)


def opened(source: DataSource, frame: Any = None) -> Table | Rows:
    """A file in one of the formats with no header is `Rows` at once."""
    if frame is None:
        table = open_table(source.path, _wanted(source), [*source.join, *filter(None, [source.test])])
    else:
        table = frame if isinstance(frame, Table) else from_frame(source.path, frame)
    if not table.header:
        raise UserError(f"{source.path} has no columns")
    format, match = source.format, match_of(table, source)
    if table.text is None:
        if format in LINE_FORMATS:
            raise UserError(f"{table.name} is a table or several files, so it can't be read as {format}")
    elif format in LINE_FORMATS:
        return read_lines(table.name, table.text(None), format or "", source)
    elif format is None and match.lacking and not _is_numbered(source):
        if blocks := unnamed_blocks(table.name, table.text):
            return blocks
        if found := detect_lines(table.text):
            return read_lines(table.name, found[1], found[0], source)
    # Only a typed table can hold lists, and text only in pyKT's way.
    return unrolled(table, match) if match.format.lists or not table.is_text else table


def prepared(table: Table | Rows, source: DataSource, links: list[str] | None = None) -> Table | Rows:
    """With a row for each answer, after the joins and the query. `links` gains the key of each join."""
    if isinstance(table, Rows):
        if keys := [key for key in ("join", "query", "features", "groups") if getattr(source, key)]:
            raise UserError(f"{source.path} has no header, so data.{keys[0]} can't apply. Convert it first")
        return table
    unused = dict.fromkeys(source.join_on)
    for name in source.join:
        side = _side_table(name, table.header, source)
        if not has_named_link(table.header, side.header, side.name, source):
            table = _long(table, source)  # A sheet's questions are in its header.
        for entry in told_links(table.header, side.header, side.name, source):
            unused.pop(entry, None)
        table, link = joined(table, side, source)
        if links is not None:
            links.append(link)
    if unused and links is not None:  # A later log may need fewer tables than the training log did.
        raise UserError(
            f"data.join_on: {listed(list(unused))} links no column of {table.name} to a table in data.join. "
            "Write the log's column first: `item = id`, or `item = questions.id` among several tables"
        )
    if source.query is not None:
        roles = match_of(table, source).roles
        ids = {place for role in ("student", "skill", "item") for place in roles.get(role, ())}
        table = queried(table, source.query, ids)
    return _long(table, source)


def rows_of(table: Table | Rows, source: DataSource) -> Rows:
    if isinstance(table, Rows):
        return table
    if table.format:  # The sheet's student has become the column `student`.
        source = source.model_copy(update={"columns": source.columns.model_copy(update={"student": None})})
    match = match_of(table, source)
    is_unconfirmed = match.format.is_bare and not source.format
    if is_unconfirmed and any(to_number(own[0]) is None for own in table.sample if own):
        match = replace(match, format=match.format.with_checks())
    return Interpreter(table, match, source).rows()


def assembled(rows: Rows, source: DataSource, needs_times: bool = True) -> Log:
    rows.starts = (source.times or rows.choices.options.get("times")) == "start"
    log = assemble(source.path, rows)
    if rows.starts and needs_times and log.attempts.time is None:
        raise UserError(
            f"{log.name} has no times, so `times: start` can't apply. Name their column with "
            "--column time=NAME, and the unit of numbers with data.time_unit"
        )
    return log


def match_of(table: Table, source: DataSource) -> Match:
    return match_header(table.header, source, table.format)


def _long(table: Table, source: DataSource) -> Table:
    if table.format:
        return table
    match = match_of(table, source)
    return with_one_name(table, match, source) or long_form(table, match, source) or table


def _is_numbered(source: DataSource) -> bool:
    names = [name for own in source.columns.given().values() for name in own]
    return any(re.search(r"\bcolumn\d+\b", text) for text in [*names, source.query or ""])


def _wanted(source: DataSource) -> Wanted:
    @cache
    def match(header: tuple[str, ...]) -> Match:
        has_words = any(re.match(r"[^\W\d]", name) for name in header) or source.columns != Columns()
        return match_header(list(header), source) if has_words else Match(TABLE, {})

    def score(header: list[str]) -> int:
        return CERTAIN if source.format in LINE_FORMATS else match(tuple(header)).found

    def format(header: list[str]) -> Format:
        return match(tuple(header)).format

    return Wanted(score, format, source.encoding, source.sheet, _is_numbered(source))


def _side_table(name: str, header: list[str], source: DataSource) -> Table:
    def score(own: list[str]) -> int:
        if sum(map(bool, own)) < 2 or own == header:
            return 0
        return CERTAIN * bool(has_named_link([*header, "question"], own, name, source) or named(own, "id"))

    return open_table(name, Wanted(score, lambda _: TABLE, source.encoding))
