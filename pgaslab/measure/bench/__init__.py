"""`pgaslab bench`: the same work on pgaslab and its peers, in turns, and the report.

Each contender is a job of its own, whose PEs run `pgaslab.probes` and take orders over a private
Unix socket. May import `lab` and what lies below it.
"""
