"""This module joins hosts by a bridge in the script's private network, and partitions them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from common.network import Host, new_host

_BRIDGE = "bridge0"
_SUBNET = "10.1.0"

# No interface has this address, so what is sent to it is lost without an error, as in a real
# partition. A blackhole route would make connect() fail at once.
_UNUSED_MAC_ADDRESS = "02:00:00:00:00:00"


@dataclass(frozen=True)
class Node:
    """A Node is a host that has the address `ip` on its `device`."""

    host: Host
    ip: str
    device: str


class Network:
    """A Network owns the bridge and its hosts, until the end of a `with` block.

    The script's host is the node `own`. The script must be in a private network.
    """

    def __init__(self) -> None:
        self.own = Node(Host(os.getpid()), f"{_SUBNET}.1", _BRIDGE)
        self.nodes = [self.own]
        self._cuts: Counter[tuple[Node, Node]] = Counter()
        self._cleanup = ExitStack()

    def __enter__(self) -> "Network":
        # Without an address of its own, a bridge changes its address as ports are added.
        self.own.host.run(f"ip link add name {_BRIDGE} address 02:00:00:00:00:01 type bridge")
        self._bring_up(self.own)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def add_node(self, megabits: int | None = None) -> Node:
        """`megabits` limits the new node's link in each direction."""
        number = len(self.nodes) + 1
        node = Node(self._cleanup.enter_context(new_host()), f"{_SUBNET}.{number}", "eth0")
        port, own = f"port{number}", self.own.host
        own.run(f"ip link add {port} type veth peer name {node.device} netns {node.host.pid}")
        own.run(f"ip link set {port} master {_BRIDGE} up")
        self._bring_up(node)
        if megabits:
            own.limit_rate(port, megabits)
            node.host.limit_rate(node.device, megabits)
        self.nodes.append(node)
        return node

    @contextmanager
    def partition(self, node: Node, others: Iterable[Node]) -> Iterator[None]:
        """No packet passes between `node` and `others` during the block. Partitions may overlap."""
        paths = [path for far in others if far != node for path in ((node, far), (far, node))]
        for source, target in paths:
            self._cuts[source, target] += 1
            entry = f"{target.ip} dev {source.device} lladdr {_UNUSED_MAC_ADDRESS} nud permanent"
            source.host.run(f"ip neighbour replace {entry}")
        try:
            yield
        finally:
            for source, target in paths:
                self._cuts[source, target] -= 1
                if not self._cuts[source, target]:
                    source.host.run(f"ip neighbour delete {target.ip} dev {source.device}")

    @staticmethod
    def _bring_up(node: Node) -> None:
        node.host.run(f"ip address add {node.ip}/24 dev {node.device}")
        node.host.run(f"ip link set {node.device} up")
