"""`pgaslab.jit`: a source-to-source optimiser for UPC and SHMEM, in front of Numba.

In the order of a call:

1. `inputs` reads the arguments and globals, and gives each a kind (`kinds`).
2. For each new combination of kinds, `program` rewrites the function and those that it calls.
   `normaliser` and `assignment` bring the source into a few forms. `affine` and `accesses` decide
   what may be done with each affine access in a loop, and `indirect` and `slicing` with the
   others. `loops`, `inspectors` and `expressions` do it.
3. The new source calls primitives (`primitives`, `ranges`, `chunks`, `queues`, `library`), for
   which `backend` has Numba emit machine code, with the types of `arithmetic` and `structured`.
4. That code is compiled only if `cache` does not find it under its name (`keys`), in this process
   or on another PE (`sharing`). It can move because it reaches all addresses through `links`.

Importing this package does not import Numba. May import `shmem`, `upc` and the layers below them.
"""

from pgaslab.compiler.function import Compiled, jit

__all__ = ["Compiled", "jit"]
