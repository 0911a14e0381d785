"""Compile shaders ahead of time, then run them through a typed module, with no compiler.

`[tool.scry]` in pyproject.toml builds the folder shaders/ into examples/built/.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

import scry

# A package does this once, when its wheel is built.
subprocess.run([sys.executable, "-m", "scry", "build"], cwd=Path(__file__).parent, check=True)

from built import kernels  # noqa: E402

values = scry.upload(np.arange(100, dtype=np.float32))
kernels.scale(100, values)  # An editor completes its arguments, and mypy checks them.
kernels.library["scale"].specialize(FACTOR=5).dispatch(100, values)

result = values.download()
np.testing.assert_array_equal(result, 10 * np.arange(100))
print(f"{list(kernels.library)} on {values.device.info.name}: {result[:5]} ...")
