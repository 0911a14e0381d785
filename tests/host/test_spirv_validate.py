import random

import pytest
from spirv_samples import RICH, RICH_WGSL, assemble, compiled, complaint, ready

import scry
from scry.errors import CompileError, ScryError
from scry.spirv.bounds import clamp_indices
from scry.spirv.grid import offset_grid
from scry.spirv.module import Module
from scry.spirv.strip import strip_debug
from scry.spirv.validate import limits, validate

IF = "OpSelectionMerge %end None | OpBranchConditional %true %then %end | %then = OpLabel |"
END = "| OpBranch %end | %end = OpLabel |"
LOOP = """
OpBranch %head | %head = OpLabel | OpLoopMerge %end %next None | OpBranch %in | %in = OpLabel
"""
SLOT = "OpDecorate %data DescriptorSet 0 | OpDecorate %data Binding 0 |"
BLOCK = "OpDecorate %block Block | OpMemberDecorate %block 0 Offset 0 |"
LAID_OUT = "OpMemberDecorate %block 1 Offset 4 | OpDecorate %array ArrayStride 4 |"


def buffer(decorations, body="%n = OpArrayLength %uint %data 1"):
    declarations = """
    %array = OpTypeRuntimeArray %uint | %block = OpTypeStruct %uint %array
    %to_block = OpTypePointer StorageBuffer %block | %to_uint = OpTypePointer StorageBuffer %uint
    %data = OpVariable %to_block StorageBuffer
    """
    return {"decorations": decorations, "declarations": declarations, "body": body}


FAULTS = {
    "OpIAdd.*integer": {"body": "%x = OpIAdd %uint %u1 %f1"},
    "OpFAdd.*type of the result": {"body": "%x = OpFAdd %float %f1 %u1"},
    "OpIAdd.*as a value": {"body": "%x = OpIAdd %uint %u1 %uint"},
    "OpIAdd.*never defined": {"body": "%x = OpIAdd %uint %u1 %missing"},
    "OpIAdd.*before its definition": {"body": "%x = OpIAdd %uint %u1 %x"},
    "OpCompositeConstruct.*3 components": {"body": "%x = OpCompositeConstruct %uvec3 %u1 %u1"},
    "OpGroupNonUniformElect.*capability": {"body": "%x = OpGroupNonUniformElect %bool %u2"},
    "OpControlBarrier.*scope": {"body": "OpControlBarrier %u0 %u2 %u0"},
    "OpKill.*compute": {"body": IF + "OpKill | %end = OpLabel"},
    "OpTypeFloat.*64 bits": {"declarations": "%double = OpTypeFloat 64"},
    "OpTypeArray.*length of 0": {"declarations": "%a = OpTypeArray %uint %u0"},
    "OpTypeInt.*repeats": {"declarations": "%again = OpTypeInt 32 0"},
    "OpConstant.*inside a block": {"body": "%c = OpConstant %uint 3"},
    "OpCapability.*out of order": {"declarations": "OpCapability Int64"},
    "OpNot.*may not have run": {"body": IF + "%x = OpNot %uint %u1" + END + "%y = OpNot %uint %x"},
    "OpPhi.*each block": {"body": IF + END + "%x = OpPhi %uint %u1 %then"},
    "OpBranchConditional.*lacks": {"body": IF.split("|", 1)[1] + END},
    "OpBranch .*structured": {"body": LOOP + "OpBranch %next | %next = OpLabel" + END},
    "OpBranch .*forbids": {
        "body": LOOP + "OpBranch %head | %next = OpLabel | OpBranch %head | %end = OpLabel"
    },
    "OpFunction.*calls itself": {
        "body": "%x = OpFunctionCall %void %f",
        "functions": "%f = OpFunction %void None %fn | %l = OpLabel"
        "| %y = OpFunctionCall %void %f | OpReturn | OpFunctionEnd",
    },
    "no workgroup size": {"mode": ""},
    "OpVariable.*vector of 3": {
        "interface": "%id",
        "decorations": "OpDecorate %id BuiltIn GlobalInvocationId",
        "declarations": "%in = OpTypePointer Input %uint | %id = OpVariable %in Input",
    },
    "OpVariable.*Binding": buffer(BLOCK + LAID_OUT),
    "OpVariable.*no Offset": buffer(SLOT + BLOCK + LAID_OUT.split("|")[1]),
    "OpVariable.*ArrayStride": buffer(SLOT + BLOCK + LAID_OUT.split("|")[0]),
    "OpVariable.*overlapping": buffer(SLOT + BLOCK + LAID_OUT.replace("Offset 4", "Offset 0")),
    "OpAccessChain.*part 2": buffer(
        SLOT + BLOCK + LAID_OUT, "%p = OpAccessChain %to_uint %data %u2"
    ),
}


