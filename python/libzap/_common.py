"""What several of the package's classes share."""

import math
from typing import Any, TypeAlias, TypeVar

from ._errors import UsageError

Buffer: TypeAlias = Any
"""Any object with the buffer protocol or DLPack, whose bytes are contiguous in host memory."""

_Self = TypeVar("_Self", bound="Closing")
_LONGEST_SECONDS = 24 * 60 * 60


class Closing:
    """A `with` block closes such an object at its end. So does the garbage collector."""

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str | tuple[Any, ...]:
        raise TypeError(f"a {type(self).__name__} belongs to its process, and cannot be pickled")


def milliseconds(seconds: float, what: str) -> int:
    if not 0 <= seconds <= _LONGEST_SECONDS:
        raise UsageError(f"{what} must be from 0 to {_LONGEST_SECONDS} seconds, not {seconds}")
    return math.ceil(seconds * 1000)
