"""What the driver is given. Lavapipe forgives some of what other drivers get wrong."""

import numpy as np
import pytest

import scry
from scry._backends.vulkan.pipeline import PipelineBuilder
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import LoopControl, Op


@pytest.fixture
def given(open_device, monkeypatch):
    """Runs a kernel on an array, and gives the instructions that reached the driver."""
    device, create, codes = open_device("vulkan", limits={}), PipelineBuilder._create, []

    def spy(self, program, code, *rest):
        codes.append(code)
        return create(self, program, code, *rest)

    def run(kernel, values):
        with device:
            kernel.dispatch(1, values)
        return Module.parse(codes[-1]).instructions

    monkeypatch.setattr(PipelineBuilder, "_create", spy)
    yield run
    device.close()


def glsl(body):
    return scry.Kernel(f"""#version 450
        #extension GL_EXT_control_flow_attributes : require
        layout(binding = 0) buffer X {{ int x[]; }};
        void main() {{ {body} }}""")


@pytest.mark.parametrize(
    ("body", "result", "kept"),
    [
        ("x[0] %= x[1];", 3, False),
        ("x[0] %= 4;", 1, False),
        ("x[0] = (x[1] & 7) % -3;", -1, False),
        ("x[0] = (ivec2(x[0]) % x[1]).y;", 3, False),
        ("for (int i = 2; i > -2; i--) x[0] = i % 3;", 2, False),
        ("for (int i = 0; i < 6; i++) x[0] = i % 3;", 2, True),
        ("x[0] = (x[1] & 7) % 3;", 2, True),
    ],
)
def test_a_remainder_is_left_to_the_driver_only_if_no_operand_is_negative(
    given, body, result, kept
):
    values = np.array([-7, 5], np.int32)
    assert any(inst.op == Op.SMod for inst in given(glsl(body), values)) == kept
    assert values[0] == result


def test_a_truncated_remainder_is_spelled_out_too(given):
    module = Module.parse(glsl("x[0] %= x[1]; x[2] %= 4;").spirv)
    code = (i._replace(op=Op.SRem) if i.op == Op.SMod else i for i in module.instructions)
    values = np.array([-7, 5, -7], np.int32)
    assert Op.SRem not in {
        i.op for i in given(scry.Kernel(module.replace(code).to_bytes()), values)
    }
    assert values.tolist() == [-2, 5, -3]


def test_a_long_loop_loses_its_request_to_be_unrolled(given):
    values = np.zeros(1, np.int32)
    body = "".join(f"[[unroll]] for (int i = 0; i < {n}; i++) x[0] += 1;" for n in (4, 3000))
    controls = [inst.args[2] for inst in given(glsl(body), values) if inst.op == Op.LoopMerge]
    assert (controls, values[0]) == ([LoopControl.Unroll, LoopControl.None_], 3004)
