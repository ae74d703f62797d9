"""Teams and contexts."""

import itertools

import numpy as np
import pytest

from pgaslab import shmem


def check_team(team, members, me):
    """`team` must be the PEs `members`, in that order, for every use that a team has."""
    n = len(members)
    mine, gathered, total = shmem.array([me]), shmem.zeros(n, int), shmem.zeros(3, int)
    inbox = shmem.full(1, -1)
    if me not in members:
        assert not team
        assert team == shmem.TEAM_INVALID
        return
    rank = members.index(me)
    assert (team.my_pe(), team.n_pes(), team.translate_pe()) == (rank, n, me)
    assert [team.translate_pe(k) for k in range(n)] == members
    assert shmem.TEAM_WORLD.translate_pe(members[-1], team) == n - 1
    near = [shmem.TEAM_SHARED.translate_pe(k) for k in range(shmem.TEAM_SHARED.n_pes())]
    for k, pe in enumerate(members):
        view = shmem.team_ptr(team, mine, k)
        assert view[0] == pe if pe in near else view is None
    shmem.fcollect(gathered, mine, team=team)
    shmem.sum_reduce(total[:1], mine, team=team)
    shmem.broadcast(total[1:2], mine, n - 1, team=team)
    shmem.sum_inscan(total[2:], mine, team=team)
    assert gathered.tolist() == members
    assert total.tolist() == [sum(members), members[-1], sum(members[: rank + 1])]
    with team.create_ctx() as ctx:
        assert ctx.get_team() == team
        shmem.put(inbox, mine, (rank + 1) % n, ctx=ctx)
        assert [shmem.atomic_fetch(mine, k, ctx) for k in range(n)] == members
        ctx.fence()
        shmem.quiet(ctx)
        with pytest.raises(ValueError, match=r"(?i)pe"):
            shmem.put(inbox, mine, n, ctx=ctx)
    team.sync()
    assert inbox[0] == members[rank - 1]


def test_every_strided_split_has_the_right_members(me, npes):
    for start, stride, size in itertools.product(range(npes), range(-2, 4), range(1, npes + 1)):
        members = [start + k * stride for k in range(size)]
        if 0 <= members[-1] < npes and (stride or size == 1):
            with shmem.TEAM_WORLD.split_strided(start, stride, size) as team:
                check_team(team, members, me)
            assert not team


def test_a_split_takes_all_that_fit_by_default_and_can_be_split_again(me, npes):
    with shmem.TEAM_WORLD.split_strided(stride=2) as evens:
        check_team(evens, list(range(0, npes, 2)), me)
        inner = evens.split_strided(evens.n_pes() - 1, -1, evens.n_pes()) if evens else evens
        with inner:
            check_team(inner, list(range(0, npes, 2))[::-1], me)


