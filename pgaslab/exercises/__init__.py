"""What lies behind `%%exercise`, `pgaslab handout` and `pgaslab mark`, which are its interface.

`checks` reads and seals a check, `verdict` judges an answer by one, `notebooks` makes the students'
copy of a notebook, and `marking` runs what they hand in. May import `lab` and the layers below it.
"""
