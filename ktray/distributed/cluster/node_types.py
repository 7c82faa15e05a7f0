"""The machines that a cluster's autoscaler can add."""

from pathlib import Path
from typing import Any

import yaml
from ray.autoscaler.v2.utils import is_autoscaler_v2


def launch_config() -> dict[str, Any]:
    """The cluster file, as `ray up` leaves it on the head. Empty on any other machine."""
    file = Path.home() / "ray_bootstrap_config.yaml"
    return (yaml.safe_load(file.read_bytes()) or {}) if file.exists() else {}


def addable_nodes() -> list[tuple[float, float, int]]:
    """Each worker type's CPUs, GPUs and greatest number, for the connected cluster.

    Ray has `get_cluster_config` for this, but its autoscaler never fills that in.
    """
    config = launch_config()
    kinds = [kind for kind in config.get("available_node_types", {}).values() if kind.get("max_workers")]
    if not kinds or not is_autoscaler_v2(fetch_from_server=True):  # A private Ray on a head can't grow.
        return []
    return [
        (has.get("CPU", 0), has.get("GPU", 0), min(kind["max_workers"], config["max_workers"]))
        for kind in kinds
        if (has := kind.get("resources"))
    ]
