# What the collectives of UPC's library, which are written in Python, are to the checker.
#
# A collective's sync flags are given as 1 for NOSYNC, 2 for MYSYNC and 4 for ALLSYNC.

def see_entry(int op, int entry, int exit):
    """See all threads enter a collective. Until `see_exit`, accesses are the collective's own."""
    if entry != 1:
        see_order(ACT_QUIET, op, default_context())
    see_arrival(&WORLD.team, op, 0)
    see_leaving(op, 0, job.npes if entry == 4 else 0)
    # The first of these only marks that a collective is under way.
    check.joint_op, check.joint_traits = op, TRAIT_WORD | TRAIT_UPC | (TRAIT_LATE if exit == 1 else 0)
    check.joint_traits |= TRAIT_EARLY if entry == 1 else TRAIT_OWNERS if entry == 2 else 0


def see_exit(int op, int exit):
    """See all threads finish that collective, or with an `exit` of 0 this one give it up."""
    check.joint_traits = 0
    if exit:
        tell(deed_of(ACT_FINISH, op))
        see_arrival(&WORLD.team, op, 0)
        see_leaving(op, 0, job.npes if exit == 4 else 0)
