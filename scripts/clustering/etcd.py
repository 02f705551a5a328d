"""This module runs an etcd cluster, and reads its metrics."""

import http.client
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from common.command_line import Failure
from common.processes import wait_until
from common.workspace import Workspace

from .network import Node
from .server import Server
from .tmpfs import memory_folder

_CLIENT_PORT = 2379
_PEER_PORT = 2380
_ELECTION_SECONDS = 60
_ANSWER_SECONDS = 2

_BYTES_PER_SERVER = 256 * 2**20  # etcd allocates two logs of 64 MB at its start.


class Etcd:
    """An Etcd describes the servers that running_etcd() has started."""

    def __init__(self, servers: Sequence[Server]) -> None:
        self.servers = servers
        self.urls = [_url(server.node, _CLIENT_PORT) for server in servers]

    def leader(self) -> Server:
        """Exactly one server must claim to lead, in time."""
        leaders: list[Server] = []

        def is_elected() -> bool:
            leaders[:] = filter(_leads, self.servers)
            return len(leaders) == 1

        if not wait_until(is_elected, _ELECTION_SECONDS, interval=0.1):
            raise Failure("etcd has elected no leader", self.servers[0].process.log_text())
        return leaders[0]


@contextmanager
def running_etcd(workspace: Workspace, nodes: Sequence[Node]) -> Iterator[Etcd]:
    """Each node runs one server of a new etcd cluster, which has a leader when the block begins."""
    if not shutil.which("etcd"):
        raise Failure("etcd is not installed; run scripts/install-packages cluster")
    named = {f"etcd{number}": node for number, node in enumerate(nodes, 1)}
    peers = ",".join(f"{name}={_url(node, _PEER_PORT)}" for name, node in named.items())
    with ExitStack() as cleanup:
        # A slow sync would cause elections that no fault explains.
        data = cleanup.enter_context(memory_folder(len(nodes) * _BYTES_PER_SERVER))
        servers = []
        for name, node in named.items():
            client, peer = _url(node, _CLIENT_PORT), _url(node, _PEER_PORT)
            command = ["etcd", "--name", name, "--data-dir", f"{data}/{name}"]
            command += ["--listen-client-urls", client, "--advertise-client-urls", client]
            command += ["--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer]
            command += ["--initial-cluster", peers]
            servers.append(cleanup.enter_context(closing(Server(name, node, command, workspace))))
            servers[-1].start()
        etcd = Etcd(servers)
        etcd.leader()
        yield etcd


def metrics(server: Server) -> dict[str, float]:
    """The result has each sample under its name and labels, as Prometheus's format writes them."""
    connection = http.client.HTTPConnection(server.node.ip, _CLIENT_PORT, timeout=_ANSWER_SECONDS)
    with closing(connection):
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}


def _leads(server: Server) -> bool:
    server.check_running()
    try:
        return metrics(server).get("etcd_server_is_leader") == 1
    except (OSError, http.client.HTTPException):
        return False


def _url(node: Node, port: int) -> str:
    return f"http://{node.ip}:{port}"
