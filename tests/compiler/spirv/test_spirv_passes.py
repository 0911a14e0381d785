"""The rewriting passes leave valid modules. tests/shared runs their output."""

import pytest
from spirv_samples import RICH, RICH_WGSL, assemble, compiled, complaint, ready

from scry._compiler.spirv.names import Capability, Decoration, Op
from scry._compiler.spirv.passes.bounds import clamp_indices
from scry._compiler.spirv.passes.grid import offset_grid
from scry._compiler.spirv.passes.prune import prune
from scry._compiler.spirv.passes.rebind import rebind
from scry._compiler.spirv.passes.strip import strip_debug

BUFFER_DECORATIONS = """
OpDecorate %array ArrayStride 4 | OpDecorate %block Block | OpMemberDecorate %block 0 Offset 0
"""
BUFFER_TYPES = """
%array = OpTypeArray %uint %u2 | %block = OpTypeStruct %array
%to_block = OpTypePointer StorageBuffer %block | %to_uint = OpTypePointer StorageBuffer %uint
%data = OpVariable %to_block StorageBuffer
"""
SLOT = "OpDecorate %data DescriptorSet 0 | OpDecorate %data Binding 0"


def ops(module):
    return [inst.op for inst in module.instructions]


def slots(module):
    found = (module.decorations(inst.id) for inst in module.find(Op.Variable))
    return sorted(
        (each[Decoration.DescriptorSet][0], each[Decoration.Binding][0])
        for each in found
        if Decoration.Binding in each
    )


@pytest.mark.parametrize("buffers", [False, True])
@pytest.mark.parametrize("source", [RICH, RICH_WGSL], ids=["glsl", "wgsl"])
def test_all_passes_keep_a_module_valid_and_its_lines(source, buffers):
    before = ready(compiled(source))
    after = clamp_indices(offset_grid(before, 3, 7), buffers=buffers)
    assert not complaint(after)
    assert slots(after) == [*slots(before), (3, 7)]
    assert ops(after).count(Op.Line) == ops(before).count(Op.Line) > 0
    assert before.names.items() <= after.names.items()
    stripped = strip_debug(after)
    assert not complaint(stripped)
    assert not {Op.Line, Op.Name, Op.String, Op.Source} & set(ops(stripped))


def test_prune_drops_what_only_another_entry_uses():
    module = assemble(
        header="OpCapability Float64",
        interface='| OpEntryPoint GLCompute %other "other"',
        mode="OpExecutionMode %main LocalSize 1 1 1 | OpExecutionMode %other LocalSize 2 1 1",
        decorations='OpName %data "data"' + BUFFER_DECORATIONS + SLOT,
        declarations=BUFFER_TYPES + "%double = OpTypeFloat 64",
        functions="""
        %other = OpFunction %void None %fn | %l = OpLabel | %d = OpFConvert %double %f1
        %p = OpAccessChain %to_uint %data %u0 %u0 | OpStore %p %u1 | OpReturn | OpFunctionEnd
        """,
    )
    main, other = (prune(module, entry) for entry in module.entry_points)
    assert (slots(main), main.names, main.capabilities) == ([], {}, {Capability.Shader})
    assert (slots(other), list(other.names.values())) == ([(0, 0)], ["data"])
    for each in (main, other):
        assert len(each.entry_points) == len(each.functions) == 1
        assert not complaint(each)
    assert prune(main, main.entry_points[0]) is main


def test_non_semantic_instructions_go_with_their_variable_or_when_stripped():
    module = assemble(
        header="""OpExtension "SPV_KHR_non_semantic_info" | OpExtension "SPV_GOOGLE_user_type"
        OpExtension "SPV_GOOGLE_decorate_string" | %notes = OpExtInstImport "NonSemantic.Notes"
        """,
        decorations=BUFFER_DECORATIONS + SLOT + '| OpDecorateString %data UserTypeGOOGLE "raw"',
        declarations=BUFFER_TYPES
        + "%about = OpExtInst %void %notes 1 %data | %more = OpExtInst %void %notes 1 %about",
        body="%print = OpExtInst %void %notes 2 %u2",
    )
    pruned, stripped = ready(module), strip_debug(module)
    assert (slots(pruned), ops(pruned).count(Op.ExtInst)) == ([], 1)
    assert not stripped.extensions
    assert not {Op.ExtInst, Op.ExtInstImport, Op.DecorateString} & set(ops(stripped))
    assert not complaint(pruned) + complaint(stripped)


def test_rebind_swaps_slots_even_through_decoration_groups():
    assert slots(rebind(compiled(RICH), {(0, 0): (1, 1), (1, 1): (0, 4)})) == [(0, 4), (1, 1)]
    grouped = assemble(
        decorations=BUFFER_DECORATIONS
        + SLOT.replace("%data", "%group")
        + "| %group = OpDecorationGroup | OpGroupDecorate %group %data",
        declarations=BUFFER_TYPES,
    )
    moved = rebind(grouped, {(0, 0): (2, 5)})
    assert slots(moved) == [(2, 5)]
    assert not complaint(moved)


