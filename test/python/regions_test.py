"""Raw regions, whole values, administration and bad input."""

import array
import concurrent.futures
import subprocess
import sys

import numpy
import pytest

import libzap


class OnlyDlpack:
    def __init__(self, inner, device=(1, 0)):
        self.inner, self.device = inner, device

    def __dlpack__(self):
        return self.inner.__dlpack__()

    def __dlpack_device__(self):
        return self.device


def test_any_buffer_is_written_and_filled_in_place(client):
    table = client.create("table", "1KiB")
    numbers = numpy.arange(8, dtype="uint16")
    for data in (numbers, numbers.tobytes(), array.array("H", range(8)), OnlyDlpack(numbers)):
        table.write(100, bytes(16))
        table.write(100, data)
        assert table.read(100, 16) == numbers.tobytes()
    out = numpy.zeros((2, 2, 4), "uint16")
    table.read_into(100, out[0])
    table.read_into(100, OnlyDlpack(out[1]))
    assert (out == numbers.reshape(2, 4)).all()
    assert len(table.read()) == table.size == 1024


@pytest.mark.parametrize(
    "out, error, cause",
    [
        (b"constant", libzap.UsageError, "read-only"),
        (numpy.zeros((4, 4))[:, ::2], libzap.UsageError, "C order"),
        (OnlyDlpack(numpy.zeros((4, 4)).T), libzap.UsageError, "C order"),
        (numpy.array([object()]), libzap.UsageError, "Python objects"),
        (numpy.zeros(1, [("Odd", "i8"), ("b", "O")]), libzap.UsageError, "Python objects"),
        (OnlyDlpack(numpy.zeros(4), (2, 0)), libzap.UsageError, "host's memory"),
        (bytearray(2000), libzap.UsageError, "lie outside 'table'"),
        ([1, 2], TypeError, "not 'list'"),
    ],
)
def test_memory_that_cannot_be_filled_is_refused_by_its_cause(local, out, error, cause):
    with pytest.raises(error, match=cause):
        local.create("table", 1024).read_into(0, out)


def test_batches_move_rows_and_check_every_range_first(client):
    table = client.create("table", 4000)
    rows = numpy.arange(1000, dtype="float32").reshape(100, 10)
    table.scatter(range(0, 4000, 40), rows)
    picked = numpy.array([7, 99, 0, 7])
    for offsets in (picked * 40, (picked * 40).astype("int32"), list(picked * 40)):
        out = numpy.zeros((4, 10), "float32")
        table.gather(offsets, out)
        assert (out == rows[picked]).all()
    table.gather([], bytearray())

    first, second = bytearray(2), bytearray(3)
    table.writev([(0, b"ab"), (10, b"cde")])
    table.readv([(0, first), (10, second)])
    assert first + second == b"abcde"
    for offsets, cause in (([0, 3999], "range 1"), (numpy.array([0, -1]), "range 1")):
        with pytest.raises(libzap.UsageError, match=cause):
            table.scatter(offsets, b"wxyz")
    with pytest.raises(libzap.UsageError, match="3 equal rows"):
        table.scatter([0, 1, 2], b"wxyz")
    with pytest.raises(TypeError):
        table.scatter(numpy.array([0.5, 1.5]), b"wxyz")
    assert table.read(0, 2) == b"ab"


def test_atomics_take_signed_numbers(client):
    counters = client.create("counters", 16)
    assert counters.fetch_add(8, 5) == 0
    assert counters.fetch_add(8, -6) == 5
    assert counters.compare_swap(8, -1, 7) == 2**64 - 1
    assert counters.fetch_add(8, 0) == 7
    for offset, addend, cause in ((8, 2**64, "64 bits"), (-8, 1, "an offset"), (4, 1, "multiple")):
        with pytest.raises(libzap.UsageError, match=cause):
            counters.fetch_add(offset, addend)


def test_a_length_past_the_end_is_refused_before_any_memory_is_taken(local):
    with pytest.raises(libzap.UsageError, match="lie outside"):
        local.create("table", 8).read(0, 2**63)


def test_a_raw_map_is_shared_and_read_only_for_a_reader(local):
    memory = local.create("table", 8).map()
    seen = numpy.frombuffer(local.open("table", writable=False).map(), "uint8")
    memory[3] = 9
    assert seen[3] == 9 and not seen.flags.writeable


def test_values_are_stored_loaded_and_patched(weights):
    assert weights.peek().generation == 0 and weights.load() == b""
    assert weights.store(b"hello").generation == 1
    with pytest.raises(libzap.ConflictError, match="generation 1, not 0"):
        weights.store(b"late", if_generation=0)
    with weights.draft() as draft:
        draft.write(0, b"discarded")
    with weights.draft(if_generation=1) as draft:
        draft.write(0, b"j")
        assert draft.commit().generation == 2
        with pytest.raises(libzap.UsageError, match="the draft is closed"):
            draft.write(0, b"x")
    out = bytearray(8)
    assert weights.load_into(out).length == 5
    assert out[:5] == weights.load() == b"jello"


