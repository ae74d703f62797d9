"""What lies behind `%%exercise`, `pgaslab handout` and `pgaslab mark`, which are its interface.

`checks` reads and seals a check, and `verdict` judges an answer by one, with the names in `scope`,
the cells' `history`, a time `limit` and `rerun`. `notebooks` makes the students' copy of a
notebook, and `marking` runs what they hand in: `alignment` and `answers` say which cells, and
a `kernel` runs them. `feedback` is the student's page. May import `lab` and the layers below it.
"""
