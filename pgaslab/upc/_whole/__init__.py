"""Operations on whole shared arrays. They are collective, and the owners compute.

`boxes` cuts a thread's part into pieces that NumPy can index, `operands` says what is to be read,
`operation` has the threads meet and moves the pieces, and `results` allocates. The other modules
are the operations themselves, and importing them enters them in `_protocols`.
"""

# ruff: noqa: F401
from pgaslab.upc._whole import (
    assignment,
    elementwise,
    halos,
    products,
    rearranging,
    reductions,
    scans,
    segments,
    sorting,
    statistics,
)