@pytest.mark.parametrize("source", [RICH, RICH_WGSL], ids=["glsl", "wgsl"])
def test_what_compilers_and_passes_write_is_accepted(source):
    module = compiled(source)
    rewritten = clamp_indices(offset_grid(ready(module), 2, 0), buffers=False)
    for each in (module, strip_debug(module), rewritten):
        assert scry.Kernel(each.to_bytes()).workgroup_size == scry.Kernel(source).workgroup_size


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_refused_by_name(message):
    module = assemble(**FAULTS[message])
    assert complaint(module)
    with pytest.raises(CompileError, match=f"malformed: .*{message}"):
        validate(module)


def test_a_module_cut_short_anywhere_is_refused():
    module = strip_debug(compiled(RICH))
    for count in range(len(module.instructions)):
        with pytest.raises(CompileError):
            validate(module.replace(module.instructions[:count]))


@pytest.mark.parametrize(
    ("member", "levels", "limit"),
    [("{0}", 100, limits.MAX_TYPE_DEPTH), ("{0} {0}", 40, limits.MAX_TYPE_PARTS)],
)
def test_types_past_the_limits_are_refused(member, levels, limit):
    lines = [f"%t{at + 1} = OpTypeStruct {member.format(f'%t{at}')}" for at in range(levels)]
    module = assemble(declarations="|".join(["%t0 = OpTypeStruct %uint", *lines]))
    with pytest.raises(CompileError, match=f"the limit is {limit}"):
        validate(module)


def test_deep_control_flow_needs_no_recursion():
    def nested(depth):
        opens = (IF.replace("%end", f"%e{at}").replace("%then", f"%t{at}") for at in range(depth))
        closes = (END.replace("%end", f"%e{at}") for at in reversed(range(depth)))
        return assemble(body="".join((*opens, *closes)))

    deepest = nested(limits.MAX_NESTING)
    validate(deepest)
    clamp_indices(ready(deepest), buffers=False)
    with pytest.raises(CompileError, match="nested control flow"):
        validate(nested(limits.MAX_NESTING + 1))


def mutants(source, count):
    module = strip_debug(compiled(source))
    code, generator = module.to_bytes(), random.Random(1)
    for _ in range(count):
        at = 4 * generator.randrange(len(code) // 4)
        old = int.from_bytes(code[at : at + 4], "little")
        flipped = old ^ 1 << generator.randrange(32)
        new = generator.choice([old + 1, old - 1, flipped, generator.randrange(module.bound)])
        yield code[:at] + (new % 2**32).to_bytes(4, "little") + code[at + 4 :]


@pytest.mark.parametrize("source", [RICH, RICH_WGSL], ids=["glsl", "wgsl"])
def test_mutants_raise_only_scry_errors_and_survivors_are_valid(source):
    survivors = []
    for code in mutants(source, 600):
        try:
            scry.Kernel(code)
            module = offset_grid(ready(Module.parse(code)), 2, 0)
            survivors.append(clamp_indices(module, buffers=False))
        except ScryError:
            continue
    assert 20 < len(survivors) < 200
    complaints = [text for text in map(complaint, survivors) if text]
    assert len(complaints) <= len(survivors) // 20, complaints
