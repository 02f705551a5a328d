"""Runs batches in the guests of scripts/rdma-lab. A lab boots once for its whole queue."""

import asyncio
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .batch import TIMEOUT_SECONDS, Batch, describe_status
from .cases import SOURCE
from .host import NICENESS, started
from .report import Report

_LAB = str(SOURCE / "scripts/rdma-lab")
_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Guests:
    """The last guest runs the queue. With a `peer` command there is one before it, running that."""

    cpus: int
    workers: int
    peer: list[str] | None = None
    driver: str = "rxe"


def obstacle(build: Path, driver: str) -> str | None:
    """Why the lab cannot test that build, if it cannot. This makes the guests' image if need be."""
    if not (build / ".libs/zap_rdma.so").exists():
        return "the rdma plugin is not built"
    command = ["env", f"LAB_DRIVER={driver}", _LAB, "--prepare"]
    check = subprocess.run(command, capture_output=True, text=True)
    return check.stderr.strip() if check.returncode != 0 else None


async def run(batches: Sequence[Batch], guests: Guests, log: Path, report: Report) -> None:
    """The lab's own output goes to `log`, and its guests' consoles beside that."""
    with tempfile.TemporaryDirectory(prefix="zap-lab-") as folder:
        # A guest can write to this folder alone. A batch is done once it has a status there.
        shared = Path(folder)
        waiting = {shared / f"batch-{number:04}": batch for number, batch in enumerate(batches)}
        for path, batch in waiting.items():
            path.with_suffix(".sh").write_text(
                f"timeout --kill-after=2 {TIMEOUT_SECONDS} {shlex.join(batch.command)}"
                f" >{path}.log 2>&1\necho $? >{path}.status\n"
            )

        def collect(path: Path, ending: str | None) -> None:
            batch = waiting.pop(path)
            if path.with_suffix(".log").exists():
                shutil.copy(path.with_suffix(".log"), batch.log)
            report.add(batch, ending)

        settings = [f"LAB_DIR={shared}", f"LAB_CPUS={guests.cpus}"]
        settings += [f"LAB_DRIVER={guests.driver}", f"LAB_TIMEOUT={_TIMEOUT_SECONDS}"]
        commands = [shlex.join(guests.peer)] if guests.peer else []
        commands.append(f"printf '%s\\n' $LAB_DIR/batch-*.sh | xargs -n1 -P{guests.workers} sh")
        niceness = 0 if guests.peer else NICENESS
        async with started(["env", *settings, _LAB, *commands], log, niceness) as lab:
            running = True
            while running:
                await asyncio.sleep(0.5)
                running = lab.returncode is None
                for file in sorted(shared.glob("batch-*.status")):
                    if file.with_suffix("") in waiting and (status := file.read_text()):
                        collect(file.with_suffix(""), describe_status(int(status)))

        for console in shared.glob("*.console"):
            shutil.copy(console, log.with_suffix(f".{console.name}"))
        for path in list(waiting):
            collect(path, f"was lost with the lab; see {log} and the consoles beside it")
