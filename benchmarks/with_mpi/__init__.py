"""Sobel and CG with mpi4py, for `effort.py` to count and time, and a peer for `speed/irregular.py`.

From the folder above: `mpiexec -n 2 python -m with_mpi.cg A`. Rank 0 prints the result and the
seconds. They need NumPy, SciPy for CG, and what they can take unchanged from `serial`.
"""
