"""A client of a daemon, and its publications."""

import builtins
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from . import _native
from ._common import Buffer, Closing, milliseconds
from ._errors import UsageError
from ._region import Region
from ._results import RailInfo, RegionInfo, RegionUse, VersionInfo

if TYPE_CHECKING:
    from ._native import _Info


def connect(
    address: str | Sequence[str] | None = None,
    *,
    identity: str | None = None,
    key_file: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
) -> "Client":
    """Connects to a zapd at an address such as "sock:host:20000", or by default at $ZAP_ADDR.

    Of several addresses, it uses the first that answers. Addresses that are joined by "+" are rails
    to one daemon, and are used together. `identity` and `key_file` name the key to log in with.
    They default to $ZAP_IDENTITY and $ZAP_KEY_FILE, or else to the automatic key. `timeout` is the
    longest wait without progress, in seconds.
    """
    address = os.environ.get("ZAP_ADDR") if address is None else address
    if not address:
        raise UsageError("give an address, such as 'sock:localhost:20000', or set ZAP_ADDR")
    addresses = _as_list(address)
    if any("\0" in each for each in addresses):
        raise UsageError("an address cannot hold a NUL")
    identity = identity or os.environ.get("ZAP_IDENTITY") or ""
    key_file = key_file or os.environ.get("ZAP_KEY_FILE", "")
    timeout_ms = 0 if timeout is None else max(milliseconds(timeout, "the timeout"), 1)
    return Client(addresses, identity, os.path.abspath(key_file) if key_file else "", timeout_ms)


class Client(Closing):
    """A client of a daemon. Get one from connect().

    It reconnects by itself, and any thread may use it. It can be pickled, and used in a forked
    child; in both cases the other process gets a connection of its own.
    """

    def __init__(self, addresses: list[str], identity: str, key_file: str, timeout_ms: int) -> None:
        self._arguments = addresses, identity, key_file, timeout_ms
        self._native = _native.Client(addresses, identity, os.fsencode(key_file), timeout_ms)

    def __repr__(self) -> str:
        return f"<libzap.Client of {self._arguments[0][0]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Client, self._arguments

    @property
    def address(self) -> str:
        """The address at which the daemon last answered."""
        return self._native.address()

    def close(self) -> None:
        """Disconnects. Calls on its regions then fail, but views and arrays stay valid."""
        self._native.close()

    def create(
        self,
        name: str,
        size: int | str,
        *,
        versioned: bool = False,
        persist: bool = False,
        readers: str | Sequence[str] = (),
        writers: str | Sequence[str] = (),
        expire: float | str | None = None,
        replicas: int = 1,
        shards: int = 1,
    ) -> Region:
        """Makes a region of zeros, and opens it. `size` is in bytes, or such as "2GiB".

        `readers` and `writers` are the identities that may use it, besides the admins. The daemon
        removes it once it has gone unused for `expire`, which is in seconds, or such as "7d".
        In a cluster, a versioned region can have several `replicas`, and a raw one `shards`.
        """
        rights = _as_list(readers), _as_list(writers)
        self._native.create(
            name, _in_bytes(size), versioned, persist, *rights, _lifetime(expire), replicas, shards
        )
        return self.open(name, writable=True)

    def open(self, name: str, *, writable: bool | None = None) -> Region:
        """Opens a region. By default it is writable if this client has the right to write it."""
        writable = self.stat(name).writable if writable is None else writable
        return Region(self, name, self._native.open(name, writable), writable)

    def remove(self, name: str) -> None:
        """Removes a region and its checkpoint."""
        self._native.remove(name)

    def remove_matching(self, pattern: str) -> int:
        """Removes the regions whose names match, and counts them. Each * stands for any text."""
        return self._native.remove_matching(pattern)

    def resize(self, name: str, size: int | str) -> None:
        """Changes a region's size, and keeps its content. Open it again to use the new size."""
        self._native.resize(name, _in_bytes(size))

    def rename(self, name: str, new_name: str) -> None:
        """Gives a region a name that is free. Calls on the handles of the old name then fail."""
        self._native.rename(name, new_name)

    def copy(self, name: str, new_name: str) -> None:
        """Makes a new region with the same size, kind and content, and without the rights."""
        self._native.copy(name, new_name)

    def grant(
        self, name: str, *, readers: str | Sequence[str] = (), writers: str | Sequence[str] = ()
    ) -> None:
        """Lets more identities read or write a region."""
        self._native.grant(name, _as_list(readers), _as_list(writers))

    def revoke(self, name: str, identity: str) -> None:
        """Takes an identity, or a pattern of them, out of a region's readers and writers."""
        self._native.revoke(name, identity)

    def sync_all(self) -> int:
        """Checkpoints each persistent region that this client may write, and counts them."""
        return self._native.sync_all()

    def backup(self, name: str, path: str | os.PathLike[str]) -> None:
        """Writes a region, with its rights, to a file of this host."""
        self._native.backup(name, os.fsencode(path))

    def restore(self, path: str | os.PathLike[str], name: str | None = None) -> RegionInfo:
        """Makes a region of a backup or a checkpoint, by default under the name that it had."""
        return _region_info(self._native.restore(os.fsencode(path), name))

    def stat(self, name: str) -> RegionInfo:
        """Describes a region."""
        return _region_info(self._native.stat(name))

    def list(self) -> builtins.list[RegionInfo]:
        """Describes the regions that this client may read, in the order of their names."""
        return [_region_info(each) for each in self._native.list()]

    def rails(self) -> builtins.list[RailInfo]:
        """Describes the rails of the address at which the daemon last answered."""
        return [RailInfo(*each) for each in self._native.rails()]

    def status(self) -> dict[str, Any]:
        """Returns the daemon's limits, rates, listeners, clients and faults."""
        return cast(dict[str, Any], json.loads(self._native.status()))

    def members(self) -> builtins.list[dict[str, Any]]:
        """Returns the members of the daemon's cluster, as `zapctl members --json` does."""
        return cast(builtins.list[dict[str, Any]], json.loads(self._native.members()))

    def drain(self, member: str) -> None:
        """Moves all regions off a member of the cluster, and keeps new ones away from it."""
        self._native.drain(member)

    def undrain(self, member: str) -> None:
        """Lets a drained member have regions again."""
        self._native.undrain(member)

    def publish(
        self, name: str, buffer: Buffer, *, every: float | None = 1, offset: float | None = None
    ) -> "Publication":
        """Offers `buffer` for the daemon to pull into the versioned region `name`.

        The daemon pulls each `every` seconds, at `offset` seconds within that interval. With an
        `every` of None it pulls only on demand.
        """
        every_ms = None if every is None else max(milliseconds(every, "the interval"), 1)
        offset_ms = None if offset is None else milliseconds(offset, "the offset")
        return Publication(self._native.publish(name, buffer, every_ms, offset_ms), self)


