"""This module runs the daemons of a cluster, and asks them about it through zapctl."""

import json
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from common.processes import Word, run
from common.workspace import Workspace

from .etcd import Etcd
from .network import Node
from .server import Server

DEFAULT_LEASE_SECONDS = 5

_FIRST_PORT = 20000

# A member refuses to restart in place while it cannot reach etcd, or is giving a region away.
_ENDS_OF_A_RESTART = (
    "restarted in place",
    "did not restart: the member",
    "did not restart: regions are moving",
)


@dataclass(frozen=True)
class Settings:
    """The members of a cluster share these. Without `lease_seconds`, zapd takes its default."""

    transports: Sequence[str] = ("sock",)
    lease_seconds: int | None = None


class Daemon(Server):
    """A Daemon is a zapd with an address for each transport. Without `cluster`, it is alone."""

    def __init__(
        self,
        name: str,
        node: Node,
        workspace: Workspace,
        *,
        port: int,
        transports: Sequence[str],
        cluster: Mapping[str, object] | None = None,
    ) -> None:
        hosts = {"sock": node.ip, "shm": "localhost"}
        self.addresses = {each: f"{each}:{hosts[each]}:{port}" for each in transports}
        config: dict[str, object] = {"listen": list(self.addresses.values())}
        if cluster:
            config["cluster"] = dict(cluster, member=name)
        file = workspace.folder / f"{name}.yaml"
        file.write_text(json.dumps(config))
        super().__init__(name, node, [workspace.build / "zapd", "-c", file], workspace)
        self._restarts_in_place = 0

    def start(self) -> None:
        super().start()
        self._restarts_in_place = 0

    def restart_in_place(self) -> None:
        """The daemon must be ready. This does not wait for the restart to end."""
        self._restarts_in_place += 1
        self.process.send_signal(signal.SIGUSR2)

    def await_ready(self) -> None:
        """The daemon must listen, and finish any restart in place."""
        process = self.process
        process.await_condition(
            lambda: len(process.logged("listening on ")) >= len(self.addresses), "listen"
        )
        process.await_condition(
            lambda: self._restarts_ended() >= self._restarts_in_place, "restart in place"
        )

    def _restarts_ended(self) -> int:
        return sum(len(self.process.logged(end)) for end in _ENDS_OF_A_RESTART)


class Cluster:
    """A Cluster owns its `members`, until close(). A zapctl that fails raises BadStatus."""

    def __init__(self, workspace: Workspace, etcd: Etcd, settings: Settings) -> None:
        self.workspace = workspace
        self.etcd = etcd
        self.lease_seconds = settings.lease_seconds or DEFAULT_LEASE_SECONDS
        self.members: dict[str, Daemon] = {}
        self._settings = settings
        self._cleanup = ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    def add_member(self, node: Node) -> None:
        """The new member has joined when this returns."""
        section: dict[str, object] = {"etcd": self.etcd.urls, "name": "test"}
        if self._settings.lease_seconds:
            section["lease"] = f"{self._settings.lease_seconds}s"
        number = len(self.members) + 1
        member = Daemon(
            f"zapd{number}",
            node,
            self.workspace,
            port=_FIRST_PORT + number,
            transports=self._settings.transports,
            cluster=section,
        )
        self.members[member.name] = self._cleanup.enter_context(closing(member))
        member.start()
        member.process.await_log("joined the cluster ")
        member.await_ready()

    def addresses(self, transport: str = "sock") -> list[str]:
        return [member.addresses[transport] for member in self.members.values()]

    def check_running(self) -> None:
        for server in (*self.members.values(), *self.etcd.servers):
            server.check_running()

    def zapctl_command(self, *arguments: Word) -> list[Word]:
        options = [word for address in self.addresses() for word in ("-x", address)]
        return [self.workspace.build / "zapctl", *arguments, *options]

    def zapctl(self, *arguments: Word) -> str:
        return run(self.zapctl_command(*arguments), log=self.workspace.log("zapctl"))

    def create_replicated(self, region: str, size: Word, replicas: int) -> None:
        self.zapctl("create", region, "--size", size, "--versioned", "--replicas", replicas)

    def stat(self, region: str) -> dict[str, Any]:
        return dict(json.loads(self.zapctl("stat", region, "--json")))

    def members_of(self, region: str) -> list[Daemon]:
        """The primary comes first."""
        return [self.members[name] for name in self.stat(region)["members"]]

    def states(self) -> dict[str, str]:
        """The result says of each member whether it is up, draining or away."""
        listed = json.loads(self.zapctl("members", "--json"))
        return dict.fromkeys(self.members, "away") | {row["member"]: row["state"] for row in listed}


@contextmanager
def running_cluster(
    workspace: Workspace, etcd: Etcd, nodes: Sequence[Node], settings: Settings = Settings()
) -> Iterator[Cluster]:
    """The cluster has a member for each entry of `nodes`, which may name a node several times."""
    with closing(Cluster(workspace, etcd, settings)) as cluster:
        for node in nodes:
            cluster.add_member(node)
        yield cluster
