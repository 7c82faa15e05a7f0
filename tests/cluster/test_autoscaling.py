"""The node types of the AWS file under Ray's real autoscaler, with local processes for machines."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from ray.autoscaler._private.fake_multi_node import node_provider as fake
from ray.autoscaler._private.util import prepare_config

from ktray.distributed.cluster.head import read_cluster_file
from tests.cluster.lab import REPOSITORY, SYSTEM_PATH, Lab, wait_until, why_no_lab

pytestmark = [pytest.mark.cluster, pytest.mark.skipif(bool(why_no_lab()), reason=why_no_lab() or "")]

ENVIRONMENT = (
    "env",
    f"PATH={Path(sys.executable).parent}:{SYSTEM_PATH}",
    "RAY_USAGE_STATS_ENABLED=0",
    "RAY_USAGE_STATS_REPORT_URL=disabled",
)
MODEL = """
import os, pathlib, ray, torch, ktray

class Net(ktray.Model):
    def __init__(self, settings, skills, items):
        super().__init__(settings, skills, items)
        if ray.is_initialized():
            gpus = ray.get_runtime_context().get_assigned_resources()["GPU"]
            (pathlib.Path.home() / "gpus").write_text(str(gpus))

    def forward(self, batch):
        return torch.zeros(batch.seen.shape)
"""


@pytest.fixture
def head(tmp_path):
    lab = Lab(tmp_path)
    yield lab.laptop
    lab.close()


def start_ray(head):
    aws = prepare_config(read_cluster_file(REPOSITORY / "cluster/aws.yaml"))
    types = aws["available_node_types"]
    config = aws | {
        "provider": {
            "type": "external",
            "module": f"{fake.__name__}.FakeMultiNodeProvider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": fake.FAKE_HEAD_NODE_TYPE,
        "available_node_types": {fake.FAKE_HEAD_NODE_TYPE: types["head"], "gpu": types["gpu"]},
        "file_mounts": {},
        "idle_timeout_minutes": 0.2,
    }
    (head.home / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    head.run(*ENVIRONMENT, "ray", "get-auth-token", "--generate")
    head.run(
        *ENVIRONMENT,
        *("RAY_FAKE_CLUSTER=1", "RAY_enable_autoscaler_v2=1", "AUTOSCALER_UPDATE_INTERVAL_S=1"),
        *(
            f"{name}={fake.FAKE_HEAD_NODE_ID}"
            for name in ("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING")
        ),
        *("ray", "start", "--head", "--autoscaling-config=~/ray_bootstrap_config.yaml"),
        f"--num-cpus={types['head']['resources']['CPU']}",
    )


def test_a_sweep_starts_a_gpu_worker_unasked_and_lets_it_go(head):
    start_ray(head)
    (head.home / "net.py").write_text(MODEL)
    (head.home / "space.yaml").write_text("data: simulated-course1\nmodel.type: net.py:Net\n")

    head.run(*ENVIRONMENT, "ktray", "sweep", "space.yaml", "--address", "auto", "--out", "out")

    assert list(pd.read_parquet(head.home / "out/runs.parquet").status) == ["done"]
    assert float((head.home / "gpus").read_text()) == 1 / 8
    wait_until(lambda: "GPU" not in head.run(*ENVIRONMENT, "ray", "status"), "the idle worker is gone")
