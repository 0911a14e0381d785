"""Type checkers follow a buffer's element type."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import scry

# In strict mode an ignore that isn't needed is an error, so the last lines must be caught.
PROGRAM = """
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import scry


def use(data: NDArray[np.float32], device: scry.Device, kernel: scry.Kernel) -> None:
    x = scry.upload(data)
    assert_type(x, scry.Buffer[np.float32])
    assert_type(x.download(), NDArray[np.float32])
    assert_type(x[1:].reshape(2, -1).copy().to(device), scry.Buffer[np.float32])
    assert_type(x.view(np.uint32), scry.Buffer[np.uint32])
    assert_type(x.untyped(), scry.Buffer[np.uint8])
    assert_type(scry.upload([1], np.int16), scry.Buffer[np.int16])
    assert_type(scry.zeros((2, 3), np.uint8).download(), NDArray[np.uint8])
    assert_type(device.empty(4, np.dtype(np.float64)), scry.Buffer[np.float64])
    with device.upload(data) as y:
        assert_type(y, scry.Buffer[np.float32])
    kernel.specialize({0: 64}, N=2).dispatch((4, 4), x, data, a=2.0)

    wrong: scry.Buffer[np.int32] = x  # type: ignore[assignment]
    wrong.download(out=data)  # type: ignore[arg-type]
"""


def test_mypy_follows_the_element_type(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(Path(scry.__file__).parent.parent)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
