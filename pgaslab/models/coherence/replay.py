"""`mesi`: the bus transactions that some accesses would cause."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from pgaslab.models.coherence import protocol
from pgaslab.models.coherence.accesses import Access, Line, in_turns, traced, written
from pgaslab.models.coherence.misses import COLD, FALSE, TRUE, Classifier, Miss
from pgaslab.models.tables import Part, Table, Tabulated
from pgaslab.telemetry.tables import Trace, name_pes

LINE_SIZES = tuple(8 << k for k in range(10))
COUNTS = (
    *("reads", "writes", "hits", "BusRd", "BusRdX", "BusUpgr", "flushes"),
    *("invalidations", "false_invalidations"),
    *("cold_misses", "true_sharing_misses", "false_sharing_misses"),
)
GROUPS = {
    "variable": ["variable"],
    "cache_line": ["variable", "home", "cache_line"],
    "line": ["file", "line"],
    "pe": ["pe"],
}
#: `steps` keeps this many accesses, and a replay of up to `_SHOWN` prints each.
MOST_STEPS, _SHOWN = 1000, 40
_SHADES = {"M": "#e5484d55", "E": "#18a37a55", "S": "#2f7ed855"}


def mesi(source: Any, *, line_bytes: int = 64, order: str = "recorded") -> Coherence:
    """Replay accesses through a snooping MESI protocol, with a private cache for each PE.

    `source` is a traced `Run`, or accesses written by hand:

        mesi("0 reads x; 1 reads x; 0 writes x")
        mesi([(pe, "write", f"c[{pe}]") for pe in (0, 1, 0, 1)])

    There, each variable starts a cache line of `line_bytes`, and its elements have 8 bytes.

    `order` is "recorded", as the accesses began, or "turns": between barriers the PEs alternate,
    an access each. That is as if they ran in step, and is the same on every machine.

    A trace lacks NumPy's own loads and stores, and the accesses of compiled code. The result's
    `notes` say what was left out.
    """
    if isinstance(line_bytes, bool) or line_bytes not in LINE_SIZES:
        raise ValueError(f"line_bytes must be a power of two from 8 to 4096, not {line_bytes!r}.")
    if order not in ("recorded", "turns"):
        raise ValueError(f"order must be 'recorded' or 'turns', not {order!r}.")
    line_bytes, notes = int(line_bytes), list[str]()
    if isinstance(trace := getattr(source, "_trace", None), Trace):
        accesses, notes = traced(trace, line_bytes)
    elif isinstance(source, Iterable):
        accesses = written(source, line_bytes)
    else:
        raise TypeError(
            f"mesi() replays a Run or a list of accesses, not {type(source).__name__}. "
            "`%%spmd --out run` keeps a cell's Run."
        )
    return Coherence(in_turns(accesses) if order == "turns" else accesses, line_bytes, notes)


def _bytes_of(access: Access) -> int:
    return (1 << access.nbytes) - 1 << access.first


class Coherence(Tabulated):
    """What a MESI bus would carry. It is modelled, not measured. `counts` is a dict of:

        reads, writes, hits    accesses, one for each cache line touched; a hit needs no bus
        BusRd, BusRdX          misses of a read, and of a write
        BusUpgr                writes to a shared copy
        flushes                modified copies that another cache had to give up to memory
        invalidations          copies taken from other caches
        false_invalidations    those whose PE was not using the bytes that were then written
        cold_misses            each PE's first access to a line
        true_sharing_misses    later misses and upgrades, for bytes that another PE was using
        false_sharing_misses   the rest: only other bytes of the line were shared

    `by()` splits them, `steps` goes access by access, and `notes` say what was left out.
    """

    def __init__(self, accesses: Sequence[Access], line_bytes: int, notes: Sequence[str]) -> None:
        self.line_bytes, self.notes = line_bytes, list(notes)
        self._pes = sorted({access.pe for access in accesses})
        self._steps: list[tuple[Any, ...]] = []
        classifiers: defaultdict[Line, Classifier] = defaultdict(Classifier)
        misses: list[Miss | None] = []
        events = []
        caches: defaultdict[Line, dict[int, str]] = defaultdict(dict)
        for access in accesses:
            pe, writing, where, *_ = access
            events.append(event := protocol.access(caches[where], pe, writing))
            misses.append(classifiers[where].note(pe, writing, _bytes_of(access), event))
            if len(self._steps) < MOST_STEPS:
                self._steps.append(self._step(access, event, caches[where]))
        self._kinds = [miss.kind if miss else "" for miss in misses[:MOST_STEPS]]
        self._table = _count(zip(accesses, events, misses, strict=True))
        self.counts = {name: int(self._table[name].sum()) for name in COUNTS}

    @property
    def invalidations(self) -> int:
        """How many copies were taken from other caches."""
        return self.counts["invalidations"]

    @property
    def transactions(self) -> int:
        """How many accesses needed the bus: BusRd, BusRdX and BusUpgr together."""
        return self.counts["BusRd"] + self.counts["BusRdX"] + self.counts["BusUpgr"]

    @property
    def steps(self) -> pd.DataFrame:
        """The first 1,000 accesses: `pe, op, element, bus, flush, invalidated`, then the
        line's state in each cache afterwards, in columns such as "PE 0", and the kind of `miss`."""
        columns = ["pe", "op", "element", "bus", "flush", "invalidated"]
        if (total := self.counts["reads"] + self.counts["writes"]) > len(self._steps):
            note = f"steps has only the first {MOST_STEPS:,} of {total:,} accesses. by() has all."
            warnings.warn(note, stacklevel=2)
        columns += [f"PE {pe}" for pe in self._pes]
        return pd.DataFrame(self._steps, columns=columns).assign(miss=self._kinds)

    def by(self, what: str = "variable") -> pd.DataFrame:
        """Split `counts` by "variable", "cache_line", source "line" or "pe", worst first.

        A cache line is numbered from its variable's start, in the memory of PE `home`.
        """
        if what not in GROUPS:
            raise ValueError(f"Counts go by {', '.join(map(repr, GROUPS))}, not {what!r}.")
        sums = self._table.groupby(GROUPS[what])[list(COUNTS)].sum().reset_index()
        return sums.sort_values("invalidations", ascending=False, kind="stable", ignore_index=True)

    def _step(self, access: Access, event: protocol.Event, held: dict[int, str]) -> tuple[Any, ...]:
        where = access.cache_line
        offset = where.number * self.line_bytes + access.first
        element = access.element or f"{where.variable} on PE {where.home}, byte {offset}"
        op = "write" if access.writing else "read"
        return access.pe, op, element, *event, *(held.get(pe, "I") for pe in self._pes)

    def _parts(self) -> Sequence[Part]:
        counts = self.counts
        total = counts["reads"] + counts["writes"]
        summary = (
            f"Modelled with MESI and {self.line_bytes}-byte lines. Accesses: {total:,}. "
            f"Bus transactions: {self.transactions:,}, of which cold misses: "
            f"{counts['cold_misses']:,}, true sharing: {counts['true_sharing_misses']:,}, false "
            f"sharing: {counts['false_sharing_misses']:,}. Invalidations: {self.invalidations:,}, "
            f"of which needless: {counts['false_invalidations']:,}."
        )
        if not total:
            return [summary, *self.notes]
        if total <= _SHOWN:
            rows = [[*_row(*step), why] for step, why in zip(self._steps, self._kinds, strict=True)]
            headings = ["access", "bus", *(f"PE {pe}" for pe in self._pes), "invalidates", "miss"]
            return [summary, Table(headings, rows, _SHADES), *self.notes]
        columns = ["variable", *COUNTS[:3], *COUNTS[-3:], "invalidations"]
        worst = self.by("variable")[columns].head(_SHOWN).itertuples(index=False)
        rows = [[name, *(f"{count:,}" for count in rest)] for name, *rest in worst]
        headings = [*columns[:4], COLD, TRUE, FALSE, "invalidations"]
        return [summary, Table(headings, rows), *self.notes]


