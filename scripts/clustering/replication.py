"""This module measures what replicas cost in commits, and how long a failover takes."""

import random
import statistics
import time
from typing import NamedTuple

from common.command_line import Failure
from common.processes import wait_until
from common.workspace import Workspace

from .clients import Client, Load
from .etcd import running_etcd
from .history import Outcome
from .members import Cluster, running_cluster
from .network import Network, Node
from .table import against, print_heading, print_row

_COMMIT_SECONDS = 2
_FAILOVERS = 3
_PAUSE_MS = 5
_PATIENCE_SECONDS = 60
_ALLOWANCE_SECONDS = 2  # beyond the lease


class _Outage(NamedTuple):
    """These are the seconds from a kill until the first success of each kind."""

    read: float
    write: float


def measure_replication(workspace: Workspace, network: Network) -> None:
    with (
        running_etcd(workspace, [network.add_node()]) as etcd,
        running_cluster(workspace, etcd, [network.add_node() for _ in range(3)]) as cluster,
    ):
        print_heading("One writer on sock", "1 replica", "2 replicas", "3 replicas")
        rates = (_commit_rate(cluster, network.own, replicas) for replicas in (1, 2, 3))
        print_row("commits of 64 B a second", *(f"{rate:.0f}" for rate in rates))

        title = f"A killed primary, lease {cluster.lease_seconds} s"
        print_heading(title, "median", "longest", "", "target")
        outages = [_outage(cluster, network.own, f"failover{n}") for n in range(_FAILOVERS)]
        most = cluster.lease_seconds + _ALLOWANCE_SECONDS
        for kind, times in zip(_Outage._fields, zip(*outages)):
            cells = f"{statistics.median(times):.2f}", f"{max(times):.2f}", ""
            target = against(str(most), is_met=max(times) <= most)
            print_row(f"seconds until a {kind} succeeds", *cells, target)


def _client(cluster: Cluster, node: Node, load: Load) -> Client:
    addresses = cluster.addresses()
    return Client(load.work, 1, load, node=node, addresses=addresses, workspace=cluster.workspace)


def _commit_rate(cluster: Cluster, node: Node, replicas: int) -> float:
    region = f"commits{replicas}"
    cluster.create_replicated(region, "4KiB", replicas)
    with _client(cluster, node, Load("commit", [region], _COMMIT_SECONDS, pause_ms=0)) as writer:
        writer.process.wait()
        commits = writer.operations(region)
    if failed := next((each for each in commits if each.outcome is not Outcome.OK), None):
        raise Failure(f"a commit to '{region}' failed without a fault", str(failed))
    cluster.zapctl("rm", region)
    return len(commits) * 1e9 / (commits[-1].end - commits[0].start)


def _outage(cluster: Cluster, node: Node, region: str) -> _Outage:
    cluster.create_replicated(region, "4KiB", replicas=2)
    primary = cluster.members_of(region)[0]
    lifetime = 2 * _PATIENCE_SECONDS
    with (
        _client(cluster, node, Load("read", [region], lifetime, _PAUSE_MS)) as reader,
        _client(cluster, node, Load("commit", [region], lifetime, _PAUSE_MS)) as writer,
    ):
        # The outage depends on when the primary last renewed its lease.
        time.sleep(0.2 + random.uniform(0, cluster.lease_seconds / 3))
        signalled = time.monotonic_ns()
        with primary.killed():
            dead = time.monotonic_ns()
            ends = [_first_success(client, region, dead) for client in (reader, writer)]
    primary.process.await_log("joined the cluster ")
    primary.await_ready()
    cluster.zapctl("rm", region)
    return _Outage(*((end - signalled) / 1e9 for end in ends))


def _first_success(client: Client, region: str, moment_ns: int) -> int:
    """The result is when the first successful operation that began after that moment ended."""
    if not wait_until(lambda: client.successes_since(region, moment_ns), _PATIENCE_SECONDS, 0.1):
        last = "".join(map(str, client.operations(region)[-1:]))
        raise Failure(f"'{region}' has not failed over within {_PATIENCE_SECONDS} s", last)
    return client.successes_since(region, moment_ns)[0].end
