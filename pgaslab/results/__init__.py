"""What a run or a measurement leaves behind, and its files. A result needs no lab.

`run`, `sweep`, `experiment` and `studies` hold the results that can be saved, and `models` those
that stand beside a model. `saved` and `loading` keep them in files, and `export` writes a run for
other tools. May import `views`, when a result is drawn, and what lies below it.
"""
