"""Runs batches on this host, from a queue of workers."""

import asyncio
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from .batch import TIMEOUT_SECONDS, Batch, describe_status
from .cases import SOURCE
from .report import Report

# The tests of two hosts are the longest queue and check deadlines, so the others give way to them.
NICENESS = 5


@asynccontextmanager
async def started(
    command: Sequence[str], log: Path, niceness: int = NICENESS
) -> AsyncIterator[asyncio.subprocess.Process]:
    """A process that gets SIGTERM when the block ends, or when this program is killed."""
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            *("setpriv", "--pdeathsig", "TERM", "nice", "-n", str(niceness), *command),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=SOURCE,
            process_group=0,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        await process.wait()


def namespaces() -> list[str]:
    """The words that give a command a network and processes of its own, or none if it cannot be.

    A test that restarts a server then gets its port again, and no process outlives its batch.
    """
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    drop_rights = "setpriv --ambient-caps=-all --inh-caps=-all" if as_user else ""
    # The shell stays as process 1, which reaps orphans and takes no signal that it does not expect.
    script = f'ip link set lo up && {drop_rights} "$@"; exit'
    words = ["unshare", *as_user, "--net", "--pid", "--kill-child", "--mount-proc"]
    words += ["sh", "-c", script, "sh"]
    return words if subprocess.run([*words, "true"], capture_output=True).returncode == 0 else []


def rdma_address() -> str | None:
    """An IPv4 address on an active RoCE or iWARP port, or on an InfiniBand interface."""

    def find(pattern: str, *command: str) -> list[str]:
        return re.findall(pattern, subprocess.run(command, capture_output=True, text=True).stdout)

    interfaces = find(r"state ACTIVE.* netdev (\S+)", "rdma", "link", "show")
    interfaces += find(r"(?m)^[^@\s]+", "ip", "-brief", "link", "show", "up", "type", "ipoib")
    for interface in interfaces:
        for address in find(r"([\d.]+)/\d+", "ip", "-4", "-brief", "address", "show", interface):
            return address
    return None


async def run(batches: Sequence[Batch], workers: int, under: Sequence[str], report: Report) -> None:
    """Runs each batch's command after the words of `under`, with a temporary folder of its own."""
    queue = iter(batches)

    async def work() -> None:
        for batch in queue:
            with tempfile.TemporaryDirectory(prefix="zap-") as folder:
                os.chmod(folder, 0o1777)  # some tests act as another user
                limit = ["timeout", "--kill-after=2", str(TIMEOUT_SECONDS)]
                command = [*limit, "env", f"TMPDIR={folder}", *under, *batch.command]
                async with started(command, batch.log) as process:
                    status = await process.wait()
            report.add(batch, describe_status(status))

    async with asyncio.TaskGroup() as group:
        for _ in range(workers):
            group.create_task(work())
