"""This module lists the rows and figures of a versioned value, with no setting changed."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

from common.processes import Word, run
from common.workspace import Workspace

from . import libzap
from .output import Output
from .recorder import Recorder
from .samples import DEFAULT_SETTINGS, Measurement, Row

_SIZE = 1 << 30

# Each has a transport, a call, its reference, that reference's name in the tables, and a target.
_WHOLE_VALUES = (
    ("shm", "store", "memcpy", "memcpy", 0.35),
    ("shm", "load", "memcpy", "memcpy", 0.4),
    ("sock", "store", "write", "a raw write", 0.6),
    ("sock", "load", "read", "a raw read", 0.75),
)


@dataclass(frozen=True)
class Versions:
    """Each call of run_round() measures whatever `recorder` wants, once."""

    workspace: Workspace
    recorder: Recorder

    def run_round(self) -> None:
        self._whole_values()
        self._updates()
        self._figures()

    def _whole_values(self) -> None:
        whole = functools.cache(functools.partial(self._on_own_daemon, "whole"))
        for transport, call, key, reference, target in _WHOLE_VALUES:
            title = f"{transport}, {call} a version of 1 GiB, all changed"
            if self.recorder.start_row(Row(title, (reference,), target, _SIZE)):
                self._rates(whole(transport), {DEFAULT_SETTINGS: call, reference: key})

    def _updates(self) -> None:
        for transport in ("shm", "sock"):
            title = f"{transport}, update and refresh 1% of a version of 1 GiB"
            if self.recorder.start_row(Row(title, ("a store and a load",), 20)):
                output = self._on_own_daemon("update", transport)
                self._rates(output, {DEFAULT_SETTINGS: "update", "a store and a load": "whole"})

    def _figures(self) -> None:
        hops = functools.cache(self._hops)

        def percent(hop: str) -> float:
            return 100 * hops().field(hop)

        for hop in ("writer", "mirror", "reader", "checkpoint"):
            title = f"% of a version that its {hop} moves after a change of 1% (target: 1.5)"
            self.recorder.figure(title, functools.partial(percent, hop))
        title = "Times that an overtaken reader moves a version (target: under 1.3)"
        self.recorder.figure(title, self._overtaken)

    def _rates(self, output: Output, keys: dict[str, str]) -> None:
        for contender, key in keys.items():
            self.recorder.rate(contender, Measurement(output.field(key)))

    def _run(self, work: str, *arguments: Word) -> Output:
        program = self.workspace.build / "plain-versions"
        return Output("plain-versions", run([program, work, _SIZE, *arguments]))

    def _on_own_daemon(self, work: str, transport: str) -> Output:
        with libzap.serve(self.workspace, transport, [self.workspace.build / "zapd"]) as server:
            return self._run(work, server.address)

    def _hops(self) -> Output:
        workspace, zapd = self.workspace, self.workspace.build / "zapd"
        with tempfile.TemporaryDirectory(dir=workspace.folder) as name:
            lower, upper, state = (Path(name, each) for each in ("lower", "upper", "state"))
            lower.write_text(f"state_dir: {state}\n", encoding="utf-8")
            with libzap.serve(workspace, "sock", [zapd, "-c", lower]) as source:
                entry = f"collect: {{from: '{source.address}', region: value, every: 24h}}\n"
                upper.write_text(entry, encoding="utf-8")
                with libzap.serve(workspace, "sock", [zapd, "-c", upper]) as mirror:
                    return self._run("hops", source.address, mirror.address, state)

    def _overtaken(self) -> float:
        command: list[Word] = [self.workspace.build / "zapd", "-x", "shm:localhost:0"]
        with libzap.serve(self.workspace, "sock", command) as server:
            on_sock = "sock:" + server.process.await_log("listening on sock:")
            return self._run("overtaken", on_sock, server.address).field("times")
