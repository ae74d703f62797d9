"""Compile and link the core for every platform that has wheels. Usage: cross.py BUILD

BUILD is the folder of a native build, whose compile_commands.json names the C files and their
flags. Python's and NumPy's headers are the native ones: all four platforms have the same sizes of
types. Zig brings the compiler and each system's own headers.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

TARGETS = [
    "x86_64-linux-gnu.2.28",
    "aarch64-linux-gnu.2.28",
    "x86_64-macos.11.0",
    "aarch64-macos.11.0",
]
# Python's symbols are bound at import, so a function that a system lacks must fail to compile.
STRICT = ["-Werror=implicit-function-declaration", "-Werror=unguarded-availability"]
#: As in CMakeLists.txt: these serve C programs, which run only on Linux.
LINUX_ONLY = re.compile(r"/core/(process/\w+|c/(hooks|libc_hooks|unhooked|by_value))\.c$")
QUICK = ["-O0", "-g0", "-fno-sanitize=undefined"]


def portable_flags(command: str) -> list[str]:
    """Keep the definitions, the folders of headers and the language's version."""
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    return [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std="))]


def main(build: Path) -> None:
    sources = json.loads((build / "compile_commands.json").read_text())
    if not sources:
        sys.exit(f"The build in {build} compiles no C.")
    for target in TARGETS:
        zig = [sys.executable, "-m", "ziglang", "cc", "-target", target, *STRICT, *QUICK]
        link = ["-shared", "-undefined", "dynamic_lookup"] if "macos" in target else ["-shared"]
        wanted = [s for s in sources if "linux" in target or not LINUX_ONLY.search(s["file"])]
        for source in wanted:
            with tempfile.TemporaryDirectory() as folder:
                if "macos" in target:
                    # NumPy's headers, configured on Linux, ask for this by Linux's name.
                    Path(folder, "endian.h").write_text("#include <machine/endian.h>\n")
                flags = [*portable_flags(source["command"]), f"-I{folder}", *link]
                if subprocess.call([*zig, *flags, "-o", f"{folder}/module", source["file"]]):
                    sys.exit(f"{Path(source['file']).name} does not build for {target}.")
        print(f"{len(wanted)} C files build for {target}.", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
