"""The `ktray` command."""

import gc
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ktray import __version__
from ktray.cli import analysis, cluster, data, parameters, serving, slices, sweeps
from ktray.errors import DamageWarning, KtrayError


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _hide_flags_types(self, ctx)
        return super().parse_args(ctx, args)


def _hide_flags_types(command: Any, ctx: Any) -> None:
    """Typer's help would show `<bool>` after each flag, as if it took a value."""
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for below in getattr(command, "commands", {}).values():
        _hide_flags_types(below, ctx)


app = typer.Typer(
    cls=_Commands,
    help="Hyperparameter searches and ablations for knowledge tracing.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (sweeps, analysis, slices, serving, parameters, cluster, data):
    commands.add_to(app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ktray {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def _show_damage_plainly() -> None:
    as_python_does = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: Any, **named: Any) -> None:
        if not issubclass(category, DamageWarning):
            return as_python_does(message, category, *details, **named)
        from ktray.cli.display import printable

        print(f"ktray: {printable(str(message))}", file=sys.stderr)

    warnings.showwarning = show
    warnings.simplefilter("always", DamageWarning)


def main() -> None:
    _show_damage_plainly()
    sweeps.interrupt_on_sigterm()
    # The imports make some 400,000 objects that never die. Searching them for cycles, as they are made
    # and again at exit, would take a tenth of a short run.
    gc.set_threshold(500_000)
    try:
        app()
    except KtrayError as error:
        print(f"ktray: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        gc.freeze()
