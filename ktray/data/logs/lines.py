"""Files with no header: three, four or six lines a student, or a matrix with one."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.attempts import count_within
from ktray.data.logs.arrays import adjacent_attempts, changes, first
from ktray.data.logs.cells import BLANKS, Cells, Column, Where, clean, from_texts, one_cell
from ktray.data.logs.doubts import check_placeholders
from ktray.data.logs.formats import Format
from ktray.data.logs.limits import check_limit
from ktray.data.logs.outcomes import Outcomes, scores_in
from ktray.data.logs.rows import Rows
from ktray.data.logs.skills import Skills, splitter
from ktray.data.logs.table import Table, Text
from ktray.data.logs.times.ordering import Ordering
from ktray.data.source import DataSource
from ktray.errors import UserError

_ANSWER = r"(?:[01](\.\d+)?([eE][+-]?\d+)?|-1(\.0+)?|NA|NaN|nan)"
_ANSWERS = re.compile(rf"{_ANSWER}( *,( *{_ANSWER})?)*+")
# Lines that neither start with a number or NA, nor hold two numbers in a row.
_TITLE = re.compile(
    rb'(?:(?![ ",;\t]*(?:-?\d|NA\b)|[^\r\n]*\d[ "]*[,;\t][ "]*\d)[^\r\n]*(?:\r\n?+|\n)){0,50}'
)
_HEAD = 2**24  # bytes that tell the format
_SAMPLE = 120  # lines


@dataclass(frozen=True)
class Layout:
    """A student's block: its number of lines, and which of them holds what. Line 0 names the student."""

    size: int
    skills: int
    answers: int
    items: int | None = None
    times: int | None = None


LAYOUTS = {"pykt-text": Layout(6, 2, 3, 1, 4), "four-line": Layout(4, 2, 3, 1), "three-line": Layout(3, 1, 2)}
LINE_FORMATS = (*LAYOUTS, "matrix")


@dataclass(frozen=True)
class Lines:
    """The lines that hold something, with commas between their entries and none at the end."""

    name: str
    raw: list[str]  # every line
    text: list[str]
    index: list[int]  # of each in `raw`

    @classmethod
    def of(cls, name: str, content: bytes) -> Self:
        delimiter = max((b",", b"\t", b";"), key=content[: 2**16].count)
        if delimiter not in content:
            content = re.sub(rb"(?<=[\dA]) +(?=[\dN-])", b",", content)
        elif delimiter != b",":
            content = content.replace(delimiter, b",")
        raw = content.replace(b'"', b"").replace(b"\r\n", b"\n").replace(b"\r", b"\n").decode().split("\n")
        stripped = [line.rstrip(BLANKS + ",").lstrip() for line in raw]
        return cls(name, raw, list(filter(None, stripped)), [n for n, line in enumerate(stripped) if line])

    def number(self, line: int) -> int:
        return self.index[line] + 1

    def place(self, line: int) -> str:
        return f"{self.name}, line {self.number(line)}"


def detect_lines(text: Text) -> tuple[str, bytes] | None:
    """The format, and the content with any title above it blanked out."""
    content = text(_HEAD)
    lines, titled = _first_lines(content), _untitled(content)
    (format, fit), (titled_format, titled_fit) = _best_format(lines), _best_format(_first_lines(titled))
    # One whole block at the top shows what a damaged file is, so that the error can say where.
    if fit <= 0.5 >= titled_fit and not (
        format in LAYOUTS and _fitting_lines(lines[: LAYOUTS[format].size], LAYOUTS[format])
    ):
        return None
    format = format if fit > titled_fit else titled_format
    names = [line.split(",") for line in lines if not _ANSWERS.fullmatch(line.lstrip(", "))]
    width = max(line.count(",") + 1 for line in lines)
    if format == "matrix" and any(len(set(own)) == len(own) == width > 1 for own in names):
        return None  # Its columns have names.
    return format, text(None) if fit > titled_fit else _untitled(text(None))


def _untitled(content: bytes) -> bytes:
    title = _TITLE.match(content)
    return b"\n" * len(title[0].splitlines()) + content[title.end() :] if title and title[0] else content


