"""A connection to Ray for the length of one sweep: a private one on this machine, or a running cluster."""

import logging
import os
import secrets
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.utils import get_num_cpus
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from ktray.distributed.interrupts import interrupts_deferred
from ktray.errors import KtrayError, UserError

CONNECT_SECONDS = 5
LONGEST_TEMP_FOLDER = 30  # Ray adds some 70 characters, and a socket's path may have 107.

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner however quiet it is asked to be.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e18",  # The run folders are the record, so Tune needs no snapshots.
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}
PRIVATE = {
    ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # Only this keeps Ray's servers on loopback.
    # Tune gives its actors an environment of their own, so workers started ahead would go unused.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
}


@contextmanager
def ray_session(address: str | None, dashboard: bool) -> Iterator[Path]:
    """Yields a scratch folder. If the caller has started Ray already, that Ray is used and left running."""
    with ExitStack() as stack:
        stack.enter_context(_process_state_kept())
        os.environ.update(QUIET)
        parent = None if len(tempfile.gettempdir()) <= LONGEST_TEMP_FOLDER - 12 else "/tmp"
        scratch = Path(
            stack.enter_context(
                tempfile.TemporaryDirectory(prefix="kt-", dir=parent, ignore_cleanup_errors=True)
            )
        )
        if not ray.is_initialized():
            stack.enter_context(_own_token(address is None))
            stack.callback(ray.shutdown, wait_for_processes=True)
            if address is None:
                _start_private(stack, scratch, dashboard)
            else:
                _join(address)
        elif address is not None:
            raise UserError(
                "this process is connected to Ray already; leave `address` out, or call ray.shutdown()"
            )
        yield scratch


def _start_private(stack: ExitStack, scratch: Path, dashboard: bool) -> None:
    os.environ.update(PRIVATE)
    stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # read at import
    # Ray has no switch for these. Its API server asks cloud metadata addresses where it is running,
    # even with the dashboard and usage reports off. The two monitors only cost time here.
    api_server = _without_cloud_probe(Node.start_api_server, scratch) if dashboard else _skipped
    if not dashboard:  # Then each node's agent loads none of its modules, which saves a second of CPU.
        stack.enter_context(patch("ray._private.utils.get_dashboard_dependency_error", ImportError))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else get_num_cpus()
    try:
        with patch.multiple(
            Node, start_api_server=api_server, start_monitor=_skipped, start_log_monitor=_skipped
        ):
            _init(
                "local",
                num_cpus=max(1, min(cores, int(get_num_cpus()))),
                include_dashboard=dashboard,
                _temp_dir=str(scratch),
            )
    except Exception as error:
        raise KtrayError(f"can't start Ray: {_first_line(error)}") from error


def _skipped(*_: Any, **__: Any) -> None:
    pass


def _without_cloud_probe(start: Callable[..., None], scratch: Path) -> Callable[..., None]:
    def start_in_scratch_home(*arguments: Any, **options: Any) -> None:
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")  # It asks only if the home has no such file.
        with patch.dict(os.environ, HOME=str(scratch), PYTHONUSERBASE=site.getuserbase()):
            start(*arguments, **options)

    return start_in_scratch_home


def _join(address: str) -> None:
    if "://" in address:
        raise UserError(
            f"--address {address}: give HOST:PORT or `auto`, on a node of the cluster; "
            "from elsewhere, use `ktray submit`"
        )
    try:
        if address != "auto":  # Ray would keep trying for minutes.
            host, _, port = address.rpartition(":")
            if not host or not port.isdecimal():
                raise ValueError("write it as HOST:PORT, or `auto`")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        _init(address)
    except Exception as error:
        raise UserError(f"--address {address}: can't join a Ray cluster: {_first_line(error)}") from error


def _init(address: str, **options: Any) -> None:
    # A Ray that is only half started can't be shut down. Its listener would print lost workers and nodes,
    # which the sweep deals with.
    with (
        interrupts_deferred(),
        patch("ray._private.worker.listen_error_messages", _skipped),
        patch("ray._private.utils.set_sigterm_handler", _skipped),
    ):
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **options)


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


@contextmanager
def _own_token(is_private: bool) -> Iterator[None]:
    """A private Ray gets a token that lives in its environment. Ray would write one into the user's home."""
    if is_private:
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        yield
    finally:
        AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _process_state_kept() -> Iterator[None]:
    """Ray and Tune change the environment, signal handlers and log levels, and don't change them back."""
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals() if in_main}
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.train")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        with patch.dict(os.environ):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)
