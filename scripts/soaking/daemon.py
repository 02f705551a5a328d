"""This module starts, restarts and queries one zapd of the soak."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from common.command_line import Failure
from common.processes import BadStatus, Child, Command, run, succeeds, wait_until
from common.workspace import Workspace

_TIMEOUT_SECONDS = 60
_REMOVAL_ATTEMPTS = 100
_REMOVAL_RETRY_SECONDS = 0.1


class Daemon:
    """A Daemon owns a zapd that listens on each transport, and keeps its addresses over restarts.

    `process` is the zapd that start() made last. The owner must call close().
    """

    process: Child

    def __init__(self, name: str, workspace: Workspace, transports: Sequence[str]) -> None:
        self.name = name
        self.config = workspace.folder / f"{name}.yaml"
        self.addresses = {each: self._first_address(each, workspace.folder) for each in transports}
        self._first_transport = transports[0]
        self._workspace = workspace
        self._cleanup = ExitStack()

    @property
    def address(self) -> str:
        """The script's own requests go to this address, which is that of the first transport."""
        return self.addresses[self._first_transport]

    def start(self) -> None:
        self.close()
        command = ["small-pages", "zapd", "-c", str(self.config)]
        for address in self.addresses.values():
            command += ["-x", address]
        process = Child(command, name=self.name, log=self._workspace.log(self.name))
        self.process = self._cleanup.enter_context(process)

        def bound() -> list[str]:
            return process.logged("listening on ")

        def is_listening() -> bool:
            return len(bound()) >= len(self.addresses)

        process.await_condition(is_listening, "start", _TIMEOUT_SECONDS)
        self.addresses = {address.partition(":")[0]: address for address in bound()}

    def close(self) -> None:
        self._cleanup.close()

    def reload(self) -> None:
        """The daemon reads its configuration and keys again, before this returns."""

        def reloads() -> int:
            return len(self.process.logged("reloaded the"))

        before = reloads()
        self.process.send_signal(signal.SIGHUP)
        self.process.await_condition(lambda: reloads() > before, "reload", _TIMEOUT_SECONDS)

    def zapctl(self, *arguments: str) -> Command:
        """The result is the command that runs zapctl against this daemon."""
        return ["zapctl", *arguments, "-x", self.address]

    def await_region(self, region: str) -> None:
        def exists() -> bool:
            return succeeds(self.zapctl("stat", region), log=Path(os.devnull))

        if not wait_until(exists, _TIMEOUT_SECONDS, interval=0.1):
            raise Failure(f"{self.name} has no region '{region}'")

    def remove_regions_of(self, client: str) -> None:
        """A region that is being made or collected cannot be removed yet, so this tries again."""
        for _ in range(_REMOVAL_ATTEMPTS):
            try:
                regions = run(self.zapctl("ls", "--names")).splitlines()
            except BadStatus as error:
                raise Failure("cannot list the regions") from error
            region = next((name for name in regions if name.startswith(f"{client} ")), None)
            if region is None:
                return
            if not succeeds(self.zapctl("rm", region), log=self._workspace.log("removal")):
                time.sleep(_REMOVAL_RETRY_SECONDS)
        raise Failure(f"cannot remove the regions of {client}")

    def _first_address(self, transport: str, folder: Path) -> str:
        if transport == "shm":
            return f"shm:{folder}/{self.name}.socket"
        if transport != "rdma":
            return f"{transport}:127.0.0.1:0"
        if host := os.environ.get("RDMA_HOST"):
            return f"rdma:{host}:0"
        raise Failure("rdma needs the address of a device in RDMA_HOST")
