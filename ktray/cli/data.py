"""`ktray data list | fetch | inspect | convert | cache`."""

import json
import sys
import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from ktray.cli.data_options import Column, Set, reading_options

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A catalog name, or a file, folder, pattern or zip.", show_default=False
    ),
]
_LEFT_OUT = {
    "no_outcome": ("dropped", "attempts with no outcome"),
    "no_skill": ("dropped", "attempts with no skill"),
    "merged_rows": ("merged", "rows that give another skill of the same attempt"),
    "duplicate_rows": ("left out", "rows that repeat an attempt and its skill"),
    "filtered_rows": ("left out", "rows by the query"),
    "unmatched_rows": ("unmatched", "rows that a joined table has nothing for"),
    "not_first_try_rows": ("left out", "rows that are not a first try"),
}
_SPLITS = {
    "students": "{test_students:,} test students; {other_students:,} in {folds} folds",
    "time": "{test_attempts:,} test attempts, after {other_attempts:,} others in {folds} rolling folds",
}

commands = typer.Typer(help="List, fetch, inspect and convert data.", no_args_is_help=True)


def add_to(app: typer.Typer) -> None:
    app.add_typer(commands, name="data")


@commands.command("list")
def list_() -> None:
    """Show the data sets that have a name."""
    from ktray.api.data import list_data

    for entry in list_data():
        print(f"{entry['name']:<20}{entry['status']:<16}{entry['about']}")


@commands.command()
def fetch(name: Annotated[str, typer.Argument(help="A name from `ktray data list`.")]) -> None:
    """Download a benchmark and check its files."""
    from ktray.api.data import fetch_data

    folder = fetch_data(name)
    _say(f"{name} is in {folder}" if folder else f"{name} is simulated on the spot and needs no download")


@commands.command()
def inspect(
    data: Data,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    column: Column = None,
    settings: Set = None,
) -> None:
    """Show how a log is read, what it holds, and what might make its scores misleading."""
    from ktray.api.data import inspect_data

    summary = inspect_data(data, **reading_options(column, settings))
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    for label, text in _described(summary):
        _say(f"{label:<10}{text}")


@commands.command()
def convert(
    data: Data,
    out: Annotated[str, typer.Option(metavar="FILE", help="A .parquet, .csv or .tsv file.")],
    column: Column = None,
    settings: Set = None,
) -> None:
    """Write the clean log: an attempt a row, in order."""
    from ktray.api.data import convert_data

    convert_data(data, out, **reading_options(column, settings))
    _say(f"Wrote {out}")


@commands.command()
def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete them all.")] = False) -> None:
    """Show the large logs that are kept ready for their next use."""
    from ktray.api.data import cached_data

    found = cached_data(clear)
    total = f"{sum(entry['bytes'] for entry in found['entries']) / 1e9:.2f} GB"
    if clear:
        _say(f"Deleted {total} from {found['folder']}")
        return
    for entry in found["entries"]:
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["used"]))
        _say(f"{entry['bytes'] / 1e9:6.2f} GB  last used {used}  {entry['title']}")
    _say(f"{total} of {found['limit'] / 1e9:g} GB in {found['folder']}; KTRAY_CACHE_GB sets the limit")


def _described(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "format", summary["format"]
    columns, reasons = summary["columns"], dict(summary["reasons"])
    if "join" in reasons:
        yield "join", reasons.pop("join")
    for role, reason in (reasons if columns else {"order": "as in the file"} | reasons).items():
        yield (
            "column",
            f"{role}: {columns[role]!r} ({reason})" if role in columns else f"{role}: none ({reason})",
        )
    for attempt in summary["first"]:
        yield "attempt", ", ".join(f"{key} {value!r}" for key, value in attempt.items() if value is not None)
    for key in ("students", "attempts", "skills", "items"):
        yield key, f"{summary[key]:,}"
    yield "correct", f"{summary['correct']:,} ({summary['correct'] / summary['attempts']:.1%})"
    if summary["multi_skill"]:
        yield "several", f"{summary['multi_skill']:,} attempts have more than one skill"
    yield "history", "{min:,} to {max:,} attempts a student, median {median:g}".format(**summary["history"])
    for key, (label, reason) in _LEFT_OUT.items():
        if summary[key]:
            yield label, f"{summary[key]:,} {reason}"
    if split := summary["split"]:
        yield "split", _SPLITS[split["by"]].format(**split)
    for finding in summary["findings"]:
        yield "warning" if finding["serious"] else "note", finding["message"]
    if not summary["findings"]:
        yield "audit", "nothing found"


def _say(text: str) -> None:
    """A name that the terminal's encoding lacks is spelt in escapes."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
