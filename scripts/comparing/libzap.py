"""This module runs libzap's own benchmarks over loopback. Each takes about a second."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from common import procfs
from common.processes import Child, Command, Word, run
from common.workspace import Workspace

from .output import Output, bench_measurement
from .samples import Measurement


@dataclass(frozen=True)
class Work:
    """A benchmark keeps `window` operations of `size` bytes under way on each connection."""

    op: str
    size: int
    window: int
    connections: int = 1
    seconds: int = 1

    def bench_options(self) -> list[Word]:
        options: list[Word] = ["--op", self.op, "--size", self.size, "--window", self.window]
        if self.connections > 1:  # zapctl refuses this option beside --region, even with 1.
            options += ["--connections", self.connections]
        return [*options, "--seconds", self.seconds]

    def plain_arguments(self) -> list[Word]:
        return [self.op, self.size, self.window, self.connections, f"{self.seconds}s"]


@dataclass(frozen=True)
class Server:
    """A server is running, and its clients connect to `address`."""

    process: Child
    address: str

    def cpu_seconds(self) -> float:
        return procfs.cpu_seconds(self.process.pid)


@dataclass(frozen=True)
class BenchRun:
    """`zapctl bench` has printed `output`, while its server used that much CPU time."""

    output: Output
    server_cpu_seconds: float

    def measurement(self) -> Measurement:
        return bench_measurement(self.output, self.server_cpu_seconds)


@contextmanager
def serve(
    workspace: Workspace, transport: str, command: Command, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """The command listens on a free port. It must exit with status 0 when the block ends."""
    listen_at, client_options = f"{transport}:127.0.0.1:0", ""
    if transport == "tls":
        listen_at += f",cert={workspace.folder}/server.pem,key={workspace.folder}/server.key"
        client_options = f",ca={workspace.folder}/ca.pem"
    with Child([*command, "-x", listen_at], env=env, log=workspace.log("server")) as process:
        yield Server(process, process.await_log("listening on ") + client_options)
        process.terminate()


def bench_server(workspace: Workspace, *options: Word) -> Command:
    return [workspace.build / "zapctl", "bench", "--listen", *options]


def bench_client(workspace: Workspace, server: Server, *options: Word) -> Command:
    return [workspace.build / "zapctl", "bench", "-x", server.address, "--json", *options]


def run_client(workspace: Workspace, server: Server, *options: Word) -> Output:
    return Output("zapctl bench", run(bench_client(workspace, server, *options)))


def bench(workspace: Workspace, transport: str, poll: str, work: Work) -> BenchRun:
    """`zapctl bench` does the work against its own server. Both wait in the mode `poll`."""
    with serve(workspace, transport, bench_server(workspace, "--poll", poll)) as server:
        return _timed_client(workspace, server, "--poll", poll, *work.bench_options())


def region(workspace: Workspace, transport: str, poll: str, work: Work) -> BenchRun:
    """`zapctl bench` does the work on a region of zapd."""
    with serve(workspace, transport, [workspace.build / "zapd", "--poll", poll]) as server:
        options = ["--poll", poll, *work.bench_options(), "--region", "bench"]
        return _timed_client(workspace, server, *options)


def plain(workspace: Workspace, poll: str, work: Work) -> Output:
    """bench/plain_zap.cpp does the work on sock, with zap.h alone."""
    command = [workspace.build / "plain-zap", *work.plain_arguments()]
    return Output("plain-zap", run(command, env={"ZAP_POLL": poll}))


def _timed_client(workspace: Workspace, server: Server, *options: Word) -> BenchRun:
    before = server.cpu_seconds()
    output = run_client(workspace, server, *options)
    return BenchRun(output, server.cpu_seconds() - before)
