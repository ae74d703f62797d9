"""What a litmus program can do under one model, and how."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pgaslab.models.memory.machines import Step
from pgaslab.models.memory.notation import condition, spelled
from pgaslab.models.tables import Fold, Part, Table, Tabulated
from pgaslab.units import counted

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Interleaving(Tabulated):
    """One way to reach `outcome`, a dict, under `model`. It delays as few stores as it can.

    Each of `steps` has the `pe`, its `action`, and then the `memory` and the stores `waiting`.
    """

    model: str
    outcome: dict[str, int]
    steps: tuple[Step, ...]
    _pes: int

    def _table(self) -> Table:
        pes = range(self._pes)
        headings = [*(f"PE {pe}" for pe in pes), "memory", "unfinished"]
        rows = [
            [*(action if pe == who else "" for pe in pes), memory, waiting]
            for who, action, memory, waiting in self.steps
        ]
        if any(step.waiting for step in self.steps):
            return Table(headings, rows)
        return Table(headings[:-1], [row[:-1] for row in rows])

    def _parts(self) -> Sequence[Part]:
        return [f"How {self.model} reaches {spelled(self.outcome)}:", self._table()]


class Outcomes(Tabulated, Mapping[tuple[int, ...], Interleaving]):
    """Every outcome that `model` allows: a tuple of the values of `names`, and how it comes about.

    `(0, 0) in outcomes` asks about one, and `outcomes[0, 0]` is its `Interleaving`. Text such as
    "r0=0 r1=0" or a dict will do too, and may leave names out.
    """

    def __init__(
        self,
        model: str,
        names: tuple[str, ...],
        found: Mapping[tuple[int, ...], tuple[Step, ...]],
        pes: int,
    ) -> None:
        self.model, self.names = model, names
        self._found = {
            values: Interleaving(model, dict(zip(names, values, strict=True)), steps, pes)
            for values, steps in found.items()
        }

    @property
    def data(self) -> pd.DataFrame:
        """A row for each outcome, with a column for each name."""
        import pandas as pd

        return pd.DataFrame(list(self), columns=list(self.names))

    def __getitem__(self, key: Any) -> Interleaving:
        if isinstance(key, tuple | list):
            if len(key) != len(self.names):
                raise ValueError(f"Give a value for each of {', '.join(self.names)}, not {key!r}.")
            key = dict(zip(self.names, key, strict=True))
        wanted = condition(key, self.names)
        for each in self._found.values():
            if wanted.items() <= each.outcome.items():
                return each
        raise KeyError(f"{self.model} forbids {spelled(wanted)}")

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def _parts(self) -> Sequence[Part]:
        return [f"{self.model} allows {counted(len(self), 'outcome')}:", *self._folds()]

    def _folds(self) -> list[Fold]:
        return [Fold(spelled(each.outcome), each._table()) for each in self._found.values()]

    def __repr__(self) -> str:
        return "\n  ".join([super().__repr__(), *(fold.label for fold in self._folds())])