def unnamed_blocks(name: str, text: Text) -> Table | None:
    """A length and then three or more lists of that length, where no format says which list is which."""

    def fit(lines: list[str], size: int) -> float:
        blocks = [lines[start : start + size] for start in range(0, len(lines) - size + 1, size)]
        whole = [
            all(str(line.count(",") + 1) == block[0].rpartition(",")[2].strip() for line in block[1:])
            for block in blocks
        ]
        return size * sum(whole) / len(lines)

    if not (top := _first_lines(text(_HEAD))) or not re.fullmatch(r"(.*,)? *\d+", top[0]):
        return None
    size = max(range(4, 13), key=lambda size: fit(top, size))
    if fit(top, size) <= max(_best_format(top)[1], 0.8):
        return None
    lines = Lines.of(name, text(None))
    lengths, where = _blocks(lines, Layout(size, 1, 1))
    ids = _student_ids(lines, size, lengths)
    students = from_texts(ids or [str(n + 1) for n in range(len(lengths))])
    columns = [students.take(np.repeat(np.arange(len(lengths)), lengths))]
    columns += [_split(_parallel(lines, Layout(size, 0, 1), line, lengths) or []) for line in range(1, size)]
    header = ["student", *(f"line{line + 1}" for line in range(1, size))]
    return Table.of(name, header, columns, where=where, has_ids=ids is not None, is_text=True)


def _first_lines(content: bytes) -> list[str]:
    head = b"".join(content[:_HEAD].splitlines(keepends=True)[: 2 * _SAMPLE])
    return Lines.of("", head.decode(errors="ignore").encode()).text[:_SAMPLE]


def _best_format(lines: list[str]) -> tuple[str, float]:
    """The format that explains the largest share of the lines. Their number can't tell: 12 fit every one."""
    if not lines:
        return "", 0
    fits = {name: _fitting_lines(lines, layout) / len(lines) for name, layout in LAYOUTS.items()}
    best = max(fits, key=fits.__getitem__)
    binary = sum("," in line and bool(_ANSWERS.fullmatch(line.lstrip(", "))) for line in lines) / len(lines)
    if binary > max(fits[best], 0.7) or (binary == 1 and lines[0].count(",") > 1):
        return "matrix", binary
    return best, fits[best]


def _fitting_lines(lines: list[str], layout: Layout) -> int:
    def fits(block: list[str]) -> bool:
        head, answers = block[0].split(","), block[layout.answers]
        if layout.size == 6 and head[1:] and head[1].strip() != str(answers.count(",") + 1):
            return False
        lists = [line for line in block[1:] if line != "NA" or layout.size != 6]
        same_length = all(line.count(",") == answers.count(",") for line in lists)
        return same_length and 1 + (layout.size == 6) <= len(head) <= 3 and bool(_ANSWERS.fullmatch(answers))

    starts = range(0, len(lines) - layout.size + 1, layout.size)
    return layout.size * sum(fits(lines[start : start + layout.size]) for start in starts)


def read_lines(name: str, content: bytes, format: str, source: DataSource) -> Rows:
    lines = Lines.of(name, content)
    if not lines.text:
        raise UserError(f"{name} is an empty file")
    return _read_matrix(lines, source) if format == "matrix" else _read_blocks(lines, format, source)


def _read_matrix(lines: Lines, source: DataSource) -> Rows:
    texts = [lines.raw[n] for n in lines.index]
    widths = _lengths(texts)
    if (widths != widths[0]).any():
        row = first(widths != widths[0])
        raise UserError(f"{lines.place(row)}: the row has {widths[row]} cells and the first has {widths[0]}")
    check_limit(lines.name, widths.sum(), "rows")
    student, skill = np.repeat(np.arange(len(texts)), widths), count_within(widths)
    answers = Column.of(_split(texts))
    unused = np.bincount(skill, answers.each(bool)) == 0

    def where(entry: int) -> str:
        return lines.place(student[entry])

    outcome = _outcomes(lines.name, answers, where, source)
    students, skills = Column.numbered(student), Skills.of(lines.name, Column.numbered(skill))
    return Rows("matrix", where, students, skills, outcome, ignored=unused[skill], has_ids=False)


