"""NVIDIA's assembler, from the PATH or from the nvidia-cuda-nvcc package."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def assemble(text, arch, folder):
    """Fails unless ptxas takes the text without a warning. Returns its report of resources."""
    packaged = (path for root in sys.path for path in Path(root).glob("nvidia/*/bin/ptxas"))
    ptxas = next(packaged, None) or shutil.which("ptxas")
    if not ptxas:
        pytest.skip("ptxas isn't installed")
    source = folder / "kernel.ptx"
    source.write_text(text)
    command = [ptxas, "-v", f"-arch={arch}", source, "-o", folder / "kernel.cubin"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    return done.stderr
