"""Three daemons on loopback, behind a real proxy with the configuration that docker/ ships."""

import contextlib
import importlib
import os
import shutil
import socket
import subprocess
import sys
import urllib.request

import pytest

from support import ROOT, Daemon, wait_for


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def accepts(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(address.partition(":")[2]))) == 0


class Replica:
    def __init__(self):
        self.address, self.metrics = free_address(), free_address()
        self.start()

    def start(self):
        flags = "--host-memory=64MiB", f"--metrics={self.metrics}"
        self.daemon = Daemon(*flags, listen=self.address)

    def restart(self):
        self.daemon.__exit__()
        self.start()

    def rays(self):
        with urllib.request.urlopen(f"http://{self.metrics}/metrics") as page:
            return next(int(line.split()[1]) for line in page if b"raycastd_rays_total" in line)


@pytest.fixture(scope="session")
def replicas():
    with contextlib.ExitStack() as stack:
        replicas = []
        for _ in range(3):
            replicas.append(Replica())
            stack.callback(lambda replica=replicas[-1]: replica.daemon.__exit__())
        yield replicas


def shipped(name, changes):
    """A file of docker/, with each of `changes` made wherever it applies."""
    text = (ROOT / "docker" / name).read_text()
    for old, new in changes:
        assert old in text, f"{name} has no {old!r}"
        text = text.replace(old, new)
    return text


def nginx(address, replicas, folder):
    kinds = "client_body", "fastcgi", "proxy", "scgi", "uwsgi"
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    changes = [("listen 50151", f"listen {address}"), ("http {", "http {" + temporary)]
    changes += [(f"raycastd-{i}:50151", replica.address) for i, replica in enumerate(replicas)]
    (folder / "config").write_text(shipped("nginx.conf", changes))
    return "nginx", "-e", "stderr", "-c", folder / "config", "-g", f"daemon off; pid {folder}/pid;"


def haproxy(address, replicas, folder):
    changes = [("bind :50151", f"bind {free_address()}"), ("bind :50152", f"bind {address}")]
    for i, replica in enumerate(replicas):
        checked = f"{replica.address} port {replica.metrics.partition(':')[2]}\n"
        changes += [(f"raycastd-{i}:50151\n", checked), (f"raycastd-{i}:50151", replica.address)]
    (folder / "config").write_text(shipped("haproxy.cfg", changes))
    return "haproxy", "-db", "-f", folder / "config"


@pytest.fixture(params=[nginx, haproxy])
def proxy(request, replicas, tmp_path):
    """The address of a port that balances each call by its routing key."""
    address = free_address()
    name, *arguments = request.param(address, replicas, tmp_path)
    program = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, f"{name} is not installed: run scripts/prerequisites proxies"
    with subprocess.Popen([program, *arguments]) as process:
        try:
            wait_for(lambda: process.poll() is not None or accepts(address))
            assert process.poll() is None, f"{name} did not start"
            yield address
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def stubs(tmp_path_factory):
    """The messages and the service, generated as a user of stock grpcio would."""
    folder = tmp_path_factory.mktemp("stubs")
    protoc = sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto/raycastd/v1'}"
    outputs = f"--python_out={folder}", f"--grpc_python_out={folder}"
    subprocess.run([*protoc, *outputs, "raycastd.proto"], check=True)
    sys.path.append(str(folder))
    return importlib.import_module("raycastd_pb2"), importlib.import_module("raycastd_pb2_grpc")
