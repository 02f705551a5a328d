"""This module measures what is compared with no peer: idling, tail latency and fairness."""

import signal
import time
from collections.abc import Callable
from contextlib import ExitStack

from common.processes import Child, Command, run
from common.workspace import Workspace

from .libzap import Server, bench_client, bench_server, run_client, serve
from .output import Output

_ONE_IO_THREAD = {"ZAP_IO_MAX": "1"}


def idle_percent_of_a_core(workspace: Workspace, connections: int) -> float:
    seconds = 3
    with serve(workspace, "sock", [workspace.build / "zapd"]) as server:
        command: Command = [workspace.build / "many-producers", server.address, connections]
        with Child([*command, seconds + 2, "idle"], log=workspace.log("clients")) as clients:
            clients.await_log("ready")
            time.sleep(0.5)
            before = server.cpu_seconds()
            time.sleep(seconds)
            used = server.cpu_seconds() - before
            clients.wait()
    return 100 * used / seconds


def small_read_p99_us(workspace: Workspace, bulk_op: str | None = None) -> float:
    """With `bulk_op`, the server's one I/O thread also serves such operations of 1 MiB."""
    sleep = ("--poll", "sleep")
    with (
        serve(workspace, "sock", bench_server(workspace, *sleep), _ONE_IO_THREAD) as server,
        ExitStack() as cleanup,
    ):
        bulk = None
        if bulk_op:
            options = ("--op", bulk_op, "--size", "1M", "--window", "8", "--seconds", "3")
            bulk = cleanup.enter_context(Child(bench_client(workspace, server, *sleep, *options)))
            time.sleep(0.5)
        p99_us = run_client(workspace, server, *sleep, "--seconds", 2).field("p99_us")
        if bulk:
            bulk.wait()
    return p99_us


def share_beside_a_stopped_reader(workspace: Workspace) -> float:
    return _share_of_top_rate(workspace, ["--size", "1M"], stopped=True)


def share_beside_a_flooding_sender(workspace: Workspace) -> float:
    options = ["--op", "send", "--size", "64K", "--poll", "sleep"]
    return _share_of_top_rate(workspace, options, stopped=False)


def steady_share_beside_a_flooding_writer(workspace: Workspace) -> float:
    config = workspace.folder / "zapd.yaml"
    config.write_text("io: {threads: 1}\nregions: {name: default, size: 1M}\n")
    with serve(workspace, "sock", [workspace.build / "zapd", "--config", config]) as server:

        def read() -> Output:
            command: Command = [workspace.build / "steady-reader", server.address, "2s"]
            return Output("steady-reader", run(command))

        options = ["--region", "flood", "--op", "write", "--size", "64K", "--poll", "sleep"]
        return _share_kept(workspace, server, read, options, stopped=False)


def _share_of_top_rate(workspace: Workspace, greedy_options: Command, *, stopped: bool) -> float:
    with serve(workspace, "sock", bench_server(workspace), _ONE_IO_THREAD) as server:

        def read() -> Output:
            return run_client(workspace, server, "--window", 64, "--seconds", 1)

        return _share_kept(workspace, server, read, greedy_options, stopped=stopped)


def _share_kept(
    workspace: Workspace,
    server: Server,
    read: Callable[[], Output],
    greedy_options: Command,
    *,
    stopped: bool,
) -> float:
    """The result is the rate of `read` beside a greedy client, over its rate once that has gone.

    If `stopped` is true, the greedy client is suspended with its operations under way.
    """
    command = bench_client(workspace, server, "--window", 256, "--seconds", 30, *greedy_options)
    with Child(command) as greedy:
        time.sleep(1)
        if stopped:
            greedy.send_signal(signal.SIGSTOP)
        beside = read().field("ops_per_s")
        greedy.kill()
    return beside / read().field("ops_per_s")
