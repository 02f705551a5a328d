import numpy
import pytest

import libzap
import libzap.testing


@pytest.fixture
def daemon():
    with libzap.testing.Daemon() as started:
        yield started


@pytest.fixture(params=["shm", "sock"])
def client(daemon, request):
    with libzap.connect(daemon.address if request.param == "shm" else daemon.sock_address) as made:
        yield made


@pytest.fixture
def local(daemon):
    """A client on shm."""
    with daemon.connect() as made:
        yield made


@pytest.fixture
def weights(client):
    return client.create("weights", "16MiB", versioned=True)


@pytest.fixture
def model():
    """Its tensors do not end where blocks do."""
    random = numpy.random.default_rng(1)
    return {f"layer.{n}": random.random((100, 251), dtype="float32") for n in range(20)}