def test_a_2d_split_gives_rows_and_columns(me, npes):
    for xrange in range(1, npes + 2):
        row, column = shmem.TEAM_WORLD.split_2d(xrange)
        width = min(xrange, npes)
        with row, column:
            assert [row.translate_pe(k) for k in range(row.n_pes())] == [
                pe for pe in range(npes) if pe // width == me // width
            ]
            assert (row.my_pe(), column.my_pe()) == (me % width, me // width)
            x = shmem.full(2, me)
            shmem.sum_reduce(x[:1], x[:1], team=row)
            shmem.sum_reduce(x[1:], x[1:], team=column)
            assert x[0] == sum(pe for pe in range(npes) if pe // width == me // width)
            assert x[1] == sum(range(me % width, npes, width))


def test_a_split_that_does_not_fit_fails_on_every_pe(me, npes):
    for triple in [(npes, 1, 1), (-1, 1, 1), (0, 1, npes + 1), (0, -1, 2), (0, 0, 2), (0, 1, 0)]:
        with pytest.raises(RuntimeError):
            shmem.TEAM_WORLD.split_strided(*triple)


def test_a_team_remembers_its_configuration(me):
    split = shmem.TEAM_WORLD.split_strided
    for options, count in [
        ({}, 0),
        ({"num_contexts": 2}, 2),
        ({"config": {"num_contexts": 3}}, 3),
        ({"config": {"num_contexts": 3}, "num_contexts": 4}, 4),
    ]:
        with split(**options) as team:
            assert team.get_config() == {"num_contexts": count}
    with pytest.raises((TypeError, ValueError), match="colour"):
        split(colour=1)


@pytest.mark.parametrize("npes", [2])
@pytest.mark.parametrize("kind", ["Team", "Ctx"])
def test_handles_compare_alias_and_die_as_in_shmem4py(me, kind):
    handle, invalid = getattr(shmem, kind), getattr(shmem, f"{kind.upper()}_INVALID")
    constant = shmem.TEAM_WORLD if kind == "Team" else shmem.CTX_DEFAULT
    assert handle() == handle(None) == invalid
    assert constant and not invalid and constant != invalid and constant != 0
    alias = handle(constant)
    assert alias == constant and alias is not constant
    alias.destroy()
    constant.destroy()
    invalid.destroy()
    assert constant and not alias
    made = constant.split_strided() if kind == "Team" else handle.create()
    assert made != constant and handle(made) == made
    with made as entered:
        assert entered is made
    assert made == invalid
    made.destroy()
    for misuse in (lambda: hash(constant), lambda: handle(123)):
        with pytest.raises(TypeError):
            misuse()


def test_the_predefined_teams(me, npes, reach):
    assert shmem.CTX_DEFAULT.get_team() == shmem.TEAM_WORLD != shmem.TEAM_SHARED
    check_team(shmem.TEAM_WORLD, list(range(npes)), me)
    on_a_host = {"shared": npes, "shaken": npes, "mixed": 2}.get(reach, 1)
    first = me - me % on_a_host
    check_team(shmem.TEAM_SHARED, list(range(first, first + on_a_host)), me)
    for call in (shmem.TEAM_INVALID.my_pe, shmem.TEAM_INVALID.n_pes, shmem.CTX_INVALID.get_team):
        with pytest.raises(RuntimeError):
            call()


@pytest.mark.parametrize("npes", [3])
def test_a_non_member_has_no_number_in_a_team(me):
    with shmem.TEAM_WORLD.split_strided(0, 2) as team:
        if team:
            with pytest.raises(RuntimeError):
                shmem.TEAM_WORLD.translate_pe(1, team)


def test_contexts_take_every_option_and_sessions(me, npes):
    x = shmem.zeros(1, int)
    for options in (0, shmem.CTX_PRIVATE, shmem.CTX_SERIALIZED | shmem.CTX_NOSTORE):
        with shmem.Ctx.create(options, shmem.TEAM_WORLD) as ctx:
            ctx.session_start(shmem.CTX_SESSION_BATCH, total_ops=1)
            shmem.atomic_inc(x, 0, ctx=ctx)
            ctx.session_stop()
            shmem.pe_quiet([], ctx)
            shmem.fence(ctx)
    shmem.barrier_all()
    assert shmem.g(x, 0) == 3 * npes


@pytest.mark.parametrize("npes", [2])
def test_teams_can_be_made_and_destroyed_without_end(me):
    x = shmem.zeros(1, int)
    for k in range(700):
        with shmem.TEAM_WORLD.split_strided(k % 2) as team:
            if team:
                x[0] = k
                shmem.sum_reduce(x, x, team=team)
                assert x[0] == k * team.n_pes()


@pytest.mark.parametrize("npes", [5, 8])
def test_back_to_back_collectives_on_overlapping_teams(me, npes, laps):
    layouts = [range(npes), range(0, npes, 2), range(1, npes), range(npes - 1, -1, -3), range(3)]
    teams = [shmem.TEAM_WORLD.split_strided(r.start, r.step, len(r)) for r in layouts]
    buffers = shmem.zeros((len(teams), 3, 2000), int)
    rng = np.random.default_rng(npes)
    for k in range(max(laps(600), 150)):
        t, kind, variant, pick = rng.integers([len(teams), 3, 4, 100])
        size, team, members = rng.choice([1, 100, 2000]), teams[t], layouts[t]
        if not team:
            continue
        source, target = buffers[t, 0, :size], buffers[t, 1 + k % 2, :size]
        source[:] = k + me
        if kind == 0:
            shmem.sync(team, algorithm=(None, "central", "tree", "dissemination")[variant])
        elif kind == 1:
            root, algorithm = pick % len(members), (None, None, "flat", "tree")[variant]
            shmem.broadcast(target, source, root, team=team, algorithm=algorithm)
            assert (target == k + members[root]).all()
        else:
            algorithm = (None, "flat", "tree", "ring")[variant]
            shmem.sum_reduce(target, source, team=team, algorithm=algorithm)
            assert (target == k * len(members) + sum(members)).all()
    for team in teams:
        team.destroy()


@pytest.mark.parametrize("npes", [3])
@pytest.mark.parametrize("algorithm", ["tree", "ring"])
def test_threads_run_textbook_collectives_on_different_teams_at_once(me, npes, algorithm):
    from concurrent.futures import ThreadPoolExecutor

    teams = [shmem.TEAM_WORLD.split_strided() for _ in range(3)]
    buffers = [shmem.zeros((2, size), int) for size in (1, 40, 5000)]

    def work(team, buffer):
        for k in range(30):
            buffer[1] = k + me
            shmem.sum_reduce(buffer[0], buffer[1], team=team, algorithm=algorithm)
            assert (buffer[0] == k * npes + sum(range(npes))).all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, teams, buffers))


@pytest.mark.parametrize("npes", [1])
def test_what_the_standard_lets_invalid_handles_do(me):
    invalid = shmem.CTX_INVALID
    calls = [invalid.quiet, invalid.fence, invalid.session_start, invalid.session_stop]
    calls += [lambda: shmem.quiet(invalid), lambda: shmem.fence(invalid)]
    calls += [lambda: shmem.pe_quiet([0], invalid), invalid.destroy, shmem.TEAM_INVALID.destroy]
    calls += [lambda: shmem.team_ptr(shmem.TEAM_INVALID, shmem.zeros(1), 0)]
    assert [call() for call in calls] == [None] * len(calls)
    # Where C returns an error code or -1, shmem4py raises this.
    team = shmem.TEAM_INVALID
    for call in (team.create_ctx, team.get_config, team.split_strided, team.translate_pe):
        with pytest.raises(RuntimeError, match="not valid"):
            call()


@pytest.mark.parametrize("npes", [2])
@pytest.mark.shared_memory
def test_teams_that_have_no_sync_array_refuse_a_second_thread(me):
    from concurrent.futures import ThreadPoolExecutor, as_completed

    go = shmem.zeros(1, "i8")
    teams = [shmem.TEAM_WORLD.split_strided() for _ in range(255)]
    if me == 0:
        with ThreadPoolExecutor(2) as pool:
            calls = [pool.submit(team.sync) for team in teams[-2:]]
            assert "another thread" in str(next(as_completed(calls)).exception())
            shmem.atomic_set(go, 1, 1)
    else:
        shmem.wait_until(go, "==", 1)
        teams[-1].sync()
