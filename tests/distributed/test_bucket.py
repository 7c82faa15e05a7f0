"""A result folder on an S3-compatible server."""

import os

import boto3
import pytest
from moto.server import ThreadedMotoServer

import ktray

SPACE = "data: simulated-course1\nmodel.type: logistic\ntrain.max_epochs: 2\n"
OUT = "s3://lab/sweeps/one"


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    yield boto3.resource("s3").create_bucket(Bucket="lab")
    server.stop()


def run_records(bucket):
    return {
        item.key: item.get()["Body"].read() for item in bucket.objects.all() if item.key.endswith("/run.json")
    }


def test_a_sweep_writes_to_a_bucket_and_resumes_from_it(bucket, ktray_cli, tmp_path):
    (tmp_path / "space.yaml").write_text(SPACE)

    def sweep(seeds):
        done = ktray_cli("sweep", "space.yaml", "--out", OUT, "--set", f"seeds={seeds}", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stderr

    sweep([0, 1])
    first = run_records(bucket)
    assert "2 kept from before" in sweep([0, 1, 2])

    assert len(first) == 2
    assert (
        first.items() < run_records(bucket).items()
    )  # A record holds its timings, so a rerun's would differ.
    assert list(ktray.open_results(OUT).runs.status) == ["done"] * 3
    assert {"sweeps/one/report.html", "sweeps/one/summary.parquet"} <= {
        item.key for item in bucket.objects.all()
    }
    assert [path.name for path in tmp_path.iterdir()] == ["space.yaml"]


def test_a_missing_bucket_is_reported_before_training(bucket, ktray_cli, tmp_path):
    (tmp_path / "space.yaml").write_text(SPACE)
    done = ktray_cli("sweep", tmp_path / "space.yaml", "--out", "s3://other/one")
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1
    assert "other" in done.stderr
