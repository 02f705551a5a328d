"""This module defines the faults. Each is in force during a `with` block, and is then healed."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

from common.processes import Child, wait_until

from .members import Daemon
from .network import Node
from .server import Server
from .testbed import REPLICAS, Testbed

_UNDO_SECONDS = 1


@dataclass(frozen=True)
class Fault:
    """The report counts faults by `kind`. `effect` can be entered once."""

    kind: str
    targets: Sequence[Server]
    effect: AbstractContextManager[object]


def expendable_daemons(testbed: Testbed) -> list[Daemon]:
    """The result has the daemons that are not the last member of any region.

    It holds only just after a recovery, as any fault can make a region drop its other members.
    """
    lists = [testbed.cluster.members_of(region) for region in REPLICAS]
    return [daemon for daemon in testbed.cluster.members.values() if [daemon] not in lists]


def kill(what: str, *servers: Server) -> Fault:
    return Fault(f"kill {what}", servers, _all_of([server.killed() for server in servers]))


def suspend(what: str, *servers: Server) -> Fault:
    return Fault(f"suspend {what}", servers, _all_of([server.suspended() for server in servers]))


def cut(testbed: Testbed, what: str, server: Server, others: Sequence[Node]) -> Fault:
    return Fault(f"cut {what}", [server], testbed.network.partition(server.node, others))


def restart_in_place(daemon: Daemon) -> Fault:
    @contextmanager
    def effect() -> Iterator[None]:
        daemon.restart_in_place()
        yield

    return Fault("restart a daemon in place", [daemon], effect())


def drain(testbed: Testbed, daemon: Daemon) -> Fault:
    """Another fault may make either command fail. The next recovery then undoes the drain."""
    cluster = testbed.cluster

    def command(log: str, *options: str) -> Child:
        words = cluster.zapctl_command("drain", daemon.name, *options)
        return Child(words, log=cluster.workspace.log(log))

    @contextmanager
    def effect() -> Iterator[None]:
        with command("drain"):
            yield
        with command("undo", "--undo") as undo:
            wait_until(lambda: not undo.is_running(), _UNDO_SECONDS, interval=0.02)

    return Fault("drain a daemon", [daemon], effect())


@contextmanager
def _all_of(effects: Sequence[AbstractContextManager[None]]) -> Iterator[None]:
    with ExitStack() as in_force:
        for effect in effects:
            in_force.enter_context(effect)
        yield
