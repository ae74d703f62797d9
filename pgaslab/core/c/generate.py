"""Build step: make the headers and the library from `table.py`. Usage: generate.py FOLDER."""

from __future__ import annotations

import re
import runpy
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
table = runpy.run_path(str(HERE / "table.py"))
records = runpy.run_path(str(HERE.parents[1] / "records.py"))
TABLE, C_TYPES, FUNDAMENTAL = table["TABLE"], table["C_TYPES"], table["FUNDAMENTAL"]
# The signed types, which the standard's bitwise atomics have only by their exact widths.
EXACT_ONLY = {"int32": "int", "int64": "long"}


@dataclass(frozen=True)
class Routine:
    """One routine of a row. `element` is the C type that it moves, or a number of bytes."""

    row: Any
    returns: str
    name: str
    parameters: tuple[str, ...]
    element: str

    @property
    def arguments(self) -> list[str]:
        named = (each for each in self.parameters if each not in ("void", "..."))
        return [re.split(r"\W", each)[-1] for each in named]

    def prototype(self, name: str = "") -> str:
        gap = "" if self.returns.endswith("*") else " "
        return f"{self.returns}{gap}{name or self.name}({', '.join(self.parameters)})"

    def with_ctx(self) -> Routine:
        rest = [each for each in self.parameters if each != "void"]
        name = self.name.replace("shmem_", "shmem_ctx_")
        return replace(self, name=name, parameters=("shmem_ctx_t ctx", *rest))


