"""`ktray sweep` and `ktray train`."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ktray.cli.data_options import Column

if TYPE_CHECKING:
    from ktray.api.results import Results
    from ktray.cli.display import Display
    from ktray.space.plan import Plan

INTERRUPTED = 130

Data = Annotated[
    str | None,
    typer.Option("--data", metavar="D", help="A data set's name or a log file, in place of the file's own."),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change any key of the file; a searched one is pinned. May be repeated.",
    ),
]
Out = Annotated[
    str | None,
    typer.Option(
        "--out",
        metavar="DIR",
        help="The result folder, or an s3:// or gs:// address.",
        show_default="results/NAME",
    ),
]


def add_to(app: typer.Typer) -> None:
    app.command()(sweep)
    app.command()(train)


def sweep(
    space: Annotated[str, typer.Argument(help="A YAML file, or a shipped search space such as `pretrain`.")],
    data: Data = None,
    assignments: Set = None,
    columns: Column = None,
    out: Out = None,
    address: Annotated[
        str | None, typer.Option(metavar="RAY", help="Join a running cluster: HOST:PORT, or `auto`.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check everything and list the runs; train nothing.")
    ] = False,
) -> None:
    """Run a search space. The same command again keeps finished runs and does the rest."""
    plan = _prepare(space, data, assignments, columns)
    if dry_run:
        from ktray.api.sweeps import location_of
        from ktray.cli.listing import show_runs
        from ktray.results.folder import ResultFolder
        from ktray.search.lookahead import with_lookahead

        show_runs(with_lookahead(plan, ResultFolder.at(location_of(plan, out)), lambda: 1), out)
    else:
        run_and_show(plan, out, address)


def train(
    space: Annotated[
        str | None, typer.Argument(help="A YAML file of settings, such as a sweep's best.yaml.")
    ] = None,
    data: Data = None,
    assignments: Set = None,
    columns: Column = None,
    out: Out = None,
) -> None:
    """Train and score one model, without Ray. Of a search, it takes the first grid point, fold and seed."""
    from ktray.api.sweeps import train_plan
    from ktray.memory import keep_for_reuse

    plan = _prepare(space, data, assignments, columns, single_run=True)
    keep_for_reuse()
    _show(plan, out, lambda display: train_plan(plan, out, listener=display), single_run=True)


def run_and_show(plan: "Plan", out: str | Path | None, address: str | None) -> None:
    from ktray.api.sweeps import run_plan

    _show(plan, out, lambda display: run_plan(plan, out, address=address, listener=display))


def _prepare(
    space: str | None,
    data: str | None,
    assignments: list[str] | None,
    columns: list[str] | None,
    single_run: bool = False,
) -> "Plan":
    from ktray.api.sweeps import prepare
    from ktray.space.overrides import parse_overrides

    return prepare(
        space, data=data, overrides=parse_overrides(assignments or [], columns or []), single_run=single_run
    )


def interrupt_on_sigterm() -> None:
    """It is how schedulers ask a job to stop. Like Ctrl-C, it then leaves no half-written file."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _show(
    plan: "Plan", out: str | Path | None, run: Callable[["Display"], "Results"], single_run: bool = False
) -> None:
    from ktray.api.sweeps import location_of
    from ktray.cli.display import Display
    from ktray.cli.ranking import show_results

    try:
        with Display(plan, single_run) as display:
            results = run(display)
    except KeyboardInterrupt:
        print(
            f"ktray: interrupted. Finished runs are kept in {location_of(plan, out)}; "
            "run the same command again to go on",
            file=sys.stderr,
        )
        raise typer.Exit(INTERRUPTED) from None
    if show_results(results):
        raise typer.Exit(1)
