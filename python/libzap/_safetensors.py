"""The safetensors format: the length of a JSON header, that header, and the tensors' bytes."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

from ._errors import FormatError, NotFoundError, UsageError

# For each of the format's types, its name in numpy and torch, and its size.
DTYPES = {
    "BOOL": ("bool", 1),
    "U8": ("uint8", 1),
    "I8": ("int8", 1),
    "F8_E4M3": ("float8_e4m3fn", 1),
    "F8_E5M2": ("float8_e5m2", 1),
    "U16": ("uint16", 2),
    "I16": ("int16", 2),
    "F16": ("float16", 2),
    "BF16": ("bfloat16", 2),
    "U32": ("uint32", 4),
    "I32": ("int32", 4),
    "F32": ("float32", 4),
    "U64": ("uint64", 8),
    "I64": ("int64", 8),
    "F64": ("float64", 8),
    "C64": ("complex64", 8),
}

_METADATA = "__metadata__"
_LENGTH_SIZE = 8
_LONGEST_HEADER = 100_000_000
_MOST_DIMENSIONS = 32

# A header is padded to a multiple of this, so that a small change of it moves no tensor.
_HEADER_STEP = 4096


@dataclass(frozen=True)
class Entry:
    """One tensor. Its offset counts from the start of the file."""

    dtype: str
    shape: tuple[int, ...]
    offset: int
    length: int


@dataclass(frozen=True)
class Header:
    entries: dict[str, Entry]
    metadata: dict[str, str]

    def select(self, names: Iterable[str] | None) -> dict[str, Entry]:
        try:
            return self.entries if names is None else {name: self.entries[name] for name in names}
        except KeyError as missing:
            raise NotFoundError(f"the version has no tensor {missing}") from None


def lay_out(
    tensors: Mapping[str, tuple[str, Sequence[int]]], metadata: Mapping[str, str] | None
) -> tuple[bytes, list[str]]:
    """Takes each tensor's type and shape. Returns the start of the file, and the tensors' order.

    The widest types come first, so that each tensor is aligned.
    """
    if not all(isinstance(name, str) and name != _METADATA for name in tensors):
        raise UsageError(f"the name of a tensor must be a string other than '{_METADATA}'")
    if metadata and not _is_texts(dict(metadata)):
        raise UsageError("the keys and the values of the metadata must be strings")
    header: dict[str, object] = {_METADATA: dict(metadata)} if metadata else {}
    order = sorted(tensors, key=lambda name: (-DTYPES[tensors[name][0]][1], name))
    end = 0
    for name in order:
        dtype, shape = tensors[name]
        start, end = end, end + math.prod(shape) * DTYPES[dtype][1]
        header[name] = {"dtype": dtype, "shape": list(shape), "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-(_LENGTH_SIZE + len(text)) % _HEADER_STEP)
    if len(text) > _LONGEST_HEADER:
        raise UsageError(f"the header would have over {_LONGEST_HEADER} bytes")
    return len(text).to_bytes(_LENGTH_SIZE, "little") + text, order


def read_header(read: Callable[[int, int], bytes], size: int) -> bytes:
    """`read` takes an offset and a length in a file of that size."""
    if size < _LENGTH_SIZE:
        raise _malformed(f"it has only {size} bytes")
    length = int.from_bytes(read(0, _LENGTH_SIZE), "little")
    if length > min(size - _LENGTH_SIZE, _LONGEST_HEADER):
        raise _malformed(f"it has {size} bytes, and claims a header of {length}")
    return read(_LENGTH_SIZE, length)


def parse(text: bytes, size: int) -> Header:
    """Takes what read_header() has returned."""
    try:
        fields = json.loads(text.decode())
    except (ValueError, RecursionError) as error:
        raise _malformed(f"its header is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise _malformed("its header is not a JSON object")
    metadata = fields.pop(_METADATA, None)
    if metadata is not None and not _is_texts(metadata):
        raise _malformed("its metadata is not an object of strings")
    end = _LENGTH_SIZE + len(text)
    entries = {name: _entry(name, field, end) for name, field in fields.items()}
    for name, entry in sorted(entries.items(), key=lambda each: (each[1].offset, each[1].length)):
        if entry.offset != end:
            raise _malformed(f"the tensor {name!r} does not start where the one before it ends")
        end += entry.length
    if end != size:
        raise _malformed(f"it has {size} bytes, and its header describes {end}")
    return Header(entries, metadata or {})


def _entry(name: str, field: Any, start: int) -> Entry:
    fields = field if isinstance(field, dict) else {}
    dtype, shape, offsets = (fields.get(key) for key in ("dtype", "shape", "data_offsets"))
    if not (
        isinstance(dtype, str)
        and _is_counts(shape)
        and _is_counts(offsets)
        and len(shape) <= _MOST_DIMENSIONS
        and len(offsets) == 2
        and offsets[0] <= offsets[1]
    ):
        raise _malformed(f"the tensor {name!r} lacks a valid dtype, shape or data_offsets")
    first, end = offsets
    if dtype in DTYPES and math.prod(shape) * DTYPES[dtype][1] != end - first:
        raise _malformed(f"the shape of the tensor {name!r} does not match its bytes")
    if math.prod(filter(None, shape)) >= 1 << 59:
        raise _malformed(f"the shape of the tensor {name!r} is too large for any array")
    return Entry(dtype, tuple(shape), start + first, end - first)


def _is_counts(numbers: object) -> TypeGuard[list[int]]:
    return isinstance(numbers, list) and all(type(n) is int and 0 <= n < 1 << 63 for n in numbers)


def _is_texts(metadata: object) -> bool:
    return isinstance(metadata, dict) and all(
        isinstance(text, str) for pair in metadata.items() for text in pair
    )


def _malformed(cause: str) -> FormatError:
    return FormatError(f"the value is not a safetensors file: {cause}")