def parse(row: Any, ctype: str = "TYPE", prefix: str = "", size: str = "") -> Routine:
    text = row.prototype.replace("TYPE", ctype).replace("#", size)
    returns, name, parameters = re.findall(r"(.*?) ?(\w+)\((.*)\)", text)[0]
    element = ctype
    if size:
        element = "1" if size == "mem" else str(int(size) // 8)
    elif not prefix:
        element = "uint64_t" if "uint64_t" in parameters else "long"
    name = name.replace("shmem_", f"shmem_{prefix}")
    return Routine(row, returns, name, tuple(parameters.split(", ")), element)


def typed(row: Any, name: str) -> Routine:
    return parse(row, C_TYPES[name], f"{name}_")


def routines() -> Iterator[Routine]:
    for row in TABLE:
        forms = [typed(row, name) for name in row.types]
        forms += [parse(row, "void", size=size) for size in row.sizes]
        for routine in forms or [parse(row)]:
            yield routine
            if row.ctx:
                yield routine.with_ctx()


def declaration(routine: Routine, prefix: str = "") -> str:
    """Declare a routine. Its parameters have no names, which a program's macros could replace."""
    named = {*routine.arguments}
    parameters = [
        re.sub(r" ?(\w+)$", lambda last: f" /* {last[1]} */" if last[1] in named else last[0], each)
        for each in routine.parameters
    ]
    ends = " __attribute__((__noreturn__))" if routine.name == "shmem_global_exit" else ""
    prototype = replace(routine, parameters=tuple(parameters)).prototype(prefix + routine.name)
    return f"PGAS_API {prototype}{ends};"


def selectable(row: Any) -> list[Routine]:
    """Give the routines behind a row's generic name: one for each distinct type."""
    exact = [name for name, same in EXACT_ONLY.items() if same not in row.types]
    names = [name for name in row.types if name in FUNDAMENTAL or name in exact]
    return [typed(row, name) for name in names if row.generic]


def choices(forms: list[Routine], position: int) -> str:
    """List the associations of a `_Generic` on the pointer that is the argument at `position`."""
    qualifiers = ["", "volatile "]
    if forms[0].parameters[position].startswith("const"):
        qualifiers.append("const ")
    return ", \\\n".join(
        "    " + ", ".join(f"{qualifier}{form.element} *: {form.name}" for qualifier in qualifiers)
        for form in forms
    )


def generic_macro(row: Any) -> str:
    forms, name = selectable(row), parse(row).name
    if forms[0].parameters[0].startswith("shmem_team_t"):
        selection = f"PGAS_SECOND(__VA_ARGS__, 0), \\\n{choices(forms, 1)}"
    else:
        selection = f"PGAS_FIRST(__VA_ARGS__, 0), \\\n{choices(forms, 0)}"
    if row.ctx:
        twins = choices([form.with_ctx() for form in forms], 1)
        selection += (
            f", \\\n    shmem_ctx_t: _Generic(PGAS_SECOND(__VA_ARGS__, 0), \\\n{twins}, \\\n"
            "    default: shmem_has_no_routine_for_this_type)"
        )
    return f"#define {name}(...) _Generic({selection})(__VA_ARGS__)"


def overloads(row: Any, taken: set[str]) -> Iterator[str]:
    """Give C++ the generic name, in each form that is not `taken` by a routine of that name."""
    forms, name = selectable(row), parse(row).name
    for form in forms + [form.with_ctx() for form in forms if row.ctx]:
        if form.prototype(name) not in taken:
            numbered = tuple(
                re.sub(r"\w+$", f"_{k}", each) for k, each in enumerate(form.parameters)
            )
            form = replace(form, parameters=numbered)
            call = f"{form.name}({', '.join(form.arguments)})"
            yield f"PGAS_INLINE {form.prototype(name)} {{ return {call}; }}"


def definition(routine: Routine) -> str:
    row, element, returns = routine.row, routine.element, routine.returns
    call = row.call
    if call == "in_python":
        words = ", ".join(f"(intptr_t){each}" for each in routine.arguments)
        call = f"in_python((int64_t[]){{{words or 0}}}, {len(routine.arguments)}, &result)"
    if not call:
        return f"DEFINE({routine.name}) {routine.prototype()} {{}}"
    if "ctx" not in routine.arguments:
        call = call.replace("(ctx,", "(SHMEM_CTX_DEFAULT,")
    entry, arguments = call.removesuffix(")").split("(", 1)
    kind, width = f"KIND({element})", f"sizeof({element})"
    if element.isdigit():
        kind, width = "'V'" if element == "16" else "'u'", element
    detail = re.sub(r"OPERATOR_(\w+)", lambda m: str(int(records["Operator"][m[1]])), row.detail)
    fetches = entry in ("get", "atomic") and returns != "void"
    result = f"{returns} result;" if fetches else "int64_t result = 0;"
    if "result" not in arguments and returns == "void":
        result = ""
    cast = "(void *)(intptr_t)" if returns == "void *" else ""
    ending = "" if returns == "void" else f"return {cast}result;"
    macro = "JUMP" if entry in ("put", "order") else "CALL"
    return (
        f"DEFINE({routine.name}) {routine.prototype()} {{\n    {result}\n"
        f"    {macro}({entry}, ({int(records['Op'][row.op])}, {detail}, {width}, {kind}), "
        f'"{routine.name}", {arguments});\n'
        f"    {'__builtin_unreachable();' if routine.name == 'shmem_global_exit' else ending}\n}}"
    )


def files() -> dict[str, str]:
    """Give the text of each file."""
    every = list(routines())
    rows = [row for row in TABLE if selectable(row)]
    taken = {routine.prototype() for routine in every}
    parts = {
        "ROUTINES": map(declaration, every),
        "GENERICS": map(generic_macro, rows),
        "OVERLOADS": (line for row in rows for line in overloads(row, taken)),
        "PROFILING": (declaration(routine, "p") for routine in every),
        "DEFINITIONS": map(definition, every),
    }

    def filled(name: str) -> str:
        return re.sub(r"@(\w+)@", lambda m: "\n".join(parts[m[1]]), (HERE / name).read_text())

    return {
        "include/shmem.h": filled("shmem.h.in"),
        "include/pshmem.h": filled("pshmem.h.in"),
        "include/shmemx.h": "/* pgaslab has no extensions. */\n#include <shmem.h>\n",
        **{
            f"include/mpp/{name}": f'#include "../{name}"\n'
            for name in ("shmem.h", "shmemx.h", "pshmem.h")
        },
        "library.c": filled("library.c.in"),
    }


if __name__ == "__main__":
    for name, text in files().items():
        path = Path(sys.argv[1], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
