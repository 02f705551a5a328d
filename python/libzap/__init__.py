"""Regions of remote memory, with arrays and tensors that are used in place.

Start with connect(). libzap.aio has the same calls for asyncio, libzap.rpc has remote procedure
calls, and libzap.testing starts a daemon for your own tests.
"""

from . import _native
from ._client import Client, Publication, connect
from ._errors import (
    AccessError,
    BusyError,
    CallError,
    ConflictError,
    Error,
    ExistsError,
    FormatError,
    LapsedError,
    LostError,
    NotFoundError,
    ResourceError,
    TimedOutError,
    UnreachableError,
    UsageError,
)
from ._region import Region
from ._results import Changes, RailInfo, RegionInfo, RegionUse, VersionInfo
from ._versions import Copy, Draft, Version

__version__ = _native.version()

__all__ = [
    "AccessError",
    "BusyError",
    "CallError",
    "Changes",
    "Client",
    "ConflictError",
    "Copy",
    "Draft",
    "Error",
    "ExistsError",
    "FormatError",
    "LapsedError",
    "LostError",
    "NotFoundError",
    "Publication",
    "RailInfo",
    "Region",
    "RegionInfo",
    "RegionUse",
    "ResourceError",
    "TimedOutError",
    "UnreachableError",
    "UsageError",
    "Version",
    "VersionInfo",
    "connect",
]

for _public in (globals()[name] for name in __all__):
    _public.__module__ = __name__  # so that tracebacks and pickles have the public name
