"""Views outlive what they came from, and objects cross into other processes."""

import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading

import numpy
import pytest

import libzap


def store_all(weights, *numbers):
    for number in numbers:
        weights.store_tensors({"a": numpy.full(100_000, number)})


@pytest.mark.parametrize("event", ["close", "close the client", "remove", "restart", "crash"])
def test_a_view_keeps_its_version(daemon, client, event):
    other = daemon.connect()
    weights = other.create("weights", "1MiB", versioned=True, persist=True)
    store_all(weights, 1)
    weights.sync()
    with client.open("weights") as region, region.hold() as version:
        array = version.tensors()["a"]
    del region, version
    if event == "close the client":
        client.close()
    elif event == "remove":
        other.remove("weights")
        weights = other.create("weights", "1MiB", versioned=True)
    elif event != "close":
        daemon.restart(kill=event == "crash")
    gc.collect()
    store_all(weights, 2, 3, 4, 5)
    assert (array == 1).all()


def test_the_last_view_releases_the_version():
    with libzap.testing.Daemon({"limits": {"memory": "3MiB"}}) as daemon:
        weights = daemon.connect(timeout=1).create("weights", "1MiB", versioned=True)
        store_all(weights, 1)
        array = weights.hold().tensors()["a"][10:20]
        with pytest.raises(libzap.ResourceError):
            store_all(weights, 2, 3)
        del array
        store_all(weights, 3)


def in_child(work, then=lambda: None):
    """Runs `then` here, and after that `work` in a child that was forked before."""
    wait, go = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.read(wait, 1)
            os._exit(0 if work() else 1)
        finally:
            os._exit(2)
    try:
        then()
    finally:
        os.write(go, b"x")
    assert os.waitpid(child, 0)[1] == 0


def test_a_childs_view_keeps_its_version_after_the_parent_has_let_go(local):
    weights = local.create("weights", "1MiB", versioned=True)
    store_all(weights, 1)
    found = weights.hold().tensors()

    def let_go():
        found.clear()
        store_all(weights, 2, 3, 4)

    in_child(lambda: (found["a"] == 1).all(), then=let_go)


def test_a_draft_is_not_committed_under_a_view_and_a_child_cannot_reach_it(local):
    weights = local.create("weights", 8, versioned=True)
    draft = weights.draft()
    views = [draft.map()]
    views[0][:4] = b"good"
    with pytest.raises(BufferError, match="delete its views"):
        draft.commit(4)

    def commit():
        views.clear()
        draft.commit(4)

    def scribble():
        views[0][:4] = b"evil"
        return True

    in_child(scribble, then=commit)
    assert weights.load() == b"good"

    with weights.draft() as discarded:
        view = discarded.map()
    view[:4] = b"late"
    assert weights.load() == b"good"


def test_inherited_clients_and_regions_work_in_a_child_and_a_hold_says_why_not(client, weights):
    counter = client.create("counter", 8)
    weights.store(b"parent")
    version = weights.hold()

    def work():
        with pytest.raises(libzap.UsageError, match="parent process"):
            version.read()
        counter.fetch_add(0, 1)
        in_child(lambda: counter.fetch_add(0, 1) == 1)
        weights.store(weights.load() + b", child")
        found = client.stat("counter").size
        client.close()
        return found == 8

    in_child(work)
    assert counter.fetch_add(0, 0) == 2
    assert (weights.load(), version.read()) == (b"parent, child", b"parent")


def count(counter):
    return counter.fetch_add(0, 1)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_regions_and_errors_are_pickled_for_a_pool(client, method):
    counter = client.create("counter", 8)
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert sorted(pool.map(count, [counter] * 10)) == list(range(10))
        with pytest.raises(libzap.AccessError, match="only to read") as raised:
            pool.apply(count, [client.open("counter", writable=False)])
    assert raised.value.status == "ZAP_ERR_REMOTE_PERMISSION"


def test_a_version_cannot_be_pickled(weights):
    with pytest.raises(TypeError, match="belongs to its process"):
        pickle.dumps(weights.hold())


def test_closing_under_other_threads_calls_only_fails_them(client):
    table = client.create("table", "1MiB")
    errors, started = [], threading.Barrier(4)

    def read_for_ever():
        started.wait()
        try:
            while True:
                table.read()
                client.list()
        except libzap.Error as error:
            errors.append(error)

    threads = [threading.Thread(target=read_for_ever) for _ in range(3)]
    for thread in threads:
        thread.start()
    started.wait()
    table.read()
    table.close()
    client.close()
    for thread in threads:
        thread.join()
    assert len(errors) == 3


def test_the_interpreter_exits_cleanly_while_other_threads_are_in_calls(daemon):
    code = """if True:
        import sys, threading, time, libzap, libzap.rpc
        client = libzap.connect(sys.argv[1])
        weights = client.create("weights", 100, versioned=True)
        server = libzap.rpc.Server("sock:127.0.0.1:0", {1: bytes})
        def read_for_ever():
            while True:
                weights.load()
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        slow = Slow()
        for work in (read_for_ever, weights.wait):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """
    subprocess.run([sys.executable, "-c", code, daemon.sock_address], check=True, timeout=50)
