"""This module makes hosts and rate-limited links, out of network namespaces of the script's own."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .command_line import Failure
from .processes import Child, Command, Word, run, succeeds

_MARK = "ZAP_SCRIPT_HAS_NETWORK"


def enter_private_network() -> None:
    """The script starts again in a network namespace, where it may make links."""
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if os.environ.pop(_MARK, None):
        run(["ip", "link", "set", "lo", "up"])
        return
    unshare = ["unshare", "--map-root-user", "--net"]
    if not succeeds([*unshare, "true"]):
        raise Failure("this needs a network namespace, and this user may not make one")
    os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], {**os.environ, _MARK: "1"})


@dataclass(frozen=True)
class Host:
    """A Host is the network namespace of the process `pid`."""

    pid: int

    def command(self, words: Command) -> list[Word]:
        return ["nsenter", "--net", "--target", self.pid, *words]

    def run(self, line: str) -> None:
        run(self.command(line.split()))

    def limit_rate(self, device: str, megabits: int) -> None:
        # The smallest bucket that holds a whole segment of TCP, so that a pause earns little.
        self.run(f"tc qdisc add dev {device} root tbf rate {megabits}mbit burst 72kb latency 500ms")


@contextmanager
def new_host() -> Iterator[Host]:
    with Child(["unshare", "--net", "sleep", "infinity"]) as keeper:
        own, its = Path("/proc/self/ns/net"), Path(f"/proc/{keeper.pid}/ns/net")
        keeper.await_condition(lambda: its.readlink() != own.readlink(), "get a namespace")
        host = Host(keeper.pid)
        host.run("ip link set lo up")
        yield host


def link_to(far: Host, number: int, megabits: int) -> str:
    """The script's own host gets a link to `far`. The result is the address of the far end."""
    name = f"link{number}"
    near = Host(os.getpid())
    near.run(f"ip link add {name} type veth peer name {name} netns {far.pid}")
    for end, host in enumerate([near, far], 1):
        host.run(f"ip address add 10.0.{number}.{end}/24 dev {name}")
        host.run(f"ip link set {name} up")
        host.limit_rate(name, megabits)
    return f"10.0.{number}.2"
