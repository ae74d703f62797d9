"""The notebook's side of a lab on several hosts, or on engines that somebody else starts.

Code and values travel through ipyparallel, as on one machine. The records cannot, since engines
are busy when they are wanted: a node daemon on each host reads them (see `launch.remote`), and
answers calls from the `router`. `proxy` makes the daemons look like one host, and `clocks` lines
their times up.

`launched` starts engines with the `commands` of mpiexec or srun, on the hosts that `hostfiles`
reads or the allocation that `site` finds. `borrowed` takes those of a profile or a client.
`engine_set` makes PEs of either.
"""
