"""What the lowering promises its consumers, and what it refuses."""

import dataclasses
import random
from types import SimpleNamespace

import pytest
from spirv_samples import RICH, RICH_WGSL, assemble, compiled, ready

from scry._compiler import ir
from scry._compiler.ir import limits
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.ir.verifier import InvalidIR
from scry.errors import ScryError, UnsupportedError

SLOTS = [SimpleNamespace(set=s, binding=b) for s, b in [(0, 0), (0, 1), (1, 1)]]
HEADER = """#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Data { uint count; vec4 data[]; };
"""


def lower(body, declarations="", **options):
    source = f"{HEADER}{declarations}\nvoid main() {{ uint i = gl_LocalInvocationID.x;\n{body}\n}}"
    return ir.lower(ready(compiled(source)), SLOTS, **options)


def find(function, kind):
    return [statement for statement in n.walk(function.body) if isinstance(statement, kind)]


def depth(body):
    return max((1 + depth(inner) for s in body for inner in n.bodies(s)), default=0)


def test_the_text_of_a_small_kernel():
    function = lower("if (i < count) data[i].y *= 2;", whole_blocks=True)
    assert ir.format_function(function) == (
        "kernel main (8, 1, 1)\n"
        "  buffer Data: 16 bytes, slot 0\n"
        "  %0: i32 = load Data[0, align 16]\n"
        "  %1: bool = ult local_x, %0\n"
        "  if %1\n"
        "    %2: f32 = load Data[(local_x < length(Data, 16, 16)) * 16 + 20, align 4]\n"
        "    %3: f32 = fmul %2, 2.0\n"
        "    store Data[(local_x < length(Data, 16, 16)) * 16 + 20, align 4] %3\n"
    )


def test_a_vector_is_one_access_with_its_name_and_line():
    function = lower("vec4 v = data[i];\ndata[i + 1] = v.xxzz;")
    (load,), (store,) = find(function, n.Load), find(function, n.Store)
    assert [result is not None for result in load.results] == [True, False, True, False]
    assert (len(store.values), store.address.align, store.address.name) == (4, 16, "data[]")
    assert (load.location.line, store.location.line) == (6, 7)


def test_only_dynamically_indexed_variables_are_in_memory():
    function = lower(
        """float fixed_[3], moving[3];
        fixed_[1] = i; set(moving, i);
        data[0].x = fixed_[1] + moving[2] + TABLE[i];""",
        "const float TABLE[2] = float[](1, 2); void set(out float a[3], uint k) { a[k] = 1; }",
    )
    regions = {region.space: region for region in function.regions}
    assert len(function.regions) == 3
    assert regions[Space.LOCAL].size == 12
    assert regions[Space.CONSTANT].data == bytes.fromhex("0000803f00000040")


def test_each_subscript_has_its_own_bound():
    function = lower("tile[i][int(count)] = 1;", "shared float tile[3][5];")
    (store,) = find(function, n.Store)
    indices = [(index.stride, index.length.bits, index.signed) for index in store.address.indices]
    assert indices == [(20, 3, False), (4, 5, True)]


def test_lengths_count_the_elements_that_fit_the_view():
    function = lower("points[i] = vec3(1);", "layout(binding = 1) buffer P { vec3 points[]; };")
    length = find(function, n.Store)[0].address.indices[0].length
    assert [length.of(size) for size in (0, 11, 12, 27, 28, 1 << 40)] == [0, 0, 1, 1, 2, 2**32 - 1]


def test_the_fixed_part_is_checked_unless_the_caller_vouches_for_it():
    (check,) = find(lower("count = 1;"), n.Store)[0].address.indices
    assert (check.stride, check.length.of(3), check.length.of(4)) == (0, 0, 1)
    assert not find(lower("count = 1;", whole_blocks=True), n.Store)[0].address.indices


def test_clean_up():
    function = lower(
        "float unused = sin(i); uint k = 3; data[i * (k - 2)].x = twice(i * k) + twice(i * 3);",
        "uint twice(uint x) { return x + x; }",
    )
    assert [s.op for s in find(function, n.Compute)] == [Op.MUL, Op.ADD, Op.ADD, Op.UTOF]
    assert depth(function.body) == 0


def test_loads_are_repeated_after_a_store_and_when_volatile():
    assert len(find(lower("data[i].x = count + count;"), n.Load)) == 1
    assert len(find(lower("data[i].x = count; data[i].y = count;"), n.Load)) == 2
    flag = "layout(binding = 1) volatile buffer F { uint flag; };"
    loads = find(lower("count = flag + flag;", flag), n.Load)
    assert [load.volatile for load in loads] == [True, True]


def test_precise_is_visible():
    function = lower("vec4 v = data[i]; precise float p = v.x * v.y; count = uint(v.z * v.w + p);")
    assert [s.precise for s in find(function, n.Compute) if s.op is Op.FMUL] == [True, False]


def test_long_switches_and_else_if_chains_stay_flat():
    cases = "".join(f"case {k}: data[{k}].x = 1; {'break;' * (k % 50 == 0)}" for k in range(400))
    assert depth(lower(f"switch (count) {{ {cases} }}").body) <= 3
    chain = " else ".join(f"if (count == {k}) data[{k}].x = 1;" for k in range(200))
    assert depth(lower(chain).body) <= 3


