"""The calls of libzap and libzap.rpc, for asyncio.

Each class has the methods of its blocking form, as coroutines, and has that form in `blocking`.
Cancelling a call interrupts it. A write that is interrupted may or may not have happened.
"""

import asyncio
import functools
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Mapping
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from . import _bytes, _client, _native, _region, _threads, _versions, rpc
from ._common import Buffer, Closing

__all__ = ["Client", "Connection", "Draft", "Region", "Server", "Version", "connect", "connect_rpc"]

_P = ParamSpec("_P")
_R = TypeVar("_R")
_B = TypeVar("_B", bound=Closing, covariant=True)
_W = TypeVar("_W", bound="_Wrapper[Closing]")


class _Wrapper(Generic[_B]):
    def __init__(self, blocking: _B) -> None:
        self.blocking = blocking

    def __repr__(self) -> str:
        return f"<asyncio form of {self.blocking!r}>"

    def close(self) -> None:
        """As in the blocking form. It does not wait for the peer."""
        self.blocking.close()

    async def __aenter__(self: _W) -> _W:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


class _Opening(Coroutine[Any, Any, _W]):
    """Await it for the object, or use it in `async with`."""

    def __init__(self, opening: Coroutine[Any, Any, _W]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, _W]:
        return self._opening.__await__()

    def send(self, value: Any) -> Any:
        return self._opening.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._opening.throw(*exception)

    def close(self) -> None:
        self._opening.close()

    async def __aenter__(self) -> _W:
        self._opened = await self._opening
        return self._opened

    async def __aexit__(self, *exception: object) -> None:
        await self._opened.__aexit__(*exception)


