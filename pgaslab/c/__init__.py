"""C programs: building them, and running them inside a PE.

A program is linked as a shared object (`compiler`, `building`, and `driver` for `pgaslab cc`), and
travels to the PEs as a `Binary`. There it is loaded with its globals in the heap (`loading`), and
either its `main` runs (`programs`) or its functions become Python's (`kernels`).

May import `shmem`, `runtime` and the layers below them.
"""