def test_a_refresh_fetches_what_differs_even_if_the_program_has_changed_it(weights):
    value = bytearray(numpy.random.default_rng(1).bytes(1 << 20))
    weights.store(value)
    mine, row = bytearray(), bytearray(10)
    whole, part = libzap.Copy(mine), libzap.Copy(ranges=[(70_000, row)])
    assert weights.refresh(whole).moved_bytes == len(value)
    assert weights.refresh(part).moved_bytes == 10
    assert weights.refresh(whole).ranges == weights.refresh(part).ranges == []

    value[-1] ^= 1
    weights.store(value)
    mine[0] ^= 1
    row[0] ^= 1
    assert weights.refresh(whole).ranges == [(0, 65536), (len(value) - 65536, 65536)]
    assert weights.hold().refresh(part).ranges == [(70_000, 10)]
    assert mine == value and row == value[70_000:70_010]
    with pytest.raises(libzap.UsageError, match="and the buffer 3"):
        weights.refresh(libzap.Copy(numpy.zeros(3, "uint8")))


def test_a_watch_starts_with_the_current_version_and_skips_to_the_newest(weights):
    assert list(weights.watch(timeout=0)) == []
    weights.store(b"one")
    versions = weights.watch(timeout=0.05)
    first = next(versions)
    weights.store(b"two")
    weights.store(b"three")
    assert [version.read() for version in (first, *versions)] == [b"one", b"three"]


def test_a_publication_is_collected(client):
    progress = numpy.zeros(4, "int64")
    with client.publish("job", progress, every=None) as publication:
        with publication.update():
            progress[0] = 7
        job = client.open("job")
        assert job.pull().length == 32 and job.load() == progress.tobytes()
        with pytest.raises(libzap.BusyError):
            job.store(b"")
    with pytest.raises(libzap.UsageError, match="closed"):
        publication.commit()


def test_administration_and_its_errors(daemon, local):
    local.create("naïve", "1.5KiB", persist=True).sync()
    info = local.stat("naïve")
    assert (info.size, info.persistent, info.version) == (1536, True, None) and info.checkpoint_time
    assert [each.name for each in local.list()] == ["default", "naïve"]
    assert local.status()["regions"] == 2
    with pytest.raises(libzap.ExistsError, match="already exists") as raised:
        local.create("naïve", 1)
    assert raised.value.status == "ZAP_ERR_EXISTS"
    with pytest.raises(libzap.UsageError, match="lots"):
        local.create("other", "lots")
    with pytest.raises(libzap.ResourceError):
        local.create("other", 2**60)
    with pytest.raises(libzap.AccessError, match="only to read"):
        local.open("default", writable=False).write(0, b"x")
    region = local.open("naïve")
    local.remove("naïve")
    with pytest.raises(libzap.NotFoundError, match="has been removed"):
        region.read()
    daemon.stop()
    with pytest.raises(ConnectionError, match="cannot connect"):
        libzap.connect(daemon.sock_address)


def test_the_address_comes_from_the_environment(daemon, monkeypatch):
    monkeypatch.delenv("ZAP_ADDR", raising=False)
    with pytest.raises(libzap.UsageError, match="ZAP_ADDR"):
        libzap.connect()
    monkeypatch.setenv("ZAP_ADDR", daemon.address)
    assert libzap.connect().address == daemon.address


def test_a_test_daemon_says_why_it_has_not_started():
    with pytest.raises(libzap.Error, match="no_such_key"):
        libzap.testing.Daemon({"no_such_key": 1})


def test_the_package_needs_neither_numpy_nor_torch():
    code = """if True:
        import sys
        sys.modules["numpy"] = sys.modules["torch"] = None
        import libzap.aio, libzap.rpc, libzap.testing
        with libzap.testing.Daemon() as daemon:
            print(daemon.connect().open("default").read(0, 2))
    """
    assert subprocess.check_output([sys.executable, "-c", code]) == b"b'\\x00\\x00'\n"


def test_a_bytearray_copy_is_exactly_the_value(weights):
    mine = bytearray()
    copy = libzap.Copy(mine, exclusive=True)
    for value in (b"long value", b"new", bytes(200_000), b"", b"x" * 70_000):
        weights.store(value)
        weights.refresh(copy)
        assert mine == value
    with pytest.raises(TypeError, match="libzap.Copy"):
        weights.refresh(mine)


def test_whoever_loses_a_race_to_create_can_open(daemon):
    def create_or_open(client, name):
        try:
            return client.create(name, "4MiB", persist=True).size
        except libzap.ExistsError:
            return client.open(name).size

    clients = [daemon.connect() for _ in range(3)]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for name in "abcde":
            assert list(pool.map(create_or_open, clients, [name] * 3)) == [4 << 20] * 3


def test_regions_are_changed_backed_up_and_described(client, tmp_path):
    region = client.create("a", 16, versioned=True, persist=True, readers="ann", expire="2d")
    region.store(b"value")
    client.resize("a", "1KiB")
    client.copy("a", "b")
    client.rename("b", "c")
    client.backup("a", tmp_path / "a.zap")
    client.revoke("a", "ann")
    with pytest.raises(libzap.Error, match="no auth section"):
        client.grant("a", writers="ann")
    restored = client.restore(tmp_path / "a.zap", "d")
    assert (restored.size, restored.readers, restored.expire) == (1024, ("ann",), 2 * 86400)
    assert client.open("c").load() == client.open("d").load() == b"value"
    info = client.stat("a")
    assert info.readers == () and info.owner and 0 <= info.age < 600
    assert [each.handles for each in info.clients] == [1]
    assert client.sync_all() == client.remove_matching("*") == 3
    with pytest.raises(libzap.UsageError, match="duration"):
        client.create("e", 1, expire=0)
