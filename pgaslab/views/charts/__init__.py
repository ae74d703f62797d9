"""What each view shows: pure functions from tables to frames, with no drawing library.

To add a view, write a module with a `Chart` here, and a function for it in `catalogue.py`.
"""
