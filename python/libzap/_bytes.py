"""The calls on bytes that raw regions, versions and drafts have in common."""

import array
import operator
from collections.abc import Iterable

from . import _native
from ._common import Buffer, Closing
from ._errors import UsageError

_WORDS = 1 << 64


class Readable(Closing):
    """Bytes in a daemon. Each call blocks, and any thread may make it."""

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle
        self.size = handle.size()
        """How many bytes it has room for."""

    def close(self) -> None:
        """Refuses further calls. Views, and the calls that are under way, are not affected."""
        self._handle.close()

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        """Returns `length` bytes from `offset` on, or by default all the rest."""
        return self._handle.read(offset, max(self.size - offset, 0) if length is None else length)

    def read_into(self, offset: int, out: Buffer) -> None:
        """Fills `out` with the bytes from `offset` on."""
        self._handle.read_into(offset, out)

    def readv(self, ranges: Iterable[tuple[int, Buffer]]) -> None:
        """Fills many buffers in one batch. Each range is an offset and a buffer."""
        self._handle.readv(ranges)

    def gather(self, offsets: Iterable[int], out: Buffer) -> None:
        """Fills each row out[i] from the byte offsets[i], in one batch."""
        self._handle.gather(_as_words(offsets), out)


class Writable(Readable):
    """Bytes in a daemon that can be changed."""

    def write(self, offset: int, data: Buffer) -> None:
        """Puts `data` at `offset`."""
        self._handle.write(offset, data)

    def writev(self, ranges: Iterable[tuple[int, Buffer]]) -> None:
        """Writes many buffers in one batch. Each range is an offset and a buffer."""
        self._handle.writev(ranges)

    def scatter(self, offsets: Iterable[int], rows: Buffer) -> None:
        """Puts each of rows[i] at the byte offsets[i], in one batch."""
        self._handle.scatter(_as_words(offsets), rows)

    def fetch_add(self, offset: int, addend: int) -> int:
        """Adds to the 64-bit word at `offset` atomically, and returns what it was, unsigned."""
        return self._handle.fetch_add(offset, _as_word(addend))

    def compare_swap(self, offset: int, expected: int, desired: int) -> int:
        """Stores `desired` in the 64-bit word if that is `expected`, and returns what it was."""
        return self._handle.compare_swap(offset, _as_word(expected), _as_word(desired))


def _as_word(number: int) -> int:
    if not -_WORDS // 2 <= operator.index(number) < _WORDS:
        raise UsageError(f"{number} does not fit in 64 bits")
    return operator.index(number) % _WORDS


def _as_words(offsets: Buffer) -> Buffer:
    """A flat array of 64-bit integers is used in place."""
    try:
        view = memoryview(offsets)
        if view.ndim == 1 and view.c_contiguous and view.itemsize == 8 and view.format in "lLqQ":
            return view
    except TypeError:
        pass
    try:
        return array.array("Q", iter(offsets.tolist() if hasattr(offsets, "tolist") else offsets))
    except OverflowError:
        raise UsageError("an offset must be from 0 to 2**64 - 1") from None
