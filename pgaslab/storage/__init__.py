"""The formats of saved files, which know nothing of what is saved in them.

`files` replaces a file only when the new one is whole, `archive` is the container, and `codec`
turns records and users' values into JSON. May import `host` and what lies below it.
"""
