"""Held versions, drafts, and copies that are kept up to date."""

import bisect
import contextlib
import ctypes
import functools
import mmap
import os
import weakref
from collections.abc import Iterable, Mapping
from typing import cast

from . import _arrays, _native, _safetensors
from ._arrays import Array, Framework
from ._bytes import Readable, Writable
from ._common import Buffer
from ._errors import UsageError
from ._results import Changes, VersionInfo

_parse_header = functools.lru_cache(maxsize=2)(_safetensors.parse)


class Copy:
    """Your buffers for a value, which Region.refresh() brings up to date in place.

    Give `buffer` for the whole value, or `ranges`, which are pairs of an offset and a buffer. A
    bytearray for the whole value grows and shrinks with it, if it has no views. Any other buffer
    has the value at its start. A copy belongs to its process.

    Each refresh hashes the buffers to find what differs. With `exclusive` you promise that nothing
    else writes to them, which saves that time.
    """

    def __init__(
        self,
        buffer: Buffer = None,
        *,
        ranges: Iterable[tuple[int, Buffer]] | None = None,
        exclusive: bool = False,
    ) -> None:
        if (buffer is None) == (ranges is None):
            raise UsageError("a copy needs either a buffer or ranges")
        self._whole = buffer
        self._ranges = [(0, buffer)] if ranges is None else list(ranges)
        self._exclusive = exclusive
        self._known = _native.Copy()

    def _refresh(self, handle: _native.Handle, length: int | None) -> Changes:
        """`length` is that of a held version."""
        if not isinstance(self, Copy):
            raise TypeError(f"a libzap.Copy is needed, and not a '{type(self).__name__}'")
        while True:
            try:
                version, ranges, moved = handle.refresh(
                    self._known, self._ranges, self._whole is not None, self._exclusive
                )
                info = VersionInfo(*version)
                if isinstance(self._whole, bytearray) and len(self._whole) > info.length:
                    with contextlib.suppress(BufferError):
                        del self._whole[info.length :]
                return Changes(info, ranges, moved)
            except UsageError as error:
                if error.status != "ZAP_ERR_LOCAL_LEN" or not isinstance(self._whole, bytearray):
                    raise
            needed = VersionInfo(*handle.peek()).length if length is None else length
            self._whole.extend(bytes(max(needed - len(self._whole), 0)))


class TensorCopies:
    """What the library knows of the arrays that were last loaded from a region, by their names."""

    _MOST = 8

    def __init__(self) -> None:
        self._known: dict[frozenset[str], _native.Copy] = {}

    def take(self, names: frozenset[str]) -> _native.Copy:
        return self._known.pop(names, _native.Copy())

    def put_back(self, names: frozenset[str], known: _native.Copy) -> None:
        self._known[names] = known
        for oldest in list(self._known)[: -self._MOST]:
            self._known.pop(oldest, None)


