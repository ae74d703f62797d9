"""What a run or a measurement leaves behind, and its files. A result needs no lab.

`run`, `sweep` and `experiments` hold the results. `saved` and `loading` keep them in files, and
`export` writes a run for other tools. May import `views`, when a result is drawn, and what lies
below it.
"""
