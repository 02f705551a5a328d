"""Runs blocking calls for asyncio, on threads of the package's own."""

import asyncio
import functools
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import ParamSpec, TypeVar

from . import _native
from ._common import Closing

_P = ParamSpec("_P")
_R = TypeVar("_R")

# As many as an RPC connection has calls in flight. Further calls wait for their turn.
_MOST_THREADS = 256


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "libzap")


os.register_at_fork(after_in_child=_pool.cache_clear)


async def run(call: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
    """A cancellation interrupts the call, and waits until nothing uses its buffers any more."""
    cancellation = _native.Cancellation()
    job: Future[_R] = _pool().submit(lambda: cancellation.run(lambda: call(*args, **kwargs)))
    outcome = asyncio.wrap_future(job)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        job.cancel()
        cancellation.cancel()
        while not outcome.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([outcome])
        if not outcome.cancelled() and outcome.exception() is None:
            if isinstance(unwanted := outcome.result(), Closing):
                unwanted.close()  # as a draft would hold up other writers
        raise
