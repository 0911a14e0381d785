"""One program, run on devices and compared with the evaluator."""

import numpy as np

import scry

from . import tree as t
from .evaluator import Outcome
from .layout import pack, unpack
from .printers import source


def compile_program(program):
    return scry.Kernel(source(program), language=program.language, constants=program.overrides)


def run_on(device, kernel, program):
    count = t.GROUPS * program.size
    cells = t.Type("array", (program.cell.type,) * count)
    given = pack(program.uniform.type, program.given, std140=program.language == "glsl")
    contents = [
        np.array(program.data, np.uint32),
        np.zeros(count, np.uint32),
        np.zeros(1, np.uint32),
        np.frombuffer(pack(cells, program.cells), np.uint32),
        np.frombuffer(given + bytes(-len(given) % 16), np.uint32),
    ]
    buffers = [device.upload(each) for each in contents]
    kernel.dispatch(
        count, **{each.name: buffers[each.binding].untyped() for each in kernel.bindings}
    )
    results, total, stored = (each.download() for each in buffers[1:4])
    return Outcome(results.tolist(), int(total[0]), list(unpack(cells, stored.tobytes())))
