"""`pgaslab.jit`: a source-to-source optimiser for UPC and SHMEM, in front of Numba.

A call finds what each name holds (`kinds`, `scope`). For each new combination, the source is made
plain (`normal`), its loops are analysed (`affine`, `streams`) and rewritten (`loops`,
`expressions`) into calls of `primitives`, which `backend` has Numba turn into machine code.
Importing this package does not import Numba. May import `shmem`, `upc` and the layers below them.
"""

from pgaslab.compiler.function import Compiled, jit

__all__ = ["Compiled", "jit"]
