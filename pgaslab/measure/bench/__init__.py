"""`pgaslab bench`: the same work on pgaslab and its peers, in turns, and the report.

Each library under test is a `job` of its own, whose PEs run `pgaslab.probes` and take requests over
a private Unix socket. A `comparison` samples them in turns, as its `plan` says.
"""
