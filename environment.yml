# The GPU path with no compiler, on Linux and Windows: conda env create -f environment.yml
# PyPI has PyCUDA only as source. conda-forge builds it for CUDA 12, which newer drivers run too.
name: sobelgl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.12,<3.15
  - pycuda>=2025.1.2
  - pip
  - pip:
      - .[cuda12,fits,web]
