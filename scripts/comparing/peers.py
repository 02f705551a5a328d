"""This module runs the peers and the limits over loopback. Each takes about a second.

A peer that is not installed gives None, after one warning.
"""

import functools
import os
import random
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from common.command_line import Failure
from common.processes import Child, Command, Word, run
from common.workspace import Workspace

from .libzap import Work
from .output import Output
from .samples import Measurement

_PORTS = range(20000, 30000)  # below those that the kernel gives to clients
_TLS_RECORD_BYTES = 16384


def is_installed(program: str) -> bool:
    if shutil.which(program):
        return True
    _warn_once_of_missing(program)
    return False


def ucx(
    workspace: Workspace, transports: str, test: str, work: Work, count: int
) -> Measurement | None:
    """ucx_perftest runs `count` operations of that test, on UCX's `transports`."""
    if not is_installed("ucx_perftest"):
        return None
    env = {"UCX_TLS": transports, "UCX_NET_DEVICES": "lo"}
    options: list[Word] = ["-f", "-v", "-t", test, "-s", work.size, "-O", work.window]
    options += ["-n", count, "-w", count // 20]
    with _serve_on_port(workspace, ["ucx_perftest", "-p"], env) as port:
        text = run(["ucx_perftest", "127.0.0.1", "-p", port, *options], env=env)
    messages_per_op = 2 if test.endswith("_lat") else 1  # A test of latency counts each way.
    return Measurement(Output("ucx_perftest", text).column(r"\d", -1, ",") / messages_per_op)


def libfabric(
    workspace: Workspace, size: int, count: int, messages_per_op: int
) -> Measurement | None:
    """fi_pingpong makes `count` round trips. It has no window."""
    if not is_installed("fi_pingpong"):
        return None
    pingpong: Command = ["fi_pingpong", "-p", "tcp", "-e", "msg", "-d", "lo"]
    pingpong = [*pingpong, "-S", size, "-I", count]
    with _serve_on_port(workspace, [*pingpong, "-B"]) as port:
        text = run([*pingpong, "-P", port, "127.0.0.1"])
    us_per_message = Output("fi_pingpong", text).column(r"\d", 6)
    return Measurement(1e6 / us_per_message / messages_per_op)


def ldms(workspace: Workspace, work: Work) -> Output | None:
    """bench/plain_zap.cpp does the work on the zap library of the LDMS in LDMS_PREFIX."""
    prefix = os.environ.get("LDMS_PREFIX")
    library = f"{prefix}/lib/libzap.so.0"
    if not prefix or not Path(library).exists():
        _warn_once_of_missing(library if prefix else "LDMS_PREFIX")
        return None
    env = {"LD_PRELOAD": library, "ZAP_LIBPATH": f"{prefix}/lib/ovis-ldms"}
    command = [workspace.build / "plain-zap", *work.plain_arguments()]
    # The log takes the loader's warning that this library has no symbol versions.
    return Output("plain-zap on LDMS", run(command, env=env, log=workspace.log("ldms")))


@contextmanager
def valkey_server(workspace: Workspace) -> Iterator[int]:
    """The server listens on the loopback, at the port that this yields, and saves nothing."""
    port = _free_port()
    command: Command = ["valkey-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with Child([*command, "--dir", workspace.folder]) as server:
        server.await_condition(lambda: _sockets_on(port, "--listening"), "listen")
        yield port
        server.terminate()


def valkey(workspace: Workspace, work: Work, count: int) -> Measurement | None:
    """One connection makes `count` GETs or SETs of one key, in a pipeline as deep as the window."""
    if not (is_installed("valkey-server") and is_installed("valkey-benchmark")):
        return None
    test = "GET" if work.op == "read" else "SET"
    with valkey_server(workspace) as port:
        options: list[Word] = ["-h", "127.0.0.1", "-p", port, "--csv", "-c", 1, "-d", work.size]
        run(["valkey-benchmark", *options, "-t", "SET", "-n", 1])
        text = run(["valkey-benchmark", *options, "-t", test, "-n", count, "-P", work.window])
    return Measurement(Output("valkey-benchmark", text.replace('"', "")).column(test, 1, ","))


def bare_tcp(workspace: Workspace, work: Work) -> Measurement:
    text = run([workspace.build / "bare-tcp", work.size, work.window, f"{work.seconds}s"])
    return Measurement(Output("bare-tcp", text).column(r"\d", 0))


def aes(workspace: Workspace, size: int) -> Measurement:
    """One core encrypts operations of `size` bytes, in records as large as those of TLS."""
    command: list[Word] = ["openssl", "speed", "-elapsed", "-seconds", 1]
    command += ["-bytes", _TLS_RECORD_BYTES, "-evp", "aes-128-gcm", "-mr"]
    output = Output("openssl speed", run(command, log=workspace.log("openssl")))
    return Measurement(output.column(r"\+F", 3, ":") / size)


@functools.cache
def _warn_once_of_missing(what: str) -> None:
    print(f"Warning: there is no {what}, so it is left out", file=sys.stderr)


@contextmanager
def _serve_on_port(
    workspace: Workspace, command: Command, env: Mapping[str, str] | None = None
) -> Iterator[int]:
    """The command gets a free port as its last word. It must exit by itself after one client."""
    port = _free_port()
    with Child([*command, port], env=env, log=workspace.log("server")) as server:
        try:
            server.await_condition(lambda: _sockets_on(port, "--listening"), "listen")
        except Failure as error:
            error.details += server.output()  # UCX logs to its standard output.
            raise
        yield port
        server.wait()


def _free_port() -> int:
    for port in random.sample(_PORTS, 100):
        if not _sockets_on(port, "--all"):
            return port
    raise Failure(f"cannot find a free TCP port from {_PORTS[0]} to {_PORTS[-1]}")


def _sockets_on(port: int, state: str) -> list[str]:
    return run(["ss", "-Htn", state, f"sport = :{port}"]).splitlines()
