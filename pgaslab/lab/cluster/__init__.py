"""A lab whose PEs are on several hosts, or whose engines somebody else starts.

Code and values travel through ipyparallel, as on one machine. The records cannot, since engines
are busy when they are wanted: an `agent` process on each host reads them, and calls the
notebook's `switchboard`. `span` makes the agents look like one host, and `clocks` lines their
times up.

`launched` starts engines with the `commands` of mpiexec or srun, on the hosts that `hostfiles`
reads. `borrowed` takes those of a profile or a client. `crew` makes PEs of either.
"""
