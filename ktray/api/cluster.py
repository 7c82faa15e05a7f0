"""Sweeps on a cluster that `ray up` started."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ktray.api.sweeps import SpaceLike, location_of, prepare

if TYPE_CHECKING:
    import pandas as pd

    from ktray.distributed.cluster.jobs import Job


def submit(
    space: SpaceLike,
    cluster: str | Path,
    *,
    data: "str | Path | pd.DataFrame | None" = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
) -> "Job":
    """Start `sweep` on the cluster of a `ray up` file, and return at once.

    The space is checked and its files are read here. The job has `status`, `follow`, `stop` and `fetch`.
    """
    plan = prepare(space, data=data, overrides=overrides)
    location = str(location_of(plan, out))

    from ktray.distributed.cluster.head import Head
    from ktray.distributed.cluster.jobs import submit_plan

    return submit_plan(Head.of(cluster), plan, location)


def find_job(cluster: str | Path, name: str | Path | None = None) -> "Job":
    """By its name or its result folder. Neither is needed on a cluster with one job."""
    from ktray.distributed.cluster import head, jobs

    return jobs.find_job(head.Head.of(cluster), name)


def list_jobs(cluster: str | Path) -> list[tuple["Job", str]]:
    """The cluster's jobs, each with its status."""
    from ktray.distributed.cluster import head, jobs

    return jobs.list_jobs(head.Head.of(cluster))
