"""Cache coherence: a snooping MESI protocol, replayed over a run or a list of accesses.

`accesses` turns either into reads and writes of cache lines, `protocol` plays them, `misses` says
why each miss happened, and `replay` is what the user holds.
"""
