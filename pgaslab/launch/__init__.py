"""Starts a job's processes, and sees that none outlives the process that started it.

`script` forks the PEs of `pgaslab run`, and must not import ipyparallel. `local` starts a lab's
`engines` on this machine, through the fork `server`. `remote` is what runs on the other hosts of a
lab. `ipp` is the only user of ipyparallel's private parts. A `guard` cleans up after each of them.

May import `engine` and the layers below it. This file imports nothing, so that a helper process
starts quickly.
"""
