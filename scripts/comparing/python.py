"""This module lists the rows and figures of the Python package."""

import functools
from dataclasses import dataclass

from common.processes import Word, run
from common.workspace import SCRIPTS, Workspace

from . import libzap, peers
from .output import Output
from .recorder import Recorder
from .samples import DEFAULT_SETTINGS, Measurement, Row

_MODEL = "Python, sock, a model of 1 GiB with 1% of its tensors changed"


@dataclass(frozen=True)
class Python:
    """Each call of run_round() measures whatever `recorder` wants, once."""

    workspace: Workspace
    recorder: Recorder

    def run_round(self) -> None:
        model = functools.cache(self._model)
        if self.recorder.start_row(Row(_MODEL, ("all changed",), 3)):
            self._rates(model(), {DEFAULT_SETTINGS: "changed", "all changed": "whole"})
        row = Row(f"{_MODEL}, against Valkey", ("redis-py",), 5)
        if peers.is_installed("valkey-server") and self.recorder.start_row(row):
            self._rates(model(), {DEFAULT_SETTINGS: "changed", "redis-py": "valkey"})
        if self.recorder.start_row(Row("Python, shm, gather 10,000 rows", ("numpy's take",), 0.67)):
            rates = self._run("gather", "shm")
            self._rates(rates, {DEFAULT_SETTINGS: "gather", "numpy's take": "take"})
        title = "Private KiB that Python takes to open and read 500 tensors of 1 GiB in all, on shm"
        self.recorder.figure(title, lambda: self._run("open", "shm").field("private_kib"))

    def _rates(self, output: Output, keys: dict[str, str]) -> None:
        for contender, key in keys.items():
            self.recorder.rate(contender, Measurement(output.field(key)))

    def _model(self) -> Output:
        if not peers.is_installed("valkey-server"):
            return self._run("model", "sock")
        with peers.valkey_server(self.workspace) as port:
            return self._run("model", "sock", port)

    def _run(self, work: str, transport: str, *arguments: Word) -> Output:
        build, site = self.workspace.build, self.workspace.build / "site"
        program = SCRIPTS.parent / "bench/python_regions.py"
        with libzap.serve(self.workspace, transport, [build / "zapd"]) as server:
            command: list[Word] = ["env", f"PYTHONPATH={site}", site / "python", program]
            return Output(program.name, run([*command, work, server.address, *arguments]))
