"""A laptop and some lab machines, made of Linux namespaces.

Each has its own network, processes, host name, /tmp and home. A bridge in the laptop's namespace joins them,
and no route leads anywhere else. All of them end when the test process does.
"""

import os
import shlex
import shutil
import site
import subprocess
import sys
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
TOOLS = ("unshare", "nsenter", "ip", "ss", "ssh", "ssh-keygen", "sshd", "rsync")
HOME, USER, NETWORK = "/tmp/home", "lab", "10.77.0"

BOOT = """
set -e
disk=$1 name=$2; shift 2
hostname "$name"
ip link set lo up
for file in passwd hosts resolv.conf; do mount --bind "$disk/etc/$file" "/etc/$file"; done
for folder in /dev/shm /run /etc/profile.d; do mount -t tmpfs tmpfs "$folder"; done
for kept; do mkdir -p "$disk$kept"; mount --bind "$kept" "$disk$kept"; done
mount --rbind "$disk/tmp" /tmp
mkdir /run/sshd
echo ready
read -r _
"""

SSHD = f"""
HostKey {HOME}/.ssh/ktray
AuthorizedKeysFile {HOME}/.ssh/ktray.pub
PermitRootLogin prohibit-password
PasswordAuthentication no
StrictModes no
UsePAM no
"""


def why_no_lab():
    if sys.platform != "linux" or os.geteuid() != 0:
        return "network namespaces need root on Linux"
    missing = [tool for tool in TOOLS if not shutil.which(tool, path=SYSTEM_PATH)]
    return f"needs {', '.join(missing)}" if missing else None


def wait_until(condition, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.25)
    return result


class Machine:
    def __init__(self, folder, name, number):
        self.name, self.address, self.disk = name, f"{NETWORK}.{number}", folder / name
        self.home = self.disk / HOME.lstrip("/")  # as the test sees it
        self.home.mkdir(parents=True)
        (self.disk / "etc").mkdir()
        (self.disk / "etc/passwd").write_text(
            f"{USER}:*:0:0::{HOME}:/bin/bash\nsshd:*:999:999::/run:/bin/false\n"
        )
        (self.disk / "etc/hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")  # as Debian has it
        (self.disk / "etc/resolv.conf").touch()
        software = {REPOSITORY, Path(sys.prefix), Path(sys.base_prefix)}
        kept = sorted(path for path in software if path.is_relative_to("/tmp"))
        unshare = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._init = subprocess.Popen(
            [*unshare, "bash", "-c", BOOT, "boot", self.disk, name, *kept],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": SYSTEM_PATH},
        )
        assert self._init.stdout.readline() == b"ready\n"
        self.pid = self._init.pid

    def start(self, *command, cwd=HOME, **options):
        spaces = f"/proc/{self.pid}/ns"
        enter = [f"--net={spaces}/net", f"--uts={spaces}/uts", f"--mount={spaces}/mnt"]
        enter += [f"--pid={spaces}/pid_for_children", "env", f"--chdir={cwd}"]
        environment = {"HOME": HOME, "PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1"}
        command = ["nsenter", *enter, *map(str, command)]
        return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, text=True, **options)

    def run(self, *command, status=0, **options):
        """What the command printed."""
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        output, _ = process.communicate(timeout=600)
        assert process.returncode == status, output
        return output

    def pull_the_plug(self):
        self._init.kill()
        self._init.communicate()


class Lab:
    def __init__(self, folder):
        self.folder, self.nodes = folder, []
        self.laptop = Machine(folder, "laptop", 1)
        (self.laptop.home / ".ssh").mkdir()
        self.laptop.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ".ssh/ktray")
        self.laptop.run("ip", "link", "add", "lab", "type", "bridge")
        _connect(self.laptop, "lab")

    def add_node(self, name):
        node = Machine(self.folder, name, len(self.nodes) + 2)
        self.nodes.append(node)
        cable = [
            "link",
            "add",
            name,
            "up",
            "master",
            "lab",
            "type",
            "veth",
            "peer",
            "eth0",
            "netns",
            node.pid,
        ]
        on_laptop = ["nsenter", f"--net=/proc/{self.laptop.pid}/ns/net", "ip", *map(str, cable)]
        subprocess.run(on_laptop, check=True, env={"PATH": SYSTEM_PATH})
        _connect(node, "eth0")
        _stand_in_for_the_package_index(node)
        shutil.copytree(self.laptop.home / ".ssh", node.home / ".ssh")
        (node.home / "sshd_config").write_text(SSHD)
        node.run(shutil.which("sshd", path=SYSTEM_PATH), "-f", f"{HOME}/sshd_config")
        return node

    def close(self):
        for machine in (*self.nodes, self.laptop):
            if machine._init.returncode is None:
                machine.pull_the_plug()


def _connect(machine, device):
    machine.run("ip", "address", "add", f"{machine.address}/24", "dev", device)
    machine.run("ip", "link", "set", device, "up")


def _stand_in_for_the_package_index(node):
    """The node's environment sees the test's packages, so pip has only ktray left to build and install."""
    environment = f"{HOME}/.ktray/env"
    node.run(sys.executable, "-m", "venv", "--without-pip", environment)
    (packages,) = node.home.glob(".ktray/env/lib/python*/site-packages")
    (packages / "lent.pth").write_text("\n".join(site.getsitepackages()))
    for name, module in {"pip": "pip", "ray": "ray.scripts.scripts"}.items():
        script = node.home / ".ktray/env/bin" / name
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(environment)}/bin/python -m {module} "$@"\n')
        script.chmod(0o755)
    # One CPU a node, whatever this machine has. pip reads 0 as "don't isolate the build".
    settings = """RAY_OVERRIDE_RESOURCES='{"CPU": 1}' PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0"""
    (node.home / ".bashrc").write_text(f"export {settings} PIP_CONFIG_FILE=/dev/null\n")
