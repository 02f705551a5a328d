"""The package's exceptions, and which of the library's errors each stands for."""


class Error(Exception):
    """Any failure of libzap. The message names the cause.

    `status` is the name of the C library's error, such as "ZAP_ERR_BUSY", if there was one.
    """

    status = ""


class UsageError(Error, ValueError):
    """An argument is wrong, a range lies outside its region, or the object has been closed."""


class FormatError(Error, ValueError):
    """The value is not a well-formed safetensors file."""


class NotFoundError(Error, LookupError):
    """There is no such region or tensor, or the region has been removed since it was opened."""


class ExistsError(Error):
    """The name is taken."""


class AccessError(Error, PermissionError):
    """The daemon has denied access."""


class ConflictError(Error):
    """The region is not at the generation that `if_generation` asked for."""


class LapsedError(Error):
    """The daemon has taken back a version or a draft. A new one may work."""


class LostError(Error):
    """The outcome of the call is unknown, or the daemon has lost data that this handle has seen."""


class BusyError(Error):
    """The region or the daemon cannot do that now, as when the region is being collected."""


class ResourceError(Error):
    """The daemon or this process has reached a limit, or is out of memory."""


class UnreachableError(Error, ConnectionError):
    """The peer cannot be reached, or the connection has ended."""


class TimedOutError(UnreachableError, TimeoutError):
    """The peer has not answered in time."""


class CallError(Error):
    """An RPC handler has failed. A handler may raise this to give a positive `code` of its own."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


_STATUSES: dict[type[Error], str] = {
    UsageError: "PARAMETER LOCAL_LEN REMOTE_LEN NOT_SUPPORTED ENDPOINT",
    NotFoundError: "REMOTE_MAP",
    ExistsError: "EXISTS",
    AccessError: "REMOTE_PERMISSION",
    ConflictError: "CONFLICT",
    LapsedError: "LAPSED",
    LostError: "FLUSH",
    BusyError: "BUSY",
    ResourceError: "RESOURCE NO_SPACE MAPPING",
    UnreachableError: "TRANSPORT ADDRESS ROUTE CONNECT NOT_CONNECTED HOST_UNREACHABLE",
    TimedOutError: "TIMEOUT RETRY_EXCEEDED",
}
_KINDS = {f"ZAP_ERR_{name}": kind for kind, names in _STATUSES.items() for name in names.split()}


def from_status(status: str, message: str) -> Error:
    """The compiled module raises what this returns."""
    error = _KINDS.get(status, Error)(message)
    error.status = status
    return error