def _method(
    call: Callable[Concatenate[Any, _P], _R]
) -> Callable[Concatenate[Any, _P], Coroutine[Any, Any, _R]]:
    """The coroutine that makes the same call on the blocking form."""

    async def method(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return await _threads.run(lambda: call(self.blocking, *args, **kwargs))

    return functools.wraps(call)(method)


def _opener(call: Callable[_P, Any], wrap: Callable[[Any], _W]) -> Callable[_P, _Opening[_W]]:
    """The same for a call that returns something to close, which `wrap` gives its asyncio form."""

    async def run(*args: Any, **kwargs: Any) -> _W:
        unwrapped = (each.blocking if isinstance(each, _Wrapper) else each for each in args)
        return wrap(await _threads.run(call, *unwrapped, **kwargs))

    def start(*args: _P.args, **kwargs: _P.kwargs) -> _Opening[_W]:
        return _Opening(run(*args, **kwargs))

    return functools.wraps(call)(start)


def _opening_method(
    call: Callable[Concatenate[Any, _P], Any], wrap: Callable[[Any], _W]
) -> Callable[Concatenate[Any, _P], _Opening[_W]]:
    any_call: Callable[..., Any] = call
    return _opener(any_call, wrap)


_Bytes = TypeVar("_Bytes", bound=_bytes.Readable, covariant=True)


class _Readable(_Wrapper[_Bytes]):
    @property
    def size(self) -> int:
        return self.blocking.size

    read = _method(_bytes.Readable.read)
    read_into = _method(_bytes.Readable.read_into)
    readv = _method(_bytes.Readable.readv)
    gather = _method(_bytes.Readable.gather)


class _Writable(_Readable[_Bytes]):
    write = _method(_bytes.Writable.write)
    writev = _method(_bytes.Writable.writev)
    scatter = _method(_bytes.Writable.scatter)
    fetch_add = _method(_bytes.Writable.fetch_add)
    compare_swap = _method(_bytes.Writable.compare_swap)


class Version(_Readable[_versions.Version]):
    """As libzap.Version."""

    def __init__(self, blocking: _versions.Version) -> None:
        super().__init__(blocking)
        self.info = blocking.info
        self.generation = blocking.generation

    view = _method(_versions.Version.view)
    refresh = _method(_versions.Version.refresh)
    names = _method(_versions.Version.names)
    metadata = _method(_versions.Version.metadata)
    tensors = _method(_versions.Version.tensors)
    load_tensors = _method(_versions.Version.load_tensors)


class Draft(_Writable[_versions.Draft]):
    """As libzap.Draft."""

    def __init__(self, blocking: _versions.Draft) -> None:
        super().__init__(blocking)
        self.base = blocking.base

    map = _method(_versions.Draft.map)
    commit = _method(_versions.Draft.commit)


class Region(_Writable[_region.Region]):
    """As libzap.Region."""

    def __init__(self, blocking: _region.Region) -> None:
        super().__init__(blocking)
        self.name = blocking.name
        self.writable = blocking.writable
        self.versioned = blocking.versioned

    sync = _method(_region.Region.sync)
    map = _method(_region.Region.map)
    peek = _method(_region.Region.peek)
    pull = _method(_region.Region.pull)
    load = _method(_region.Region.load)
    load_into = _method(_region.Region.load_into)
    refresh = _method(_region.Region.refresh)
    store = _method(_region.Region.store)
    store_tensors = _method(_region.Region.store_tensors)
    load_tensors = _method(_region.Region.load_tensors)
    hold = _opening_method(_region.Region.hold, Version)
    draft = _opening_method(_region.Region.draft, Draft)

    async def wait(self, seen: int = 0, *, timeout: float | None = None) -> Version | None:
        """As libzap.Region.wait()."""
        end = math.inf if timeout is None else time.monotonic() + timeout
        while True:  # in short steps, as the interpreter waits for the threads at its exit
            left = min(end - time.monotonic(), 1)
            if (found := await _threads.run(self.blocking.wait, seen, timeout=left)) is not None:
                return Version(found)
            if time.monotonic() >= end:
                return None

    async def watch(self, seen: int = 0, *, timeout: float | None = None) -> AsyncIterator[Version]:
        """As libzap.Region.watch(), for `async for`."""
        while (version := await self.wait(seen, timeout=timeout)) is not None:
            seen = version.generation
            yield version
            del version


class Client(_Wrapper[_client.Client]):
    """As libzap.Client. A publication's own calls never wait, and so have no other form."""

    @property
    def address(self) -> str:
        return self.blocking.address

    create = _opening_method(_client.Client.create, Region)
    open = _opening_method(_client.Client.open, Region)
    remove = _method(_client.Client.remove)
    remove_matching = _method(_client.Client.remove_matching)
    resize = _method(_client.Client.resize)
    rename = _method(_client.Client.rename)
    copy = _method(_client.Client.copy)
    grant = _method(_client.Client.grant)
    revoke = _method(_client.Client.revoke)
    sync_all = _method(_client.Client.sync_all)
    backup = _method(_client.Client.backup)
    restore = _method(_client.Client.restore)
    stat = _method(_client.Client.stat)
    list = _method(_client.Client.list)
    rails = _method(_client.Client.rails)
    status = _method(_client.Client.status)
    members = _method(_client.Client.members)
    drain = _method(_client.Client.drain)
    undrain = _method(_client.Client.undrain)
    publish = _method(_client.Client.publish)


class Connection(_Wrapper[rpc.Connection]):
    """As libzap.rpc.Connection. Get one from connect_rpc()."""

    call = _method(rpc.Connection.call)


connect = _opener(_client.connect, Client)
connect_rpc = _opener(rpc.connect, Connection)


class Server:
    """As libzap.rpc.Server, but each handler is a coroutine function, and runs as a task.

    Make it inside the running loop, and use it in `async with`.
    """

    def __init__(
        self, address: str, methods: Mapping[int, Callable[[bytes], Awaitable[Buffer | None]]]
    ) -> None:
        self._handlers = dict(methods)
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing = False
        self._listener = rpc._Listener(address, methods, self._hand_over, threads=1)
        self.address = self._listener.address

    def _hand_over(self, request: _native.Request) -> None:
        with suppress(RuntimeError):  # the loop is closed, and the call fails as it is dropped
            self._loop.call_soon_threadsafe(self._start, request)

    def _start(self, request: _native.Request) -> None:
        if not self._closing:
            task = self._loop.create_task(self._serve(request))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, request: _native.Request) -> None:
        try:
            rpc._reply(request, await self._handlers[request.method](request.argument()))
        except Exception as error:
            rpc._fail(request, error)
        finally:
            request.fail(rpc._HANDLER_THREW, b"the server has cancelled the call")

    async def close(self) -> None:
        """Cancels the handlers that are running, and disconnects."""
        self._closing = True
        others = self._tasks - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await _threads.run(self._listener.close)

    async def __aenter__(self) -> "Server":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
