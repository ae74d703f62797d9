"""Memory models: what a small program of loads and stores may do under SC, TSO, PC and PSO.

`notation` reads a program, `machines` runs it in every way that a model allows, and `program` and
`outcomes` are what the user holds.
"""
