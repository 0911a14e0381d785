"""A GLSL struct keeps its value between kinds of storage, which lay out a `bool` differently."""

import numpy as np
import pytest

import scry

SOURCE = """
#version 450
{extension}
struct Item {{ bool on; int value; bvec2 pair; bool list[2]; }};
struct Box {{ int before; Item item; Item more[2]; }};
layout(std430, binding = 0) buffer Tight {{ Item tight; Item tights[2]; Box box; }};
layout(std140, binding = 1) buffer Wide {{ Item wide; Item wides[2]; bool flags[2]; }};
layout(binding = 2) buffer Result {{ int yes; int result[]; }};
shared Item common_;
Item own;

int written = 0;
void show(Item it) {{
    result[written++] = it.value * 100000 + int(it.on) * 10000 + int(it.pair.x) * 1000
        + int(it.pair.y) * 100 + int(it.list[0]) * 10 + int(it.list[1]);
}}
void show(bool truth) {{ result[written++] = int(truth); }}
Item fetch() {{ return wide; }}
void bump(inout Item it) {{ it.value++; it.on = !it.on; }}
void take(const Item it) {{ show(it); }}
bool second(const bool two[2]) {{ return two[1]; }}

void main() {{
    bool t = yes == 1;
    Item a = Item(t, 7, bvec2(!t, t), bool[2](t, !t));
    Item b = Item(!t, 8, bvec2(t, !t), bool[2](!t, t));
    tight = a; tights[0] = a; tights[1] = b; wide = b; wides[0] = b; wides[1] = a;
    common_ = a; own = b; flags = bool[2](!t, t);
    {body}
}}
"""
A, B = 710110, 801001
CASES = {
    "between buffers": (
        "tight = wide; show(tight); wides = tights; show(wides[0]); show(wides[1]);"
        "tight.list = flags; show(tight.list[1]); box.more = wides; show(box.more[1]);",
        [B, A, B, 1, B],
    ),
    "through other storage": (
        "common_ = wide; show(common_); own = tight; show(own); wide = tight = own; show(wide);",
        [B, A, A],
    ),
    "constructors": (
        "Box made = Box(1, wide, tights); show(made.item); show(made.more[0]);"
        "box = Box(2, tight, Item[2](wide, a)); show(box.item); show(box.more[0]);"
        "show(Item(tight.on, 7, tight.pair, flags)); Item two[2] = {wide, tight}; show(two[yes]);"
        "show(Item[2](tight, wide)[yes]);",
        [B, A, A, B, 710101, A, B],
    ),
    "comparisons": (
        "show(tight == a); show(a == tight); show(wide == a); show(b != wide); show(tight != wide);"
        "show(tight == wides[1]); show(tights == wides); show(flags == b.list);",
        [1, 1, 0, 0, 1, 1, 0, 1],
    ),
    "choices": (
        "show(t ? tight : wide); show(!t ? a : wide); show(t ? wide : tights[yes++]);"
        "show((t ? tight : wide).on); show((t ? wides : tights)[0]); wide = t ? tight : b;"
        "show(wide);",
        [A, B, B, 1, B, A],
    ),
    "calls": (
        "show(fetch()); take(tight); bump(wide); show(wide); show(second(flags));"
        "show(fetch().on); show((a, tight).list[0]); show((wide = tight).on);",
        [B, A, 911001, 1, 1, 1, 1],
    ),
}
# glslang writes other code for copies from SPIR-V 1.4 on, which this extension asks for.
NEWER = "#extension GL_EXT_shared_memory_block : require"


@pytest.mark.parametrize("extension", ["", NEWER], ids=["1.3", "1.4"])
@pytest.mark.parametrize("case", CASES)
def test_a_struct_with_booleans_keeps_its_value(device, case, extension):
    body, expected = CASES[case]
    result = scry.upload(np.array([1] + [-1] * len(expected), np.int32))
    kernel = scry.Kernel(SOURCE.format(body=body, extension=extension))
    tight, wide = (scry.zeros(256, np.int32).untyped() for _ in range(2))
    kernel.dispatch(1, tight, wide, result.untyped())
    assert result.download()[1:].tolist() == expected


@pytest.mark.parametrize("length", [1, 2, 5])
def test_an_array_that_a_constant_sizes_is_passed_whole(device, length):
    source = """#version 450
        layout(constant_id = 0) const int N = 2;
        layout(binding = 0) buffer B { int total; int values[N]; };
        int sum(int all[N]) { int s = 0; for (int i = 0; i < N; i++) s += all[i]; return s; }
        void main() { total = sum(values); }"""
    words = scry.upload(np.arange(length + 1, dtype=np.int32))
    scry.Kernel(source, constants={"N": length}).dispatch(1, words.untyped())
    assert words.download()[0] == sum(range(length + 1))


@pytest.mark.parametrize("scope", ["", "vec2[2] "])
def test_a_store_comes_after_a_load_from_a_table(device, scope):
    kernel = scry.Kernel(f"""#version 450
    layout(local_size_x = 2) in;
    layout(binding = 0) buffer Y {{ float y[]; }};
    vec2[2] table;
    void main() {{
        {scope}table = vec2[2](vec2(1, 2), vec2(3, 4));
        float before = table[0].y;
        table[0].y = 7;
        y[gl_LocalInvocationID.x] = 10 * table[gl_LocalInvocationID.x].y + before;
    }}""")
    kernel.dispatch(2, y := np.zeros(2, np.float32))
    assert y.tolist() == [72, 42]
