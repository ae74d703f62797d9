"""`pgaslab run --trace`: records a script's run, and saves it however it ends."""

from __future__ import annotations

import os
import sys
from dataclasses import replace

from pgaslab.engine.script import Program
from pgaslab.host import Host, Recorder
from pgaslab.lab import sources
from pgaslab.results.run import Run
from pgaslab.storage.files import check_writable
from pgaslab.telemetry.findings import Check

_KEPT_OUTPUT = 1 << 20
_CUT = b"\n[the rest is left out]\n"


class Tracing:
    """Follows the next run on `host`. An OSError says at once if `path` cannot be written."""

    def __init__(
        self, host: Host, program: Program, path: str, events: int | None, emulated: str
    ) -> None:
        # `--trace prog.py data` is a slip, and the trace would take the program's place.
        if path.endswith((".py", ".c", ".cc", ".cpp", ".cxx")):
            raise ValueError(f"--trace takes the file to save the run in, not {path!r}")
        check_writable(path)
        script = program.name if program.source is not None or program.binary else ""
        if os.path.exists(path) and os.path.exists(script) and os.path.samefile(path, script):
            raise ValueError(f"--trace would overwrite the program, {script!r}")
        self._program, self._path, self._emulated = program, path, emulated
        self.recorder = Recorder(host, host.run + 1, events)
        self._output = [(bytearray(), bytearray()) for _ in range(host.n)]

    def keep_output(self, pe: int, descriptor: int, data: bytes) -> None:
        """Keep the beginning of what a PE writes to descriptor 1 or 2."""
        kept = self._output[pe][descriptor - 1]
        if (room := _KEPT_OUTPUT - len(kept)) >= 0:
            kept += data if len(data) <= room else data[:room] + _CUT

    def save(self, check: Check | None, error: str | None) -> bool:
        """Write the file, or say why not."""
        trace, program = replace(self.recorder.finish(), check=check, error=error), self._program
        trace = replace(trace, emulated=self._emulated)
        texts = sources.texts_of(trace.files)
        if program.source is not None:
            texts[os.path.abspath(program.name)] = program.source
        out, err = ([each[k].decode(errors="replace") for each in self._output] for k in (0, 1))
        try:
            Run([None] * len(out), out, err, trace, texts, shake=program.shake).save(self._path)
        except (OSError, ValueError) as fault:
            print(f"pgaslab run: the trace is lost: {fault}", file=sys.stderr)
            return False
        return True
