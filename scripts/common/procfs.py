"""This module reads from /proc what a running process uses."""

import os
import re
from pathlib import Path

from .command_line import Failure


def cpu_seconds(pid: int) -> float:
    """The result is the CPU time of the threads that the process has now."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def memory_kib(pid: int, field: str) -> int:
    """`field` names a line of the process's status, such as VmRSS or RssAnon."""
    status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    if not (line := re.search(rf"^{field}:\s*(\d+) kB$", status, re.MULTILINE)):
        raise Failure(f"process {pid} has ended, so its {field} cannot be read")
    return int(line[1])


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def shared_mappings(pid: int) -> int:
    mappings = Path(f"/proc/{pid}/maps").read_bytes().splitlines()
    return sum(mapping.split()[1].endswith(b"s") for mapping in mappings)