class Publication(Closing):
    """A buffer that a daemon collects. Get one from Client.publish()."""

    def __init__(self, native: _native.Publication, client: Client) -> None:
        self._native = native
        self.client = client

    def close(self) -> None:
        """Withdraws the buffer. The region stays, and becomes stale."""
        self._native.close()

    def begin(self) -> None:
        """Comes before each change of the buffer."""
        self._native.begin()

    def commit(self, length: int | None = None) -> None:
        """Makes the first `length` bytes of the buffer, or all of it, a new version."""
        self._native.commit(length)

    @contextmanager
    def update(self, length: int | None = None) -> Iterator[None]:
        """A `with` block between begin() and commit(). After an exception it commits nothing."""
        self.begin()
        yield
        self.commit(length)

    def notify(self) -> None:
        """Asks the daemon to pull the buffer now, and does not wait."""
        self._native.notify()


def _as_list(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _in_bytes(size: int | str) -> int:
    return _native.parse_size(size) if isinstance(size, str) else size


def _lifetime(expire: float | str | None) -> int:
    if expire is None:
        return 0
    return _native.parse_lifetime(expire if isinstance(expire, str) else f"{expire:.3f}s")


def _region_info(fields: "_Info") -> RegionInfo:
    name, size, versioned, persistent, writable, saved, version, source, cause = fields[:9]
    expire_ms, clock_ms, (owner, readers, writers, clients, read, written) = fields[9:12]
    members, replicas, shards = fields[12]
    current = VersionInfo(*version) if versioned else None
    age = max(clock_ms - current.time_ms, 0) / 1000 if current and current.generation else None
    return RegionInfo(
        name=name,
        size=size,
        versioned=versioned,
        persistent=persistent,
        writable=writable,
        checkpoint_time=saved or None,
        version=current,
        source=source,
        stale_cause=cause,
        age=age,
        expire=expire_ms / 1000 or None,
        owner=owner,
        readers=readers,
        writers=writers,
        clients=tuple(RegionUse(*each) for each in clients),
        read_bytes=read,
        written_bytes=written,
        members=members,
        replicas=replicas,
        shards=shards,
    )
