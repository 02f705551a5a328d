"""This module lists the rows in which libzap's blocking calls run with no setting changed."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from common.processes import Command, run
from common.workspace import Workspace

from . import libzap, peers
from .libzap import Work
from .output import Output
from .recorder import Recorder
from .samples import DEFAULT_SETTINGS, Measurement, Row

_MIB = 1 << 20
_BATCH = 10_000
_FILE_BYTES = 2048 * _MIB


@dataclass(frozen=True)
class PlainCalls:
    """Each call of run_round() measures whatever `recorder` wants, once."""

    workspace: Workspace
    recorder: Recorder

    def run_round(self) -> None:
        self._single_calls()
        self._batches()
        self._file()

    def _single_calls(self) -> None:
        workspace, start_row, rate = self.workspace, self.recorder.start_row, self.recorder.rate
        for op, title in (("read", "64 B read"), ("write", "64 B write"), ("fetch-add",) * 2):
            if start_row(Row(f"shm, plain {title}", ("UCX",), 1)):
                writes = Work("write", 64, 64)
                rate("UCX", peers.ucx(workspace, "sm", "ucp_put_bw", writes, 20_000_000))
                self._plain_region("shm", op, 64, 1)
        if start_row(Row("sock, plain 64 B read", ("UCX",), 0.85)):
            work = Work("read", 64, 1)
            rate("UCX", peers.ucx(workspace, "tcp", "ucp_get", work, 60_000))
            self._plain_region("sock", work.op, work.size, 1)
            rate("bare TCP", peers.bare_tcp(workspace, work))
            rate("Valkey", peers.valkey(workspace, work, 30_000))

    def _batches(self) -> None:
        start_row, rate = self.recorder.start_row, self.recorder.rate
        for op in ("read", "write"):
            if start_row(Row(f"shm, {op} 10,000 rows of 256 B", ("local copies",), 0.77)):
                output = self._plain_region("shm", op, 256, _BATCH)
                rate("local copies", Measurement(output.field("local_ops_per_s")))
        for op in ("read", "write"):
            if start_row(Row(f"sock, {op} 10,000 ranges of 64 B", ("bare TCP",), 1)):
                work = Work(op, 64, 64)
                self._plain_region("sock", op, work.size, _BATCH)
                rate("bare TCP", peers.bare_tcp(self.workspace, work))
                rate("Valkey", peers.valkey(self.workspace, work, 1_000_000))

    def _plain_region(self, transport: str, op: str, size: int, ranges: int) -> Output:
        build = self.workspace.build
        with libzap.serve(self.workspace, transport, [build / "zapd"]) as server:
            command: Command = [build / "plain-region", server.address, op, size, ranges, "1s"]
            output = Output("plain-region", run(command))
        self.recorder.rate(DEFAULT_SETTINGS, Measurement(output.field("ops_per_s")))
        return output

    def _file(self) -> None:
        row = Row("shm, `zapctl write` of a 2 GiB file", ("dd",), 0.59, _FILE_BYTES)
        if not self.recorder.start_row(row):
            return
        file, build = self._cached_file(), self.workspace.build
        dd: Command = ["dd", f"if={file}", f"of={os.devnull}", "bs=1M", "status=none"]
        with libzap.serve(self.workspace, "shm", [build / "zapd"]) as server:
            options = ["--json", "-x", server.address]
            run([build / "zapctl", "create", "file", "--size", _FILE_BYTES, *options])
            run(dd)  # This puts the file in the page cache.
            self.recorder.rate("dd", _timed(dd))
            write: Command = [build / "zapctl", "write", "file", file, *options]
            self.recorder.rate(DEFAULT_SETTINGS, _timed(write))

    def _cached_file(self) -> Path:
        file = self.workspace.folder / "file"
        if not file.exists():
            piece = os.urandom(_MIB)
            with file.open("wb") as output:
                output.writelines(piece for _ in range(_FILE_BYTES // _MIB))
                os.fsync(output.fileno())
        return file


def _timed(command: Command) -> Measurement:
    start = time.perf_counter()
    run(command)
    return Measurement(1 / (time.perf_counter() - start))
