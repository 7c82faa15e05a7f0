"""What it takes to keep a Ray of ktray's own to this machine. Ray has no public switch for any of it."""

import os
import secrets
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ray._private import ray_constants
from ray._private.node import Node
from ray._private.utils import get_num_cpus
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from ktray import threads


@contextmanager
def kept_to_this_machine(scratch: Path, dashboard: bool) -> Iterator[None]:
    """A Ray that starts in this block listens on loopback, and asks no cloud where it is running.

    Its API server would ask, even with the dashboard and usage reports off, unless the home holds a
    cluster's file. So that server starts in a home that has one, or not at all.
    """
    start, is_open = Node.start_api_server, ray_constants.ENABLE_RAY_CLUSTER

    def start_quietly(node: Node, **options: Any) -> None:
        if not dashboard:
            return
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        before, home = dict(os.environ), str(scratch)
        os.environ.update(HOME=home, USERPROFILE=home, PYTHONUSERBASE=site.getuserbase())
        try:
            start(node, **options)
        finally:
            os.environ.clear()
            os.environ.update(before)

    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"  # This process read it at import.
    Node.start_api_server, ray_constants.ENABLE_RAY_CLUSTER = start_quietly, False  # type: ignore[assignment]
    try:
        yield
    finally:
        Node.start_api_server, ray_constants.ENABLE_RAY_CLUSTER = start, is_open  # type: ignore[method-assign]


@contextmanager
def own_token(is_private: bool) -> Iterator[None]:
    """A private Ray gets a token that lives in its environment. Ray would write one into the user's home."""
    if is_private:
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        yield
    finally:
        AuthenticationTokenLoader.instance().reset_cache()


def usable_cores() -> int:
    """Ray knows a container's limit, but not which cores this process may run on."""
    return max(1, int(min(threads.usable_cores(), get_num_cpus())))
