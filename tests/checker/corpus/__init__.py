"""Small programs in pairs: a faulty one, and the nearest correct one.

The labels are model-labelled, from the OpenSHMEM 1.6 and UPC 1.3 memory models alone. Each holds
whatever the timing. A pair is written once, like a diff, in one of the text files here:

    == name | 2 PEs | race on x
    # Why the faulty one is at fault.
      a line of both programs
    - a line of the faulty one only
    + a line of the correct one only
    > how a finding's cure begins; the correct program does just what the first of these says
    ? the last expression, which is true on every PE of the correct one

`# !` marks the lines that a finding must name. Where the standards leave room, they are read so:

- A put, even to oneself, is complete for the same PE's get or load only after a quiet.
- Two puts to the same bytes need a fence between them.
- A store is published by a fence, a quiet, a sync or a lock's release. A flag alone is not enough.
- A plain put to a flag that another PE waits on is one race, on the flag.
- A data collective's target must be ready on every PE before any calls, unless it is reduced in
  place. The collective completes no put and publishes no store, but a member that receives
  another's data knows that the other has arrived.
- Locks that are waited for in conflicting orders are a fault, though a barrier parts the two.
"""

import re
from dataclasses import dataclass
from pathlib import Path

HEADER = re.compile(r"== (\S+) \| ([234]) PEs \| ([a-z-]+)(?: on (\w+))?")


@dataclass(frozen=True)
class Program:
    """One program. A correct one has no `kind`, and `variable` is None if there is no name."""

    name: str
    pes: int
    text: str
    kind: str | None = None
    variable: str | None = None
    lines: frozenset[int] = frozenset()
    cures: tuple[str, ...] = ()

    @property
    def compiles(self):
        """Whether it uses `@jit`, and so takes a second and not a millisecond."""
        return "@jit" in self.text


def _pair(topic, header, body):
    name, pes, kind, variable = HEADER.fullmatch(header).groups()
    assert all(line[:2] in ("  ", "- ", "+ ", "? ", "# ", "> ") for line in body), name
    faulty, correct = ([line[2:] for line in body if line[0] in f" ?{sign}"] for sign in "-+")
    marked = frozenset(k for k, line in enumerate(faulty, 1) if line.endswith("# !"))
    assert marked, name
    assert faulty != correct, name
    correct = [line.removesuffix("# !").rstrip() for line in correct]
    cures = tuple(line[2:] for line in body if line[0] == ">")
    return (
        Program(f"{topic}/{name}", int(pes), "\n".join(faulty), kind, variable, marked, cures),
        Program(f"{topic}/{name}", int(pes), "\n".join(correct)),
    )


def _pairs():
    for path in sorted(Path(__file__).parent.glob("*.txt")):
        for entry in re.split(r"\n(?=== )", path.read_text()):
            header, *body = filter(None, entry.splitlines())
            yield _pair(path.stem, header, body)


FAULTY, CORRECT = zip(*_pairs(), strict=True)
