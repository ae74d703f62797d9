"""`?` has something to say on every public name, and the magics' help names all that they take."""

import inspect
import re
from functools import cached_property
from importlib import import_module

import pytest

import pgaslab
from pgaslab.magics import control, spmd
from pgaslab.magics.exercise import ExerciseMagics
from pgaslab.magics.heap import HeapMagics

KERNELS = [f"kernels.{name}" for name in pgaslab.kernels.MODULES.values()]
PACKAGES = ["models", "shmem", "shmem.legacy", "upc", "views", "compiler", "kernels", *KERNELS]
MODULES = ["pgaslab", *(f"pgaslab.{name}" for name in PACKAGES)]


def offered(module):
    """`__all__`, or else what the module itself defines. Constants have no docstrings."""
    if "__all__" in vars(module):
        names = set(module.__all__) - {"MYTHREAD", "THREADS"}
    else:
        names = [k for k, v in vars(module).items() if home(v) == module.__name__ and k[0] != "_"]
    return {name: value for name in names if callable(value := getattr(module, name))}


def home(value):
    return getattr(value, "__module__", None) or ""


def members(cls):
    """The methods and properties that `cls` has from pgaslab's own classes."""
    ours = [base for base in reversed(cls.__mro__) if home(base).startswith("pgaslab")]
    found = {k: v for base in ours for k, v in vars(base).items() if not k.startswith("_")}
    properties = (property, cached_property)
    return [k for k, v in found.items() if inspect.isroutine(v) or isinstance(v, properties)]


def is_documented(value):
    # A class would inherit its base's, and a dataclass is given its signature.
    text = vars(value).get("__doc__") if inspect.isclass(value) else inspect.getdoc(value)
    return bool(text) and not re.fullmatch(r"\w+\(.*\)", text)


@pytest.mark.parametrize("name", MODULES)
def test_every_public_name_has_a_docstring(name):
    module = import_module(name)
    found = {name: module, **offered(module)}
    for key, cls in list(found.items()):
        if inspect.isclass(cls):
            found |= {f"{key}.{member}": getattr(cls, member) for member in members(cls)}
    assert [key for key, value in found.items() if not is_documented(value)] == []


@pytest.mark.parametrize(
    "function",
    [pgaslab.Lab, pgaslab.Lab.run, pgaslab.Run.profile, pgaslab.upc.shared],
)
def test_the_main_entry_points_explain_each_option(function):
    options = [p.name for p in inspect.signature(function).parameters.values() if p.default is None]
    unnamed = [name for name in options if not re.search(rf"\b{name}\b", function.__doc__)]
    assert unnamed == []


def flags_of(parser):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", parser.format_usage())) - {"-h"}


def test_the_help_on_spmd_names_every_flag():
    for text in (spmd.SpmdMagics.spmd.__doc__, control.OTHER_MAGICS):
        assert flags_of(spmd.PARSER) - set(re.findall(r"--?[\w-]+", text)) == set()


def test_the_help_on_pgas_names_every_command():
    assert set(control.COMMANDS) <= set(re.findall(r"\w+", control.ControlMagics.pgas.__doc__))


@pytest.mark.parametrize(
    "magics", [control.ControlMagics, spmd.SpmdMagics, HeapMagics, ExerciseMagics]
)
def test_each_magic_shows_how_it_is_written(magics):
    for name in (*magics.magics["line"], *magics.magics["cell"]):
        assert f"%{name}" in getattr(magics, name).__doc__
        assert name == "pgas" or f"%{name}" in control.OTHER_MAGICS
