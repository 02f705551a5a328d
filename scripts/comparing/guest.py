"""This module runs in both guests of the lab. Host 1 serves, and host 2 measures.

Its arguments are BUILD_FOLDER, ROUNDS and PATTERN. Host 2 leaves samples.tsv in LAB_DIR.
"""

import os
import re
import select
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from common.command_line import Failure, run_script
from common.processes import BadStatus, Child, Command, run

from . import lab
from .output import Output, bench_measurement
from .recorder import Recorder
from .samples import Counts, Measurement, write_samples

_SERVER = "10.77.0.1"
_BENCH_PORT = 20001
_BENCH = ["zapctl", "bench", "-x", f"rdma:{_SERVER}:{_BENCH_PORT}"]
_DAEMON = f"rdma:{_SERVER}:20004"
_WRITE_BW = "ib_write_bw -d rxe0 -F -p 20002 -s 65536 -t 8 -n 600".split()
_READ_LAT = "ib_read_lat -d rxe0 -F -p 20003 -s 64 -n 4000".split()
_CONNECT_ATTEMPTS = 30

_LARGE_WRITES = ["--op", "write", "--size", "64K", "--window", "8"]
_BUSY = ["--json", "--seconds", "2", "--poll", "busy"]
_ON_REGION = ["zapctl", "bench", "-x", _DAEMON, "--region", "bench", *_BUSY]
_COUNTED_WORK: dict[str, Command] = {
    "64 B read, window 1": [*_BENCH, *_BUSY],
    "64 B read, window 64": [*_BENCH, *_BUSY, "--window", "64"],
    "64 B write, window 64": [*_BENCH, *_BUSY, "--op", "write", "--window", "64"],
    "4 KiB write, window 64": [*_BENCH, *_BUSY, "--op", "write", "--size", "4K", "--window", "64"],
    "64 KiB write, window 8": [*_BENCH, *_BUSY, *_LARGE_WRITES],
    "64 B read, in batches of 1,000": [*_ON_REGION, "--batch", "1000"],
    "Plain 1 MiB read, in pieces of 256 KiB": ["plain-region", _DAEMON, "read", "1M", "1", "2s"],
}
_COUNTS_LINE = re.compile(
    r"(\d+) operations took (\d+) work requests, (\d+) doorbells, (\d+) completions "
    r"and (\d+) copies, with (\d+) registrations"
)


def _serve(seconds: int) -> None:
    """The servers run until the lab stops this guest, which should be within `seconds`.

    zapctl sleeps during the work, as perftest does when it sets up over TCP. A perftest server
    exits after each client, and so is started again.
    """
    deadline = time.monotonic() + seconds
    with ExitStack() as cleanup:

        def start(command: Command) -> Child:
            return cleanup.enter_context(Child(command, log=Path(os.devnull)))

        perftests = {start(command): command for command in (_WRITE_BW, _READ_LAT)}
        listen = ["zapctl", "bench", "--listen", "-x", f"rdma:*:{_BENCH_PORT}", "--poll", "sleep"]
        daemon = ["zapd", "-x", _DAEMON, "--poll", "sleep"]
        servers = [cleanup.enter_context(Child(command)) for command in (listen, daemon)]
        while (left := deadline - time.monotonic()) > 0:
            for ended in select.select([*servers, *perftests], [], [], left)[0]:
                if ended in servers:
                    raise Failure(f"{ended.name} has ended")
                ended.close()
                command = perftests.pop(ended)
                perftests[start(command)] = command
    raise Failure(f"the lab did not stop its server within {seconds} s")


def _measure(recorder: Recorder, rounds: int, log: Path) -> None:
    _run_once_served([*_BENCH, "--count", "1"], log)
    for number in range(1, rounds + 1):
        recorder.round = number
        if recorder.start_row(lab.WRITE_ROW):
            output = Output("ib_write_bw", _run_once_served([*_WRITE_BW, _SERVER], log))
            millions_a_second = output.column(r"\s*65536\s", 4)
            recorder.rate("ib_write_bw", Measurement(1e6 * millions_a_second))
            _measure_modes(recorder, _LARGE_WRITES)
        if recorder.start_row(lab.READ_ROW):
            output = Output("ib_read_lat", _run_once_served([*_READ_LAT, _SERVER], log))
            mean_us = output.column(r"\s*64\s", 5)
            recorder.rate("ib_read_lat", Measurement(1e6 / mean_us))
            _measure_modes(recorder, [])
    for title, command in _COUNTED_WORK.items():
        recorder.samples.append(_count(title, command, log))


def _run_once_served(command: Command, log: Path) -> str:
    """The command is tried again each second, as its server may not be listening yet."""
    for _ in range(_CONNECT_ATTEMPTS - 1):
        try:
            return run(command, log=log)
        except BadStatus:
            time.sleep(1)
    return run(command, log=log)


def _bench_command(poll: str, options: Command) -> Command:
    return [*_BENCH, "--json", "--seconds", "2", "--poll", poll, *options]


def _measure_modes(recorder: Recorder, options: Command) -> None:
    for poll in ("busy", "adaptive", "sleep"):
        output = Output("zapctl bench", run(_bench_command(poll, options)))
        recorder.rate(poll, bench_measurement(output))


def _count(title: str, command: Command, log: Path) -> Counts:
    """The rdma plugin logs its counts as a connection ends."""
    run(command, env={"ZAP_LOG": "debug"}, log=log)
    text = log.read_text(errors="replace")
    if not (line := _COUNTS_LINE.search(text)):
        raise Failure(f"the plugin logged no counts for '{title}'", text)
    return Counts(title, *map(int, line.groups()))


def _main() -> int:
    libraries, rounds, pattern = f"{sys.argv[1]}/.libs", int(sys.argv[2]), re.compile(sys.argv[3])
    path = f"{libraries}:{sys.argv[1]}:{os.environ['PATH']}"
    os.environ.update(PATH=path, LD_LIBRARY_PATH=libraries)
    if os.environ["LAB_HOST"] == "1":
        _serve(lab.timeout_seconds(rounds))
    else:
        recorder = Recorder(pattern)
        with tempfile.NamedTemporaryFile() as log:
            _measure(recorder, rounds, Path(log.name))
        write_samples(Path(os.environ["LAB_DIR"], "samples.tsv"), recorder.samples)
    return 0


if __name__ == "__main__":
    run_script("compare", _main)
