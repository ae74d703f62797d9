"""The Python side of reaching other heaps.

`mpi` starts MPI and hands its functions to the core, whose `net/` has the transports themselves.
`launchers` reads what mpiexec or srun says of this process.
`shaking` decides when the transfers of a shaken run happen, on any transport, and `turns` which
PE runs.

May import `core`, `records`, `errors` and `units`.
"""
