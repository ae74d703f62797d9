"""Reading lists of hosts as people and batch systems write them, and sharing PEs out on them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

#: Each host's slots, in the order written. None where the list does not say.
Slots = dict[str, int | None]

# Nothing that a shell or ssh could take for anything but a name.
_NAME = r"(?:\w[\w.-]*@)?\w[\w.-]*"
_ENTRY = re.compile(rf"({_NAME})(?::(\d+))?", re.ASCII)
_SETTING = re.compile(r"([a-z][a-z_-]*)=(\S*)", re.IGNORECASE)
_COUNTS = ("slots", "cpu", "count")
_FORMS = "Write host, host:4 or host slots=4."
_LARGEST_FILE = 1 << 22


def parse(hosts: str | Iterable[str] | Mapping[str, int]) -> Slots:
    """Read `hosts=`: text such as "a:2,b:2", a list of such entries, or slots by name."""
    if isinstance(hosts, Mapping):
        hosts = [f"{name}:{slots}" for name, slots in hosts.items()]
    lines = hosts.splitlines() if isinstance(hosts, str) else hosts
    lines = list(lines) if isinstance(lines, Iterable) else [hosts]
    if not all(isinstance(line, str) for line in lines):
        raise TypeError(f'hosts must be text such as "a:4,b:4", or a list of names, not {hosts!r}.')
    return _slots([("hosts", line) for line in lines], "hosts")


def read(path: str | os.PathLike[str]) -> Slots:
    """Read a host file of MPICH's, Open MPI's or a batch system's."""
    try:
        # Names are ASCII, so another 8-bit encoding can spoil only comments.
        with Path(path).expanduser().open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ValueError(f"hostfile: cannot read {path}: {error.strerror}.") from None
    if len(text) > _LARGEST_FILE:
        raise ValueError(f"hostfile: {path} is far too large to be a list of hosts.")
    lines = enumerate(text.split("\n"), 1)
    return _slots([(f"{path}, line {number}", line) for number, line in lines], str(path))


def _slots(lines: list[tuple[str, str]], source: str) -> Slots:
    found: dict[str, list[int | None]] = {}
    spelling: dict[str, str] = {}
    for where, line in lines:
        try:
            for name, count in _entries(line):
                found.setdefault(spelling.setdefault(name.lower(), name), []).append(count)
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None
    if not found:
        raise ValueError(f"{source} names no host. {_FORMS}")
    if all(counts == [None] for counts in found.values()):
        return dict.fromkeys(found)
    totals = {name: sum(1 if c is None else c for c in counts) for name, counts in found.items()}
    if not any(totals.values()):
        raise ValueError(f"{source} gives no host a slot.")
    return {name: total for name, total in totals.items() if total}


def _entries(line: str) -> Iterator[tuple[str, int | None]]:
    text = re.sub(r"\s*([:=])\s*", r"\1", line.partition("#")[0])
    for entry in filter(None, map(str.split, text.split(","))):
        while entry:
            word = entry.pop(0)
            if (match := _ENTRY.fullmatch(word)) is None or word.isdigit():
                raise ValueError(f"{word[:60]!r} is not a host's name in ASCII or UTF-8. {_FORMS}")
            settings: dict[str, str] = {}
            while entry and (entry[0].isdigit() or _SETTING.fullmatch(entry[0])):
                key, _, value = entry.pop(0).rpartition("=")
                settings[key.lower().replace("-", "_") or "slots"] = value
            yield match[1], _count(match[1], match[2], settings)


def _count(name: str, given: str | None, settings: dict[str, str]) -> int | None:
    for key in settings.keys() - {*_COUNTS, "max_slots"}:
        raise ValueError(f"{name} has the setting {key!r}, which a lab cannot honour. {_FORMS}")
    counts = {given, *map(settings.get, _COUNTS)} - {None} or {settings.get("max_slots")}
    if len(counts) > 1:
        raise ValueError(f"{name} is given two different numbers of slots.")
    if (count := counts.pop()) is None:
        return None
    if not (count.isascii() and count.isdigit()):
        raise ValueError(f"{name}'s slots must be a whole number, not {count[:20]!r}.")
    return int(count)


def share_out(slots: Slots, n: int | None, usual: int) -> dict[str, int]:
    """Count each host's PEs. Slots fill in order; hosts without any get even shares."""
    if None in slots.values():
        each, extra = divmod(max(usual, len(slots)) if n is None else n, len(slots))
        shares = {name: each + (k < extra) for k, name in enumerate(slots)}
    else:
        shares, total = {}, sum(count or 0 for count in slots.values())
        if (left := total if n is None else n) > total:
            raise ValueError(
                f"{n} PEs do not fit in the {total} slots of these hosts. Ask for fewer, or give "
                "more slots, as in host:8."
            )
        for name, count in slots.items():
            shares[name] = min(count or 0, left)
            left -= shares[name]
    return {name: count for name, count in shares.items() if count}
