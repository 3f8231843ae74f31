"""Runs SeaweedFS, a real S3 server, on loopback. The `s3` fixture of conftest.py gives tests a bucket in it."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from s3_server import Bucket

HOST = "127.0.0.1"
PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(program, folder):
    """Yields the endpoint, once the server can store an object."""
    ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
    credentials = [{"accessKey": Bucket.KEY, "secretKey": Bucket.SECRET}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = ports | {
        "dir": ".",
        "ip": HOST,
        "ip.bind": HOST,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 1000,
        "volume.minFreeSpace": 0,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.ip.bind": HOST,
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [program, "-logtostderr", "server", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            endpoint = f"{HOST}:{ports['s3.port']}"
            wait_until_ready(server, endpoint, folder / "log")
            yield endpoint
        finally:
            server.kill()


def wait_until_ready(server, endpoint, log):
    deadline, bucket = time.monotonic() + 120, Bucket(endpoint, "tests")
    while server.poll() is None and time.monotonic() < deadline:
        try:
            bucket.filesystem(allow_bucket_creation=True).create_dir(bucket.path)
            return bucket.put("ready", b"yes")
        except OSError:
            time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-4000:]}")
