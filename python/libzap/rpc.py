"""Remote procedure calls, over any transport. Methods have numbers, and carry bytes.

They are the calls of zap-rpc(7), so either side may be a program in C or C++.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _native
from ._common import Buffer, Closing, milliseconds
from ._errors import CallError, UsageError

__all__ = ["Connection", "Server", "connect"]

Handler = Callable[[bytes], Buffer | None]

_HANDLER_THREW = -2
_LOG = logging.getLogger(__name__)


def connect(address: str) -> "Connection":
    """Connects to a server at an address such as "sock:host:20001"."""
    return Connection(address)


class Connection(Closing):
    """A connection to a server. Any thread may use it.

    If the connection has ended, the next call connects again. It can be pickled, and used in a
    forked child; in both cases the other process gets a connection of its own.
    """

    def __init__(self, address: str) -> None:
        self.address = address
        self._link = _native.Connection(address), os.getpid()
        self._closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.address,)

    def close(self) -> None:
        """Disconnects, once the calls that are under way have ended."""
        self._closed = True
        self._link[0].close()

    def call(self, method: int, data: Buffer = b"", *, timeout: float | None = None) -> bytes:
        """Calls a method, and returns its reply. It raises CallError if the handler has failed.

        `timeout` is in seconds. A call is never repeated.
        """
        _check_method(method)
        timeout_ms = -1 if timeout is None else milliseconds(timeout, "the timeout")
        native, owner = self._link
        if not self._closed and (owner != os.getpid() or not native.is_connected()):
            native, _ = self._link = _native.Connection(self.address), os.getpid()
        reply, code = native.call(method, data, timeout_ms)
        if isinstance(reply, str):
            raise CallError(reply, code or 0)
        return reply


class _Listener(Closing):
    """Listens, and has threads pass each request to `serve`, which must see that it is answered."""

    def __init__(
        self,
        address: str,
        methods: Iterable[int],
        serve: Callable[[_native.Request], object],
        threads: int,
    ) -> None:
        if threads < 1:
            raise UsageError("a server needs at least one thread")
        self._native = _native.Server(address, [_check_method(method) for method in methods])
        self.address = self._native.address()
        """Where it listens, with the port that it has got."""
        self._owner = os.getpid()
        self._threads = [
            threading.Thread(target=self._work, args=(serve,), name="libzap-rpc", daemon=True)
            for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    def _work(self, serve: Callable[[_native.Request], object]) -> None:
        while (request := self._native.next()) is not None:
            if not request.is_abandoned():
                serve(request)
            del request

    def close(self) -> None:
        """Starts no more handlers, waits for those that are running, and disconnects."""
        if self._owner != os.getpid():
            return
        self._native.stop()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()
        self._native.close()


class Server(_Listener):
    """Serves `methods` at an address such as "sock:*:20001", until it is closed.

    A handler takes the call's bytes, and returns a buffer, or None for an empty reply. It runs on
    one of the server's `threads`. Its exception reaches the caller as a CallError.
    """

    def __init__(self, address: str, methods: Mapping[int, Handler], *, threads: int = 4) -> None:
        self._handlers = dict(methods)
        super().__init__(address, methods, self._serve, threads)

    def _serve(self, request: _native.Request) -> None:
        try:
            _reply(request, self._handlers[request.method](request.argument()))
        except BaseException as error:  # even SystemExit must not end the thread
            _fail(request, error)


def _reply(request: _native.Request, reply: Buffer | None) -> None:
    request.reply(b"" if reply is None else reply)


def _fail(request: _native.Request, error: BaseException) -> None:
    if isinstance(error, CallError) and 0 < error.code < 1 << 31:
        code, message = error.code, str(error)
    else:
        _LOG.error("the handler of method %d has failed", request.method, exc_info=error)
        code, message = _HANDLER_THREW, f"{type(error).__name__}: {error}"
    request.fail(code, message.encode(errors="replace"))


def _check_method(method: int) -> int:
    if not 0 <= method < 1 << 32:
        raise UsageError(f"the number of a method must be from 0 to 2**32 - 1, not {method}")
    return method
