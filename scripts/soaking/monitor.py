"""This module samples what each process that stays up holds, while that process is at work."""

import json
from collections.abc import Callable
from functools import partial

from common import procfs
from common.command_line import Failure
from common.processes import BadStatus, Child, run

from .cluster import Cluster
from .daemon import Daemon
from .growth import Sample, Usage


class Monitor:
    """The monitor keeps `samples`, by name, of the steady daemon and of each long-lived client.

    A process is at work if it has made progress since the last look, with no fault in between.
    One that has yet to reconnect holds less than usual, which would make the usual look like
    growth.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._log = cluster.workspace.log("progress")
        # Each function reads a number that changes while its process works over a connection.
        self._progress_readers: dict[Child, Callable[[], int]] = {
            cluster.steady_daemon.process: self._collected_generation
        }
        for daemon, clients in (
            (cluster.steady_daemon, cluster.steady_clients),
            (cluster.crashing_daemon, cluster.crashing_daemon_clients),
        ):
            for client in clients:
                self._progress_readers[client] = partial(self._ledger, daemon, client)
        self._last_progress: dict[Child, int] = {}
        self.samples: dict[str, list[Sample]] = {each.name: [] for each in self._progress_readers}

    def note_daemon_fault(self) -> None:
        """Each process that is connected to the crashing daemon must show progress afresh."""
        cluster = self._cluster
        for process in (cluster.steady_daemon.process, *cluster.crashing_daemon_clients):
            self._last_progress.pop(process, None)

    def sample(self, clock: Callable[[], float]) -> None:
        """`clock` gives the seconds since the run began."""
        for process in self._progress_readers:
            if self._is_at_work(process):
                usage = Usage(
                    descriptors=procfs.descriptors(process.pid),
                    shared_mappings=procfs.shared_mappings(process.pid),
                    memory_kib=procfs.memory_kib(process.pid, "RssAnon"),
                )
                self.samples[process.name].append(Sample(clock(), usage))

    def _is_at_work(self, process: Child) -> bool:
        try:
            progress = self._progress_readers[process]()
        except (BadStatus, KeyError, ValueError) as error:
            raise Failure(f"cannot read the progress of {process.name}") from error
        before = self._last_progress.get(process)
        self._last_progress[process] = progress
        return before is not None and before != progress

    def _collected_generation(self) -> int:
        command = self._cluster.steady_daemon.zapctl("stat", "collected", "--json")
        return int(json.loads(run(command, log=self._log))["generation"])

    def _ledger(self, daemon: Daemon, client: Child) -> int:
        command = daemon.zapctl("atomic", f"{client.name} ledger", "--offset", "0", "--add", "0")
        return int(run(command, log=self._log))
