"""This module sets up what scripts/check-cluster tests, and knows when it has recovered."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from common.command_line import Failure
from common.processes import BadStatus, wait_until
from common.workspace import Workspace

from .clients import Client, Load
from .etcd import running_etcd
from .history import Operation
from .members import Cluster, Daemon, Settings, running_cluster
from .network import Network

REPLICAS = {"two-a": 2, "two-b": 2, "three-a": 3, "three-b": 3, "one": 1}

_REGION_SIZE = "256KiB"  # cluster-client's longest value
_READER_PAUSE_MS = 40
_WRITER_PAUSE_MS = 100
_RECOVERY_SECONDS = 60

# A client ends by itself, but only long after the script should have stopped it.
_SPARE_SECONDS = 600


@dataclass(frozen=True)
class Testbed:
    """Each server has a node of its own, and so have the remote clients.

    The remote node and each daemon's node have a writer, and a reader that never stores.
    """

    network: Network
    cluster: Cluster
    clients: Sequence[Client]

    def check_running(self) -> None:
        self.cluster.check_running()
        for client in self.clients:
            client.check_running()

    def history(self, region: str) -> list[Operation]:
        return [operation for client in self.clients for operation in client.operations(region)]

    def commits_since(self, region: str, moment_ns: int) -> list[Operation]:
        successes = (client.successes_since(region, moment_ns) for client in self.clients)
        return [operation for some in successes for operation in some if operation.is_store]

    def reader_beside(self, daemon: Daemon) -> Client:
        readers = (client for client in self.clients if client.load.work == "read")
        return next(reader for reader in readers if reader.node == daemon.node)

    def await_daemons(self) -> None:
        for daemon in self.cluster.members.values():
            daemon.await_ready()

    def await_recovery(self) -> None:
        """With no fault in force, every region must take a commit and have all its replicas.

        The commit shows that the listed members are alive, and that none is about to be dropped.
        """
        self.await_daemons()
        began = time.monotonic_ns()
        self.await_no_complaint(lambda: self._idle_region(began) or self._missing_member())

    def await_every_handle(self) -> None:
        """Each handle must read again, and each handle of a writer must commit again."""
        began = time.monotonic_ns()
        self.await_no_complaint(lambda: self._stuck_handle(began))

    def await_no_complaint(self, complaint: Callable[[], str | None]) -> None:
        """`complaint` says what is still wrong, and must return None in time."""
        last: str | None = None

        def is_content() -> bool:
            nonlocal last
            self.check_running()
            try:
                last = complaint()
            except BadStatus as error:
                last = f"{error}: {error.details.strip()}"
            return last is None

        seconds = _RECOVERY_SECONDS + 2 * self.cluster.lease_seconds
        if not wait_until(is_content, seconds, interval=0.1):
            raise Failure(f"after a wait of {seconds} s, {last}")

    def _idle_region(self, moment_ns: int) -> str | None:
        for region in REPLICAS:
            if not self.commits_since(region, moment_ns):
                return f"'{region}' takes no commit{_last_of(self.history(region))}"
        return None

    def _missing_member(self) -> str | None:
        for name, state in self.cluster.states().items():
            if state == "draining":  # A drain that was given up can take effect after its undoing.
                self.cluster.zapctl("drain", name, "--undo")
            if state != "up":
                return f"{name} is {state}"
        for region, replicas in REPLICAS.items():
            names = [member.name for member in self.cluster.members_of(region)]
            if len(set(names)) != replicas:
                return f"'{region}' should have {replicas} members, but has {names}"
        return None

    def _stuck_handle(self, moment_ns: int) -> str | None:
        for client in self.clients:
            needed = {False} if client.load.work == "read" else {False, True}
            for region in REPLICAS:
                if {each.is_store for each in client.successes_since(region, moment_ns)} != needed:
                    last = _last_of(client.operations(region))
                    return f"{client.name} cannot use '{region}'{last}"
        return None


def _last_of(operations: Sequence[Operation]) -> str:
    last = max(operations, key=lambda operation: operation.end, default=None)
    return f"; the last operation was {last}" if last else ""


@contextmanager
def running_testbed(
    workspace: Workspace, seconds: int, lease_seconds: int, choices: random.Random
) -> Iterator[Testbed]:
    with ExitStack() as cleanup:
        own = cleanup.enter_context
        network = own(Network())
        etcd = own(running_etcd(workspace, [network.add_node() for _ in range(3)]))
        nodes = [network.add_node() for _ in range(3)]
        settings = Settings(("sock", "shm"), lease_seconds)
        cluster = own(running_cluster(workspace, etcd, nodes, settings))
        for region, replicas in REPLICAS.items():
            cluster.create_replicated(region, _REGION_SIZE, replicas)

        places = {"remote": network.add_node(), **dict(zip(cluster.members, nodes))}
        regions, lifetime = list(REPLICAS), seconds + _SPARE_SECONDS
        clients: list[Client] = []
        for index, (place, node) in enumerate(places.items()):
            # A reader keeps the default timeout, so that only fencing takes it off an old primary.
            # Every other writer gives up early, which leaves stores in doubt.
            timeout_ms = 0 if index % 2 else lease_seconds * 1000 // 2
            seed = choices.randrange(1 << 32)
            reading = Load("read", regions, lifetime, _READER_PAUSE_MS, seed=seed)
            writing = Load("mixed", regions, lifetime, _WRITER_PAUSE_MS, timeout_ms, seed)
            for name, load in (f"reader-{place}", reading), (f"writer-{place}", writing):
                addresses = choices.sample(cluster.addresses(), len(nodes))
                number = len(clients) + 1
                client = Client(
                    name, number, load, node=node, addresses=addresses, workspace=workspace
                )
                clients.append(own(client))
        yield Testbed(network, cluster, clients)
