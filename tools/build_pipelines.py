"""Builds the programs that the tests saved under SCRY_TEST_PROGRAMS, on the first Vulkan device.

It runs nothing, so the driver needs no card. A refusal by name is fine; a failed build is not.
"""

from __future__ import annotations

import pickle
import sys
from collections import Counter
from pathlib import Path

from scry._backends.vulkan.adapter import adapters
from scry._backends.vulkan.gpu import Gpu
from scry._backends.vulkan.pipeline import PipelineBuilder
from scry.errors import UnsupportedError


def main() -> int:
    adapter = adapters()[0]
    builder, outcomes = PipelineBuilder(Gpu(adapter), through_ir=False), Counter[str]()
    for path in sorted(Path(sys.argv[1]).iterdir()):
        program, sizes = pickle.loads(path.read_bytes())
        try:
            builder.destroy(builder.build(program, sizes))
            outcomes["built"] += 1
        except UnsupportedError as error:
            failed = " failed with " in str(error)
            outcomes["failed" if failed else "refused"] += 1
            print(f"{path.name}: {error}")
    print(f"{adapter.info.name}: {dict(outcomes)}")
    return int(bool(outcomes["failed"]) or not outcomes["built"])


if __name__ == "__main__":
    sys.exit(main())
