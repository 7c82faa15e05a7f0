"""The options that say how to read a log, shared by every command that takes one."""

from typing import Annotated, Any

import typer

from ktray.errors import UserError

Column = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column for a role: student, skill, correct, item, order, attempt or fold. Repeatable.",
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="data.KEY=VALUE",
        help="How to read the log: data.pass_mark=60, data.dates=day-first, data.kc_model=NAME, "
        "data.sheet=NAME, data.skill_separator=';', data.format=NAME, data.test=FILE. Repeatable.",
    ),
]


def reading_options(columns: list[str] | None, settings: list[str] | None) -> dict[str, Any]:
    """`--column` and `--set` as keyword arguments for the API."""
    from ktray.data.source import DataSource

    options: dict[str, Any] = {}
    roles = dict(_pair(text, "--column", "ROLE=NAME") for text in columns or ())
    for key, value in (_pair(text, "--set", "data.KEY=VALUE") for text in settings or ()):
        key = key.removeprefix("data.")
        if key.startswith("columns."):
            roles[key.removeprefix("columns.")] = value
        else:
            options[key] = value
    source = DataSource.of({"columns": roles, **options, "path": ""}, strict=False)
    return source.model_dump(exclude_defaults=True, exclude={"path"})


def _pair(text: str, option: str, form: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"{option} takes {form}, not {text!r}")
    return key.strip(), value
