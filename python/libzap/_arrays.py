"""Converts between bytes and the arrays of numpy and torch, which it imports only when needed."""

import importlib
import sys
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from ._common import Buffer
from ._errors import UsageError
from ._safetensors import DTYPES, Entry

Array: TypeAlias = Any
Framework: TypeAlias = Literal["numpy", "torch"]

_CODES = {name: code for code, (name, _) in DTYPES.items()}
_SCATTERED = "is not contiguous in C order"


class Flat(NamedTuple):
    """An array's type in a safetensors file, its shape, its bytes, and their address."""

    dtype: str
    shape: tuple[int, ...]
    bytes: Buffer
    address: int


def flatten(name: str, array: Array, in_place: bool) -> Flat:
    """Unless `in_place`, an array whose bytes are not as the format has them is copied."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return _flatten_tensor(name, array.detach(), in_place, torch)
    numpy = importlib.import_module("numpy")
    if not isinstance(array, numpy.ndarray):
        array = _as_ndarray(name, array, numpy)
    array = numpy.asarray(array)
    code = _code_for(name, array.dtype.name)
    if not array.flags.c_contiguous or array.dtype.byteorder == ">":
        _check_may_copy(name, in_place, "is big-endian" if array.flags.c_contiguous else _SCATTERED)
        array = array.astype(array.dtype.newbyteorder("<"), order="C")
    if in_place and not array.flags.writeable:
        raise UsageError(f"the array for {name!r} is read-only")
    return Flat(code, array.shape, array.reshape(-1).view("uint8"), array.ctypes.data)


def check_mapping(tensors: object) -> None:
    if not isinstance(tensors, Mapping):
        raise TypeError(
            "a mapping of names to arrays is needed, such as a model's state_dict(), "
            f"and not a '{type(tensors).__name__}'"
        )


def _flatten_tensor(name: str, tensor: Array, in_place: bool, torch: Any) -> Flat:
    if tensor.device.type != "cpu":
        raise UsageError(
            f"the tensor {name!r} is on the device {tensor.device}, and only the host's memory "
            "can be used; copy it there with .cpu()"
        )
    code = _code_for(name, str(tensor.dtype).removeprefix("torch."))
    if tensor.layout != torch.strided:
        raise UsageError(f"the tensor {name!r} is not dense")
    if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
        fault = "is a conjugated or negated view" if tensor.is_contiguous() else _SCATTERED
        _check_may_copy(name, in_place, fault)
        tensor = tensor.resolve_conj().resolve_neg().contiguous()
    if in_place:
        note_write(tensor)
    flat = tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)
    return Flat(code, tuple(tensor.shape), flat, tensor.data_ptr())


def note_write(array: Array) -> None:
    """Makes autograd refuse a backward pass that needs what a torch tensor held before."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor) and not array.is_inference():
        array.detach().as_strided((0,), (1,)).zero_()


def _as_ndarray(name: str, array: Array, numpy: Any) -> Array:
    try:
        return numpy.asarray(memoryview(array))
    except TypeError:
        if not hasattr(array, "__dlpack__"):
            raise TypeError(f"{name!r} is a '{type(array).__name__}', and not an array") from None
    try:
        return numpy.from_dlpack(array)
    except (BufferError, RuntimeError) as error:
        raise UsageError(f"the array {name!r} must be in the host's memory: {error}") from None


def _code_for(name: str, dtype: str) -> str:
    if dtype not in _CODES:
        raise UsageError(f"the tensor {name!r} has the dtype {dtype}, which safetensors lacks")
    return _CODES[dtype]


def _check_may_copy(name: str, in_place: bool, fault: str) -> None:
    if in_place:
        raise UsageError(f"the array for {name!r} {fault}, so it cannot be loaded in place")


def view(name: str, entry: Entry, memory: memoryview, framework: Framework) -> Array:
    """Returns the tensor as an array over `memory`, which has the whole file."""
    library = importlib.import_module(framework)
    dtype_name, size = DTYPES.get(entry.dtype, ("", 1))
    part = memory[entry.offset : entry.offset + entry.length]
    try:
        dtype = library.dtype(dtype_name) if framework == "numpy" else getattr(library, dtype_name)
    except (TypeError, AttributeError):
        hint = '; try framework="torch"' if framework == "numpy" else ""
        message = f"the tensor {name!r} has the dtype {entry.dtype}, which {framework} lacks{hint}"
        raise UsageError(message) from None
    if framework == "torch" and entry.length == 0:
        return library.empty(entry.shape, dtype=dtype)
    if framework == "torch" and entry.offset % size != 0:  # its kernels need aligned elements
        part = memoryview(bytearray(part))
    return library.frombuffer(part, dtype=dtype).reshape(entry.shape)
