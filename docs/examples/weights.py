#!/usr/bin/env python3
"""A trainer stores its weights, and each worker keeps one whole version of its own shard.

    weights.py demo                            # starts a daemon, a trainer and two workers
    weights.py train sock:localhost:20000      # or each part by itself, with your own zapd
    weights.py serve sock:localhost:20000 0
"""

import multiprocessing
import sys
import time

import numpy
from numpy.typing import NDArray

import libzap
import libzap.testing

LAYERS, SHARDS, STEPS = 8, 2, 5
Layers = dict[str, NDArray[numpy.float32]]


def new_layers(numbers: range) -> Layers:
    return {f"layer.{n}": numpy.zeros((512, 512), dtype=numpy.float32) for n in numbers}


def train(address: str) -> None:
    model = new_layers(range(LAYERS))
    with libzap.connect(address) as client:
        try:
            weights = client.create("weights", "16MiB", versioned=True)
        except libzap.ExistsError:
            weights = client.open("weights")
        for step in range(1, STEPS + 1):
            time.sleep(0.2)
            model[f"layer.{step}"] += 0.5
            weights.store_tensors(model, metadata={"step": str(step)})  # sends only that layer


def follow(weights: libzap.Region, shard: int, state: Layers) -> None:
    for version in weights.watch():
        with version:  # so that the daemon need not keep it during the work below
            step = int(version.metadata()["step"])
            changes = version.load_tensors(into=state)
        print(f"worker {shard} has step {step}: fetched {changes.moved_bytes} B\n", end="")
        sys.stdout.flush()
        if step == STEPS:
            break


def serve(address: str, shard: int) -> None:
    state = new_layers(range(shard, LAYERS, SHARDS))
    with libzap.connect(address) as client:
        while True:
            try:
                return follow(client.open("weights"), shard, state)
            except (libzap.NotFoundError, libzap.LostError, libzap.LapsedError):
                time.sleep(0.1)  # the trainer has not begun yet, or the daemon has restarted


def demo() -> None:
    with libzap.testing.Daemon() as daemon, multiprocessing.Pool(SHARDS) as pool:
        workers = pool.starmap_async(serve, [(daemon.address, 0), (daemon.sock_address, 1)], 1)
        train(daemon.address)
        workers.get()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["demo"]:
            demo()
        case ["train", address]:
            train(address)
        case ["serve", address, shard]:
            serve(address, int(shard))
        case _:
            sys.exit(__doc__)
