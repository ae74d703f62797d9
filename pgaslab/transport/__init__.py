"""Other ways to reach a heap. `core/remote.pxi` lists what a transport must do.

`shaking` is no way of its own: it delays what goes by any of them.

May import `core`, `records` and `errors`. The emulated network is in the core, since it must
deliver without the GIL.
"""
