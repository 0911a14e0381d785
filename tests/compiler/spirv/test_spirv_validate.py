import random

import pytest
from spirv_samples import RICH, RICH_WGSL, assemble, compiled, complaint, ready

import scry
from scry._compiler.frontends.native import workers
from scry._compiler.frontends.validation import limits
from scry._compiler.frontends.validation.cached import frozen_fault, parse_untrusted
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.passes.bounds import clamp_indices
from scry._compiler.spirv.passes.grid import offset_grid
from scry._compiler.spirv.passes.strip import strip_debug
from scry.errors import CompileError, ScryError, UnsupportedError

IF = "OpSelectionMerge %end None | OpBranchConditional %true %then %end | %then = OpLabel |"
END = "| OpBranch %end | %end = OpLabel |"
LOOP = """
OpBranch %head | %head = OpLabel | OpLoopMerge %end %next None | OpBranch %in | %in = OpLabel
"""
SLOT = "OpDecorate %data DescriptorSet 0 | OpDecorate %data Binding 0 |"
BLOCK = "OpDecorate %block Block | OpMemberDecorate %block 0 Offset 0 |"
LAID_OUT = "OpMemberDecorate %block 1 Offset 4 | OpDecorate %array ArrayStride 4 |"


def buffer(decorations, body="%n = OpArrayLength %uint %data 1", element=""):
    declarations = f"""
    {element} | %array = OpTypeRuntimeArray {"%item" if element else "%uint"}
    %block = OpTypeStruct %uint %array
    %to_block = OpTypePointer StorageBuffer %block | %to_uint = OpTypePointer StorageBuffer %uint
    %data = OpVariable %to_block StorageBuffer
    """
    return {"decorations": decorations, "declarations": declarations, "body": body}


FAULTS = {
    "OpIAdd.*Expected int": {"body": "%x = OpIAdd %uint %u1 %f1"},
    "OpFAdd.*of Result Type": {"body": "%x = OpFAdd %float %f1 %u1"},
    "OpIAdd.*cannot be a type": {"body": "%x = OpIAdd %uint %u1 %uint"},
    "OpIAdd.*%16 has not been defined": {"body": "%x = OpIAdd %uint %u1 %missing"},
    "OpIAdd.*%15 has not been defined": {"body": "%x = OpIAdd %uint %u1 %x"},
    "OpCompositeConstruct.*number of given components": {
        "body": "%x = OpCompositeConstruct %uvec3 %u1 %u1"
    },
    "OpGroupNonUniformElect.*capabilities": {"body": "%x = OpGroupNonUniformElect %bool %u2"},
    "OpControlBarrier.*Scope": {"body": "OpControlBarrier %u0 %u2 %u0"},
    "OpKill requires Fragment": {"body": IF + "OpKill | %end = OpLabel"},
    "OpTypeFloat.*Float64": {"declarations": "%double = OpTypeFloat 64"},
    "OpTypeArray.*at least 1: found 0": {"declarations": "%a = OpTypeArray %uint %u0"},
    "OpTypeInt.*Duplicate": {"declarations": "%again = OpTypeInt 32 0"},
    "OpConstant.*in a function": {"body": "%c = OpConstant %uint 3"},
    "OpCapability.*invalid layout section": {"declarations": "OpCapability Int64"},
    "does not dominate its use": {
        "body": IF + "%x = OpNot %uint %u1" + END + "%y = OpNot %uint %x"
    },
    "OpPhi.*incoming blocks": {"body": IF + END + "%x = OpPhi %uint %u1 %then"},
    "OpBranchConditional.*structured": {"body": IF.split("|", 1)[1] + END},
    "0 back-edge blocks": {"body": LOOP + "OpBranch %next | %next = OpLabel" + END},
    "2 back-edge blocks": {
        "body": LOOP + "OpBranch %head | %next = OpLabel | OpBranch %head | %end = OpLabel"
    },
    "OpFunction.*cycles": {
        "body": "%x = OpFunctionCall %void %f",
        "functions": "%f = OpFunction %void None %fn | %l = OpLabel"
        "| %y = OpFunctionCall %void %f | OpReturn | OpFunctionEnd",
    },
    "OpEntryPoint.*LocalSize": {"mode": ""},
    "OpVariable.*3-component": {
        "interface": "%id",
        "decorations": "OpDecorate %id BuiltIn GlobalInvocationId",
        "declarations": "%in = OpTypePointer Input %uint | %id = OpVariable %in Input",
    },
    "OpVariable.*Binding": buffer(BLOCK + LAID_OUT),
    "OpTypeStruct.*Offset": buffer(SLOT + BLOCK + LAID_OUT.split("|")[1]),
    "OpTypeStruct.*stride 0": buffer(SLOT + BLOCK + LAID_OUT.split("|")[0]),
    "OpTypeStruct.*overlaps": buffer(SLOT + BLOCK + LAID_OUT.replace("Offset 4", "Offset 0")),
    "OpTypeRuntimeArray.*stride is 4": buffer(
        SLOT + BLOCK + LAID_OUT + "OpMemberDecorate %item 0 Offset 8 |"
        "OpMemberDecorate %item 1 Offset 0",
        element="%item = OpTypeStruct %uint %uint",
    ),
    "OpBitcast.*pointer": {
        "declarations": "%to_uint = OpTypePointer Function %uint",
        "body": "%p = OpBitcast %to_uint %u1",
    },
    "OpVariable.*LocalInvocationIndex": {
        "interface": "%id",
        "decorations": "OpDecorate %id BuiltIn LocalInvocationIndex",
        "declarations": "%in = OpTypePointer Input %uvec3 | %id = OpVariable %in Input",
    },
    "OpAccessChain.*index 2": buffer(
        SLOT + BLOCK + LAID_OUT, "%p = OpAccessChain %to_uint %data %u2"
    ),
}


