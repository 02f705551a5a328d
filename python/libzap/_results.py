"""What the calls on regions return."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VersionInfo:
    """Describes one version of a versioned region. Before the first commit, the generation is 0."""

    generation: int
    length: int
    checksum: int
    time_ms: int
    """When the value was first committed, in Unix time."""
    stale: bool
    """Whether the region is collected, and may be behind its source."""


@dataclass(frozen=True)
class RegionUse:
    """Says what one client has of a region."""

    identity: str
    address: str
    handles: int
    holds: int
    drafts: int


@dataclass(frozen=True)
class RailInfo:
    """Describes one of a client's paths to its daemon."""

    address: str
    cause: str
    """Why the rail is not in use, or ""."""
    is_lead: bool
    """Whether it carries the calls and the small operations."""
    read_bytes: int
    """With written_bytes, its part of the transfers that were striped."""
    written_bytes: int


@dataclass(frozen=True)
class RegionInfo:
    """Describes a region."""

    name: str
    size: int
    versioned: bool
    persistent: bool
    writable: bool
    """Whether this client has the right to write it."""
    checkpoint_time: float | None
    """When its last checkpoint began, in seconds of Unix time."""
    version: VersionInfo | None
    source: str
    """Where it is collected from, if anywhere."""
    stale_cause: str
    age: float | None
    """The seconds since its version was first committed, however far the hosts' clocks differ."""
    expire: float | None
    """For how many seconds it may go unused."""
    owner: str
    readers: tuple[str, ...]
    writers: tuple[str, ...]
    clients: tuple[RegionUse, ...]
    read_bytes: int
    """What the daemon has served. It does not see one-sided transfers over shm and rdma."""
    written_bytes: int
    members: tuple[str, ...]
    """The members of a cluster that have it: the primary first, or the shards in order."""
    replicas: int
    """How many it should have."""
    shards: int


@dataclass(frozen=True)
class Changes:
    """Says what a refresh, or a load of tensors, has changed."""

    version: VersionInfo
    ranges: list[tuple[int, int]]
    """The offsets in the value and the lengths of what was fetched."""
    moved_bytes: int
    names: tuple[str, ...] = ()
    """The tensors that have bytes among those ranges."""
