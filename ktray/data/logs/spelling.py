"""How ktray writes lists and names in a text cell, and reads them back."""

import ast
import json
import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs.cells import Cells, clean

SKILL_JOINER = "~~"
_FORMULA = r"'*[=+\-@\t\r]"  # also after apostrophes, so that taking one off is always right
_ESCAPED = re.compile(f"'{_FORMULA}")
_UNJOINABLE = r"(?s)~|^[\[{]|^\(.*\)$"
_TUPLE = r"""\(((np\.\w+\(|['"]).*|[\d\s.]+,[\d\s,.]*)?\)"""
_LIST = re.compile(r"\[.*\]|\{.*\}|" + _TUPLE, re.S)
_ENTRY = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,'"](?:[^,]*[^\s,])?)""", re.S)


def are_unjoinable(lists: Cells) -> bool:
    """A name would make `a~~b` ambiguous."""
    names = pc.unique(pc.list_flatten(lists).cast(pa.string()))
    return bool(names.null_count or pc.any(pc.match_substring_regex(names, _UNJOINABLE)).as_py())


def join_skills(lists: Cells, as_json: bool) -> Cells:
    lists = lists.cast(pa.list_(pa.string()))
    if as_json:
        rows = ([name for name in row or () if name] for row in lists.to_pylist())
        return pa.array((json.dumps(row, ensure_ascii=False) for row in rows), pa.string())
    return pc.binary_join(lists, SKILL_JOINER).fill_null("")


def listed_skills(cell: str) -> list[str] | None:
    """The entries of a list or tuple as JSON, Python, NumPy or PostgreSQL writes it, or else None."""
    if not _LIST.fullmatch(cell):
        return None
    inner = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", cell[1:-1])
    if re.fullmatch(r"[\d\s,.-]*", inner):
        return [number.removesuffix(".0").removesuffix(".") for number in re.findall(r"[^\s,]+", inner)]
    return [clean(_unquoted(entry)) for entry in _ENTRY.findall(inner)]


def _unquoted(entry: str) -> str:
    for parse in (json.loads, ast.literal_eval) if entry[0] in "'\"" else ():
        with suppress(ValueError, SyntaxError):
            return parse(entry)
    return entry


def escape_formulas(cells: Cells) -> Cells:
    """An apostrophe before whatever a spreadsheet would run."""
    return pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1")


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _ESCAPED.match(cell) else cell
