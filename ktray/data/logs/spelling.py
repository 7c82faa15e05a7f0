"""How ktray writes lists and names in a text cell, and reads them back."""

import ast
import json
import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs.cells import Cells, clean
from ktray.data.logs.formats import SKILL_JOINER

_FORMULA = r"'*[=+\-@\t\r]"  # also after apostrophes, so that taking one off is always right
_ESCAPED = re.compile(f"'{_FORMULA}")
_LIST = re.compile(r"""\[\s*(["'\d].*)?\]""", re.S)


def join_skills(lists: Cells) -> Cells:
    """`a~~b`; or JSON, where a name would make that ambiguous."""
    lists = lists.cast(pa.list_(pa.string()))
    names = pc.list_flatten(lists)
    if names.null_count or pc.any(pc.match_substring_regex(pc.unique(names), r"~|^\[")).as_py():
        rows = ([name for name in row or () if name] for row in lists.to_pylist())
        return pa.array((json.dumps(row, ensure_ascii=False) for row in rows), pa.string())
    return pc.binary_join(lists, SKILL_JOINER).fill_null("")


def split_skills(cell: str) -> list[str]:
    """The reverse of `join_skills`. It also reads a list as pandas saves one."""
    if _LIST.fullmatch(cell):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [clean(str(name)) for name in ast.literal_eval(cell)]
    return [clean(name) for name in cell.split(SKILL_JOINER)]


def escape_formulas(cells: Cells) -> Cells:
    """An apostrophe before whatever a spreadsheet would run."""
    return pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1")


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _ESCAPED.match(cell) else cell
