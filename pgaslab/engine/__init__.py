"""What runs a cell or a script on a PE.

May import `shmem`, `upc` and the layers below them. This file imports nothing, because
`pgaslab run` passes through it and must not pay for ipyparallel.
"""
