"""What a PE runs to time an operation, for `lab.bandwidth` and `pgaslab bench`.

The same files time mpi4py and shmem4py, copied under another name into an interpreter that may
lack pgaslab. So they import one another relatively, and otherwise only NumPy. The exceptions are
`ours.py`, and the files that only a lab uses: `ordering.py`, `counters.py`, `pinning.py` and
`roofs.py`. Those may import `shmem` and the layers below it.
"""
