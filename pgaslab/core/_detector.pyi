from typing import TypeAlias, final

__test__: dict[str, str]

_Site: TypeAlias = tuple[int, int, int, int, int, int, int, int, int, int]
_Lock: TypeAlias = tuple[int, int, int, int]

@final
class Process:
    texts: dict[int, bytes]
    ended: bool

@final
class Conflict:
    first: _Site | None
    second: _Site
    release: tuple[int, int, int, int, int] | None
    chunk: tuple[_Site, int] | None
    overtaken: bool
    early: bool
    in_team: bool
    owner: int
    issued: bool
    truncated: bool
    contexts: tuple[int, int]
    phases: tuple[int, int]
    masks: dict[int, int]
    low: int
    high: int

@final
class History:
    number: int
    first_phase: int
    last_phase: int
    repeats: bool
    def follows(self, line: int) -> bool: ...
    def alternates_with(self, line: int) -> bool: ...
    def overwrites(self, line: int) -> bool: ...

@final
class Detector:
    processes: list[Process]
    conflicts: list[Conflict]
    communicated: set[int]
    has_split_barrier: bool
    misses: set[_Site]
    stray_unlocks: dict[tuple[_Lock, _Site], tuple[_Site | None, int]]
    nestings: dict[
        tuple[_Lock, _Lock], dict[tuple[int, frozenset[_Lock]], tuple[_Site, _Site, int]]
    ]
    def __new__(cls, n: int) -> Detector: ...
    def history(self, site: tuple[int, ...]) -> History: ...
    def feed(self, pieces: list[tuple[int, bytes]]) -> None: ...
