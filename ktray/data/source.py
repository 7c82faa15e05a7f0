"""Where data comes from: the `data:` key of a search space. Cheap to import."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from ktray.errors import UserError, suggest
from ktray.settings import Count, Settings

FormatName = Literal[
    "table",
    "ktray",
    "assistments2009",
    "assistments2012",
    "assistments2015",
    "assistments2017",
    "kdd2010",
    "datashop-steps",
    "datashop-transactions",
    "riiid",
    "gervet",
    "ednet",
    "wide",
    "moodle",
    "canvas",
    "pykt-csv",
    "pykt-text",
    "three-line",
    "four-line",
    "matrix",
]
# Whether it is known before the answer or only after. Without the second word, the content decides.
FeatureKind = Literal["before", "after", "before number", "after number", "before category", "after category"]
SPLIT_KEYS = {"split", "test_share", "folds", "split_seed"}


def _as_list(given: Any) -> Any:
    return list(given) if isinstance(given, list | tuple) else [given]


def _as_texts(given: Any) -> Any:
    return None if given is None else [str(one).removesuffix(".0") for one in _as_list(given)]


def _as_paths(given: Any) -> Any:
    return [os.fspath(one) if isinstance(one, os.PathLike) else one for one in _as_list(given) if one]


def _known_encoding(name: str | None) -> str | None:
    try:
        "".encode(name or "ascii")
        b"a".decode(name or "ascii", "ignore")
    except (LookupError, ValueError):
        raise ValueError("should be a text encoding such as utf-8, gbk or cp1251") from None
    return name


class Columns(Settings):
    """The column that plays each role. ktray looks for those left out; an empty name means there is none."""

    student: str | None = None
    skill: str | None = None
    correct: str | None = None
    item: str | None = None
    order: str | list[str] | None = None  # numbers or times; of several, each breaks the ties of those before
    time: str | None = None  # the clock. It gives the order too, unless `order` is given
    attempt: str | None = None  # a student's rows that share this id are one attempt
    fold: str | None = None

    def given(self) -> dict[str, list[str]]:
        roles = {role: list(filter(None, _as_list(names))) for role, names in self if names is not None}
        return roles | ({"order": roles["time"]} if roles.get("time") and "order" not in roles else {})


class DataSource(Settings):
    """A catalog name or a file, with how to read and split it."""

    path: str  # a catalog name, or a file, folder, pattern or zip
    join: Annotated[list[str], BeforeValidator(_as_paths)] = Field(default=[])
    join_on: Annotated[list[str], BeforeValidator(_as_list)] = Field(default=[])  # LOG'S = TABLE'S columns
    query: str | None = None
    encoding: Annotated[str | None, AfterValidator(_known_encoding)] = None

    columns: Columns = Columns()
    format: FormatName | None = None
    sheet: str | None = None
    kc_model: str | None = None
    skill_separator: str | None = None  # empty if a cell is always one skill
    missing: Annotated[list[str] | None, BeforeValidator(_as_texts)] = None  # what stands for no value
    repeats: Literal["merge", "keep"] | None = None  # rows that look copied
    pass_mark: float | None = None  # the lowest score that is correct
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None

    times: Literal["answer", "start"] | None = None  # what the times tell: the answer, unless the log says
    time_unit: Literal["ns", "us", "ms", "s", "min", "h", "d"] | None = None  # of times given as numbers
    features: dict[str, FeatureKind] = Field(default={})  # by column
    groups: Annotated[list[str], BeforeValidator(_as_list)] = Field(default=[])

    split: Literal["students", "time"] = "students"
    test: str | None = None  # a file to test on, read in the same way
    test_share: Annotated[float, Field(ge=0, lt=1)] = 0.2
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    split_seed: Count = 0

    def with_test(self) -> Self:
        return self.model_copy(update={"test_share": DataSource.model_fields["test_share"].default})

    @classmethod
    def of(cls, fields: Mapping[str, Any], strict: bool = True) -> Self:
        """Like the constructor, with a mistake as a `UserError`. Unless `strict`, numbers may be text."""
        try:
            return cls.model_validate(dict(fields), strict=strict)
        except ValidationError as error:
            first = error.errors()[0]
            *group, name = map(str, first["loc"][: 1 + (first["loc"][0] in ("columns", "features"))])
            problem = (
                f"{first['msg'].removeprefix('Input ').removeprefix('Value error, ')}, not {first['input']!r}"
            )
            if first["type"] == "extra_forbidden":
                problem = f"unknown key; {suggest(name, (Columns if group else cls).model_fields)}"
            raise UserError(f"{'.'.join(['data', *group, name])}: {problem}") from None


def how_to_set(key: str, value: str | list[str]) -> str:
    """The end of a message: how to give a key of `data:` in a search space and on the command line."""
    group, _, role = key.partition(".")
    if isinstance(value, list):
        typed = written = f"[{', '.join(map(_in_yaml, value))}]"
    else:
        typed, written = value, _in_yaml(value, key not in ("pass_mark", "folds"), bool(role))
    line = f"{group}: {{{role}: {written}}}" if role else f"{key}: {written}"
    option, text = ("--column", f"{role}={typed}") if group == "columns" else ("--set", f"data.{key}={typed}")
    quoted = f'"{text}"' if "'" in text and not re.search(r'["$`!\\]', text) else shlex.quote(text)
    return f"add `{line}` under `data:`, or pass {option} {quoted}"


def _in_yaml(text: str, is_text: bool = True, in_brackets: bool = True) -> str:
    plain = r"[^\W\d][\w ./-]*|-[1-9]\d*" if in_brackets else r"[^\W\d]((?!: | #).)*"
    is_word = text.casefold() in ("null", "true", "false")
    return (
        text
        if not is_text or (re.fullmatch(plain, text) and not is_word)
        else json.dumps(text, ensure_ascii=False)
    )
