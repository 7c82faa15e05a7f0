"""On the head of an SSH cluster: waiting for the workers, which `ray up` returns without."""

import time
from collections.abc import Callable

from ray.autoscaler import tags
from ray.autoscaler._private.local.node_provider import LocalNodeProvider

from ktray.distributed.cluster.head import quietly
from ktray.distributed.cluster.node_types import launch_config

ANSWER_SECONDS = 60  # for a machine that may be switched off
INSTALL_SECONDS = 1800


def wait_for_workers(say: Callable[[str], None]) -> None:
    """Otherwise a sweep would plan for the head alone: no GPUs, and no room for a run of several workers."""
    config = launch_config()
    if "worker_ips" not in config.get("provider", {}):
        return
    with quietly():
        provider = LocalNodeProvider(config["provider"], config["cluster_name"])
    wanted = config["available_node_types"][config["head_node_type"]]["min_workers"]

    def workers(status: str) -> list[str]:
        wanted_tags = {tags.TAG_RAY_NODE_KIND: tags.NODE_KIND_WORKER, tags.TAG_RAY_NODE_STATUS: status}
        return provider.non_terminated_nodes(wanted_tags)

    started = time.monotonic()
    if len(workers(tags.STATUS_UP_TO_DATE)) < wanted:
        say("Waiting for the workers to join")
    while len(ready := workers(tags.STATUS_UP_TO_DATE)) < wanted:
        installing = workers(tags.STATUS_SYNCING_FILES) or workers(tags.STATUS_SETTING_UP)
        if time.monotonic() - started > (INSTALL_SECONDS if installing else ANSWER_SECONDS):
            missing = ", ".join(
                address for address in config["provider"]["worker_ips"] if address not in ready
            )
            say(f"Starting without {missing}; `ray monitor CLUSTER_FILE` shows why")
            return
        time.sleep(1)
