"""Whole parallel programs to read, run and change, installed as `pgaslab.kernels`.

A kernel is written as a user would write it: it imports NumPy and pgaslab's public names only.
"""
