"""Signals, other threads, asyncio and RPC."""

import asyncio
import os
import pickle
import signal
import threading
import time
from contextlib import contextmanager

import numpy
import pytest

import libzap
import libzap.aio
import libzap.rpc

FOR_EVER = 3600


@contextmanager
def interrupted():
    """The timer's thread can send the signal only if the wait has released the GIL."""
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, before)


@contextmanager
def suspended(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED | os.WNOWAIT)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_ctrl_c_ends_each_wait_for_a_daemon_that_is_suspended(daemon):
    client = libzap.connect(daemon.sock_address, timeout=FOR_EVER)
    table = client.create("table", "4MiB", persist=True)
    weights = client.create("weights", "4MiB", versioned=True)
    out = numpy.ones(4 << 20, "uint8")
    for call in (
        lambda: table.read_into(0, out),
        lambda: table.write(0, bytes(4 << 20)),
        lambda: table.fetch_add(0, 0),
        table.sync,
        weights.load,
        lambda: weights.store(b""),
        weights.hold,
        client.list,
        lambda: libzap.connect(daemon.sock_address, timeout=FOR_EVER),
    ):
        table.read(0, 1)
        with suspended(daemon):
            for _ in range(2):  # the second waits for a new connection
                with interrupted():
                    call()
    assert out.all()
    assert weights.store(b"afterwards").length == len(weights.load())


def test_ctrl_c_ends_a_watch_and_a_wait_for_a_turn_which_then_holds_up_nobody(daemon):
    weights = daemon.connect(timeout=FOR_EVER).create("weights", 8, versioned=True)
    with interrupted():
        next(weights.watch())
    with daemon.connect(timeout=FOR_EVER).open("weights").draft(), interrupted():
        weights.store(b"never")
    assert daemon.connect().open("weights").store(b"other").generation == 1


def test_a_handler_that_does_not_raise_lets_the_wait_go_on_and_may_use_the_client(weights):
    before = signal.signal(signal.SIGALRM, lambda *_: weights.store(b"by the handler"))
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    assert weights.wait().read() == b"by the handler"
    signal.signal(signal.SIGALRM, before)


def test_asyncio_has_the_same_calls(client, model):
    async def main():
        async with libzap.aio.connect(client.address) as own:
            table = await own.create("table", 8)
            counts = await asyncio.gather(*(table.fetch_add(0, 1) for _ in range(20)))
            assert sorted(counts) == list(range(20))

            weights = await own.create("weights", "4MiB", versioned=True)
            first = asyncio.create_task(anext(weights.watch()))
            await weights.store_tensors(model)
            state = {"layer.3": numpy.zeros_like(model["layer.3"])}
            await (await first).load_tensors(into=state)
            assert (state["layer.3"] == model["layer.3"]).all()
            async with weights.draft() as draft:
                await draft.write(0, b"text")
                await draft.commit(4)
            assert await weights.load() == b"text"
            with pytest.raises(libzap.NotFoundError):
                await asyncio.create_task(own.open("absent"))

    asyncio.run(main())


def test_a_cancelled_read_no_longer_touches_its_buffer(daemon):
    out = numpy.ones(1 << 20, "uint8")

    async def main():
        client = await libzap.aio.connect(daemon.sock_address, timeout=FOR_EVER)
        table = await client.open("default")
        with suspended(daemon), pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(table.read_into(0, out), 0.1)
        assert await table.read(0, 1) == b"\0"

    asyncio.run(main())
    assert out.all()


def refuse(data):
    raise libzap.CallError(data.decode(), code=7)


@pytest.mark.parametrize("address", ["sock:127.0.0.1:0", "shm:localhost:0"])
def test_rpc_replies_fails_and_times_out(address):
    over = threading.Event()
    methods = {1: bytes.upper, 2: refuse, 3: lambda _: 1 / 0, 4: lambda _: over.wait() and None}
    with libzap.rpc.Server(address, methods) as server, libzap.rpc.connect(server.address) as rpc:
        assert rpc.call(1, b"a" * 1_000_000) == b"A" * 1_000_000
        assert pickle.loads(pickle.dumps(rpc)).call(1, numpy.array([97], "uint8")) == b"A"
        for method, code, cause in ((2, 7, "no way"), (3, -2, "ZeroDivision"), (9, -1, "method")):
            with pytest.raises(libzap.CallError, match=cause) as raised:
                rpc.call(method, b"no way")
            assert raised.value.code == code
        with pytest.raises(TimeoutError):
            rpc.call(4, timeout=0.05)
        with interrupted():
            rpc.call(4)
        over.set()
        if (child := os.fork()) == 0:
            os._exit(0 if rpc.call(1, b"child") == b"CHILD" else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert rpc.call(4) == b""


def test_an_rpc_connection_finds_its_server_again():
    with libzap.rpc.Server("sock:127.0.0.1:0", {1: bytes}) as server:
        rpc = libzap.rpc.connect(server.address)
    end = time.monotonic() + 30
    with pytest.raises(libzap.UnreachableError, match="cannot connect"):
        while time.monotonic() < end:  # a call may still find the old connection
            try:
                rpc.call(1)
            except libzap.UnreachableError as error:
                if "cannot connect" in str(error):
                    raise
    with libzap.rpc.Server(server.address, {1: bytes}):
        assert rpc.call(1, b"back") == b"back"


def test_asyncio_handlers_run_side_by_side_and_are_cancelled_at_the_close():
    async def main():
        arrived, never = [], asyncio.Event()
        all_here = asyncio.Event()

        async def meet(data):
            arrived.append(data)
            if len(arrived) == 10:
                all_here.set()
            await (never if data == b"stuck" else all_here).wait()
            return data

        async with libzap.aio.Server("sock:127.0.0.1:0", {1: meet}) as server:
            rpc = await libzap.aio.connect_rpc(server.address)
            stuck = asyncio.create_task(rpc.call(1, b"stuck"))
            sent = [bytes([number]) for number in range(9)]
            assert await asyncio.gather(*(rpc.call(1, each) for each in sent)) == sent
        with pytest.raises(libzap.CallError, match="cancelled"):
            await stuck

    asyncio.run(main())


def test_a_draft_that_comes_too_late_for_its_cancelled_task_is_discarded(daemon):
    other = daemon.connect(timeout=5).create("weights", 8, versioned=True)

    async def main():
        client = await libzap.aio.connect(daemon.address, timeout=FOR_EVER)
        task = asyncio.create_task((await client.open("weights")).draft())
        await asyncio.sleep(0)
        threading.Event().wait(0.2)  # the draft is granted, and the loop does not hear of it
        task.cancel()
        with pytest.raises(asyncio.CancelledError) as cancelled:
            await task
        assert other.store(b"next").generation == 1, cancelled

    asyncio.run(main())


def test_a_timeout_names_the_setting_that_it_came_from(daemon):
    with suspended(daemon), pytest.raises(libzap.TimedOutError, match="the client's timeout"):
        libzap.connect(daemon.sock_address, timeout=0.2)
