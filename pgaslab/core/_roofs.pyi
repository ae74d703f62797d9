from typing import Any

from numpy.typing import NDArray

__test__: dict[str, str]
LOOPS: tuple[str, ...]

def stream(
    loop: str, a: NDArray[Any], b: NDArray[Any], c: NDArray[Any], scalar: float, passes: int
) -> None: ...
def multiply_adds(steps: int) -> float: ...
def instructions() -> str: ...
