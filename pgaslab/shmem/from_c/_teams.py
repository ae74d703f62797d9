"""Making and destroying teams and contexts. C knows each by a number, its handle."""

from __future__ import annotations

import ctypes
import itertools
from typing import TypeVar

from pgaslab import core
from pgaslab.shmem._teams import CTX_DEFAULT, TEAM_SHARED, TEAM_WORLD, Ctx, Team
from pgaslab.shmem.from_c._refusals import no_such_handle, pointee

T = TypeVar("T", Team, Ctx)

_INVALID, _WORLD, _SHARED = range(3)
_NUM_CONTEXTS = 1
#: Half of the core's table, so that a free place in it is soon found.
_MOST_HANDLES = 1 << 15
_numbers = itertools.count(_SHARED + 1)
_teams: dict[int, Team] = {_WORLD: TEAM_WORLD, _SHARED: TEAM_SHARED}
_contexts: dict[int, Ctx] = {_WORLD: CTX_DEFAULT}
#: The handle of each context's team.
_team_of = {_WORLD: _WORLD}


def forget_handles() -> None:
    for handle in [*_teams, *_contexts]:
        if handle > _SHARED:
            _withdraw(handle)


def _withdraw(handle: int) -> None:
    core.publish_handle(handle, None)
    for table in (_teams, _contexts, _team_of):
        table.pop(handle, None)


def _publish(made: T, table: dict[int, T]) -> int:
    if not made:
        return _INVALID
    handle = next(number for number in _numbers if core.publish_handle(number, made._group))
    table[handle] = made
    return handle


def handle_of(given: Team | Ctx) -> int:
    """Give the number by which C can use a team or a context that Python has made."""
    made = [*_teams.items(), *_contexts.items()]
    for handle in (k for k, each in made if not each):
        _withdraw(handle)
    if not given:
        return _INVALID
    if isinstance(given, Team):
        return next((k for k in _teams if _teams[k] == given), 0) or _publish(given, _teams)
    handle = next((k for k in _contexts if _contexts[k] == given), 0) or _publish(given, _contexts)
    _team_of[handle] = handle_of(given.get_team())
    return handle


def _find(table: dict[int, T], handle: int, name: str) -> T:
    if handle not in table:
        raise no_such_handle(name, handle)
    return table[handle]


def _result(address: int, name: str) -> ctypes.c_size_t:
    """Give the place for a new handle. It holds the invalid one until there is another."""
    result: ctypes.c_size_t = pointee(address, name, ctypes.c_size_t)
    result.value = _INVALID
    return result


def _config(address: int, mask: int) -> dict[str, int]:
    return {"num_contexts": pointee(address, "config").value} if mask & _NUM_CONTEXTS else {}


def _require_room() -> None:
    if len(_teams) >= _MOST_HANDLES // 2:
        raise RuntimeError(f"a PE can be in {len(_teams)} teams: destroy those that are done")


def shmem_team_split_strided(
    parent: int, start: int, stride: int, size: int, config: int, mask: int, new_team: int
) -> bool:
    result = _result(new_team, "new_team")
    if parent == _INVALID:
        return True
    team, last = _find(_teams, parent, "parent_team"), start + (size - 1) * stride
    ranks = range(team.n_pes())
    if size < 1 or start not in ranks or last not in ranks or (size > 1 and not stride):
        return True
    _require_room()
    result.value = _publish(team.split_strided(start, stride, size, _config(config, mask)), _teams)
    return False


def shmem_team_split_2d(
    parent: int, xrange: int, xconfig: int, xmask: int, x: int, yconfig: int, ymask: int, y: int
) -> bool:
    results = _result(x, "xaxis_team"), _result(y, "yaxis_team")
    if parent == _INVALID or xrange < 1:
        return True
    _require_room()
    team = _find(_teams, parent, "parent_team")
    axes = team.split_2d(xrange, _config(xconfig, xmask), _config(yconfig, ymask))
    for result, axis in zip(results, axes, strict=True):
        result.value = _publish(axis, _teams)
    return False


def shmem_team_get_config(team: int, mask: int, config: int) -> bool:
    if team == _INVALID:
        return True
    settings = _find(_teams, team, "team").get_config()
    if mask & _NUM_CONTEXTS:
        pointee(config, "config").value = settings["num_contexts"]
    return False


def shmem_team_destroy(team: int) -> None:
    if team in (_WORLD, _SHARED):
        raise ValueError("a predefined team cannot be destroyed")
    if team != _INVALID:
        _find(_teams, team, "team").destroy()
        for handle in [team, *(ctx for ctx, owner in [*_team_of.items()] if owner == team)]:
            _withdraw(handle)


def shmem_team_create_ctx(team: int, options: int, ctx: int) -> bool:
    result = _result(ctx, "ctx")
    if team == _INVALID or len(_contexts) >= _MOST_HANDLES:
        return True
    result.value = _publish(_find(_teams, team, "team").create_ctx(options), _contexts)
    _team_of[result.value] = team
    return False


def shmem_ctx_create(options: int, ctx: int) -> bool:
    return shmem_team_create_ctx(_WORLD, options, ctx)


def shmem_ctx_get_team(ctx: int, team: int) -> bool:
    result = _result(team, "team")
    if ctx == _INVALID:
        return True
    _find(_contexts, ctx, "ctx")
    result.value = _team_of[ctx]
    return False


def shmem_ctx_destroy(ctx: int) -> None:
    if ctx == _WORLD:
        raise ValueError("SHMEM_CTX_DEFAULT cannot be destroyed")
    if ctx != _INVALID:
        _find(_contexts, ctx, "ctx").destroy()
        _withdraw(ctx)
