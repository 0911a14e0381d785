"""WGSL's `override` declarations. The operations on them are in the tables of expressions."""

import numpy as np
import pytest

import scry

SOURCE = """
override late = early * 2 + 1;
override early = 3;
@id(7) override scale: f32 = 0.5;
override enabled = early > 5;
override most: u32 = 4294967295;
override unused: f32;
override count = u32(early);
var<private> start = array(early, late);
var<workgroup> cells: array<i32, count * 2>;
@group(0) @binding(0) var<storage, read_write> found: array<f32>;
fn in_a_function(x: f32) -> f32 { return x * scale; }
@compute @workgroup_size(count) fn main(@builtin(local_invocation_index) i: u32) {
    cells[i * 2 + 1] = 1;
    workgroupBarrier();
    if i > 0 { return; }
    var local = vec2(late, early);
    for (var k = 0u; k < count * 2; k++) { found[0] += f32(cells[k]); }
    found[1] = f32(start[1] + local.y);
    found[2] = in_a_function(8);
    if enabled { found[3] = 1; }
    found[4] = f32(most >> 24);
    switch early { case 3 { found[5] = 1; } default { found[5] = 2; } }
}
"""


@pytest.mark.parametrize(
    ("constants", "wanted"),
    [
        ({}, [3, 10, 4, 0, 255, 1]),
        ({"early": 6}, [6, 19, 4, 1, 255, 2]),
        ({"early": 6, "late": -1, "enabled": False, "count": 2}, [2, 5, 4, 0, 255, 2]),
        ({7: -1.25, "most": 2**31, "enabled": True}, [3, 10, -10, 1, 128, 1]),
    ],
    ids=str,
)
def test_a_default_follows_the_overrides_that_it_names(device, constants, wanted):
    found = scry.zeros(6, np.float32)
    scry.Kernel(SOURCE, constants=constants).dispatch_groups(1, found)
    assert found.download().tolist() == wanted


def test_a_default_is_not_evaluated_when_a_value_is_given(device):
    source = """
        override divisor = 0;
        override share = 12 / divisor;
        @group(0) @binding(0) var<storage, read_write> found: i32;
        @compute @workgroup_size(1) fn main() { found = share; }"""
    for constants, wanted in [({"share": 5}, 5), ({"divisor": 4}, 3)]:
        found = scry.zeros(1, np.int32)
        scry.Kernel(source, constants=constants).dispatch(1, found)
        assert found.item() == wanted
