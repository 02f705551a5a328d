"""This module chooses and times the faults: first those that test fencing, then random ones."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from common.command_line import Failure

from . import faults
from .faults import Fault
from .members import Daemon
from .testbed import REPLICAS, Testbed

# For this long after a successor's first commit, an unfenced reader can show its stale reads.
_EXPOSURE_SECONDS = 0.7

_Card = TypeVar("_Card")


class FaultInjector:
    """The injector draws each fault from `choices`, and counts those that it has injected.

    `journal` has a line for the start and the end of each fault, with the clients' clock.
    """

    def __init__(self, testbed: Testbed, choices: random.Random) -> None:
        self.counts: Counter[str] = Counter()
        self.journal: list[str] = []
        self.reads_from_suspended_primary = 0
        self._testbed = testbed
        self._choices = choices
        self._decks: dict[str, list[int]] = {}
        self._lease = testbed.cluster.lease_seconds
        self._daemons = list(testbed.cluster.members.values())
        self._daemon_nodes = [daemon.node for daemon in self._daemons]
        self._etcd_nodes = [server.node for server in testbed.cluster.etcd.servers]

    def inject_directed_faults(self) -> None:
        """A primary is suspended, one is cut off and one is killed, each until it is replaced."""
        testbed = self._testbed
        primary = self._primary_after_recovery("three-a")
        with self._in_force(faults.suspend("a primary until it is replaced", primary)):
            began = time.monotonic_ns()
            replaced = self._await_successor("three-a")
            reads = testbed.reader_beside(primary).successes_since("three-a", began)
            self.reads_from_suspended_primary = sum(
                read.end < min(replaced, began + self._lease * 10**9 // 2) for read in reads
            )

        primary = self._primary_after_recovery("two-a")
        others = self._etcd_nodes + self._daemon_nodes
        what = "a primary from all but its readers until it is replaced"
        with self._in_force(faults.cut(testbed, what, primary, others)):
            self._await_successor("two-a")

        testbed.await_recovery()
        expendable = faults.expendable_daemons(testbed)
        for region in REPLICAS:
            if (primary := testbed.cluster.members_of(region)[0]) in expendable:
                with self._in_force(faults.kill("a primary until it is replaced", primary)):
                    self._await_successor(region)
                break

    def inject_random_faults(self) -> None:
        """Up to three faults overlap, and are healed in any order.

        They may find the cluster still recovering from the last ones, unless one is a kill.
        """
        first, second = self._choices.sample(self._daemons, 2)
        if self._one_in(4):
            self._testbed.await_recovery()
            first = self._choices.choice(faults.expendable_daemons(self._testbed))
            second = self._choices.choice([each for each in self._daemons if each != first])
            chosen = [faults.kill("a daemon", first), *self._further_faults(second)]
        else:
            if self._one_in(2):
                self._testbed.await_recovery()
            self._testbed.await_daemons()
            leading = self._deal("first", [self._daemon_fault, self._partition])(first)
            chosen = [leading, *self._further_faults(second)]
            self._choices.shuffle(chosen)
        self._overlap(chosen)
        self._testbed.check_running()

    def _further_faults(self, daemon: Daemon) -> list[Fault]:
        makers: list[Callable[[], Fault]] = [
            lambda: self._daemon_fault(daemon),
            lambda: self._partition(self._choices.choice(self._daemons)),
        ]
        further = [self._choices.choice(makers)()] if self._one_in(3) else []
        return [*further, self._etcd_fault()] if self._one_in(2) else further

    def _daemon_fault(self, daemon: Daemon) -> Fault:
        suspension = faults.suspend("a daemon", daemon)
        others = [faults.restart_in_place(daemon), faults.drain(self._testbed, daemon)]
        return self._deal("daemon", [suspension, suspension, *others])

    def _partition(self, daemon: Daemon) -> Fault:
        sides = {
            "etcd": self._etcd_nodes,
            "the other daemons": self._daemon_nodes,
            "etcd and the other daemons": self._etcd_nodes + self._daemon_nodes,
            "everything": self._testbed.network.nodes,
        }
        side = self._deal("partition", list(sides))
        return faults.cut(self._testbed, f"a daemon from {side}", daemon, sides[side])

    def _etcd_fault(self) -> Fault:
        etcd = self._testbed.cluster.etcd
        leader = etcd.leader()
        follower = self._choices.choice([each for each in etcd.servers if each != leader])
        what, server = self._choices.choice(
            [("etcd's leader", leader), ("an etcd follower", follower)]
        )
        majority = self._choices.sample(list(etcd.servers), 2)
        return self._deal(
            "etcd",
            [
                faults.kill(what, server),
                faults.suspend(what, server),
                faults.cut(self._testbed, f"{what} from its peers", server, self._etcd_nodes),
                faults.kill("most of etcd", *majority),
                faults.suspend("most of etcd", *majority),
            ],
        )

    def _overlap(self, chosen: list[Fault]) -> None:
        with ExitStack() as cleanup:
            stacks = [cleanup.enter_context(ExitStack()) for _ in chosen]
            for stack, fault in zip(stacks, chosen):
                stack.enter_context(self._in_force(fault))
                self._sleep_leases(0, 0.3)
            if not self._one_in(3):
                self._sleep_leases(1, 2.5)
            for stack in self._choices.sample(stacks, len(stacks)):
                stack.close()
                self._sleep_leases(0, 0.3)

    @contextmanager
    def _in_force(self, fault: Fault) -> Iterator[None]:
        text = f"{fault.kind}: {', '.join(server.name for server in fault.targets)}"
        began = time.monotonic()
        self.journal.append(f"{began:.6f} {text}")
        with fault.effect:
            yield
        self.journal.append(f"{time.monotonic():.6f} end of {text}")
        kind = fault.kind
        if kind == "suspend a daemon":
            kind += " past the lease" if time.monotonic() - began > self._lease else " briefly"
        self.counts[kind] += 1

    def _primary_after_recovery(self, region: str) -> Daemon:
        """Every reader is then at work, and the one beside the primary must be using shm."""
        self._testbed.await_recovery()
        self._testbed.await_every_handle()
        stat = self._testbed.cluster.stat(region)
        if not any(client["address"].startswith("shm:") for client in stat["clients"]):
            raise Failure(f"no client reaches the primary of '{region}' over shm", str(stat))
        return self._testbed.cluster.members[stat["members"][0]]

    def _await_successor(self, region: str) -> int:
        """The result is the time of the first commit that the region has taken since the call."""
        testbed, began = self._testbed, time.monotonic_ns()
        complaint = f"no successor of the primary of '{region}' has taken a commit"
        testbed.await_no_complaint(
            lambda: None if testbed.commits_since(region, began) else complaint
        )
        time.sleep(_EXPOSURE_SECONDS)
        return min(commit.end for commit in testbed.commits_since(region, began))

    def _deal(self, deck: str, cards: Sequence[_Card]) -> _Card:
        """Each card comes once before any comes again, so that a short run has many kinds."""
        if not self._decks.get(deck):
            self._decks[deck] = self._choices.sample(range(len(cards)), len(cards))
        return cards[self._decks[deck].pop()]

    def _one_in(self, count: int) -> bool:
        return self._choices.randrange(count) == 0

    def _sleep_leases(self, least: float, most: float) -> None:
        time.sleep(self._choices.uniform(least, most) * self._lease)
