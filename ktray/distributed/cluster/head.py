"""Reaching a cluster's head over SSH, with the user and key that `ray up` used."""

import hashlib
import io
import logging
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jsonschema
import yaml
from platformdirs import user_state_path
from ray.autoscaler import sdk
from ray.autoscaler._private.command_runner import SSHOptions
from ray.autoscaler._private.commands import _get_running_head_node
from ray.autoscaler._private.util import prepare_config, validate_config

from ktray.errors import KtrayError, UserError

DASHBOARD_PORT = 8265
CONNECT_SECONDS = 30
SSH_FAILED = 255
FILES_VANISHED = 24  # rsync's status when a running sweep replaces a file
PLACEHOLDERS = ("HEAD_ADDRESS", "WORKER_ADDRESS", "USER", "PROJECT_ID", "IMAGE_ID", "SECURITY_GROUP_ID")
KEY_REFUSED = b"Host key verification failed"


class Unreachable(KtrayError):
    """No connection to the head, which says nothing of its jobs."""


@dataclass(frozen=True)
class Head:
    file: str
    login: str  # USER@ADDRESS
    options: tuple[str, ...]
    key_file: Path | None = None  # where its host key is remembered

    @classmethod
    def of(cls, file: str | Path) -> Self:
        config = read_cluster_file(file)
        machines = [config.get(key) for key in ("provider", "auth", "available_node_types")]
        if unfilled := dict.fromkeys(re.findall(rf"'({'|'.join(PLACEHOLDERS)})'", str(machines))):
            raise UserError(f"{file}: fill in {', '.join(unfilled)}, then start the cluster with `ray up`")
        for tool in ("ssh", "rsync"):
            if not shutil.which(tool):
                raise UserError(f"{tool} is not installed; it is needed to reach a cluster")
        machine, address, auth = _locate(config, file)
        key = auth.get("ssh_private_key")
        if key and not Path(key).expanduser().is_file():
            raise UserError(f"{file}: auth.ssh_private_key: there is no file {key}")
        key_file = _key_file(config["cluster_name"], machine)
        options = SSHOptions(
            key,
            ProxyCommand=auth.get("ssh_proxy_command"),
            BatchMode="yes",
            LogLevel="ERROR",
            **_checking_against(key_file),
        )
        listed = options.to_ssh_options_list(timeout=CONNECT_SECONDS)
        return cls(str(file), f"{auth['ssh_user']}@{address}", tuple(listed), key_file)

    def run(self, command: str, content: bytes | memoryview = b"") -> str:
        """What a shell command prints, given `content` as its input."""
        done = subprocess.run(
            ["ssh", *self.options, "--", self.login, command], input=content, capture_output=True
        )
        if done.returncode:
            raise self._error(done.returncode, done.stderr)
        return done.stdout.decode()

    def copy(self, source: str, target: str, *rules: str, skip: list[str] | None = None) -> None:
        """rsync, where `:FOLDER` is on the head. Links are left out, and files appear only at the end."""
        source, target = (self.login + path if path.startswith(":") else path for path in (source, target))
        # rsync splits this itself: it knows quotes, and reads a doubled one as the character.
        shell = " ".join("'{}'".format(part.replace("'", "''")) for part in ("ssh", *self.options))
        command = ["rsync", "-rtz", "--delay-updates", "--rsh", shell, "--exclude-from=-", *rules]
        skipped = "".join(f"{pattern}\n" for pattern in skip or []).encode()
        done = subprocess.run(
            [*command, "--", f"{source}/", f"{target}/"], input=skipped, capture_output=True
        )
        if done.returncode not in (0, FILES_VANISHED):
            raise self._error(done.returncode, done.stderr)

    @contextmanager
    def dashboard(self) -> Iterator[str]:
        """A loopback URL that leads to the head's dashboard, which is closed to the network."""
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        forward = f"127.0.0.1:{port}:127.0.0.1:{DASHBOARD_PORT}"
        # `cat` ends with its input, so the tunnel closes even if this process is killed.
        command = ["ssh", *self.options, "-L", forward, "--", self.login, "echo open; cat"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as tunnel:
            assert tunnel.stdout and tunnel.stderr
            try:
                if b"open\n" not in tunnel.stdout:
                    raise self._error(SSH_FAILED, tunnel.stderr.read())
                yield f"http://127.0.0.1:{port}"
            finally:
                tunnel.kill()

    def _error(self, status: int, output: bytes) -> KtrayError:
        if KEY_REFUSED in output:
            return UserError(
                f"refusing {self.login}, the head in {self.file}: its SSH host key has changed, so it may be "
                f"another machine. If you know that it was reinstalled, delete {self.key_file}"
            )
        cause = next(iter(output.decode(errors="replace").strip().splitlines()), f"exit status {status}")
        if status == SSH_FAILED:
            return Unreachable(f"can't reach {self.login}, the head in {self.file}: {cause}")
        return KtrayError(f"can't exchange files with {self.login}: {cause}")


def read_cluster_file(file: str | Path) -> dict[str, Any]:
    """Read and checked as `ray up` does."""
    try:
        with Path(file).expanduser().open("rb") as content:
            config = yaml.safe_load(content)
    except OSError as error:
        raise UserError(f"can't read {file}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(config, dict) or not isinstance(config.get("provider"), dict):
        raise UserError(f"{file} is not a cluster file: it has no `provider`. Start from one in cluster/")
    try:
        with quietly(), redirect_stdout(io.StringIO()):
            validate_config(prepare_config(config))
    except jsonschema.ValidationError as error:
        raise UserError(
            ": ".join(filter(None, [str(file), ".".join(map(str, error.path)), error.message]))
        ) from error
    except Exception as error:  # Ray's other checks raise all kinds.
        raise UserError(f"{file} is not a valid cluster file: {error}") from error
    if "ssh_user" not in config.get("auth", {}):
        raise UserError(f"{file}: auth.ssh_user is missing")
    return config


def _locate(config: dict[str, Any], file: str | Path) -> tuple[str, str, dict[str, str]]:
    """What names the head for as long as it lives, its address, and how to log in."""
    provider = config["provider"]
    if "head_ip" in provider:  # Ray's own note of such a cluster is in /tmp, and goes with a restart.
        return provider["head_ip"], provider.get("external_head_ip") or provider["head_ip"], config["auth"]
    try:
        with quietly(), redirect_stdout(io.StringIO()):
            machine = _get_running_head_node(config, str(file), None)  # A cloud reuses addresses.
            return machine, sdk.get_head_node_ip(config), sdk.bootstrap_config(config)["auth"]
    except ImportError as error:
        raise UserError(
            f"{file} needs a package that is not installed ({error}); see its first lines"
        ) from error
    except Exception as error:  # Each cloud's library has errors of its own.
        raise Unreachable(f"can't find the head of {file}: {error} Has `ray up` been run?") from error


def _key_file(cluster: str, machine: str) -> Path:
    name = hashlib.sha256(f"{cluster}/{machine}".encode()).hexdigest()[:16]
    file = user_state_path("ktray") / "host_keys" / name
    try:  # ssh would only warn that it can't write there, and then trust every key.
        file.parent.mkdir(parents=True, exist_ok=True)
        file.open("a").close()
    except OSError as error:
        raise UserError(f"can't keep the head's SSH host key in {file}: {error.strerror}") from error
    return file


def _checking_against(key_file: Path) -> dict[str, str]:
    """ssh's options to remember the first host key that it meets, and to refuse any other."""
    return {
        "UserKnownHostsFile": '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", str(key_file)).replace("%", "%%")),
        "StrictHostKeyChecking": "yes" if key_file.stat().st_size else "accept-new",
        "HostKeyAlias": "ktray-head",  # whatever its address is today
        "CheckHostIP": "no",
        "ControlPath": "none",  # A shared connection may have been opened without the check.
    }


@contextmanager
def quietly() -> Iterator[None]:
    """Ray logs each step that it takes, through loggers that set their own levels."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
