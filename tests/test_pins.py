"""What CI installs as the lowest versions is what pyproject.toml declares."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parent.parent


def test_ci_tests_the_lower_bound_of_every_dependency():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = settings["project"]["optional-dependencies"]
    declared = [*settings["build-system"]["requires"], *settings["project"]["dependencies"]]
    bounds = {}
    for wanted in map(Requirement, [*declared, *extras["lab"], *extras["jit"], *extras["mpi"]]):
        (bound,) = (Version(part.version) for part in wanted.specifier if part.operator == ">=")
        bounds[wanted.name] = min(bound, bounds.get(wanted.name, bound))
    lines = (ROOT / ".ci/lowest.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    assert {name: Version(pins.get(name, "0")) for name in bounds} == bounds, "Run `.ci/run pin`."