def _row(
    pe: int, op: str, element: str, bus: str, flushed: bool, lost: tuple[int, ...], *states: str
) -> list[str]:
    traffic = (bus or "(hit)") + (" + flush" if flushed else "")
    return [f"PE {pe} {op}s {element}", traffic, *states, name_pes(lost) if lost else ""]


def _count(played: Iterable[tuple[Access, protocol.Event, Miss | None]]) -> pd.DataFrame:
    occurrences: Counter[tuple[Any, ...]] = Counter()
    for (pe, writing, where, _, _, file, line, *_), (bus, flushed, lost), miss in played:
        cause, needless = (miss.kind, len(miss.victims)) if miss else ("", 0)
        occurrences[where, pe, file, line, writing, bus, cause, flushed, len(lost), needless] += 1
    rows = []
    for (where, pe, file, line, writing, bus, cause, *losses), times in occurrences.items():
        kinds = (bus == kind for kind in ("", "BusRd", "BusRdX", "BusUpgr"))
        causes = (cause == each for each in (COLD, TRUE, FALSE))
        counts = (times * once for once in (not writing, writing, *kinds, *losses, *causes))
        rows.append((where.variable, where.home, where.number, pe, file, line, *counts))
    return pd.DataFrame(rows, columns=[*GROUPS["cache_line"], "pe", "file", "line", *COUNTS])