def test_the_grid_is_offset_however_a_built_in_is_read():
    module = assemble(
        "vulkan1.2",
        interface="%group",
        decorations="OpDecorate %group BuiltIn WorkgroupId",
        declarations="""
        %ivec3 = OpTypeVector %int 3 | %in3 = OpTypePointer Input %ivec3
        %in1 = OpTypePointer Input %int | %local = OpTypePointer Function %ivec3
        %group = OpVariable %in3 Input
        """,
        body="""
        %copy = OpVariable %local Function | OpCopyMemory %copy %group
        %alias = OpCopyObject %in3 %group | %p = OpInBoundsAccessChain %in1 %alias %u1
        %y = OpLoad %int %p | %q = OpAccessChain %in1 %group %y | %any = OpLoad %int %q
        """,
    )
    patched = offset_grid(ready(module), 0, 0)
    assert ops(patched).count(Op.IAdd) == 3
    assert not complaint(patched)


@pytest.mark.parametrize("buffers", [False, True])
def test_odd_indexes_pointers_and_phis_stay_valid(buffers):
    module = assemble(
        header="OpCapability Int8 | OpCapability Int64 | OpCapability VariablePointers",
        decorations=BUFFER_DECORATIONS + SLOT + "| OpDecorate %to_uint ArrayStride 4",
        declarations=BUFFER_TYPES + "%byte = OpTypeInt 8 1 | %long = OpTypeInt 64 0",
        body="""
        %first = OpInBoundsAccessChain %to_uint %data %u0 %u0 | %i = OpLoad %uint %first
        %b = OpSConvert %byte %i | %l = OpUConvert %long %i
        %p = OpAccessChain %to_uint %data %u0 %b | OpStore %p %i
        %q = OpPtrAccessChain %to_uint %p %l | %old = OpAtomicIAdd %uint %q %u1 %u0 %u1
        OpBranch %next | %next = OpLabel | %phi = OpPhi %uint %old %start
        """,
    )
    clamped = clamp_indices(ready(module), buffers=buffers)
    assert not {Op.PtrAccessChain, Op.InBoundsAccessChain} & set(ops(clamped))
    assert ops(clamped).count(Op.BranchConditional) == (0 if buffers else 2)
    assert not complaint(clamped)


def is_clamped(body):
    module = ready(
        compiled(f"""
        #version 450
        layout(local_size_x = 16, local_size_y = 4) in;
        layout(push_constant) uniform Params {{ uint n; int m; }};
        shared float s[64];
        void change(inout uint x) {{ x = n; }}
        void main() {{ uint x = gl_LocalInvocationID.x; {body} }}
        """)
    )
    return clamp_indices(module, buffers=False) is not module


@pytest.mark.parametrize(
    "body",
    [
        "s[63] = 0;",
        "s[n & 63] = s[n % 64] + s[n >> 26] + s[min(n, 63)];",
        "s[gl_LocalInvocationIndex] = s[gl_LocalInvocationID.y * 16 + x];",
        "for (uint i = 0; i < 4; i++) s[x * 4 + i] = 0;",
        "for (int i = 0; i < 8; i++) for (int j = 0; j <= 7; j++) s[i * 8 + j] = 0;",
        "for (uint i = x; i < 64; i += 16) s[i] = 0;",
        "uint i = n; if (i >= 64) return; s[i] = 0;",
        "int i = m; uint j = n; if (j < 64 && i < 3) s[j] = 0;",
        "uint i = 1; if (n > 0) i = 63; s[i] = 0;",
    ],
)
def test_an_index_that_is_surely_in_range_isnt_clamped(body):
    assert not is_clamped(body)


@pytest.mark.parametrize(
    "body",
    [
        "s[n & 64] = 0;",
        "s[n % 65] = 0;",
        "s[m % 64] = 0;",
        "s[m >> 26] = 0;",
        "s[x - 1] = 0;",
        "s[x * 4 + 4] = 0;",
        "s[n * 2 / 2 >> 24] = 0;",
        "s[gl_LocalInvocationID[n] * 5] = 0;",
        "uint i; if (n > 0) i = 1; s[i] = 0;",
        "uint j = n; if (j < 64 || x < 3) s[j] = 0;",
        "change(x); s[x] = 0;",
        "int i = m; if (i < 64) s[i] = 0;",
        "uint i = n; if (i > 64) return; s[i] = 0;",
        "uint i = n; if (i++ < 64) s[i] = 0;",
        "uint i = n; if (i < 64) x = 0; s[i] = 0;",
        "for (uint i = 0; i <= 64; i++) s[i] = 0;",
        "for (int i = 0; i < 64; i--) s[i] = 0;",
        "for (int i = 0; i < 64; i += m) s[i] = 0;",
        "for (uint i = 0; i < 64; i++) { i++; s[i] = 0; }",
        "for (uint i = 0; i < n; i++) { s[x] = 0; x++; }",
        "uint i = 0; do { s[i] = 0; } while (i++ < 64);",
        "int j = 0, k = 0; for (int i = 0; i < 64; i = j) { s[i] = 0; j = k; k = -1; }",
    ],
)
def test_an_index_that_may_be_out_of_range_is_clamped(body):
    assert is_clamped(body)
