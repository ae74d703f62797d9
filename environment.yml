# A conda environment with the lab in it. From the repository's root:
#   micromamba create -f environment.yml && micromamba run -n pgaslab pgaslab lab
name: pgaslab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - c-compiler
  - make
  - mpich
  - mpi4py
  - pip
  - pip:
      - .[all]
