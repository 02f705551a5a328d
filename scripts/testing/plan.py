"""Decides where each test runs: on this host, on its RDMA device, in the lab, or nowhere."""

import asyncio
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
        plain, one_host, two_hosts, iwarp = ([c for c in cases if c.need == need] for need in Need)
        queues = [self._in_namespaces(plain)] if plain else []
        queues += [partial(self._on_iwarp, iwarp)] if iwarp else []
        if one_host and (address := os.environ.get("ZAP_TEST_RDMA_HOST") or host.rdma_address()):
            queue = self._googletest(one_host, _BATCH_ON_RDMA, address)
            queues.append(partial(host.run, queue, 1, [], self.report))
            one_host = []
        if (one_host or two_hosts) and (obstacle := lab.obstacle(self.build, "rxe")):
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
        guests = lab.Guests(cpus=1, workers=1, peer=self._lab_program())
        log = self.logs / "two-host-lab.log"
        return partial(lab.run, self._lab_scripts(cases), guests, log, self.report)

    async def _on_iwarp(self, cases: list[Case]) -> None:
        """The first use builds the driver, so the other queues do not wait for that."""
        if obstacle := await asyncio.to_thread(lab.obstacle, self.build, "siw"):
            self.report.skip(cases, obstacle)
            return
        scripts = self._lab_scripts([case for case in cases if case.area == "lab"])
        rest = [case for case in cases if case.area != "lab"]
        queue = self._googletest(rest, _BATCH_ON_RDMA, "10.77.0.2" if scripts else "10.77.0.1")
        peer = self._lab_program() if scripts else None
        guests = lab.Guests(cpus=2, workers=1, peer=peer, driver="siw")
        await lab.run(queue + scripts, guests, self.logs / "iwarp-lab.log", self.report)

    def _lab_program(self) -> list[str]:
        return ["test/lab/run", str(self.build)]

    def _lab_scripts(self, cases: list[Case]) -> list[Batch]:
        return [
            self._batch([case], [*self._lab_program(), f"^test_{case.name.partition('.')[2]}$"])
            for case in cases
        ]

    def _googletest(self, cases: list[Case], size: int, rdma_host: str) -> list[Batch]:
        program = ["env", f"ZAP_TEST_RDMA_HOST={rdma_host}", *self.under, f"{self.build}/zap-test"]
        return [
            self._batch(group, [*program, "--gtest_filter=" + ":".join(c.name for c in group)])
            for group in batches(cases, size)
        ]

    def _batch(self, cases: list[Case], command: list[str]) -> Batch:
        return Batch(cases, command, self.logs / f"{cases[0].name.replace('/', '-')}.log")
