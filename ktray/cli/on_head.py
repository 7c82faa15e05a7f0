"""What a submitted job runs on the cluster's head: `python -m ktray.cli.on_head JOB`."""

import sys

import typer

from ktray.cli.sweeps import interrupt_on_sigterm, run_and_show
from ktray.distributed.cluster.jobs import take_plan
from ktray.distributed.cluster.joining import wait_for_workers
from ktray.errors import KtrayError


def run_job(name: str) -> None:
    plan, out = take_plan(name)
    wait_for_workers(print)
    interrupt_on_sigterm()
    try:
        run_and_show(plan, out, address="auto")
    except KtrayError as error:
        print(f"ktray: {error}", file=sys.stderr)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    typer.run(run_job)
