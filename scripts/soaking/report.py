"""This module prints what a soak has done, and fails the soak if the results are not sound."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from common.command_line import Failure

from . import growth
from .client import Totals
from .faults import DaemonFault, FaultInjector


def report_faults(seed: str, seconds: float, injector: FaultInjector) -> None:
    faults = injector.daemon_faults
    print(f"Seed {seed}, {seconds:.0f} s; killed {injector.clients_killed} clients")
    print(
        f"A daemon had {faults[DaemonFault.CRASH]} crashes, {faults[DaemonFault.RESTART]} restarts"
        f" and {faults[DaemonFault.MOVE]} moves,"
        f" {injector.suspensions} of them with its clients suspended"
    )


def report_work(clients: Sequence[Totals]) -> None:
    """Each client must have verified some bytes."""
    print(
        f"The steady clients took {sum(client.steps for client in clients)} steps,"
        f" verified {sum(client.verified_bytes for client in clients) // 2**20} MiB,"
        f" and were told of {sum(client.losses for client in clients)} losses"
    )
    if any(client.verified_bytes == 0 for client in clients):
        raise Failure("a client verified nothing")


def report_growth(samples: Mapping[str, Sequence[growth.Sample]], run_seconds: int) -> None:
    """No process may have grown or stalled, if the run was long enough to tell."""
    if run_seconds < growth.SHORTEST_JUDGED_SECONDS:
        print(
            "No wrong byte. Growth is judged only in a run of"
            f" {growth.SHORTEST_JUDGED_SECONDS} s or more."
        )
        return
    verdicts = {name: growth.judge(samples[name], run_seconds) for name in sorted(samples)}
    for name, verdict in verdicts.items():
        print(f"{name:18} {verdict.text}")
    if not all(verdict.passed for verdict in verdicts.values()):
        raise Failure("a process grew or stalled")
    print("No wrong byte, and memory and descriptors are flat.")


def log_tails(folder: Path) -> str:
    """The result has the last five lines of each log in the folder, as tail(1) shows them."""
    tails = []
    for log in sorted(folder.glob("*.log")):
        lines = log.read_text(errors="replace").splitlines()[-5:]
        tails.append("\n".join([f"==> ./{log.name} <==", *lines]))
    return "\n\n".join(tails)
