"""A cluster's head on this computer, for `commands.py`: a real Ray, reached through a real ssh and sshd.

sshd runs as ssh's proxy command, so it listens nowhere. Ray does, as on any head: use a private network.
"""

import getpass
import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ADDRESS, DASHBOARD_PORT = "127.0.0.1", 8265
# As root, sshd needs a folder in /run, which it gets in a mount namespace of its own.
AS_ROOT = "unshare --mount sh -c 'mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec \"$@\"' sshd"


def write_cluster_file(home: Path) -> Path:
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / name], check=True)
    (home / "sshd_config").write_text(
        f"HostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\nStrictModes no\n"
        f'ForceCommand cd {home} && HOME={home} exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
    )
    (home / "sshd").write_text(f"{AS_ROOT * (os.geteuid() == 0)} /usr/sbin/sshd -i -f {home}/sshd_config")
    auth = {"ssh_user": getpass.getuser(), "ssh_private_key": f"{home}/user"}
    cluster = {
        "cluster_name": "benchmark",
        "provider": {"type": "local", "head_ip": ADDRESS, "worker_ips": []},
        "auth": auth | {"ssh_proxy_command": f"sh {home}/sshd"},
    }
    (home / "cluster.yaml").write_text(json.dumps(cluster))
    return home / "cluster.yaml"


def has_dashboard() -> bool:
    with suppress(OSError), socket.create_connection((ADDRESS, DASHBOARD_PORT)):
        return True
    return False


@contextmanager
def local_head(home: Path) -> Iterator[Path]:
    """Its cluster file. `home` is a new folder."""
    if has_dashboard():
        raise RuntimeError(f"port {DASHBOARD_PORT} is in use")
    home.mkdir()
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}  # for its clients too
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # Ray then asks no cloud which machine this is.
    start = f"start --head --block --disable-usage-stats --node-ip-address={ADDRESS} --temp-dir={home}/ray"
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with subprocess.Popen(
        ["ray", *shlex.split(start), f"--num-cpus={len(os.sched_getaffinity(0))}"],
        env=os.environ | {"HOME": str(home), "PATH": path},
        stdout=subprocess.DEVNULL,
    ) as ray:
        try:
            while not has_dashboard():
                if ray.poll() is not None:
                    raise RuntimeError("Ray didn't start")
                time.sleep(0.5)
            yield write_cluster_file(home)
        finally:
            ray.terminate()
