"""Write the files of pinned versions afresh from pyproject.toml. `.ci/run pin` runs this."""

import subprocess
import sys
import tomllib
from pathlib import Path

BUILD_TOOLS = ["cmake", "ninja"]
# mpi4py 4.0 is built from source, and does not compile against MPICH 5.
OLD_MPI = "mpich<4.3"


def lowest(requirements: list[str]) -> list[str]:
    """Pin each package to its bound. Where an extra asks for more, the first bound counts."""
    bounds = [text.partition(",")[0].split(">=") for text in requirements if ">=" in text]
    return [f"{name}=={version}" for name, version in dict(reversed(bounds)).items()]


def write(path: str, purpose: str, requirements: list[str], *options: str) -> None:
    plain = ["--quiet", "--no-header", "--no-annotate", "--python-version", "3.11"]
    plain += ["--prerelease", "disallow"]
    command = [sys.executable, "-m", "uv", "pip", "compile", *plain, *options, "-"]
    others = "\n".join(text for text in requirements if not text.startswith("pgaslab"))
    pins = subprocess.check_output(command, input=others, text=True)
    Path(path).write_text(f"# {purpose}\n# Written by `.ci/run pin`.\n{pins}")


def main() -> None:
    settings = tomllib.loads(Path("pyproject.toml").read_text())
    extras = settings["project"]["optional-dependencies"]
    product = [*settings["build-system"]["requires"], *settings["project"]["dependencies"]]
    product += [*extras["lab"], *extras["jit"], *extras["mpi"]]
    tests = [*BUILD_TOOLS, *extras["test"]]
    write(
        "constraints.txt",
        "The versions that `make` installs and CI tests. A plain `pip install` is free of them.",
        [*product, *tests, *extras["dev"]],
        "--universal",
    )
    write(
        ".ci/intel-mac.txt",
        "The same for Intel Macs, for which Numba and others no longer make wheels.",
        [*product, *tests, *extras["dev"]],
        *("--python-platform", "x86_64-apple-darwin", "--only-binary", ":all:"),
    )
    write(
        ".ci/lowest.txt",
        "The lowest versions that pyproject.toml allows, with what the tests need beside them.",
        [*lowest(product), *tests, OLD_MPI],
    )


if __name__ == "__main__":
    main()
