"""This module injects the soak's faults, into short-lived clients and into the crashing daemon."""

import enum
import os
import random
import re
import signal
import time
from collections import Counter

from common.command_line import Failure
from common.processes import succeeds

from .cluster import Cluster


class DaemonFault(enum.Enum):
    CRASH = enum.auto()
    RESTART = enum.auto()
    MOVE = enum.auto()  # of its regions, to other memory


class FaultInjector:
    """The injector draws each fault from `choices`, and counts those that it has injected."""

    def __init__(self, cluster: Cluster, choices: random.Random) -> None:
        self.clients_killed = 0
        self.daemon_faults: Counter[DaemonFault] = Counter()
        self.suspensions = 0
        self._cluster = cluster
        self._choices = choices

    def run_and_kill_a_client(self) -> None:
        """A new client of the steady daemon works for up to 2 s, may be stopped, and is killed."""
        daemon, launcher = self._cluster.steady_daemon, self._cluster.launcher
        self.clients_killed += 1
        address = daemon.addresses[self._choices.choice(self._cluster.transports)]
        with launcher.start(f"passing-{self.clients_killed}", address) as client:
            time.sleep(self._choices.randrange(20) / 10)
            if self._one_in(3):
                client.send_signal(signal.SIGSTOP)
                time.sleep(self._choices.randrange(10) / 10)
                if self._one_in(2):
                    client.send_signal(signal.SIGCONT)
                    time.sleep(0.2)
            launcher.kill(client)
        daemon.remove_regions_of(client.name)

    def maybe_inject_daemon_fault(self) -> bool:
        """One call in three injects a fault, and the result says whether this one did.

        Three times in four, the daemon's clients are suspended during the fault.
        """
        if not self._one_in(3):
            return False
        kinds = [DaemonFault.CRASH, DaemonFault.RESTART]
        if "shm" in self._cluster.transports:
            kinds.append(DaemonFault.MOVE)
        fault = self._choices.choice(kinds)
        suspended = []
        if not self._one_in(4):
            suspended = self._cluster.crashing_daemon_clients
            self.suspensions += 1
        for client in suspended:
            client.send_signal(signal.SIGSTOP)
        self._inject(fault)
        for client in suspended:
            client.send_signal(signal.SIGCONT)
        self.daemon_faults[fault] += 1
        return True

    def _one_in(self, count: int) -> bool:
        return self._choices.randrange(count) == 0

    def _inject(self, fault: DaemonFault) -> None:
        daemon = self._cluster.crashing_daemon
        match fault:
            case DaemonFault.CRASH:
                daemon.process.kill()
                daemon.start()
            case DaemonFault.RESTART:
                daemon.process.terminate()
                daemon.start()
            case DaemonFault.MOVE:
                self._move_regions()

    def _move_regions(self) -> None:
        """A region moves when an identity that has mapped it on shm loses its key."""
        regions = ["shared", "shm-crashes raw", "shm-crashes ledger", "shm-crashes mapped"]
        regions.append(f"{self._choices.choice(self._cluster.transports)}-crashes raw")
        for region in regions:
            self._map_as_guest(region)
        self._cluster.replace_guest_key()
        self._cluster.crashing_daemon.reload()

    def _map_as_guest(self, region: str) -> None:
        """The region may be missing or empty, as a crash can have lost it."""
        log = self._cluster.workspace.log("guest")
        command = ["zapctl", "read", region, "--length", "1", "-o", os.devnull]
        command += ["-x", self._cluster.crashing_daemon.addresses["shm"]]
        command += ["--identity", "guest", "--key-file", str(self._cluster.guest_key)]
        if succeeds(command, log=log):
            return
        if not re.search("no region|no version", log.read_text(errors="replace")):
            raise Failure(f"the guest cannot read '{region}'")
