"""`--set` and `--column`, for every command that takes them."""

import csv
from collections.abc import Iterable
from typing import Any

from ktray.errors import UserError
from ktray.space.document import parse_yaml

# On the command line these are text as typed, though YAML would read `2019` or `|` as something else.
VERBATIM = tuple(
    f"data.{key}"
    for key in (
        "path",
        "test",
        "sheet",
        "kc_model",
        "skill_separator",
        "join",
        "join_on",
        "query",
        "encoding",
    )
)
_LISTS = ("data.join", "data.join_on", "data.columns.order")  # but for these, `[a, b]` is a list


def parse_overrides(assignments: Iterable[str], columns: Iterable[str] = ()) -> dict[str, Any]:
    """The texts of `--set` and `--column`. A value is read as YAML, and the last one for a key holds."""
    overrides: dict[str, Any] = {}
    for column in columns:
        role, equals, name = column.partition("=")
        if not equals:
            raise UserError(f"--column {column}: write ROLE=NAME, such as --column student=user_id")
        key = f"data.columns.{role.strip()}"
        overrides[key] = _as_typed(key, name)
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if equals and (key in VERBATIM or key.startswith("data.columns.")) and text != "null":
            overrides[key] = _as_typed(key, text)
            continue
        if not (key := key.strip()) or not text.strip():
            raise UserError(f"--set {assignment}: write KEY=VALUE, such as --set train.max_epochs=5")
        overrides[key] = parse_yaml(text, f"--set {key}")[0]
    return overrides


def _as_typed(key: str, text: str) -> str | list[str]:
    if key not in _LISTS or not (text.startswith("[") and text.endswith("]")):
        return text
    return [name.strip() for name in next(csv.reader([text[1:-1]], skipinitialspace=True), [])]
