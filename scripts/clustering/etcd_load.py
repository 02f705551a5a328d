"""This module measures the work that an etcd server does during a block."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from common import procfs

from .etcd import metrics
from .server import Server

KEEP_ALIVE = "LeaseKeepAlive"

# This counts the messages on a stream too, such as keep-alives, as well as the single requests.
_REQUESTS = re.compile(r'grpc_server_msg_received_total\{grpc_method="(\w+)"')


@dataclass
class EtcdLoad:
    """`requests` counts by gRPC method. `link_bytes` counts both directions, with all headers."""

    seconds: float = 0
    cpu_seconds: float = 0
    link_bytes: int = 0
    requests: Counter[str] = field(default_factory=Counter)
    proposals: int = 0
    writes: int = 0
    watch_events: int = 0

    def requests_text(self, divisor: float) -> str:
        counts = sorted(self.requests.items())
        return ", ".join(f"{method} {count / divisor:.1f}" for method, count in counts) or "none"


@contextmanager
def measuring(server: Server) -> Iterator[EtcdLoad]:
    """The load is filled in as the block ends. It leaves out the cost of reading the metrics."""
    load, pid = EtcdLoad(), server.process.pid
    before = metrics(server)
    began, cpu_seconds, link_bytes = time.monotonic(), procfs.cpu_seconds(pid), _link_bytes(server)
    yield load
    load.seconds = time.monotonic() - began
    load.cpu_seconds = procfs.cpu_seconds(pid) - cpu_seconds
    load.link_bytes = _link_bytes(server) - link_bytes
    growth = {name: round(value - before.get(name, 0)) for name, value in _counters(server).items()}
    for name, count in growth.items():
        if count and (method := _REQUESTS.match(name)):
            load.requests[method[1]] += count
    load.proposals = growth["etcd_server_proposals_committed_total"]
    load.writes = growth["etcd_mvcc_put_total"] + growth["etcd_mvcc_delete_total"]
    load.watch_events = growth["etcd_debugging_mvcc_events_total"]


def _counters(server: Server) -> dict[str, float]:
    return {name: value for name, value in metrics(server).items() if "_total" in name}


def _link_bytes(server: Server) -> int:
    devices = Path(f"/proc/{server.process.pid}/net/dev").read_text()
    columns = devices.partition(f"{server.node.device}:")[2].split()
    return int(columns[0]) + int(columns[8])