class Version(Readable):
    """One version of a versioned region, which stays as it is whatever writers do.

    Get one from Region.hold() or Region.watch(). The daemon keeps the version until this object is
    closed and the last view of its shared memory is gone.
    """

    def __init__(
        self, handle: _native.Handle, info: VersionInfo, owner: object, copies: TensorCopies
    ) -> None:
        super().__init__(handle)
        self.info = info
        self.generation = info.generation
        self._owner = owner  # so that the garbage collector does not close the client
        self._copies = copies

    def __repr__(self) -> str:
        return f"<libzap.Version {self.generation}, of {self.size} bytes>"

    def view(self) -> memoryview:
        """Returns the value, read-only. On shm it is the daemon's memory, and otherwise a copy."""
        return self._memory([(0, self.size)], writable=False)

    def refresh(self, copy: Copy) -> Changes:
        """Brings `copy` up to this version, and fetches only the blocks that differ."""
        return Copy._refresh(copy, self._handle, self.size)

    def names(self) -> list[str]:
        """Returns the names of the tensors."""
        return list(self._header.entries)

    def metadata(self) -> dict[str, str]:
        """Returns the metadata that was stored with the tensors."""
        return dict(self._header.metadata)

    def tensors(
        self, names: Iterable[str] | None = None, *, framework: Framework = "numpy"
    ) -> dict[str, Array]:
        """Returns the tensors that are named, or all of them. They stay valid after close().

        On shm they are views of the daemon's memory, with no copy. numpy's arrays are read-only.
        torch has no such tensors, so a write to one changes only this call's own copy of the page.
        """
        if framework not in ("numpy", "torch"):
            raise UsageError(f"the framework must be 'numpy' or 'torch', not {framework!r}")
        entries = self._header.select([names] if isinstance(names, str) else names)
        ranges = [(entry.offset, entry.length) for entry in entries.values()]
        memory = self._memory(ranges, writable=framework == "torch")
        return {name: _arrays.view(name, each, memory, framework) for name, each in entries.items()}

    def load_tensors(self, into: Mapping[str, Array]) -> Changes:
        """Makes each array of `into` equal to the tensor of its name, in place.

        It fetches only the blocks of those tensors that differ from what the arrays hold. If a
        name, a dtype or a shape does not match, no array changes.
        """
        _arrays.check_mapping(into)
        entries = self._header.select(into)
        targets: dict[tuple[int, int], tuple[int, Buffer]] = {}
        ties: list[tuple[str, int]] = []  # names whose array is also an earlier one's, and where
        for name, entry in entries.items():
            flat = _arrays.flatten(name, into[name], in_place=True)
            if (flat.dtype, flat.shape) != (entry.dtype, entry.shape):
                raise UsageError(
                    f"the tensor {name!r} is {entry.dtype} {list(entry.shape)}, and the array for "
                    f"it is {flat.dtype} {list(flat.shape)}"
                )
            if entry.length > 0 and (flat.address, entry.length) in targets:
                ties.append((name, flat.address))
            targets.setdefault((flat.address, entry.length), (entry.offset, flat.bytes))
        known = self._copies.take(frozenset(entries))
        ordered = sorted(targets.values(), key=lambda target: target[0])
        _, ranges, moved = self._handle.refresh(known, ordered, False, False)
        self._copies.put_back(frozenset(entries), known)
        moved += sum(self._check_tie(name, entries[name], address) for name, address in ties)
        return Changes(self.info, ranges, moved, _names_in(ranges, entries))

    def _check_tie(self, name: str, entry: _safetensors.Entry, address: int) -> int:
        """Returns how many bytes it has fetched to see that the memory holds this tensor too."""
        loaded = bytes((ctypes.c_char * entry.length).from_address(address))
        stored = bytearray(loaded)
        changes = self.refresh(Copy(ranges=[(entry.offset, stored)]))
        if stored != loaded:
            raise UsageError(
                f"the array for {name!r} is also that of another name, and their tensors differ"
            )
        return changes.moved_bytes

    @functools.cached_property
    def _header(self) -> _safetensors.Header:
        if self.generation == 0:
            raise UsageError("the region has no version yet")
        return _parse_header(_safetensors.read_header(self.read, self.size), self.size)

    def _memory(self, ranges: list[tuple[int, int]], writable: bool) -> memoryview:
        """The result has at least those ranges of the value. Each is an offset and a length."""
        try:
            return memoryview(cast(bytes, self._handle.map_private(writable)))
        except UsageError as error:
            if error.status != "ZAP_ERR_NOT_SUPPORTED":
                raise
        memory = memoryview(mmap.mmap(-1, self.size + 1, flags=mmap.MAP_PRIVATE))[: self.size]
        self.readv((offset, memory[offset : offset + length]) for offset, length in ranges)
        return memory if writable else memory.toreadonly()


def _names_in(
    ranges: list[tuple[int, int]], entries: Mapping[str, _safetensors.Entry]
) -> tuple[str, ...]:
    """The ranges are in order, and apart."""
    starts = [offset for offset, _ in ranges]

    def has_changed(entry: _safetensors.Entry) -> bool:
        before_end = bisect.bisect_left(starts, entry.offset + entry.length)
        return entry.length > 0 and before_end > 0 and sum(ranges[before_end - 1]) > entry.offset

    return tuple(name for name, entry in entries.items() if has_changed(entry))


_draft_views: "weakref.WeakSet[_native.View]" = weakref.WeakSet()


def _detach_draft_views() -> None:
    """A child must not write to memory that its parent may commit as a version."""
    for view in list(_draft_views):
        view.detach()
    _draft_views.clear()


os.register_at_fork(after_in_child=_detach_draft_views)


class Draft(Writable):
    """The next version of a versioned region, which starts as the current one followed by zeros.

    Get one from Region.draft(). Other writers wait meanwhile. Closing it without commit() discards
    it, as does the end of a `with` block.
    """

    def __init__(self, handle: _native.Handle, base: VersionInfo, owner: object) -> None:
        super().__init__(handle)
        self.base = base
        """The version that it started as."""
        self._owner = owner

    def map(self) -> memoryview:
        """Returns the draft's own memory, on shm only. Drop all views of it before commit()."""
        view = self._handle.map(True)
        _draft_views.add(view)
        return memoryview(cast(bytes, view))

    def commit(self, length: int | None = None) -> VersionInfo:
        """Makes the first `length` bytes the new version. By default it keeps the old length."""
        return VersionInfo(*self._handle.commit(self.base.length if length is None else length))
