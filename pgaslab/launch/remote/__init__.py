"""What runs on each host of a lab that mpiexec, srun or a site's profile has started.

A launcher starts a `rank_wrapper` for each PE. `joining` makes PEs of engines, and starts a
`node_daemon` on each host. Wrappers and daemons call the notebook over a `link`.
"""
