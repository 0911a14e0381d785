"""Compile shaders ahead of time into one file, then run them with no compiler."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import scry

SCALE = """
#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const float FACTOR = 1.0;
layout(binding = 0) buffer Values { float values[]; };

void main() { values[gl_GlobalInvocationID.x] *= FACTOR; }
"""

with tempfile.TemporaryDirectory() as folder:
    # When the program is built:
    Path(folder, "scale.comp").write_text(SCALE)
    command = ["scry", "build", "scale.comp", "--constant", "FACTOR=2", "-o", "kernels.scry"]
    subprocess.run([sys.executable, "-m", *command], cwd=folder, check=True)

    # When it starts:
    library = scry.load(Path(folder, "kernels.scry")).prepare()

values = scry.upload(np.arange(64, dtype=np.float32))
library["scale"].dispatch(64, values)
library["scale"].specialize(FACTOR=5).dispatch(64, values)

result = values.download()
np.testing.assert_array_equal(result, 10 * np.arange(64))
print(f"{list(library)} on {values.device.info.name}: {result[:5]} ...")
