"""This module boots the two guests of scripts/rdma-lab, in which guest.py measures rdma."""

import re
import shlex
import signal
import sys

from common.processes import Child
from common.workspace import SCRIPTS, Workspace

from .samples import Row, Sample, read_samples

WRITE_ROW = Row("rdma in the lab, 64 KiB write, window 8", ("ib_write_bw",), 0.9)
READ_ROW = Row("rdma in the lab, 64 B read, window 1", ("ib_read_lat",), 0.9)

_PREPARE_SECONDS = 3600
_SHUTDOWN_SECONDS = 60


def is_wanted(pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(row.title) for row in (WRITE_ROW, READ_ROW))


def timeout_seconds(rounds: int) -> int:
    return 120 + 90 * rounds


def prepare() -> None:
    """The lab makes its guests' image if it has none, for which it needs the host's network."""
    with Child([SCRIPTS / "rdma-lab", "--prepare"], cleanup_signal=signal.SIGTERM) as lab:
        lab.wait(timeout=_PREPARE_SECONDS)


def measure(workspace: Workspace, rounds: int, pattern: re.Pattern[str]) -> list[Sample]:
    shared, timeout = workspace.folder / "lab", timeout_seconds(rounds)
    words = ["env", f"PYTHONPATH={SCRIPTS}", sys.executable, "-m", "comparing.guest"]
    command = shlex.join([*words, str(workspace.build), str(rounds), pattern.pattern])
    with Child(
        [SCRIPTS / "rdma-lab", command, command],
        name="the lab",
        env={"LAB_DIR": str(shared), "LAB_TIMEOUT": str(timeout)},
        cleanup_signal=signal.SIGTERM,
    ) as lab:
        try:
            lab.wait(timeout=timeout + _SHUTDOWN_SECONDS)
        finally:
            sys.stderr.write(lab.output())
    return read_samples(shared / "samples.tsv")
