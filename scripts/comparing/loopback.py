"""This module lists the rows and figures of one round over loopback, and their contenders."""

from dataclasses import dataclass
from functools import partial

from common.workspace import Workspace

from . import figures, libzap, peers
from .libzap import BenchRun, Work
from .output import Output, plain_measurement
from .recorder import Recorder
from .samples import Measurement, Row

_MIB = 1 << 20


@dataclass(frozen=True)
class Loopback:
    """Each call of run_round() measures whatever `recorder` wants, once.

    In a row, the contenders that are compared come first and side by side, as the machine's speed
    drifts.
    """

    workspace: Workspace
    recorder: Recorder

    def run_round(self) -> None:
        self._sock_rows()
        self._shm_rows()
        self._tls_row()
        self._many_connections_row()
        self._figures()

    def _sock_rows(self) -> None:
        start_row = self.recorder.start_row
        if start_row(Row("sock, 64 B read, window 1", ("UCX",), 1)):
            self._sock_row(Work("read", 64, 1))
        for op in ("read", "write"):
            if start_row(Row(f"sock, 64 B {op}, window 64", ("UCX",), 10)):
                self._sock_row(Work(op, 64, 64))
        for op in ("read", "write"):
            references = ("UCX", "LDMS", "libfabric")
            if start_row(Row(f"sock, 1 MiB {op}, window 8", references, 1.1, _MIB)):
                self._sock_row(Work(op, _MIB, 8))

    def _sock_row(self, work: Work) -> None:
        workspace, rate = self.workspace, self.recorder.rate
        ucx_test = "ucp_get" if work.op == "read" else "ucp_put_bw"
        count = 60_000 if work.size < _MIB else 2000
        rate("UCX", peers.ucx(workspace, "tcp", ucx_test, work, count))
        self._bench("busy", "sock", "busy", work)
        self._plain("plain", "busy", work)
        self._ldms(work)
        if work.window == 1:
            rate("libfabric", peers.libfabric(workspace, work.size, count, messages_per_op=2))
        elif work.size >= _MIB:
            rate("libfabric", peers.libfabric(workspace, work.size, count, messages_per_op=1))
        rate("bare TCP", peers.bare_tcp(workspace, work))
        self._region_and_modes("sock", work)

    def _shm_rows(self) -> None:
        start_row, rate = self.recorder.start_row, self.recorder.rate
        ucx = partial(peers.ucx, self.workspace, "sm")
        if start_row(Row("shm, 64 B write, window 64", ("UCX",), 1)):
            work = Work("write", 64, 64)
            rate("UCX", ucx("ucp_put_bw", work, 20_000_000))
            self._bench("busy", "shm", "busy", work)
            self._region_and_modes("shm", work)
        if start_row(Row("shm, 1 MiB read", ("UCX",), 2, _MIB)):
            work = Work("read", _MIB, 1)
            rate("UCX", ucx("ucp_get", work, 10_000))
            output = self._bench("busy", "shm", "busy", work).output
            rate("memcpy", Measurement(1e6 * output.field("memcpy_mb_per_s") / work.size))
            self._region_and_modes("shm", work)
        if start_row(Row("shm, 64 B RPC, window 1", ("UCX",), 0.6)):
            work = Work("rpc", 64, 1)
            rate("UCX", ucx("ucp_am_lat", work, 3_000_000))
            self._bench("busy", "shm", "busy", work)
            self._modes("shm", work)

    def _tls_row(self) -> None:
        if self.recorder.start_row(Row("tls, 1 MiB write, window 8", ("AES-128-GCM",), 0.5, _MIB)):
            work = Work("write", _MIB, 8)
            self.recorder.rate("AES-128-GCM", peers.aes(self.workspace, work.size))
            self._bench("busy", "tls", "busy", work)
            self._region_and_modes("tls", work)

    def _many_connections_row(self) -> None:
        row = Row("sock, 10,000 connections, 4 KiB reads", ("LDMS",), 1.5)
        if not self.recorder.start_row(row):
            return
        work = Work("read", 4096, 1, connections=10_000, seconds=3)
        # The connections take so long to make that the server's CPU time would mislead.
        output = libzap.bench(self.workspace, "sock", "busy", work).output
        self.recorder.rate("busy", Measurement(output.field("ops_per_s")))
        if on_ldms := self._ldms(work):
            self._resident_bytes("LDMS", on_ldms)
        self._resident_bytes("libzap", self._plain("plain", "busy", work))
        for poll in ("adaptive", "sleep"):
            self._plain(poll, poll, work)

    def _resident_bytes(self, library: str, plain_zap: Output) -> None:
        title = f"Resident bytes for each end of 10,000 connections, on {library}"
        self.recorder.figure(title, lambda: plain_zap.field("bytes_per_endpoint"))

    def _figures(self) -> None:
        workspace, figure = self.workspace, self.recorder.figure
        figure(
            "Percent of a core for an idle zapd with 1,000 connections",
            lambda: figures.idle_percent_of_a_core(workspace, 1000),
        )
        figure(
            "p99 in µs of a 64 B read on sock, alone", lambda: figures.small_read_p99_us(workspace)
        )
        for op in ("read", "write"):
            figure(
                f"p99 in µs of a 64 B read on sock, beside 1 MiB {op}s",
                partial(figures.small_read_p99_us, workspace, op),
            )
        figure(
            "Share of their rate that 64 B reads on sock keep beside a stopped reader",
            lambda: figures.share_beside_a_stopped_reader(workspace),
        )
        figure(
            "Share of their rate that 64 B reads on sock keep beside a flooding sender",
            lambda: figures.share_beside_a_flooding_sender(workspace),
        )
        figure(
            "Share of their rate that 64,000 reads a second on sock keep beside a flooding writer",
            lambda: figures.steady_share_beside_a_flooding_writer(workspace),
        )

    def _region_and_modes(self, transport: str, work: Work) -> None:
        """A region is compared with a run of its own in busy mode, which comes just before it."""
        self._bench("busy again", transport, "busy", work)
        region = libzap.region(self.workspace, transport, "busy", work)
        self.recorder.rate("region", region.measurement())
        self._modes(transport, work)

    def _modes(self, transport: str, work: Work) -> None:
        for poll in ("adaptive", "sleep"):
            self._bench(poll, transport, poll, work)

    def _bench(self, contender: str, transport: str, poll: str, work: Work) -> BenchRun:
        bench = libzap.bench(self.workspace, transport, poll, work)
        self.recorder.rate(contender, bench.measurement())
        return bench

    def _plain(self, contender: str, poll: str, work: Work) -> Output:
        output = libzap.plain(self.workspace, poll, work)
        self.recorder.rate(contender, plain_measurement(output))
        return output

    def _ldms(self, work: Work) -> Output | None:
        if output := peers.ldms(self.workspace, work):
            self.recorder.rate("LDMS", plain_measurement(output))
        return output
