"""Times every interface of sinknode. Run `python -m benchmarks` in a checkout, on Linux."""

import os
import sys
from pathlib import Path

# One thread for every program measured, here and in each child. This must precede the import of numpy.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
# For the tests' Mosquitto and agent launchers.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
