"""Pairs a handed-in notebook's cells with the instructor's. Editors lose ids and tags."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pgaslab.exercises.history import set_by
from pgaslab.exercises.notebooks import Cell

#: The share of their words that two cells must have in common, if nothing else links them.
_ALIKE = 0.5
_CHECK = re.compile(r"(?:\s*#.*\n)*\s*%%exercise\b(.*)")


class _Traits(NamedTuple):
    place: int
    kind: str
    id: object
    words: list[str]
    vocabulary: set[str]
    names: set[str]
    #: The title of the check, if the next code cell is one.
    checked_by: str | None


def title_in(source: str) -> str | None:
    """The title of a check, which the student may have damaged. None for any other cell."""
    found = _CHECK.match(source)
    return " ".join(re.sub(r"\s--\w+\s+\S+", "", found[1]).split()) if found else None


def align(master: Sequence[Cell], handed_in: Sequence[Cell]) -> list[tuple[int, int]]:
    """Give the pairs of indices, rising in both, whose likeness adds up to the most.

    Checks are in no pair, since where the student has put them says nothing of the other cells.
    """
    ours, theirs = list(_traits(master))[::-1], list(_traits(handed_in))[::-1]
    best = [[0.0] * (len(theirs) + 1) for _ in range(len(ours) + 1)]
    for i, one in enumerate(ours):
        for j, other in enumerate(theirs):
            best[i + 1][j + 1] = max(
                best[i][j + 1], best[i + 1][j], best[i][j] + _likeness(one, other)
            )
    pairs, i, j = [], len(ours) - 1, len(theirs) - 1
    while i >= 0 and j >= 0:
        likeness = _likeness(ours[i], theirs[j])
        if likeness and best[i + 1][j + 1] == best[i][j] + likeness:
            pairs.append((ours[i].place, theirs[j].place))
            i, j = i - 1, j - 1
        elif best[i + 1][j + 1] == best[i][j + 1]:
            i -= 1
        else:
            j -= 1
    return pairs[::-1]


def _traits(cells: Sequence[Cell]) -> Iterator[_Traits]:
    """From the last cell to the first."""
    below = None
    for place, cell in reversed(list(enumerate(cells))):
        source, kind = cell["source"], cell["cell_type"]
        title = title_in(source)
        if title is None:
            # Colab keeps the id among the metadata.
            identity = cell.get("id") or cell["metadata"].get("id")
            names = set_by(source) if kind == "code" else set()
            vocabulary = set(re.findall(r"\w+", source))
            yield _Traits(place, kind, identity, source.split(), vocabulary, names, below)
        if kind == "code":
            below = title


def _likeness(one: _Traits, other: _Traits) -> float:
    """Zero for cells that have nothing to do with each other."""
    if one.kind != other.kind:
        return 0
    same_id = one.id is not None and one.id == other.id
    if one.words == other.words:
        return 4 + same_id
    shared = len(one.vocabulary & other.vocabulary) / (len(one.vocabulary | other.vocabulary) or 1)
    names = len(one.names & other.names) / (len(one.names) or 1)
    # An id alone proves little, since some tools number the cells afresh.
    likeness = (shared if shared >= _ALIKE else 0) + (names if names > _ALIKE else 0)
    same_check = one.checked_by is not None and one.checked_by == other.checked_by
    # An answer that was written afresh, with no `--out`, has only its place to be known by.
    in_place = same_check and one.words[:1] == other.words[:1] == ["%%spmd"]
    return likeness + 0.5 * same_id + (same_check if likeness else 0.25 * in_place)
