#!/usr/bin/env python3
"""This benchmark measures the Python package against a zapd, and prints a JSON object.

    python_regions.py model ADDRESS [VALKEY_PORT]   rates of getting a model from trainer to worker
    python_regions.py open ADDRESS                  private KiB that opening a model takes
    python_regions.py gather ADDRESS                rates of gathering rows
"""

import importlib
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy
from numpy.typing import NDArray

import libzap

Model = dict[str, NDArray[numpy.float32]]

TENSORS, TENSOR_BYTES = 500, 2_147_484  # 1 GiB, in tensors that do not line up with the blocks
TABLE_ROWS, ROW_WORDS, BATCH = 1 << 20, 64, 10_000
RANDOM = numpy.random.default_rng(1)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def new_model(tensors: int = TENSORS) -> Model:
    length = TENSOR_BYTES // 4
    return {f"layer.{n}": RANDOM.random(length, dtype=numpy.float32) for n in range(tensors)}


def train(model: Model, tensors: int) -> None:
    for number in RANDOM.choice(TENSORS, tensors, replace=False):
        model[f"layer.{number}"] += 1


def check(model: Model, worker: Model) -> None:
    if not all(numpy.array_equal(model[name], worker[name]) for name in model):
        sys.exit("the worker's model differs from the trainer's")


def through_valkey(port: int, model: Model) -> float:
    valkey = importlib.import_module("redis").Redis("127.0.0.1", port)
    worker: Model = {}

    def hand_over() -> None:
        for name, tensor in model.items():
            valkey.set(name, tensor.data.cast("B"))
        for name in model:
            worker[name] = numpy.frombuffer(valkey.get(name), numpy.float32)

    time_taken = min(seconds(hand_over) for _ in range(2))
    check(model, worker)
    return time_taken


def measure_model(address: str, valkey_port: int | None) -> dict[str, float]:
    """Each time is that of the trainer's store and then the worker's load."""
    model = new_model()
    worker = {name: numpy.zeros_like(tensor) for name, tensor in model.items()}
    at_trainer = libzap.connect(address).create("model", "1100MiB", versioned=True)
    at_worker = libzap.connect(address).open("model")

    def hand_over(changed: int) -> float:
        train(model, changed)
        storing = seconds(lambda: at_trainer.store_tensors(model))
        return storing + seconds(lambda: at_worker.load_tensors(into=worker))

    rates = {"whole": 1 / min(hand_over(TENSORS) for _ in range(4))}
    rates["changed"] = 1 / statistics.median(hand_over(TENSORS // 100) for _ in range(5))
    check(model, worker)
    if valkey_port is not None:
        rates["valkey"] = 1 / through_valkey(valkey_port, model)
    return rates


def private_kib() -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0])


def measure_opening(address: str) -> dict[str, float]:
    model = new_model()
    region = libzap.connect(address).create("model", "1100MiB", versioned=True)
    region.store_tensors(model)
    before = private_kib()
    arrays = region.hold().tensors()
    check(model, arrays)
    return {"private_kib": max(private_kib() - before, 0)}


def measure_gathering(address: str) -> dict[str, float]:
    table = RANDOM.random((TABLE_ROWS, ROW_WORDS), dtype=numpy.float32)
    region = libzap.connect(address).create("table", table.nbytes)
    region.write(0, table)
    gathered, taken = (numpy.zeros((BATCH, ROW_WORDS), numpy.float32) for _ in range(2))
    times: dict[str, list[float]] = {"gather": [], "take": []}
    for _ in range(500):
        rows = RANDOM.integers(TABLE_ROWS, size=BATCH)
        times["gather"].append(seconds(lambda: region.gather(rows * 4 * ROW_WORDS, gathered)))
        # In its default mode, take() goes through a second buffer.
        times["take"].append(seconds(lambda: table.take(rows, axis=0, out=taken, mode="clip")))
        check({"rows": taken}, {"rows": gathered})
    return {name: BATCH / statistics.median(each) for name, each in times.items()}


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["model", address, *port]:
            print(json.dumps(measure_model(address, int(port[0]) if port else None)))
        case ["open", address]:
            print(json.dumps(measure_opening(address)))
        case ["gather", address]:
            print(json.dumps(measure_gathering(address)))
        case _:
            sys.exit(__doc__)
