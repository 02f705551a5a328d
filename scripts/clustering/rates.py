"""This module measures the rates of raw regions: in a cluster against alone, and with shards."""

import filecmp
import os
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common.command_line import Failure
from common.processes import Child, Word, run
from common.workspace import Workspace

from .etcd import running_etcd
from .etcd_load import KEEP_ALIVE, measuring
from .members import Cluster, Daemon, Settings, running_cluster
from .network import Network
from .table import against, print_heading, print_row
from .tmpfs import memory_folder

_REGION = "raw"
_ALONE_PORT = 19999
_ROUNDS = 11
_ROUND_MS = 200
_LEAST_RATIO = 0.95
_ETCD_SECONDS = 3

_SHARDS = 3
_SHARD_MS = 1200
_FILE_SIZE = 96 * 2**20
_LEAST_SPEEDUP = 2.7


@dataclass(frozen=True)
class _Calls:
    """bench/region_rate.cpp makes these calls."""

    op: str
    size: str
    ranges: int = 1

    def __str__(self) -> str:
        if self.ranges == 1:
            return f"plain {self.op}, {self.size}"
        return f"batch {self.op}, {self.ranges} x {self.size}"

    def start(self, workspace: Workspace, region: str, addresses: Sequence[str], ms: int) -> Child:
        command: list[Word] = [workspace.build / "region-rate", region, self.op, self.size]
        return Child([*command, self.ranges, f"{ms}ms", *addresses], log=workspace.log(region))

    def rate(self, workspace: Workspace, region: str, addresses: Sequence[str], ms: int) -> float:
        """The result is in MB/s."""
        with self.start(workspace, region, addresses, ms) as child:
            child.wait()
            return float(child.output()) / 1e6


def compare_with_one_daemon(workspace: Workspace, network: Network) -> None:
    print_heading("An open region, MB/s", "one daemon", "cluster", "ratio", "target")
    for transport, listeners in ("sock", ["sock"]), ("shm", ["sock", "shm"]):
        alone = Daemon("alone", network.own, workspace, port=_ALONE_PORT, transports=listeners)
        with (
            running_etcd(workspace, [network.add_node()]) as etcd,
            running_cluster(workspace, etcd, [network.own] * 3, Settings(listeners)) as cluster,
            closing(alone),
        ):
            alone.start()
            alone.await_ready()
            address = alone.addresses[transport]
            run([workspace.build / "zapctl", "create", _REGION, "--size", "1MiB", "-x", address])
            cluster.zapctl("create", _REGION, "--size", "1MiB")
            for size in "64 B", "1 MiB":
                for op in "read", "write":
                    _compare_calls(cluster, address, transport, _Calls(op, size))
            _report_etcd_requests(cluster, transport)


def _compare_calls(cluster: Cluster, alone: str, transport: str, calls: _Calls) -> None:
    """The two take turns at going first. The ratio is the median of each round's ratio."""
    single: list[float] = []
    clustered: list[float] = []
    sides = [(single, [alone]), (clustered, cluster.addresses(transport))]
    for _ in range(_ROUNDS):
        for rates, addresses in sides:
            rates.append(calls.rate(cluster.workspace, _REGION, addresses, _ROUND_MS))
        sides.reverse()
    ratio = statistics.median(ours / theirs for ours, theirs in zip(clustered, single))
    medians = (f"{statistics.median(rates):.2f}" for rates in (single, clustered))
    target = against(str(_LEAST_RATIO), is_met=ratio >= _LEAST_RATIO)
    print_row(f"{transport}, {calls}", *medians, f"{ratio:.2f}", target)


def _report_etcd_requests(cluster: Cluster, transport: str) -> None:
    workspace, server = cluster.workspace, cluster.etcd.servers[0]
    with measuring(server) as idle:
        time.sleep(_ETCD_SECONDS)
    addresses, ms = cluster.addresses(transport), (_ETCD_SECONDS + 1) * 1000
    with ExitStack() as running:
        children = []
        for calls in _Calls("read", "64 B"), _Calls("write", "1 MiB"):
            region = f"busy-{calls.op}"
            cluster.zapctl("create", region, "--size", "1MiB")
            children.append(running.enter_context(calls.start(workspace, region, addresses, ms)))
            children[-1].await_log("ready")
        with measuring(server) as busy:
            time.sleep(_ETCD_SECONDS)
        for child in children:
            child.wait()
    target = against("only keep-alives", is_met=set(busy.requests) <= {KEEP_ALIVE})
    print_row(f"etcd's requests a second, idle: {idle.requests_text(idle.seconds)}")
    print_row(f"and with traffic: {busy.requests_text(busy.seconds)}; target {target}")


def compare_shards(workspace: Workspace, network: Network, megabits: int) -> None:
    title = f"Links of {megabits} Mbit/s, MB/s"
    print_heading(title, "unsharded", f"{_SHARDS} shards", "ratio", "target")
    nodes = [network.add_node(megabits) for _ in range(_SHARDS)]
    with (
        running_etcd(workspace, [network.add_node()]) as etcd,
        running_cluster(workspace, etcd, nodes) as cluster,
    ):
        cluster.zapctl("create", "whole", "--size", _FILE_SIZE)
        cluster.zapctl("create", "sharded", "--size", _FILE_SIZE, "--shards", _SHARDS)
        for size, ranges in ("8 MiB", 1), ("4 KiB", 2048):
            for op in "read", "write":
                calls = _Calls(op, size, ranges)
                rate = partial(calls.rate, workspace, addresses=cluster.addresses(), ms=_SHARD_MS)
                _print_speedup(str(calls), rate)
        with memory_folder(2 * _FILE_SIZE) as folder:
            _compare_files(cluster, folder)


def _compare_files(cluster: Cluster, folder: Path) -> None:
    """Each time includes zapctl's start and its login."""
    original, copy = folder / "original", folder / "copy"
    original.write_bytes(os.urandom(_FILE_SIZE))

    def rate_of(*arguments: Word) -> float:
        began = time.monotonic()
        cluster.zapctl(*arguments)
        return _FILE_SIZE / (time.monotonic() - began) / 1e6

    def read(region: str) -> float:
        rate = rate_of("read", region, "-o", copy)
        if not filecmp.cmp(original, copy, shallow=False):
            raise Failure(f"what was read from '{region}' differs from what was written")
        copy.unlink()
        return rate

    size = f"{_FILE_SIZE // 2**20} MiB"
    _print_speedup(f"zapctl write, {size}", lambda region: rate_of("write", region, original))
    _print_speedup(f"zapctl read, {size}", read)


def _print_speedup(name: str, rate_of: Callable[[str], float]) -> None:
    whole, sharded = rate_of("whole"), rate_of("sharded")
    target = against(str(_LEAST_SPEEDUP), is_met=sharded / whole >= _LEAST_SPEEDUP)
    print_row(name, f"{whole:.1f}", f"{sharded:.1f}", f"{sharded / whole:.2f}", target)
