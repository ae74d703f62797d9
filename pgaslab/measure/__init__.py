"""Timing things on PEs: sweeps, `pgaslab bench`, experiments, litmus trials and false sharing.

Each lists its groups of points and hands them to the one `driver`. PEs are reached through the
`Runner` protocol, so nothing here knows the lab. May import `results`, `probes` and lower layers.
"""
