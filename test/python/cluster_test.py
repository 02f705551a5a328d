import os
import random
import subprocess
from contextlib import ExitStack

import pytest

import libzap
import libzap.testing


@pytest.fixture
def members(tmp_path):
    host = f"127.{random.randint(1, 250)}.{random.randint(0, 255)}.{random.randint(1, 250)}"
    url = f"http://{host}:23790"
    command = ["etcd", f"--data-dir={tmp_path}/etcd", f"--listen-peer-urls=http://{host}:23800"]
    command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    with ExitStack() as stack:
        etcd = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(etcd.kill)
        assert any("ready to serve client requests" in line for line in etcd.stderr)
        yield {
            name: stack.enter_context(
                libzap.testing.Daemon({"cluster": {"etcd": url, "member": name, "lease": "30s"}})
            )
            for name in "abc"
        }


def test_replicas_shards_and_draining(members):
    with members["c"].connect() as client:
        model = client.create("model", "1MiB", versioned=True, replicas=2)
        model.store(b"weights")
        info = client.stat("model")
        assert (len(info.members), info.replicas, info.shards) == (2, 2, 1)
        primary = info.members[0]
        client.drain(primary)
        assert primary not in client.stat("model").members
        assert [each["member"] for each in client.members() if each["state"] != "up"] == [primary]
        assert bytes(model.load()) == b"weights"
        with pytest.raises(libzap.Error, match="the 3 shards of 'table' need as many members"):
            client.create("table", "1MiB", shards=3)
        client.undrain(primary)
        client.create("table", "1MiB", shards=3)
        assert sorted(client.stat("table").members) == ["a", "b", "c"]


def test_a_forked_child_goes_on_with_its_parents_regions(members):
    with members["a"].connect() as client:
        table = client.create("table", "1MiB", shards=3)
        model = client.create("model", "1MiB", versioned=True, replicas=3)
        if (child := os.fork()) == 0:
            status = 1
            try:
                table.write(0, b"x" * 100_000)
                model.store(b"from the child")
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert bytes(table.read(0, 100_000)) == b"x" * 100_000
        assert bytes(model.load()) == b"from the child"
