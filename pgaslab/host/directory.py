"""Which symmetric array a name means on each PE, found without asking any of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable

from pgaslab.errors import did_you_mean
from pgaslab.telemetry.catalogue import Names
from pgaslab.telemetry.tables import Variable, name_pes


class Directory(ABC):
    """Looks names up in the catalogues of one host or of several."""

    @abstractmethod
    def names(self) -> list[tuple[int, Names]]: ...

    @abstractmethod
    def line_names(self) -> list[Variable]: ...

    def variables(self) -> dict[str, Variable]:
        """Give the symmetric arrays by name. Where PEs differ on a name, the lowest decides."""
        return _of_lowest(_meanings(dict(self.names()), self.line_names()))

    def variable(self, name: str, pe: int | None = None) -> Variable:
        """Find what `name` means on `pe`, or else on the lowest PE on which it means an array."""
        return self.variable_on_each(name, [pe])[0]

    def variable_on_each(self, name: str, pes: Iterable[int | None]) -> list[Variable]:
        """Find what `name` means on each of `pes`, or raise a `NameError` that says what to do."""
        published = dict(self.names())
        meanings = _meanings(published, self.line_names())
        found = []
        for pe in pes:
            # A lost host has published nothing, and reaching for its heap will say that it is lost.
            variables = meanings[pe] if pe in meanings else _of_lowest(meanings)
            if name not in variables:
                raise NameError(_why_not(name, pe, published.values(), meanings))
            found.append(variables[name])
        return found


def _why_not(
    name: str,
    pe: int | None,
    published: Collection[Names],
    meanings: dict[int, dict[str, Variable]],
) -> str:
    if others := [other for other, there in meanings.items() if name in there]:
        return f"{name!r} is a symmetric array on {name_pes(others)}, but not on PE {pe}."
    if any(name in names.private for names in published):
        return (
            f"{name!r} is no longer symmetric: an assignment such as `{name} = {name} + 1` "
            f"made it a private value. Allocate it again, and write `{name}[:] = ...`."
        )
    if any(name in names.variables for names in published):
        return f"{name!r} has been freed: allocate it again before you use it"
    known = list(_of_lowest(meanings))
    if known:
        hint = did_you_mean(str(name), known) or f" They have {', '.join(known[:12])}."
    else:
        hint = " Allocate one on the PEs, with shmem.zeros for example."
    return f"the PEs have no symmetric array named {name!r}.{hint}"


def _meanings(published: dict[int, Names], live: list[Variable]) -> dict[int, dict[str, Variable]]:
    """Give each PE's names for the `live` allocations and for views of them."""
    ids = {array.allocation for array in live}
    bound = [variable for names in published.values() for variable in names.variables.values()]
    named = {variable.allocation for variable in bound}
    in_use = {v.name for v in bound}.union(*(names.private for names in published.values()))
    # The allocating line's name serves for an array inside an object, which has no other.
    unnamed = {a.name: a for a in live if a.allocation not in named and a.name not in in_use}
    meanings = {}
    for pe, names in published.items():
        own = {name: v for name, v in names.variables.items() if v.allocation in ids}
        # It also serves for one of the run in progress with no other, as a function's local.
        taken = {variable.allocation for variable in own.values()}.union(names.dropped)
        newer = {
            array.name: array
            for array in live
            if array.allocation >= names.next_id and array.allocation not in taken
        }
        meanings[pe] = own | unnamed | newer
    return meanings


def _of_lowest(meanings: dict[int, dict[str, Variable]]) -> dict[str, Variable]:
    return {name: v for pe in sorted(meanings, reverse=True) for name, v in meanings[pe].items()}