def _blocks(lines: Lines, layout: Layout) -> tuple[np.ndarray, Where]:
    """Each student's number of answers, and each answer's line."""
    size = layout.size
    lengths = _lengths(lines.text[layout.answers : len(lines.text) // size * size : size])
    if len(lines.text) % size:
        _parallel(lines, layout, layout.skills, lengths)  # The cause may lie further up.
        raise UserError(
            f"{lines.place(len(lengths) * size)}: the file ends before this student has {size} lines"
        )
    check_limit(lines.name, lengths.sum(), "rows")
    ends = np.cumsum(lengths)
    return lengths, lambda entry: lines.place(int(ends.searchsorted(entry, "right")) * size + layout.answers)


def _read_blocks(lines: Lines, format: str, source: DataSource) -> Rows:
    layout = LAYOUTS[format]
    lengths, where = _blocks(lines, layout)
    skills, items, answers = (
        Column.of(_split(texts)) if line and (texts := _parallel(lines, layout, line, lengths)) else None
        for line in (layout.skills, layout.items, layout.answers)
    )
    block, ids = np.repeat(np.arange(len(lengths)), lengths), _student_ids(lines, layout.size, lengths)
    blank = Column([""], block * 0)
    outcome = _outcomes(lines.name, answers or blank, where, source)
    separator = "_" * (format == "pykt-text") if source.skill_separator is None else source.skill_separator
    split = splitter(re.escape(separator), False, source.missing or ())
    skill = Skills.of(lines.name, skills or items or blank, split)
    student = Column(ids, block) if ids else Column.numbered(block)
    rows = Rows(format, where, student, skill, outcome, items, has_ids=ids is not None)
    rows.repeats = source.repeats or "keep"
    if format == "four-line" and items is not None:
        rows.attempt = adjacent_attempts(changes(block, items.same_codes(), outcome), skill.codes)
    if layout.times and (texts := _parallel(lines, layout, layout.times, lengths)):
        cells, own = _split(texts), Format(format, {}, unit="ms")
        table = Table.of(lines.name, ["timestamps"], [cells], where=where)
        rows.sort = Ordering(table, source, own, rows.choices, {0: cells}, outcome, skill.codes, [], time=0)
    return rows


def _outcomes(name: str, answers: Column, where: Where, source: DataSource) -> np.ndarray:
    check_placeholders(name, source, scores_in(answers), ())
    return Outcomes(partial_is_wrong=True).read(answers, where, source)


def _lengths(texts: list[str]) -> np.ndarray:
    return np.array([text.count(",") + 1 for text in texts], np.int64)


def _split(texts: list[str]) -> Cells:
    return pc.split_pattern(one_cell(",".join(texts).encode(), pa.large_string()), ",").values


def _parallel(lines: Lines, layout: Layout, line: int, lengths: np.ndarray) -> list[str] | None:
    """This line of every block, checked to be as long as the answers. None if pyKT left it out of all."""
    texts = lines.text[line : len(lengths) * layout.size : layout.size]
    if layout.size == 6:
        if set(texts) == {"NA"}:
            return None
        texts = ["," * (n - 1) if text == "NA" else text for text, n in zip(texts, lengths, strict=True)]
    own = _lengths(texts)
    if (own != lengths).any():
        block = first(own != lengths)
        start, what = block * layout.size, "skills" if line == layout.skills else "entries"
        raise UserError(
            f"{lines.place(start + layout.answers)}: {lengths[block]} answers, "
            f"but line {lines.number(start + line)} has {own[block]} {what}"
        )
    return texts


def _student_ids(lines: Lines, size: int, lengths: np.ndarray) -> list[str] | None:
    """A block starts with `length`, `id`, `id,length` or `number,id`. None if there are only lengths."""
    heads = lines.text[::size]
    last = [head.rpartition(",")[2].strip().removesuffix(".0") for head in heads]
    differs = np.array([text != str(n) for text, n in zip(last, lengths.tolist(), strict=True)])
    has_pairs = "," in heads[0]
    if size != 6 and (differs.mean() >= 0.5 or (has_pairs and differs.any())):
        return [clean(head.rpartition(",")[2]) for head in heads]
    if differs.any():
        block = first(differs)
        raise UserError(
            f"{lines.place(block * size)}: the length is given as {last[block][:20]!r}, "
            f"but {lengths[block]} answers follow"
        )
    return [clean(head.partition(",")[0]) for head in heads] if has_pairs else None
