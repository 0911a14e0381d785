"""Variable pointers and phis, which only hand-written or optimized SPIR-V has."""

import shutil
import subprocess

import numpy as np
import pytest
from glsl_kernels import supported
from random_programs import compile_program, evaluate, generate, run_on

import scry

MODULE = """
OpCapability Shader | OpCapability VariablePointers | OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %index %a %b %results %tile
OpExecutionMode %main LocalSize 16 1 1
OpDecorate %index BuiltIn LocalInvocationIndex
OpDecorate %array ArrayStride 4 | OpDecorate %cell ArrayStride 4
OpDecorate %block Block | OpMemberDecorate %block 0 Offset 0
OpDecorate %a DescriptorSet 0 | OpDecorate %a Binding 0
OpDecorate %b DescriptorSet 0 | OpDecorate %b Binding 1
OpDecorate %results DescriptorSet 0 | OpDecorate %results Binding 2
%void = OpTypeVoid | %fn = OpTypeFunction %void | %bool = OpTypeBool | %uint = OpTypeInt 32 0
%0 = OpConstant %uint 0 | %1 = OpConstant %uint 1 | %2 = OpConstant %uint 2
%5 = OpConstant %uint 5 | %32 = OpConstant %uint 32
%array = OpTypeRuntimeArray %uint | %block = OpTypeStruct %array | %row = OpTypeArray %uint %32
%buffer = OpTypePointer StorageBuffer %block | %cell = OpTypePointer StorageBuffer %uint
%shared = OpTypePointer Workgroup %row | %slot = OpTypePointer Workgroup %uint
%holder = OpTypePointer Function %cell | %input = OpTypePointer Input %uint
%null = OpConstantNull %cell
%index = OpVariable %input Input | %tile = OpVariable %shared Workgroup
%a = OpVariable %buffer StorageBuffer | %b = OpVariable %buffer StorageBuffer
%results = OpVariable %buffer StorageBuffer
%main = OpFunction %void None %fn | %start = OpLabel | %kept = OpVariable %holder Function
%i = OpLoad %uint %index | %bit = OpBitwiseAnd %uint %i %1 | %odd = OpIEqual %bool %bit %1
%in_a = OpAccessChain %cell %a %0 %i | %in_b = OpAccessChain %cell %b %0 %i
; The validation layer reports a false hazard on a buffer that has no direct access.
%seen_a = OpLoad %uint %in_a | %seen_b = OpLoad %uint %in_b
{body}
%out = OpAccessChain %cell %results %0 %i | OpStore %out %result | OpReturn | OpFunctionEnd
"""
A, B, LANES = np.arange(100, 132), np.arange(200, 232) * 3, np.arange(16)
ODD = LANES % 2 == 1


def tool(name, *args, data):
    if not shutil.which(name):
        pytest.skip(f"{name} is not on PATH; it is part of SPIRV-Tools")
    command = [name, *args, "-o", "-", "-"]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def run(device, body):
    text = MODULE.format(body=body).replace("|", "\n").encode()
    kernel = supported(device, scry.Kernel(tool("spirv-as", "--target-env=spv1.4", data=text)))
    buffers = [device.upload(values.astype(np.uint32)) for values in (A, B, LANES)]
    kernel.dispatch(16, *buffers)
    return [buffer.download() for buffer in buffers]


def test_a_selected_pointer_is_stored_to_and_updated(device):
    a, b, results = run(
        device,
        """%p = OpSelect %cell %odd %in_a %in_b | OpStore %kept %p | %q = OpLoad %cell %kept
        %result = OpAtomicIAdd %uint %q %1 %0 %5
        %16 = OpShiftRightLogical %uint %32 %1 | %far = OpPtrAccessChain %cell %q %16
        OpStore %far %i""",
    )
    np.testing.assert_array_equal(results, np.where(ODD, A[:16], B[:16]))
    np.testing.assert_array_equal(a, [*A[:16] + 5 * ODD, *np.where(ODD, LANES, A[16:])])
    np.testing.assert_array_equal(b, [*B[:16] + 5 * ~ODD, *np.where(ODD, B[16:], LANES)])


def test_the_sides_of_a_branch_may_meet_before_its_merge_block(device):
    a, _, results = run(
        device,
        """OpSelectionMerge %merge None | OpBranchConditional %odd %side %first
        %side = OpLabel | %low = OpULessThan %bool %i %5 | OpBranchConditional %low %first %round
        %round = OpLabel | OpBranch %second
        %first = OpLabel | %x = OpPhi %uint %seen_a %start %seen_b %side
        OpStore %in_a %i | OpBranch %second
        %second = OpLabel | %y = OpPhi %uint %x %first %32 %round
        %result = OpIAdd %uint %y %i | OpBranch %merge
        %merge = OpLabel""",
    )
    around = ODD & (LANES >= 5)
    np.testing.assert_array_equal(results, np.select([around, ODD], [32, B[:16]], A[:16]) + LANES)
    np.testing.assert_array_equal(a[:16], np.where(around, A[:16], LANES))


def test_a_pointer_walks_an_array_in_a_loop(device):
    *_, results = run(
        device,
        """%first = OpSelect %cell %odd %in_a %in_b | %end = OpPtrAccessChain %cell %first %5
        OpBranch %head | %head = OpLabel
        %p = OpPhi %cell %first %start %next %head | %sum = OpPhi %uint %0 %start %result %head
        %x = OpLoad %uint %p | %left = OpPtrDiff %uint %end %p | %term = OpIMul %uint %x %left
        %result = OpIAdd %uint %sum %term | %next = OpPtrAccessChain %cell %p %1
        %more = OpPtrNotEqual %bool %next %end
        OpLoopMerge %done %head None | OpBranchConditional %more %head %done | %done = OpLabel""",
    )
    expected = [(A if i % 2 else B)[i : i + 5] @ [5, 4, 3, 2, 1] for i in LANES]
    np.testing.assert_array_equal(results, expected)


def test_null_is_told_from_a_pointer(device):
    *_, results = run(
        device,
        """%p = OpSelect %cell %odd %in_a %null | %absent = OpPtrEqual %bool %p %null
        OpSelectionMerge %done None | OpBranchConditional %absent %done %read
        %read = OpLabel | %x = OpLoad %uint %p | OpBranch %done
        %done = OpLabel | %result = OpPhi %uint %2 %start %x %read""",
    )
    np.testing.assert_array_equal(results, np.where(ODD, A[:16], 2))


def test_pointers_into_workgroup_memory(device):
    *_, results = run(
        device,
        """%even_at = OpIMul %uint %i %2 | %odd_at = OpIAdd %uint %even_at %1
        %low = OpAccessChain %slot %tile %even_at | %high = OpAccessChain %slot %tile %odd_at
        OpStore %low %5 | OpStore %high %2
        %p = OpSelect %slot %odd %high %low | %x = OpLoad %uint %p | %y = OpIMul %uint %x %i
        OpStore %p %y | %z = OpLoad %uint %low | %w = OpLoad %uint %high
        %result = OpIAdd %uint %z %w""",
    )
    np.testing.assert_array_equal(results, np.where(ODD, 5 + 2 * LANES, 2 + 5 * LANES))


@pytest.mark.parametrize("seed", range(3))
def test_an_optimized_generated_shader(device, seed):
    program = generate("glsl", seed, ["overrides"], statements=16)
    kernel = scry.Kernel(tool("spirv-opt", "-O", data=compile_program(program).spirv))
    assert run_on(device, kernel, program) == evaluate(program)
