"""Files with no header: three, four or six lines a student, or a matrix with one."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.attempts import count_within
from ktray.data.logs.arrays import changes, first, stable_order
from ktray.data.logs.cells import BLANKS, Column, clean, one_cell
from ktray.data.logs.limits import check_limit
from ktray.data.logs.outcomes import Outcomes
from ktray.data.logs.rows import Rows
from ktray.data.source import DataSource
from ktray.errors import UserError

_ANSWER = r"[01](\.\d+)?([eE][+-]?\d+)?"
_ANSWERS = re.compile(rf"{_ANSWER}( *,( *({_ANSWER}|-1))?)*+")
# Lines that neither start with a number nor hold two in a row.
_TITLE = re.compile(rb'(?:(?![ ",;\t]*\d|[^\r\n]*\d[ "]*[,;\t][ "]*\d)[^\r\n]*(?:\r\n?+|\n)){0,50}')
_SAMPLE = 120  # lines


@dataclass(frozen=True)
class Layout:
    """A student's block: its number of lines, and which of them holds what. Line 0 names the student."""

    size: int
    skills: int
    answers: int
    items: int | None = None


LAYOUTS = {"pykt-text": Layout(6, 2, 3, 1), "four-line": Layout(4, 2, 3, 1), "three-line": Layout(3, 1, 2)}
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
            content = re.sub(rb"(?<=\d) +(?=\d)", b",", content)
        elif delimiter != b",":
            content = content.replace(delimiter, b",")
        raw = content.replace(b'"', b"").replace(b"\r\n", b"\n").replace(b"\r", b"\n").decode().split("\n")
        stripped = [line.rstrip(BLANKS + ",").lstrip() for line in raw]
        return cls(name, raw, list(filter(None, stripped)), [n for n, line in enumerate(stripped) if line])

    def number(self, line: int) -> int:
        return self.index[line] + 1

    def place(self, line: int) -> str:
        return f"{self.name}, line {self.number(line)}"


def detect_lines(content: bytes) -> tuple[str, bytes] | None:
    """The format, and the content with any title above it blanked out."""
    title = _TITLE.match(content)
    titled = b"\n" * len(title[0].splitlines()) + content[title.end() :] if title and title[0] else content
    lines = _first_lines(content)
    (format, fit), (titled_format, titled_fit) = _best_format(lines), _best_format(_first_lines(titled))
    if max(fit, titled_fit) > 0.5:
        return (format, content) if fit > titled_fit else (titled_format, titled)
    if not lines or not re.fullmatch(r"\d+( *, *\d+)?", lines[0]):
        return None
    # The file is damaged. Its first block tells what it was meant to be, so that the error can say where.
    fits = {name: _fitting_lines(lines[: layout.size], layout) for name, layout in LAYOUTS.items()}
    if any(fits.values()):
        return max(fits, key=fits.__getitem__), content
    if "NA" in lines[:6]:
        return "pykt-text", content
    has_answers = [bool(_ANSWERS.fullmatch(line)) for line in lines[2:4]]
    return "four-line" if has_answers == [False, True] and "," in lines[0] else "three-line", content


def _first_lines(content: bytes) -> list[str]:
    head = b"".join(content[: 2**24].splitlines(keepends=True)[: 2 * _SAMPLE])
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
    answers = _entries(texts)
    unused = np.bincount(skill, answers.each(bool)) == 0

    def where(entry: int) -> str:
        return lines.place(student[entry])

    outcome = Outcomes().read(answers, where, source.pass_mark)
    students, skills = Column.numbered(student), Column.numbered(skill)
    return Rows("matrix", where, students, skills, outcome, ignored=unused[skill], has_ids=False)


def _read_blocks(lines: Lines, format: str, source: DataSource) -> Rows:
    layout = LAYOUTS[format]
    size = layout.size
    whole = lines.text[: len(lines.text) // size * size]
    lengths = _lengths(whole[layout.answers :: size])
    skills = _parallel(lines, whole, layout, layout.skills, lengths)
    items = _parallel(lines, whole, layout, layout.items, lengths) if layout.items else None
    if len(whole) < len(lines.text):
        raise UserError(
            f"{lines.place(len(whole))}: the file ends before this student's {size} lines are complete"
        )
    check_limit(lines.name, lengths.sum(), "rows")
    block = np.repeat(np.arange(len(lengths)), lengths)

    def where(entry: int) -> str:
        return lines.place(block[entry] * size + layout.answers)

    ids = _student_ids(lines, size, lengths)
    outcome = Outcomes().read(_entries(whole[layout.answers :: size]), where, source.pass_mark)
    student = Column(ids, block) if ids else Column.numbered(block)
    rows = Rows(format, where, student, skills or items or Column([""], block * 0), outcome, item=items)
    rows.has_ids = ids is not None
    if separator := source.skill_separator or ("_" if format == "pykt-text" else None):
        rows.split_skills = lambda cell: [clean(name) for name in cell.split(separator)]
    if format == "four-line" and items is not None:
        rows.attempt = _adjacent_attempts(block, items.same_codes(), outcome, rows.skill.same_codes())
    return rows


def _lengths(texts: list[str]) -> np.ndarray:
    return np.array([text.count(",") + 1 for text in texts], np.int64)


def _entries(texts: list[str]) -> Column:
    return Column.of(pc.split_pattern(one_cell(",".join(texts).encode(), pa.large_string()), ",").values)


def _parallel(
    lines: Lines, whole: list[str], layout: Layout, line: int, lengths: np.ndarray
) -> Column | None:
    """This line of every block, checked to be as long as the answers. None if pyKT left it out of all."""
    texts = whole[line :: layout.size]
    if layout.size == 6:
        if set(texts) == {"NA"}:
            return None
        texts = ["," * (n - 1) if text == "NA" else text for text, n in zip(texts, lengths, strict=True)]
    own = _lengths(texts)
    if (own != lengths).any():
        block = first(own != lengths)
        start, what = block * layout.size, "skills" if line == layout.skills else "items"
        raise UserError(
            f"{lines.place(start + layout.answers)}: {lengths[block]} answers, "
            f"but line {lines.number(start + line)} has {own[block]} {what}"
        )
    return _entries(texts)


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


def _adjacent_attempts(
    block: np.ndarray, item: np.ndarray, outcome: np.ndarray, skill: np.ndarray
) -> np.ndarray:
    """Adjacent entries with the same item and answer are one attempt, until one of its skills comes again."""
    starts = changes(block, item, outcome)
    run = np.cumsum(starts)
    order = stable_order(run, skill)
    again = (np.diff(run[order]) == 0) & (np.diff(skill[order]) == 0)
    start = -1
    for entry, earlier in sorted(zip(order[1:][again].tolist(), order[:-1][again].tolist(), strict=True)):
        if earlier >= start:
            start, starts[entry] = entry, True
    return np.cumsum(starts)
