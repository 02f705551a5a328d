"""An open region."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from . import _arrays, _native, _safetensors
from ._arrays import Array
from ._bytes import Writable
from ._common import Buffer, milliseconds
from ._results import Changes, VersionInfo
from ._versions import Copy, Draft, TensorCopies, Version

if TYPE_CHECKING:
    from ._client import Client

# An interrupted wait keeps one of the client's calls for this long.
_LONGEST_WAIT_SECONDS = 1


class Region(Writable):
    """An open region. Get one from Client.open() or Client.create().

    A raw region has the calls on bytes, such as read() and gather(). A versioned region has those
    on whole values, such as store() and hold(). A region can be pickled, and used after a fork.
    """

    def __init__(self, client: "Client", name: str, handle: _native.Handle, writable: bool) -> None:
        super().__init__(handle)
        self.client = client
        self.name = name
        self.writable = writable
        self.versioned = handle.is_versioned()
        self._copies = TensorCopies()

    def __repr__(self) -> str:
        kind = "versioned" if self.versioned else "raw"
        return f"<libzap.Region {self.name!r}, {kind}, of {self.size} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.client, self.name, self.writable)

    def sync(self) -> None:
        """Returns once every write that had completed is on the daemon's disk."""
        self._handle.sync()

    def map(self) -> memoryview:
        """Returns the memory of a raw region, on shm only. It is read-only if the handle is."""
        return memoryview(cast(bytes, self._handle.map(self.writable)))

    def peek(self) -> VersionInfo:
        """Describes the current version, without reading its value."""
        return VersionInfo(*self._handle.peek())

    def pull(self) -> VersionInfo:
        """Makes the daemon pull a collected region from its source now."""
        return VersionInfo(*self._handle.pull())

    def load(self) -> bytes:
        """Returns the value of the current version."""
        return self._handle.load()

    def load_into(self, out: Buffer) -> VersionInfo:
        """Copies the value of the current version to the start of `out`."""
        return VersionInfo(*self._handle.load_into(out))

    def refresh(self, copy: Copy) -> Changes:
        """Brings `copy` up to the current version, and fetches only the blocks that differ."""
        return Copy._refresh(copy, self._handle, None)

    def store(self, value: Buffer, *, if_generation: int | None = None) -> VersionInfo:
        """Commits `value` as a new version, and sends only the blocks that differ.

        With `if_generation`, it raises ConflictError unless the region is at that generation.
        """
        return VersionInfo(*self._handle.store([value], if_generation))

    def store_tensors(
        self,
        tensors: Mapping[str, Array],
        *,
        metadata: Mapping[str, str] | None = None,
        if_generation: int | None = None,
    ) -> VersionInfo:
        """Commits numpy arrays or torch tensors as a new version, which is a safetensors file.

        It sends only the blocks that differ, straight from the arrays. Nothing may change the
        arrays during the call.
        """
        _arrays.check_mapping(tensors)
        flat = {name: _arrays.flatten(name, each, in_place=False) for name, each in tensors.items()}
        kinds = {name: (each.dtype, each.shape) for name, each in flat.items()}
        header, order = _safetensors.lay_out(kinds, metadata)
        pieces = [header, *(flat[name].bytes for name in order)]
        return VersionInfo(*self._handle.store(pieces, if_generation))

    def load_tensors(self, into: Mapping[str, Array]) -> Changes:
        """As Version.load_tensors(), from the current version."""
        with self.hold() as version:
            return version.load_tensors(into)

    def hold(self) -> Version:
        """Returns the current version, which the daemon keeps for you."""
        handle, info = self._handle.hold()
        return Version(handle, VersionInfo(*info), self, self._copies)

    def draft(self, *, if_generation: int | None = None) -> Draft:
        """Waits for this writer's turn, and returns a draft of the next version."""
        handle, base = self._handle.draft(if_generation)
        return Draft(handle, VersionInfo(*base), self)

    def wait(self, seen: int = 0, *, timeout: float | None = None) -> Version | None:
        """Waits until the generation differs from `seen`, and then holds the current version.

        It returns None if that has not happened in `timeout` seconds. If the daemon is away, it
        first tries to reconnect for the timeout of the client, and raises an error if it cannot.
        """
        end = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            left = min(max(end - time.monotonic(), 0), _LONGEST_WAIT_SECONDS)
            if self._handle.watch(seen, milliseconds(left, "the timeout")):
                return self.hold()
            if time.monotonic() >= end:
                return None

    def watch(self, seen: int = 0, *, timeout: float | None = None) -> Iterator[Version]:
        """Yields the current version, unless that is generation `seen`, and then each later one.

        A slow loop skips to the newest version. With a `timeout`, the loop ends once no version has
        come for that many seconds.
        """
        while (version := self.wait(seen, timeout=timeout)) is not None:
            seen = version.generation
            yield version
            del version


def _reopen(client: "Client", name: str, writable: bool) -> Region:
    return client.open(name, writable=writable)
