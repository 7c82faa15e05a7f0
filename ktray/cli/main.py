"""The `ktray` command."""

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
    try:
        app()
    except KtrayError as error:
        print(f"ktray: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
