"""The language of a text is told from its marks, and never guessed."""

import pytest

from scry._compiler.frontends import detect
from scry.errors import CompileError

WGSL = "@compute @workgroup_size(1) fn main() {}"
HLSL = "[numthreads(1, 1, 1)] void main() {}"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("void main() { int var = 1; if (var < 2) {} }", "glsl"),
        ('void main() { debugPrintfEXT("in fn main()"); }', "glsl"),
        (f"// layout(binding = 0)\n{WGSL}", "wgsl"),
        (f"import package::a::b;\n{WGSL}", "wgsl"),
        ('#include "my kernels/all.wesl"', "wgsl"),
        (HLSL, "hlsl"),
        ("void main(uint3 id : SV_DispatchThreadID) {}", "hlsl"),
        (f'[shader("compute")] {HLSL}', "slang"),
    ],
)
def test_one_language(text, language):
    assert detect.language(text, "<source>", None).name == language


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        (f"#ifdef GL\nvoid main() {{}}\n#else\n{WGSL}\n#endif", "'glsl' or language='wgsl'"),
        (f"layout(binding = 0) buffer B {{ int x; }};\n{HLSL}", "'glsl' or language='hlsl'"),
        (f"{WGSL}\n{HLSL}", "'wgsl' or language='hlsl'"),
        ('#include "a.glsl"\n#include "b.wgsl"', "'glsl' or language='wgsl'"),
    ],
)
def test_two_languages(text, choices):
    with pytest.raises(CompileError, match=f"Pass language={choices}"):
        detect.language(text, "<source>", None)
