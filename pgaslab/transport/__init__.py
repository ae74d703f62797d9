"""The Python side of reaching other heaps.

`mpi` starts MPI and hands its functions to the core, whose `net/` has the transports themselves.
`shaking` decides when the transfers of a shaken run happen, on any transport.

May import `core`, `records` and `errors`.
"""
