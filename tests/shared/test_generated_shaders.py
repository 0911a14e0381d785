"""Seeded random programs give what an evaluator in plain Python gives. `tools/fuzz` runs more."""

import functools

import pytest
from random_programs import compile_program, evaluate, generate, run_on

import scry
from scry._compiler.codegen.wgsl import outlining
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.negations import hide_negations
from scry._compiler.spirv.passes.vectors import divide_by_components, store_whole_vectors


@functools.cache
def prepared(language, seed):
    program = generate(language, seed)
    return program, compile_program(program), evaluate(program)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("language", ["glsl", "wgsl"])
def test_generated_shader(device, language, seed):
    program, kernel, expected = prepared(language, seed)
    assert run_on(device, kernel, program) == expected


@pytest.mark.parametrize(
    "case",
    [
        ("wgsl", 636),
        ("wgsl", 2648),
        ("wgsl", 4412),
        ("glsl", 3337),
        ("glsl", 6422),
        ("glsl", 3890),
        ("glsl", 9010),
    ],
    ids=str,
)
def test_those_that_have_found_a_drivers_fault(device, case):
    program, kernel, expected = prepared(*case)
    assert run_on(device, kernel, program) == expected


@pytest.mark.parametrize("seed", range(100, 106))
def test_generated_shader_cut_into_functions_for_wgpu(open_device, monkeypatch, seed):
    monkeypatch.setattr(outlining, "LONG", 0)
    monkeypatch.setattr(outlining, "PIECE", 3 + 10 * (seed % 3))
    program, kernel, expected = prepared("glsl", seed)
    assert run_on(open_device("wgpu"), kernel, program) == expected


@pytest.mark.parametrize(
    "case", [("glsl", 3337), ("glsl", 6422), ("wgsl", 4412), ("wgsl", 3)], ids=str
)
def test_the_cures_for_nvidia_change_no_answer(open_device, case):
    program, kernel, expected = prepared(*case)
    module = Module.parse(kernel.spirv)
    for cure in (hide_negations, store_whole_vectors, divide_by_components):
        module = cure(module)
    assert run_on(open_device("cpu"), scry.Kernel(module.to_bytes()), program) == expected
