"""`litmus`: a small program of loads and stores, to put questions to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from pgaslab.models.memory import notation
from pgaslab.models.memory.machines import MODELS, Machine
from pgaslab.models.memory.notation import Code, Instruction, spelled
from pgaslab.models.memory.outcomes import Interleaving, Outcomes
from pgaslab.models.tables import Part, Table, Tabulated

if TYPE_CHECKING:
    import pandas as pd

Condition = str | Mapping[str, int]


def litmus(*program: str, ask: Condition | None = None) -> Litmus:
    """Make a litmus program: from a text for each PE, from columns, or from a classic's name.

        litmus("x = 1; r0 = y", "y = 1; r1 = x", ask="r0=0 r1=0")
        litmus('''x = 1  | y = 1
                  r0 = y | r1 = x''')
        litmus("SB")        # or MP, LB, WRC, IRIW, 2+2W, CoRR

    `r0`, `r1` and so on are registers. Other names are shared variables, which start at 0.

        x = 1, x = r0   a store
        r0 = x          a load
        fence           waits until the stores that this PE has made or seen have reached all PEs
        store_fence     keeps this PE's earlier stores ahead of its later ones, as `shmem.fence`

    `ask` is the outcome of interest, for `allows` and `explain`. A classic has its own.
    `.outcomes("TSO")` lists what a model allows, and `lab.litmus(program)` tries the real CPU.
    """
    for text in program:
        if not isinstance(text, str):
            raise TypeError(
                f"litmus() takes text, not {type(text).__name__}: a name, or each PE's program, "
                "as in litmus('x = 1; r0 = y', 'y = 1; r1 = x')."
            )
    if len(program) == 1 and program[0].strip() and not set(program[0]) & set("=|;"):
        key = notation.classic(program[0])
        name, texts, asked = notation.CLASSICS[key]
        return Litmus(notation.parse(texts), asked if ask is None else ask, f"{key} ({name})")
    return Litmus(notation.parse(program), ask)


class Litmus(Tabulated):
    """A litmus program for `pes` PEs, from `litmus()`.

    An outcome has the values of `names`: the registers, and at the end those variables that
    several PEs store to or that `ask` mentions. `ask` is a dict, which may be empty.
    """

    def __init__(self, code: Code, ask: Condition | None, name: str = "") -> None:
        variables, registers = notation.variables(code), notation.registers(code)
        self.ask = {} if ask is None else notation.condition(ask, registers + variables)
        raced = [each for each in variables if len(notation.users(code, "store", each)) > 1]
        finals = tuple(each for each in variables if each in raced or each in self.ask)
        self.names = (registers + finals) or variables
        self.name, self.pes = name, len(code)
        self._code = code
        self._explored: dict[str, Outcomes] = {}

    def outcomes(self, model: str = "SC") -> Outcomes:
        """Give all that "SC", "TSO", "PC" or "PSO" allows, each with an interleaving."""
        if (key := str(model).upper()) not in MODELS:
            raise ValueError(f"There is no model {model!r}. There are {', '.join(MODELS)}.")
        if key not in self._explored:
            found = Machine(self._code, key).explore(self.names)
            self._explored[key] = Outcomes(key, self.names, found, self.pes)
        return self._explored[key]

    def allows(self, model: str, outcome: Condition | tuple[int, ...] | None = None) -> bool:
        """Tell whether `model` allows an outcome such as "r0=0 r1=0". By default it is `ask`."""
        return self._or_asked(outcome) in self.outcomes(model)

    def explain(
        self, model: str, outcome: Condition | tuple[int, ...] | None = None
    ) -> Interleaving:
        """Give the steps by which `model` reaches an outcome. By default it is `ask`."""
        wanted = self._or_asked(outcome)
        try:
            return self.outcomes(model)[wanted]
        except KeyError as error:
            others = " and ".join(each for each in MODELS if self.allows(each, wanted))
            rest = f"Try {others}." if others else "So do the other models."
            raise ValueError(f"{error.args[0]}: no interleaving reaches it. {rest}") from None

    def verdicts(self) -> pd.DataFrame:
        """Give a row for each outcome of any model: `names`, and whether each model allows it."""
        return verdicts_on(self, ())

    def fenced(self) -> Litmus:
        """Give the same program with a `fence` between every two accesses of a PE."""
        fence = Instruction("fence")
        code = tuple(
            tuple(step for each in column if each.variable for step in (fence, each))[1:]
            for column in self._code
        )
        return Litmus(code, self.ask, self.name and f"{self.name}, fenced")

    def _or_asked(self, outcome: Condition | tuple[int, ...] | None) -> Condition | tuple[int, ...]:
        if outcome is None and not self.ask:
            raise ValueError(
                f"Say which outcome, such as '{self.names[0]}=0', here or in litmus(..., ask=...)."
            )
        return self.ask if outcome is None else outcome

    def _parts(self) -> Sequence[Part]:
        rows = list(zip_longest(*(map(str, column) for column in self._code), fillvalue=""))
        table = Table([f"PE {pe}" for pe in range(self.pes)], rows)
        question = f"Can it end with {spelled(self.ask)}?" if self.ask else ""
        return [part for part in (self.name, table, question) if part]


def verdicts_on(program: Litmus, more: Iterable[tuple[int, ...]]) -> pd.DataFrame:
    """The models' verdicts on all that any of them allows, and on some `more` outcomes."""
    import pandas as pd

    allowed = [set(program.outcomes(model)) for model in MODELS]
    rows = [
        (*values, *(values in each for each in allowed))
        for values in sorted(set(more).union(*allowed))
    ]
    return pd.DataFrame(rows, columns=[*program.names, *MODELS])
