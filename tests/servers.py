"""Real servers on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

KEY, SECRET = "dummy-key", "dummy-secret"


def client_environment(endpoint="http://127.0.0.1:1"):
    """Keeps boto3's usual chain away from any real account. Nothing listens on port 1."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def require(*names):
    """Skip unless one of these programs is on PATH. Where they are known to be installed, fail instead."""
    if not any(map(shutil.which, names)):
        verdict = pytest.fail if os.environ.get("TRAINTENDER_REQUIRE_PROGRAMS") else pytest.skip
        verdict(f"needs {' or '.join(names)} on PATH")


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def until(condition, seconds, what):
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.5)
    return value


def s3_client(endpoint):
    config = Config(retries={"total_max_attempts": 1}, read_timeout=20)
    return boto3.Session(KEY, SECRET, region_name="us-east-1").client("s3", endpoint_url=endpoint, config=config)


@contextmanager
def s3_server(folder):
    """SeaweedFS or MinIO where there is one, else moto's server. Yields its endpoint."""
    port, *others = free_ports(8)
    if shutil.which("weed"):
        names = [
            "s3.port.grpc",
            *(f"{part}.port{grpc}" for part in ("master", "volume", "filer") for grpc in ("", ".grpc")),
        ]
        command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += ["-s3", f"-s3.port={port}", "-s3.port.iceberg=0", "-volume.max=100", "-volume.minFreeSpace=0"]
        command += ["-master.volumeSizeLimitMB=64", *(f"-{name}={n}" for name, n in zip(names, others, strict=True))]
    elif shutil.which("minio"):
        command = ["minio", "server", str(folder / "data"), "--address", f"127.0.0.1:{port}"]
    else:
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    minio = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    endpoint = f"http://127.0.0.1:{port}"
    client = s3_client(endpoint)

    def takes_writes():
        assert server.poll() is None, (folder / "server.log").read_text()
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="fleet")
            return client.put_object(Bucket="fleet", Key="probe", Body=b"probe")
        except (BotoCoreError, ClientError):
            return False

    with (folder / "server.log").open("wb") as log:
        environment = os.environ | client_environment() | minio | {"TMPDIR": str(folder)}
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        until(takes_writes, 120, "the S3 server")
        yield endpoint
    finally:
        server.kill()
        server.wait()
        for number in (port, *others):  # SeaweedFS has no setting for the place of most of its sockets
            for socket_file in Path("/tmp").glob(f"seaweedfs-*-{number}.sock"):
                socket_file.unlink()
