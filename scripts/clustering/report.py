"""This module prints what scripts/check-cluster has done, and judges the histories."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from common.command_line import Failure

from . import linearizability
from .history import Kind, Outcome
from .injector import FaultInjector
from .testbed import REPLICAS, Testbed

# A healthy run has about 15 times as many successes of the rarest kind, in each region.
_LEAST_SUCCESSES_A_SECOND = 0.25

_CAUSES_SHOWN = 5
_LINES_SHOWN = 8


def report_faults(injector: FaultInjector) -> None:
    print(f"{injector.counts.total()} faults:")
    for kind, count in sorted(injector.counts.items()):
        print(f"{count:7}  {kind}")
    print(
        f"The first suspended primary's memory served {injector.reads_from_suspended_primary}"
        " more reads over shm."
    )


def report_operations(testbed: Testbed) -> None:
    """A client beside a daemon uses shm for the regions that this daemon leads, and else sock."""
    daemon_nodes = [daemon.node for daemon in testbed.cluster.members.values()]
    counts: Counter[tuple[str, Kind, Outcome]] = Counter()
    causes: Counter[str] = Counter()
    for client in testbed.clients:
        transport = "shm or sock" if client.node in daemon_nodes else "sock"
        for region in REPLICAS:
            for operation in client.operations(region):
                counts[transport, operation.kind, operation.outcome] += 1
                if operation.cause:
                    causes[re.sub(r"\d+", "N", operation.cause.replace(region, "R"))] += 1
    print(f"{f'{counts.total()} operations:':24}" + "".join(f"{each:>10}" for each in Outcome))
    for transport in ("sock", "shm or sock"):
        for kind in Kind:
            cells = "".join(f"{counts[transport, kind, outcome]:10}" for outcome in Outcome)
            print(f"  {transport:13}{kind:9}{cells}")
    if causes:
        print("The commonest causes of failure:")
    for cause, count in causes.most_common(_CAUSES_SHOWN):
        print(f"{count:7}  {cause}")


def judge_histories(testbed: Testbed, seconds: float) -> None:
    """Each history must be linearizable, and have enough successes to mean something."""
    histories = {region: testbed.history(region) for region in REPLICAS}
    for region, history in histories.items():
        try:
            linearizability.check(history)
        except linearizability.Violation as violation:
            evidence = "\n".join(map(str, violation.evidence))
            raise Failure(f"'{region}' is not linearizable: {violation}", evidence) from violation
    for region, history in histories.items():
        successes = Counter(each.kind for each in history if each.outcome is Outcome.OK)
        for kind in Kind:
            if successes[kind] < _LEAST_SUCCESSES_A_SECOND * seconds:
                raise Failure(f"'{region}' had only {successes[kind]} successes of {kind}")


def last_events(journal: Sequence[str], folder: Path) -> str:
    """The result has the last faults, and the end of each daemon's latest log."""
    lines = ["==> faults <==", *journal[-2 * _LINES_SHOWN :]]
    logs = sorted(folder.glob("zapd*.log"), key=lambda log: int(log.name.split(".")[1]))
    for _, log in sorted({log.name.split(".")[0]: log for log in logs}.items()):
        lines.append(f"==> {log.name} <==")
        lines += log.read_text(errors="replace").splitlines()[-_LINES_SHOWN:]
    return "\n".join(lines)
