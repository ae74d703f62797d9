# Binder builds this before it has the repository, so postBuild installs pgaslab itself.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - c-compiler
  - mpich
  - mpi4py
  - pip
