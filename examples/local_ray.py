"""A Ray cluster on this machine that reaches nothing beyond it.

As it comes, Ray asks the clouds' metadata services where it is, even with its statistics off. Only
a network namespace stops that in every release. `python examples/local_ray.py COMMAND...` runs a
command in one.
"""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

_UNSHARE = ["unshare", "--map-root-user", "--net"]


def can_isolate() -> bool:
    try:
        return subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


def is_isolated() -> bool:
    """Devices that carry nothing, such as sit0, may be in every namespace. None has a route."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    return not routes and "RAY_USAGE_STATS_REPORT_URL" in os.environ


def run_isolated(command: Sequence[str], **options: Any) -> "subprocess.CompletedProcess[Any]":
    """Like `subprocess.run`, where there is only loopback, and with Ray's settings for that."""
    variables = {
        name: value
        for name, value in options.pop("env", os.environ).items()
        if not name.lower().endswith("_proxy") and name != "RAY_ADDRESS"
    }
    # Ray's sockets go in here too, and their paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables.setdefault("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
        variables |= {"HOME": home, "RAY_TMPDIR": home, "TMPDIR": home}
        variables |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        inner = [sys.executable, __file__, "--inside", *command]
        return subprocess.run([*_UNSHARE, *inner], env=variables, **options)


def _run_inside(command: Sequence[str]) -> int:
    """Brings up loopback, and owns the port to which Ray reports that its statistics are off."""
    set_flags, up = 0x8914, 1
    with socket.socket() as listener:
        fcntl.ioctl(listener, set_flags, struct.pack("16sH22x", b"lo", up))
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        return subprocess.call(command, env=os.environ | {"RAY_USAGE_STATS_REPORT_URL": url})


@contextlib.contextmanager
def cluster(nodes: Sequence[Mapping[str, str]], cpus: int = 1) -> Iterator[str]:
    """Start a node for each set of variables, and give the cluster's address."""
    if not is_isolated():
        raise RuntimeError("start this program with examples/local_ray.py")
    import ray
    from ray.cluster_utils import Cluster

    import tegula.ray

    started = Cluster()
    try:
        for variables in nodes:
            with mock.patch.dict(os.environ, variables):
                # The zeros keep Ray from looking for those itself.
                resources = {"TPU": 0, "neuron_cores": 0, **tegula.ray.resources()}
                memory = {"object_store_memory": 200 << 20}
                started.add_node(
                    num_cpus=cpus,
                    num_gpus=0,
                    resources=resources,
                    include_dashboard=False,
                    **memory,
                )
        yield started.address
    finally:
        ray.shutdown()
        started.shutdown()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        sys.exit(_run_inside(sys.argv[2:]))
    sys.exit(run_isolated(sys.argv[1:]).returncode)
