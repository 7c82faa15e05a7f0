"""The `ktray` command."""

import gc
import sys

import typer

from ktray.cli import analysis, cluster, data, serving, sweeps
from ktray.errors import KtrayError

app = typer.Typer(
    help="Hyperparameter searches and ablations for knowledge tracing.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (sweeps, analysis, serving, cluster, data):
    commands.add_to(app)


def main() -> None:
    # Importing torch makes a million objects that never die. Searching them for cycles, as they are made
    # and again at exit, would take a tenth of a short run.
    gc.set_threshold(200_000)
    try:
        app()
    except KtrayError as error:
        print(f"ktray: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        gc.freeze()