def validate(module):
    parse_untrusted(module.to_bytes())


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


def test_an_instruction_without_its_operands_is_refused():
    module = assemble(**buffer(SLOT + BLOCK + LAID_OUT))
    code = module.instructions
    for at in (at for at, inst in enumerate(code) if inst.args):
        with pytest.raises(CompileError, match="malformed"):
            validate(module.replace((*code[:at], code[at]._replace(args=()), *code[at + 1 :])))


@pytest.mark.parametrize(
    ("member", "levels", "limit"),
    [("{0}", 100, "64 deep"), ("{0} {0}", 40, "the limit is 65,536")],
)
def test_types_past_the_limits_are_refused(member, levels, limit):
    lines = [f"%t{at + 1} = OpTypeStruct {member.format(f'%t{at}')}" for at in range(levels)]
    module = assemble(declarations="|".join(["%t0 = OpTypeStruct %uint", *lines]))
    with pytest.raises(CompileError, match=limit):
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
    assert not [text for text in map(complaint, survivors) if text]


BEYOND = {
    "tensor": """#extension GL_ARM_tensors : require
        layout(binding = 0) uniform tensorARM<int, 1> t;
        void main() { tensorWriteARM(t, uint[](0), 1); }""",
    "AbortKHR": '#extension GL_EXT_abort : require\nvoid main() { abortEXT("no"); }',
    "LongVectorEXT": """#extension GL_EXT_long_vector : require
        layout(binding = 0) buffer B { vector<float, 9> v; }; void main() { v += v; }""",
}


@pytest.mark.parametrize("what", BEYOND)
def test_what_is_beyond_scry_is_unsupported_and_not_malformed(what):
    source = "#version 460\n" + BEYOND[what]
    for code in (source, workers.call("compile_glsl", source, 6, "main", {})):
        with pytest.raises(UnsupportedError, match=what):
            scry.Kernel(code)


