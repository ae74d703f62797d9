"""Interconnection networks, and a run played over one.

`topology` is what every network has, and `network` adds the replay. `direct` and `indirect` are the
kinds, and `specs` reads their names.

A replay turns a run's records into a `script` for each PE, with the help of `causes`,
`collectives` and `unrecorded`, and `simulation` plays the scripts.
"""
