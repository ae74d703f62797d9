"""The kernels as one would write them for one process, in NumPy and SciPy.

Nothing here imports pgaslab. The tests hold the kernels to these programs' answers, and
`effort.py` counts their lines. Each `run` gives its result and the seconds of the timed part.
"""
