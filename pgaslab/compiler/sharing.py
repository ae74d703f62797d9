"""Has one PE of a host compile a program, and the others copy its machine code.

The code lies in the compiling PE's records, so only the job's own processes can reach it, and it
ends with the job. It is no collective: a PE waits only for one that is compiling the same program
at that moment, in the same run.
"""

from __future__ import annotations

import functools
import hashlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from pgaslab import core, runtime

_POLL_SECONDS = 0.005
_NOTHING = bytes(16)


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=len(_NOTHING)).digest()


@functools.cache
def _rings() -> dict[int, Any]:
    segment = runtime.current().segment
    return {pe: segment.window(pe).records["code"] for pe in segment.pes}


def _words(key: bytes) -> Any:
    return np.frombuffer(key, np.uint64)


def _find(key: bytes) -> bytes | None:
    for ring in _rings().values():
        entries = ring["entries"][: int(ring["count"])]
        for entry in entries[(entries["key"] == _words(key)).all(axis=1)]:
            code = bytes(ring["data"][int(entry["start"]) :][: int(entry["nbytes"])])
            # Its owner may have written over it since, or be doing so now.
            if digest(key + code) == entry["checksum"].tobytes():
                return code
    return None


def _publish(key: bytes, code: bytes) -> None:
    ring = _rings()[core.my_pe()]
    data, entries = ring["data"], ring["entries"]
    code = code if len(code) <= len(data) else b""
    start = int(ring["end"]) if int(ring["end"]) + len(code) <= len(data) else 0
    data[start : start + len(code)] = np.frombuffer(code, np.uint8)
    entry = _words(key), _words(digest(key + code)), start, len(code)
    entries[int(ring["count"]) % len(entries)] = entry
    ring["end"], ring["count"] = start + len(code), ring["count"] + 1


def _claim(key: bytes) -> None:
    """Wait until this PE may compile, or need not. This is Burns's lock: the lowest PE wins."""
    me, rings = core.my_pe(), _rings()
    run = rings[me]["run"] = runtime.current().window.state["run"]

    def rivals() -> list[int]:
        claiming = (pe for pe, ring in rings.items() if ring["claim"].tobytes() == key)
        return [pe for pe in claiming if pe != me and rings[pe]["run"] == run]

    while _find(key) is None:
        core.interrupt()
        yields = min(rivals(), default=me) < me
        rings[me]["claim"] = _words(_NOTHING if yields else key)
        if not yields and not rivals():
            return
        time.sleep(_POLL_SECONDS)


def copy_or_make(key: bytes, make: Callable[[], bytes]) -> bytes | None:
    """Give what another PE has made for `key`. If none has, call `make`, and give None.

    Empty bytes, or an error, tell the others that each must compile for itself, which they then
    do side by side.
    """
    try:
        _claim(key)
        if (code := _find(key)) is None:
            try:
                _publish(key, make())
            except Exception:
                _publish(key, b"")
                raise
        return code
    finally:
        _rings()[core.my_pe()]["claim"] = _words(_NOTHING)
