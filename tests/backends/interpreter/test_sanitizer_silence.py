"""Correct shaders, however unusual, run without an alarm and give the right answer."""

import numpy as np
import pytest
from checked_shaders import run, source

import scry

GROUPS = 20
I = np.arange(64 * GROUPS)  # noqa: E741
X = I + 1
SUMS = X.reshape(GROUPS, 64).sum(axis=1)
FLAGS = "layout(binding = 2) coherent volatile buffer F { uint flags[]; };"
WGSL_FLAGS = "@group(0) @binding(2) var<storage, read_write> flags: array<atomic<u32>>;"
ACQUIRE = "gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquire"
RELEASE = "gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease"

# Language, declarations, body, and the start of `y`.
CASES = {
    "reduction": (
        "glsl",
        "",
        """tile[l] = x[i];
        for (uint k = 32; k > 0; k /= 2) { barrier(); if (l < k) tile[l] += tile[l + k]; }
        if (l == 0) y[g] = tile[0];""",
        SUMS,
    ),
    "barriers that differ between workgroups": (
        "glsl",
        "",
        """tile[l] = l;
        for (uint k = 0; k < g; k++) { barrier(); uint v = tile[l ^ 1]; barrier(); tile[l] = v; }
        y[i] = tile[l];""",
        I % 64 ^ I // 64 % 2,
    ),
    "fence after the barrier": (
        "glsl",
        "",
        "x[i] = i; barrier(); memoryBarrierBuffer(); y[i] = x[i ^ 63];",
        I ^ 63,
    ),
    "a barrier alone between a read and a write": (
        "glsl",
        "",
        "y[i] = x[i ^ 1]; barrier(); x[i] = 0;",
        X[I ^ 1],
    ),
    "same value": ("glsl", "", "if (x[i] > 5) y[0] = 7; y[1 + g] = g;", [7, *range(GROUPS)]),
    "same value, wgsl": ("wgsl", "", "y[l] = x[l]; if l == 3 { y[0] = 1; }", X[:64]),
    "all write a value and read it": (
        "glsl",
        "",
        "total = g; for (uint k = 0; k < 4; k++) tile[k] = x[k]; y[i] = total + tile[l % 4];",
        I // 64 + I % 4 + 1,
    ),
    "all write a buffer and read it": ("glsl", "", "x[0] = 5; y[i] = x[0];", 0 * I + 5),
    "zeroed by WGSL": (
        "wgsl",
        "",
        "atomicAdd(&total, x[i] + tile[63 - l]); workgroupBarrier(); y[g] = atomicLoad(&total);",
        SUMS,
    ),
    "uniform load": (
        "wgsl",
        "",
        "if l == 9 { tile[0] = i; } y[i] = workgroupUniformLoad(&tile[0]); tile[l] = 0;",
        I // 64 * 64 + 9,
    ),
    "subgroups": (
        "glsl",
        "",
        """uint sum = subgroupAdd(x[i]); if (subgroupElect()) tile[gl_SubgroupID] = sum; barrier();
        if (gl_SubgroupID == 0) {
            tile[32 + l] = l < gl_NumSubgroups ? tile[l] : 0; subgroupBarrier();
            if (l == 5) y[g] = tile[32] + tile[33];
        }""",
        SUMS,
    ),
    "structs with padding": (
        "glsl",
        "struct S { uint a; uvec3 b; }; shared S structs[64];",
        "structs[l].a = i; structs[l].b = uvec3(1); barrier(); S s = structs[l ^ 1];"
        "barrier(); structs[l] = s; y[i] = structs[l].a + structs[l].b.z;",
        (I ^ 1) + 1,
    ),
    "components of one vector": (
        "glsl",
        "shared uvec4 quads[16];",
        "quads[l / 4][l % 4] = i; barrier(); y[i] = quads[l / 4].w;",
        I | 3,
    ),
    "neighbouring bytes": (
        "glsl",
        "shared uint8_t bytes[64];",
        "bytes[l] = uint8_t(l); barrier(); y[i] = bytes[63 - l];",
        63 - I % 64,
    ),
    "compare and swap": (
        "glsl",
        "",
        """if (l < 4) {
            uint seen = y[0], guess;
            do { guess = seen; seen = atomicCompSwap(y[0], guess, guess + 3); }
            while (seen != guess);
        }""",
        [12 * GROUPS],
    ),
    "last workgroup": (
        "glsl",
        FLAGS,
        """x[i] = 2; memoryBarrierBuffer(); barrier();
        if (l == 0) total = atomicAdd(flags[0], 1); barrier();
        if (total == gl_NumWorkGroups.x - 1)
            for (uint k = 0; k < gl_NumWorkGroups.x; k++) y[l] += x[64 * k + 63 - l];""",
        [2 * GROUPS] * 64,
    ),
    "chain by release and acquire": (
        "glsl",
        FLAGS,
        f"""if (l == 0) {{
            if (g > 0) while (atomicLoad(flags[g - 1], {ACQUIRE}) == 0) {{}}
            y[g] = g > 0 ? y[g - 1] + 2 : 0;
            atomicStore(flags[g], 1u, {RELEASE});
        }}""",
        2 * I[:GROUPS],
    ),
    "chain by volatile flags": (
        "glsl",
        FLAGS,
        """if (g > 0 && l == 0) while (flags[g - 1] == 0) {}
        memoryBarrierBuffer(); barrier();
        y[i] = g > 0 ? y[(i - 64) ^ 1] + 1 : 0;
        memoryBarrierBuffer(); barrier();
        if (l == 7) flags[g] = 1;""",
        I // 64,
    ),
    "chain polled by one lane for all": (
        "wgsl",
        WGSL_FLAGS,
        """while g > 0 {
            if l == 0 { tile[0] = atomicLoad(&flags[g - 1]); }
            if workgroupUniformLoad(&tile[0]) != 0 { break; }
        }
        if g > 0 { y[i] = y[i - 64] + 1; }
        storageBarrier();
        if l == 0 { atomicStore(&flags[g], 1); }""",
        I // 64,
    ),
    "lock for each workgroup": (
        "glsl",
        FLAGS,
        """if (l == 0) {
            while (atomicCompSwap(flags[0], 0, 1) != 0) {}
            memoryBarrierBuffer(); y[0] += g; memoryBarrierBuffer();
            atomicExchange(flags[0], 0);
        }""",
        [sum(range(GROUPS))],
    ),
    "lock for each invocation": (
        "glsl",
        FLAGS,
        """for (bool done = l > 2; !done;) if (atomicExchange(flags[0], 1) == 0) {
            memoryBarrier(); y[0]++; memoryBarrier(); atomicExchange(flags[0], 0); done = true;
        }""",
        [3 * GROUPS],
    ),
}


@pytest.mark.parametrize("name", ["interpreter", "sanitizer"])
@pytest.mark.parametrize("case", CASES)
def test_correct_shader(name, case):
    language, declarations, body, expected = CASES[case]
    device = scry.device(name, step_limit=2000)
    flags = {"flags": device.zeros(GROUPS, np.uint32)} if "flags" in declarations else {}
    y = run(device, source(language, body, declarations), GROUPS, **flags)
    np.testing.assert_array_equal(y[: len(expected)], expected)


def test_dispatches_are_ordered():
    device = scry.device("sanitizer")
    y = device.empty(len(I), np.uint32)
    run(device, source("glsl", "y[i] = i;"), GROUPS, y=y)
    reverse = source("glsl", "y[i] = x[x.length() - 1 - i];")
    np.testing.assert_array_equal(run(device, reverse, GROUPS, x=y), I[::-1])


def test_a_long_loop_is_within_the_default_limit():
    text = source("glsl", "uint s = 1; for (uint k = 0; k < 150000; k++) s = 3 * s + 1; y[i] = s;")
    expected = (3**150_001 - 1) // 2 % 2**32
    assert (run(scry.device("sanitizer"), text, 1) == expected).all()
