"""Indices that step through a loop, which a compiler may check once, at both ends."""

import itertools
import operator

import numpy as np
import pytest

import scry

LENGTH = 64
GUARD = 1_000_000
TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
FORMS = {
    "for": "for (; {test}; i += step) {{ {body} }}",
    "break": "for (;; i += step) {{ {body} if (!({test})) break; }}",
    "do": "do {{ {body} i += step; }} while ({test});",
}


def visits(form, test, dtype, first, limit, step):
    """The counter's values, wrapping as in the shader; None if there are too many."""

    def wrap(value):
        return int(np.int64(value).astype(dtype))

    seen, i, limit = [], wrap(first), wrap(limit)
    while len(seen) < 200:
        if form == "for" and not test(i, limit):
            return seen
        seen.append(i)
        following = wrap(i + step)
        if form != "for" and not test(i if form == "break" else following, limit):
            return seen
        i = following
    return None


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("symbol", "dtype"), [("<", np.uint32), ("<=", np.int32), (">", np.uint32), (">=", np.int32)]
)
def test_a_stepping_index_stays_in_its_view(device, form, symbol, dtype):
    ends = (-3, 0, 1, 20, LENGTH - 1, LENGTH, LENGTH + 1, 2**31 - 1)
    steps = (1, 3, -1, -4, 2**30, 2**31 + 1)
    maps = ((1, 0), (-1, LENGTH - 1), (2, -1), (2**31, 5))
    cases, totals, strays = [], [], []
    for first, limit, step in itertools.product(ends, ends, steps):
        seen = visits(form, TESTS[symbol], dtype, first, limit, step)
        for scale, shift in maps * (seen is not None):
            indices = [(i * scale + shift) % 2**32 for i in seen]
            cases.append((first, limit, step, scale, shift))
            totals.append(sum(1 + index for index in indices if index < LENGTH))
            strays.append(any(index >= LENGTH for index in indices))
    kind = "int" if dtype is np.int32 else "uint"
    loop = FORMS[form].format(test=f"i {symbol} limit", body="total += data[i * scale + shift];")
    kernel = scry.Kernel(f"""#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) readonly buffer Cases {{ {kind} cases[][5]; }};
        layout(binding = 1) readonly buffer Data {{ uint data[]; }};
        layout(binding = 2) buffer Totals {{ uint totals[]; }};
        void main() {{
            {kind} own[5] = cases[gl_GlobalInvocationID.x];
            {kind} i = own[0], limit = own[1], step = own[2], scale = own[3], shift = own[4];
            uint total = 0;
            {loop}
            totals[gl_GlobalInvocationID.x] = total;
        }}""")
    memory = np.full(3 * LENGTH, GUARD, np.uint32)
    memory[LENGTH : 2 * LENGTH] = np.arange(1, LENGTH + 1)
    data, result = scry.upload(memory)[LENGTH : 2 * LENGTH], scry.zeros(len(cases), np.uint32)
    kernel.dispatch(len(cases), scry.upload(np.array(cases).astype(dtype)), data, result)
    result = result.download()
    assert result.max() < GUARD
    exact = ~np.array(strays) | ("robust_access" in device.info.features)
    np.testing.assert_array_equal(result[exact], np.array(totals)[exact])