def test_a_refusal_names_the_instruction_and_the_line():
    source = """#version 450
        #extension GL_ARB_shader_clock : require
        layout(binding = 0) buffer Data { uvec2 now; };
        void main() {
            now = clock2x32ARB();
        }"""
    with pytest.raises(UnsupportedError, match=r"OpReadClockKHR at .*:5 is not supported"):
        ir.lower(ready(compiled(source)), SLOTS)


def test_a_type_is_refused_where_it_is_first_used():
    source = """#version 450
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        layout(binding = 0) buffer Data { float data[]; };
        void main() {
            coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator> m;
            m[0] = data[0];
            data[1] = m[1];
        }"""
    with pytest.raises(UnsupportedError, match=r"at .*:7 needs cooperative matrices"):
        ir.lower(ready(compiled(source)), SLOTS)


DOUBLING = "void f0() { count++; }" + "".join(
    f"void f{k + 1}() {{ f{k}(); f{k}(); }}" for k in range(40)
)
CHAIN = "void f0() { count++; }" + "".join(f"void f{k + 1}() {{ f{k}(); }}" for k in range(200))


@pytest.mark.parametrize(
    ("body", "declarations", "message"),
    [
        ("f40();", DOUBLING, "500,000 operations after inlining"),
        ("f200();", CHAIN, "150 calls inside each other"),
        ("if (count > i) {" * 80 + "count++;}" * 80, "", "150 levels of nesting"),
        ("float big[200000]; big[i] = 1; data[0].x = big[count];", "", "bytes of local arrays"),
        ("b = a;", "shared float a[70000], b[70000];", "scalars in one"),
    ],
    ids=["size", "calls", "nesting", "locals", "value"],
)
def test_limits(body, declarations, message):
    with pytest.raises(UnsupportedError, match=message):
        lower(body, declarations)


def test_nesting_just_under_the_limit():
    levels = limits.MAX_NESTING // 2 - 2
    assert depth(lower("if (count > i) {" * levels + "count++;}" * levels).body) == levels


def test_a_value_leaves_the_loop_that_defines_it():
    module = assemble(
        declarations="%ptr = OpTypePointer Workgroup %uint | %cell = OpVariable %ptr Workgroup",
        body="""OpBranch %head | %head = OpLabel | %seen = OpLoad %uint %cell
            %again = OpIEqual %bool %seen %u1 | OpLoopMerge %done %head None
            OpBranchConditional %again %head %done | %done = OpLabel | OpStore %cell %seen""",
    )
    function = ir.lower(module, [])
    (block,), (store,), (leave,) = (find(function, kind) for kind in (n.Block, n.Store, n.Exit))
    assert store.values == block.label.results
    assert leave.values == find(function, n.Load)[0].results


@pytest.mark.parametrize("source", [RICH, RICH_WGSL], ids=["glsl", "wgsl"])
def test_damaged_modules_raise_only_scry_errors(source):
    module, rng, refused = ready(compiled(source)), random.Random(0), 0
    for _ in range(250):
        code = list(module.instructions)
        at, other = rng.randrange(len(code)), rng.choice(code)
        inst, position = code[at], rng.randrange(len(code[at].args) or 1)
        word = rng.choice([0, 1, 2**32 - 1, rng.randrange(module.bound), other.id])
        args = (*inst.args[:position], word, *inst.args[position + 1 :])
        changes = [{"args": args}] * 3 + [{"args": inst.args[:-1]}, {"op": other.op}]
        code[at] = rng.choice([other, *(inst._replace(**change) for change in changes)])
        try:
            ir.lower(module.replace(code), SLOTS)
        except ScryError:
            refused += 1
    assert 50 < refused < 240


def broken_bodies():
    one, yes, value = n.Const(Type.I32, 1), n.Const(Type.BOOL, 1), n.Value(Type.I32)
    add, label = n.Compute(value, Op.ADD, (one, one)), n.Label((n.Value(Type.I32),))

    def store(stored, offset=0, align=4, indices=()):
        return n.Store(n.Address(CELLS, offset, indices, align, "cells"), (stored,))

    return {
        "out of scope": (n.If(yes, (add,)), store(value)),
        "redefined": (add, add),
        "fadd has the wrong types": (dataclasses.replace(add, op=Op.FADD),),
        "outside its block": (n.Exit(n.Label()),),
        "without its results": (n.Block(label, ()),),
        "exit has the wrong types": (n.Block(label, (n.Exit(label, (yes,)),)),),
        "can't be reached": (n.Loop((), (), (), ()), add),
        "misaligned": (store(one, offset=4, align=8),),
        "can leave its region": (store(one, indices=(n.Index(one, 4, n.Const(Type.I32, 5)),)),),
    }


CELLS = n.Region(Space.WORKGROUP, "cells", 16)


@pytest.mark.parametrize(("rule", "body"), broken_bodies().items(), ids=list(broken_bodies()))
def test_the_verifier_finds(rule, body):
    with pytest.raises(InvalidIR, match=rule):
        ir.verify(n.Function("main", (1, 1, 1), (CELLS,), (), body))
