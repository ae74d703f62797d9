"""Timing things on PEs: bandwidth sweeps, `pgaslab bench`, litmus trials, false sharing, scaling.

Each lists its groups of points and hands them to the one `driver`. PEs are reached through the
`Runner` protocol, so nothing here knows the lab. May import `results`, `probes` and lower layers.
"""
