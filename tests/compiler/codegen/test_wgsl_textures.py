"""Real textures in written WGSL. The text is run as a kernel of its own, and NumPy is the judge."""

import numpy as np
import pytest

import scry
from scry._compiler.codegen.wgsl import PASSES, Options, generate
from scry._compiler.ir import lower
from scry._compiler.spirv.formats import FORMATS

KERNEL = """#version 450
layout(local_size_x = 4) in;
layout(binding = 0, rgba32f) uniform writeonly image2D result;
layout(binding = 1) uniform {type} t;
void main() {{
    int x = int(gl_GlobalInvocationID.x);
    imageStore(result, ivec2(x, 0), vec4({expression}));
}}"""
TEXELS = np.arange(2 * 2 * 4 * 4, dtype=np.float32).reshape(2, 2, 4, 4)
ROW = TEXELS[1, 1]


def written(type, expression):
    program = scry.Kernel(KERNEL.format(**locals())).__scry__.programs.plain
    function = lower(program.module, program.slots, whole_blocks=True, passes=PASSES)
    options = Options(slots=2, storage_textures={0: (FORMATS["rgba32float"], "write")})
    return generate(function, options).text


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("texture(t, vec3((x + 0.5) / 4, 0.75, 7))", ROW),
        ("textureGrad(t, vec3((x + 0.5) / 4, 0.75, 1), vec2(0), vec2(0))", ROW),
        ("textureOffset(t, vec3((x + 2.5) / 4, 0.25, 1), ivec2(-2, 1))", ROW),
        ("textureGather(t, vec3(0.25, 0.5, 0), 1)", [[17, 21, 5, 1]] * 4),
        ("texelFetch(t, ivec3(x + 2, 1, 1), 0)", [*ROW[2:], [0] * 4, [0] * 4]),
        ("texelFetch(t, ivec3(0, 1, x), x / 3)", [TEXELS[0, 1, 0], ROW[0], [0] * 4, [0] * 4]),
        ("textureSize(t, x / 4), textureQueryLevels(t)", [[4, 2, 2, 1]] * 4),
    ],
)
def test_written_textures_give_the_same_answers(open_device, expression, expected):
    kernel, result = scry.Kernel(written("sampler2DArray", expression)), np.zeros((1, 4, 4), "f4")
    arguments = [result, TEXELS, scry.Sampler()][: len(kernel.bindings)]
    with open_device("interpreter"):
        kernel.dispatch(4, *arguments)
    np.testing.assert_array_equal(result[0], expected)


@pytest.mark.parametrize(
    ("type", "expression", "named"),
    [
        ("isampler2D", "texture(t, vec2(0))", "integers"),
        ("sampler1D", "texture(t, 0)", "1d"),
        ("sampler2DShadow", "texture(t, vec3(0))", "comparisons"),
        ("sampler2D", "textureGatherOffset(t, vec2(0), ivec2(x))", "offsets"),
    ],
)
def test_what_wgsl_cannot_say_is_refused(type, expression, named):
    with pytest.raises(scry.UnsupportedError, match=named):
        written(type, expression)
