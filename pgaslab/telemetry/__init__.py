"""Reads a segment's records into tables, without disturbing the PEs that write them.

`tables` has the plain data that the layers above use; the other files read it from the records.
May import `core`, `records` and `errors`.
"""
