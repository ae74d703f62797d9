from typing import Any, SupportsIndex, TypeAlias

from numpy.typing import NDArray

_Integer: TypeAlias = SupportsIndex | NDArray[Any]

UPDATES: dict[str, int]
world_group: Group
shared_group: Group
frame_group: Group

# NumPy's stubs know only a fixed list of buffers, so these two pass for anything.
class Mapping(Any):
    length: int
    address: int
    def __init__(self, fd: int, length: int) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def commit(self, offset: int, length: int) -> bool: ...
    def release(self, offset: int, length: int) -> None: ...

class Memory(Any):
    nbytes: int
    id: int
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Group:
    valid: bool
    details: Any
    members: range
    direct: bool
    def __init__(
        self, start: int = 0, stride: int = 1, size: int = 0, board: int = -1, sequence: int = 0
    ) -> None: ...
    def dissolve(self) -> None: ...
    def spare_boards(self) -> tuple[int, int]: ...
    def allgather(
        self, op: int, payload: bytes, count: int = 0, dtype: Any = None, root: int = 0
    ) -> list[bytes]: ...

class TeamHandle:
    _group: Group | None

class CtxHandle:
    _group: Group | None

def group_of_team(team: TeamHandle | None) -> Group: ...
def open_locks() -> int: ...
def clock() -> tuple[int, int]: ...
def serve(hooks: Any) -> None: ...
def attach(segment: int, pe: int) -> None: ...
def use_transport(new: Any) -> None: ...
def open_post_office(
    send: int, probe: int, receive: int, comm: int, byte: int, any_source: int
) -> None: ...
def nudge(pe: int, nbytes: int) -> None: ...
def stop_progress() -> None: ...
def interrupt_later() -> None: ...
def begin_run(run: int, trace: bool) -> None: ...
def start_run() -> None: ...
def end_run() -> None: ...
def stop_run(status: int) -> None: ...
def my_pe() -> int: ...
def n_pes() -> int: ...
def pcontrol(level: int = 1) -> None: ...
def note_place(file: str, line: int) -> None: ...
def now() -> int: ...
def record_call(op: int, start: int, allocation: int = 0, nbytes: int = 0) -> None: ...
def find_room(lowest: int, span: int, align: int) -> int: ...
def add_block(offset: int, nbytes: int, span: int, id: int) -> Memory: ...
def free_block(offset: int) -> None: ...
def remove_block(offset: int) -> None: ...
def locate(array: NDArray[Any]) -> tuple[int, int] | None: ...
def copy_routines() -> tuple[str, ...]: ...
def set_copy_routine(name: str) -> str: ...
def ring_at(address: int) -> None: ...
def update_at(how: int, address: int, width: int, value: int, other: int) -> int: ...
def complete_all() -> None: ...
def interrupt() -> None: ...
def await_question() -> int: ...
def put(
    target: NDArray[Any],
    source: Any,
    pe: _Integer,
    size: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def get(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: _Integer,
    size: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def put_nbi(
    target: NDArray[Any],
    source: Any,
    pe: _Integer,
    size: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def get_nbi(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: _Integer,
    size: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def p(target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None) -> None: ...
def g(source: NDArray[Any], pe: _Integer, ctx: CtxHandle | None = None) -> Any: ...
def fence(ctx: CtxHandle | None = None) -> None: ...
def quiet(ctx: CtxHandle | None = None) -> None: ...
def ptr(target: NDArray[Any], pe: _Integer) -> NDArray[Any] | None: ...
def pe_accessible(pe: _Integer) -> bool: ...
def addr_accessible(addr: NDArray[Any], pe: _Integer) -> bool: ...
def iput(
    target: NDArray[Any],
    source: Any,
    pe: _Integer,
    tst: _Integer = 1,
    sst: _Integer = 1,
    size: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def iget(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: _Integer,
    tst: _Integer = 1,
    sst: _Integer = 1,
    size: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def ibput(
    target: NDArray[Any],
    source: Any,
    pe: _Integer,
    tst: _Integer = 1,
    sst: _Integer = 1,
    bsize: _Integer = 1,
    nblocks: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def ibget(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: _Integer,
    tst: _Integer = 1,
    sst: _Integer = 1,
    bsize: _Integer = 1,
    nblocks: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def atomic_set(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def atomic_inc(target: NDArray[Any], pe: _Integer, ctx: CtxHandle | None = None) -> None: ...
def atomic_add(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def atomic_and(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def atomic_or(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def atomic_xor(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def atomic_fetch(source: NDArray[Any], pe: _Integer, ctx: CtxHandle | None = None) -> Any: ...
def atomic_swap(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> Any: ...
def atomic_compare_swap(
    target: NDArray[Any], cond: Any, value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> Any: ...
def atomic_fetch_inc(target: NDArray[Any], pe: _Integer, ctx: CtxHandle | None = None) -> Any: ...
def atomic_fetch_add(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> Any: ...
def atomic_fetch_and(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> Any: ...
def atomic_fetch_or(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> Any: ...
def atomic_fetch_xor(
    target: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> Any: ...
def atomic_fetch_nbi(
    fetch: NDArray[Any], source: NDArray[Any], pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def atomic_swap_nbi(
    fetch: NDArray[Any],
    target: NDArray[Any],
    value: Any,
    pe: _Integer,
    ctx: CtxHandle | None = None,
) -> None: ...
def atomic_compare_swap_nbi(
    fetch: NDArray[Any],
    target: NDArray[Any],
    cond: Any,
    value: Any,
    pe: _Integer,
    ctx: CtxHandle | None = None,
) -> None: ...
def atomic_fetch_inc_nbi(
    fetch: NDArray[Any], target: NDArray[Any], pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def atomic_fetch_add_nbi(
    fetch: NDArray[Any],
    target: NDArray[Any],
    value: Any,
    pe: _Integer,
    ctx: CtxHandle | None = None,
) -> None: ...
def atomic_fetch_and_nbi(
    fetch: NDArray[Any],
    target: NDArray[Any],
    value: Any,
    pe: _Integer,
    ctx: CtxHandle | None = None,
) -> None: ...
def atomic_fetch_or_nbi(
    fetch: NDArray[Any],
    target: NDArray[Any],
    value: Any,
    pe: _Integer,
    ctx: CtxHandle | None = None,
) -> None: ...
def atomic_fetch_xor_nbi(
    fetch: NDArray[Any],
    target: NDArray[Any],
    value: Any,
    pe: _Integer,
    ctx: CtxHandle | None = None,
) -> None: ...
def atomic_op(
    target: NDArray[Any], value: Any, op: str, pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def atomic_fetch_op(
    target: NDArray[Any], value: Any, op: str, pe: _Integer, ctx: CtxHandle | None = None
) -> Any: ...
def atomic_fetch_op_nbi(
    fetch: NDArray[Any],
    target: NDArray[Any],
    value: Any,
    op: str,
    pe: _Integer,
    ctx: CtxHandle | None = None,
) -> None: ...
def atomic_masked_swap(target: NDArray[Any], mask: Any, value: Any, pe: _Integer) -> Any: ...
def atomic_any_width(
    op: int, target: NDArray[Any], value: Any, pe: _Integer, cond: Any = None
) -> Any: ...
def put_signal(
    target: NDArray[Any],
    source: Any,
    pe: _Integer,
    signal: NDArray[Any],
    value: Any,
    sigop: int,
    size: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def put_signal_nbi(
    target: NDArray[Any],
    source: Any,
    pe: _Integer,
    signal: NDArray[Any],
    value: Any,
    sigop: int,
    size: _Integer | None = None,
    ctx: CtxHandle | None = None,
) -> None: ...
def signal_set(
    signal: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def signal_add(
    signal: NDArray[Any], value: Any, pe: _Integer, ctx: CtxHandle | None = None
) -> None: ...
def signal_fetch(signal: NDArray[Any]) -> int: ...
def signal_wait_until(signal: NDArray[Any], cmp: int | str, value: Any) -> int: ...
def wait_until(ivar: NDArray[Any], cmp: int | str, value: Any) -> None: ...
def test(ivar: NDArray[Any], cmp: int | str, value: Any) -> bool: ...
def wait_until_all(ivars: NDArray[Any], cmp: int | str, value: Any, status: Any = None) -> None: ...
def wait_until_all_vector(
    ivars: NDArray[Any], cmp: int | str, values: Any, status: Any = None
) -> None: ...
def wait_until_any(
    ivars: NDArray[Any], cmp: int | str, value: Any, status: Any = None
) -> int | None: ...
def wait_until_any_vector(
    ivars: NDArray[Any], cmp: int | str, values: Any, status: Any = None
) -> int | None: ...
def wait_until_some(
    ivars: NDArray[Any], cmp: int | str, value: Any, status: Any = None
) -> list[int]: ...
def wait_until_some_vector(
    ivars: NDArray[Any], cmp: int | str, values: Any, status: Any = None
) -> list[int]: ...
def test_all(ivars: NDArray[Any], cmp: int | str, value: Any, status: Any = None) -> bool: ...
def test_all_vector(
    ivars: NDArray[Any], cmp: int | str, values: Any, status: Any = None
) -> bool: ...
def test_any(ivars: NDArray[Any], cmp: int | str, value: Any, status: Any = None) -> int | None: ...
def test_any_vector(
    ivars: NDArray[Any], cmp: int | str, values: Any, status: Any = None
) -> int | None: ...
def test_some(ivars: NDArray[Any], cmp: int | str, value: Any, status: Any = None) -> list[int]: ...
def test_some_vector(
    ivars: NDArray[Any], cmp: int | str, values: Any, status: Any = None
) -> list[int]: ...
def set_lock(lock: NDArray[Any]) -> None: ...
def test_lock(lock: NDArray[Any]) -> bool: ...
def clear_lock(lock: NDArray[Any]) -> None: ...
def barrier_all(*, algorithm: str | None = None) -> None: ...
def sync_all(*, algorithm: str | None = None) -> None: ...
def sync(team: TeamHandle | None = None, *, algorithm: str | None = None) -> None: ...
def broadcast(
    target: NDArray[Any],
    source: NDArray[Any],
    root: _Integer,
    size: _Integer | None = None,
    team: TeamHandle | None = None,
    *,
    algorithm: str | None = None,
) -> None: ...
def fcollect(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
) -> None: ...
def collect(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
) -> None: ...
def alltoall(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
) -> None: ...
def alltoalls(
    target: NDArray[Any],
    source: NDArray[Any],
    tst: _Integer = 1,
    sst: _Integer = 1,
    size: _Integer | None = None,
    team: TeamHandle | None = None,
) -> None: ...
def reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    op: str = "sum",
    size: _Integer | None = None,
    team: TeamHandle | None = None,
    *,
    algorithm: str | None = None,
) -> None: ...
def sum_inscan(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
) -> None: ...
def sum_exscan(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
) -> None: ...
def sum_reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
    *,
    algorithm: str | None = None,
) -> None: ...
def prod_reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
    *,
    algorithm: str | None = None,
) -> None: ...
def max_reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
    *,
    algorithm: str | None = None,
) -> None: ...
def min_reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
    *,
    algorithm: str | None = None,
) -> None: ...
def and_reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
    *,
    algorithm: str | None = None,
) -> None: ...
def or_reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
    *,
    algorithm: str | None = None,
) -> None: ...
def xor_reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    size: _Integer | None = None,
    team: TeamHandle | None = None,
    *,
    algorithm: str | None = None,
) -> None: ...
def time_loop(
    op: str,
    target: NDArray[Any],
    source: NDArray[Any],
    pe: _Integer,
    count: int,
    step: int = 0,
    span: int = 0,
) -> float: ...
def swap_wide(target: NDArray[Any], value: Any, pe: _Integer) -> Any: ...
