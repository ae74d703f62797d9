"""Starting, running, watching and stopping a job, from the notebook's side.

May import `host` and the layers below it, and of `engine` only what both sides share: its
`messages`, its `payloads` and the fork server's command line.

`lab` is the public face. A `conductor` thread takes `job`s one at a time, sends them to the
`engines` and `watch`es each to its end. `local`, `launchers` and `forkserver` start engines on
this machine.
"""

from pgaslab.lab.lab import Lab, current

__all__ = ["Lab", "current"]
