"""This module sets up the soak's two daemons, and the clients that stay up throughout."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from common.command_line import Failure
from common.processes import Child, run
from common.workspace import Workspace

from .client import ClientLauncher, Totals
from .daemon import Daemon

# Only a sync or a stop makes a checkpoint, so that the clients know what one holds.
_CRASHING_CONFIG = """\
state_dir: state
checkpoint_interval: 24h
auth: {anonymous: true, admins: '*', keys: {guest: guest.key}}
regions:
  - {name: shared, size: 257K, versioned: true, persist: true}
  - {name: collected, size: 257K, versioned: true}
"""

_STEADY_CONFIG = """\
regions: {name: shared, size: 257K, versioned: true}
collect: {from: '%s', region: shared, as: collected, every: 50ms}
"""


class Cluster:
    """A Cluster owns the long-lived processes, until the end of a `with` block.

    The steady daemon stays up, and collects a region from the crashing daemon, which does not.
    Each daemon has a client on each transport. The workspace must be the current folder.
    """

    def __init__(
        self, workspace: Workspace, transports: Sequence[str], launcher: ClientLauncher
    ) -> None:
        self.workspace = workspace
        self.transports = transports
        self.launcher = launcher
        self.guest_key = workspace.folder / "guest.key"
        self.steady_daemon = Daemon("steady-daemon", workspace, transports)
        self.crashing_daemon = Daemon("crashing-daemon", workspace, transports)
        self.steady_clients: list[Child] = []
        self.crashing_daemon_clients: list[Child] = []
        self._cleanup = ExitStack()
        self._cleanup.enter_context(closing(self.steady_daemon))
        self._cleanup.enter_context(closing(self.crashing_daemon))

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        steady, crashing = self.steady_daemon, self.crashing_daemon
        self.replace_guest_key()
        crashing.config.write_text(_CRASHING_CONFIG)
        crashing.start()
        steady.config.write_text(_STEADY_CONFIG % crashing.address)
        steady.start()
        run(crashing.zapctl("write", "shared"), stdin=b"12345678", log=self.workspace.log("write"))
        self.workspace.log("write").unlink()
        steady.await_region("collected")
        for transport in self.transports:
            self._start_clients(transport)

    def replace_guest_key(self) -> None:
        self.guest_key.unlink(missing_ok=True)
        run(["zapctl", "keygen", self.guest_key])

    def check_all_running(self) -> None:
        for process in self._clients() + self._daemons():
            if not process.is_running():
                raise Failure(f"{process.name} has ended")

    def stop(self) -> list[Totals]:
        """Every process must exit with status 0. The result has each client's totals."""
        totals = [self.launcher.stop(client) for client in self._clients()]
        for daemon in self._daemons():
            daemon.terminate()
        return totals

    def _clients(self) -> list[Child]:
        return self.steady_clients + self.crashing_daemon_clients

    def _daemons(self) -> list[Child]:
        return [self.steady_daemon.process, self.crashing_daemon.process]

    def _start_clients(self, transport: str) -> None:
        steady, crashing = self.steady_daemon, self.crashing_daemon
        own = self._cleanup.enter_context
        first = own(self.launcher.start(f"{transport}-steady", steady.addresses[transport]))
        second = own(
            self.launcher.start(
                f"{transport}-crashes", crashing.addresses[transport], expect_crashes=True
            )
        )
        self.steady_clients.append(first)
        self.crashing_daemon_clients.append(second)
        # A client tries its first connection only once, so no fault may come before that.
        for region in ("raw", "ledger"):
            crashing.await_region(f"{second.name} {region}")
            steady.await_region(f"{first.name} {region}")
