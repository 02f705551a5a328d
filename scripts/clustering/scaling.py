"""This module measures how etcd's load grows with the members of a cluster."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from common.workspace import Workspace

from .etcd import running_etcd
from .etcd_load import KEEP_ALIVE, EtcdLoad, measuring
from .members import Cluster, running_cluster
from .network import Network
from .table import print_heading, print_row

_SIZES = (3, 30)
_IDLE_SECONDS = 10
_SETTLING_SECONDS = 1


@dataclass(frozen=True)
class _Loads:
    """A cluster of one size puts these loads on etcd. In `leading`, `primaries` members lead."""

    idle: EtcdLoad
    leading: EtcdLoad
    create: EtcdLoad
    join: EtcdLoad
    primaries: int


def measure_etcd_load(workspace: Workspace, network: Network) -> None:
    loads = {size: _measure(workspace, network, size) for size in _SIZES}
    steady: dict[str, EtcdLoad] = {}
    events: dict[str, EtcdLoad] = {}
    for size, each in loads.items():
        steady |= {f"{size} idle": each.idle, f"{size} leading": each.leading}
        events |= {f"create, {size}": each.create, f"join, {size}": each.join}

    print_heading("One etcd server with N members, a second", *steady)
    primaries = (cell for each in loads.values() for cell in ("0", str(each.primaries)))
    print_row("members that lead one of N regions", *primaries)
    for method in _methods(steady):
        _print_loads(method, steady, lambda load: load.requests[method] / load.seconds, 1)
    _print_loads("proposals", steady, lambda load: load.proposals / load.seconds, 1)
    _print_loads("bytes on its link", steady, lambda load: load.link_bytes / load.seconds)
    _print_loads("ms of CPU", steady, lambda load: 1000 * load.cpu_seconds / load.seconds, 1)

    print_heading("One event with N members", *events)
    for method in _methods(events):
        if method != KEEP_ALIVE:
            _print_loads(method, events, lambda load: load.requests[method])
    _print_loads("proposals", events, lambda load: load.proposals)
    _print_loads("keys written", events, lambda load: load.writes)
    _print_loads("watch events", events, lambda load: load.watch_events)


def _measure(workspace: Workspace, network: Network, size: int) -> _Loads:
    with (
        running_etcd(workspace, [network.add_node()]) as etcd,
        running_cluster(workspace, etcd, [network.own] * size) as cluster,
    ):

        def load_of(action: Callable[[], object]) -> EtcdLoad:
            time.sleep(_SETTLING_SECONDS)
            with measuring(etcd.servers[0]) as load:
                action()
                time.sleep(_SETTLING_SECONDS)
            cluster.check_running()
            return load

        idle = load_of(lambda: time.sleep(_IDLE_SECONDS - _SETTLING_SECONDS))
        primaries = _create_a_region_per_member(cluster)
        leading = load_of(lambda: time.sleep(_IDLE_SECONDS - _SETTLING_SECONDS))
        create = load_of(lambda: cluster.create_replicated("another", "4KiB", replicas=2))
        join = load_of(lambda: cluster.add_member(network.own))
        return _Loads(idle, leading, create, join, primaries)


def _create_a_region_per_member(cluster: Cluster) -> int:
    """The cluster chooses the primaries. The result is the number of members that it has chosen."""
    regions = [f"led{number}" for number in range(len(cluster.members))]
    for region in regions:
        cluster.create_replicated(region, "4KiB", replicas=2)
    return len({cluster.members_of(region)[0] for region in regions})


def _methods(loads: Mapping[str, EtcdLoad]) -> list[str]:
    return sorted({method for load in loads.values() for method in load.requests})


def _print_loads(
    name: str, loads: Mapping[str, EtcdLoad], figure: Callable[[EtcdLoad], float], digits: int = 0
) -> None:
    print_row(name, *(f"{figure(load):.{digits}f}" for load in loads.values()))
