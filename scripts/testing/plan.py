"""Decides where each test runs: on this host, on its RDMA device, in the lab, or nowhere."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import host, lab
from .batch import Batch
from .cases import Case, Need, batches
from .report import Report

Queue = Callable[[], Awaitable[None]]

# A process takes a twentieth of a second to start on the host, and seconds in the lab.
_BATCH_ON_HOST = 8
_BATCH_ON_RDMA = 40


@dataclass(frozen=True)
class Plan:
    """The tests of `build`, whose zap-test runs after the words of `under`."""

    build: Path
    under: Sequence[str]
    workers: int
    logs: Path
    report: Report

    def queues(self, cases: Sequence[Case]) -> list[Queue]:
        """The longest comes first. The tests that cannot run here are reported as skipped."""
        plain, one_host, two_hosts = ([c for c in cases if c.need == need] for need in Need)
        queues = [self._in_namespaces(plain)] if plain else []
        if one_host and (address := os.environ.get("ZAP_TEST_RDMA_HOST") or host.rdma_address()):
            queue = self._googletest(one_host, _BATCH_ON_RDMA, address)
            queues.append(partial(host.run, queue, 1, [], self.report))
            one_host = []
        if (one_host or two_hosts) and (obstacle := lab.obstacle(self.build)):
            self.report.skip(one_host + two_hosts, obstacle)
            return queues
        if one_host:
            queues.append(self._in_one_guest(one_host))
        if two_hosts:
            queues.insert(0, self._in_two_guests(two_hosts))
        return queues

    def _in_namespaces(self, cases: list[Case]) -> Queue:
        apart = host.namespaces()
        if not apart:
            self.report.say("This user may make no namespaces, so the tests run one at a time.")
        queue = self._googletest(cases, _BATCH_ON_HOST, "")
        return partial(host.run, queue, self.workers if apart else 1, apart, self.report)

    def _in_one_guest(self, cases: list[Case]) -> Queue:
        queue = self._googletest(cases, _BATCH_ON_RDMA, "10.77.0.1")
        guests = lab.Guests(cpus=2, workers=min(2, self.workers))
        return partial(lab.run, queue, guests, self.logs / "one-host-lab.log", self.report)

    def _in_two_guests(self, cases: list[Case]) -> Queue:
        program = ["test/lab/run", str(self.build)]
        queue = [
            self._batch([case], [*program, f"^test_{case.name.removeprefix('Lab.')}$"])
            for case in cases
        ]
        guests = lab.Guests(cpus=1, workers=1, peer=program)
        return partial(lab.run, queue, guests, self.logs / "two-host-lab.log", self.report)

    def _googletest(self, cases: list[Case], size: int, rdma_host: str) -> list[Batch]:
        program = ["env", f"ZAP_TEST_RDMA_HOST={rdma_host}", *self.under, f"{self.build}/zap-test"]
        return [
            self._batch(group, [*program, "--gtest_filter=" + ":".join(c.name for c in group)])
            for group in batches(cases, size)
        ]

    def _batch(self, cases: list[Case], command: list[str]) -> Batch:
        return Batch(cases, command, self.logs / f"{cases[0].name.replace('/', '-')}.log")