@pytest.mark.parametrize(
    ("added", "message"),
    [
        (Instruction(Op.Capability, args=(60_000,)), "capability 60000"),
        (Instruction(60_000), "opcode 60000.*SPV_NEW_thing"),
        (Instruction(Op.Decorate, args=(1, 60_000)), "decoration 60000"),
    ],
)
def test_an_extension_from_the_future_is_unsupported(added, message):
    module = assemble(header='OpExtension "SPV_NEW_thing"')
    head, rest = module.instructions[:2], module.instructions[2:]
    with pytest.raises(UnsupportedError, match=message):
        validate(module.replace((*head, added, *rest)))


def test_slips_of_older_compilers_are_accepted():
    parts = buffer(SLOT + BLOCK + LAID_OUT + "OpDecorate %pair ArrayStride 4")
    parts["declarations"] += """%pair = OpTypeArray %uint %u2
        %to_pair = OpTypePointer Workgroup %pair | %tile = OpVariable %to_pair Workgroup"""
    module = assemble(interface="%data %data", **parts)
    assert complaint(module)
    assert len(scry.Kernel(module.to_bytes()).bindings) == 1


def test_an_unsigned_conversion_of_a_constant_is_accepted_before_its_version():
    """Bundles from release 0.1.0 have it."""
    source = """#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(constant_id = 0) const uint N = 3;
        layout(binding = 0) buffer B { uint64_t x; };
        void main() { x = N; }"""
    module = Module.parse(scry.Kernel(source).spirv)
    (narrow,), (wide,) = (
        module.find(Op.SpecConstant),
        [inst for inst in module.find(Op.TypeInt) if inst.args == (64, 0)],
    )
    early = Instruction(Op.SpecConstantOp, wide.id, module.bound, (Op.UConvert, narrow.id))
    rest = module.instructions[len(module.preamble) :]
    module = module.replace([*module.preamble, early, *rest], module.bound + 1)
    assert "UConvert" in complaint(module)
    assert scry.Kernel(module.to_bytes()).constants == {"N": 3}


@pytest.mark.parametrize("language", ["glsl", "wgsl"])
def test_a_compiler_s_output_may_nest_past_the_limit(language):
    last = limits.MAX_NESTING + 10
    chain = " else ".join(f"if (x[0] == {i}) {{ x[1] = {i} + K; }}" for i in range(last + 1))
    sources = {
        "glsl": "layout(constant_id = 0) const int K = 1;\n"
        "layout(binding = 0) buffer B { int x[]; };\nvoid main() {",
        "wgsl": "override K = 1;\n@group(0) @binding(0) var<storage, read_write> x: array<i32>;\n"
        "@compute @workgroup_size(1) fn main() {",
    }
    spirv = scry.Kernel(f"{sources[language]} {chain} }}", constants={"K": 5}).spirv
    assert frozen_fault(ready(Module.parse(spirv)), spirv, "main") is None
    with pytest.raises(CompileError, match="nested control flow"):
        scry.Kernel(spirv)


def test_invalid_output_of_a_compiler_is_an_error_with_its_line():
    source = "layout(binding = 0) buffer B { int x[]; };\nvoid main() {\n  x[0] = 1;\n  x = x;\n}"
    with pytest.raises(CompileError, match="Vulkan doesn't allow.*runtime-sized") as caught:
        scry.Kernel(source)
    assert caught.value.line == 4


def test_a_module_that_its_constants_make_invalid_is_refused():
    module = assemble(
        decorations="OpDecorate %n SpecId 0",
        declarations="%n = OpSpecConstant %uint 2 | %a = OpTypeArray %uint %n",
        body="%v = OpUndef %a | %x = OpCompositeExtract %uint %v 1",
    )
    scry.Kernel(module.to_bytes()).prepare("interpreter")
    with pytest.raises(CompileError, match="0 = 1.*OpCompositeExtract.*out of bounds"):
        scry.Kernel(module.to_bytes(), constants={0: 1}).prepare("interpreter")
