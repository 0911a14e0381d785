"""Lanes that part by workgroup, by local id and by data, against the same code in Python."""

import itertools

import numpy as np
import pytest
from checked_shaders import run, source

import scry

CHOICES = ("g", "l", "i", "7")
BODY = """uint s = A, t = 3; uint a[3] = uint[](1, 2, 3); tile[l] = B;
for (uint k = 0; k < B % 4 + 1; k++) {
    if ((A + k) % 3 == 0) { if (C % 2 == 0) break; t += a[k % 3]; continue; }
    if ((C + k) % 5 == 0) { y[i] = s + 1000; return; }
    if (B % 3 == 1) { s += C; a[C % 3] += k; } else { tile[l] += t; s = 2 * s; }
}
y[i] = s + t + a[A % 3] + tile[l];"""


def expected(A, B, C):
    s, t, a, own = A, 3, [1, 2, 3], B
    for k in range(B % 4 + 1):
        if (A + k) % 3 == 0:
            if C % 2 == 0:
                break
            t += a[k % 3]
        elif (C + k) % 5 == 0:
            return s + 1000
        elif B % 3 == 1:
            s += C
            a[C % 3] += k
        else:
            own += t
            s *= 2
    return s + t + a[A % 3] + own


@pytest.mark.parametrize("names", list(itertools.product(CHOICES, repeat=3)), ids="".join)
def test_divergence(names):
    declarations = "\n".join(f"#define {m} {name}" for m, name in zip("ABC", names, strict=True))
    values = [{"g": i // 64, "l": i % 64, "i": i, "7": 7} for i in range(64 * 13)]
    wanted = [expected(*(value[name] for name in names)) for value in values]
    for device in ("interpreter", "sanitizer"):
        y = run(scry.device(device), source("glsl", BODY, declarations), 13)
        np.testing.assert_array_equal(y, wanted)


def test_an_index_that_wraps_is_not_a_slice():
    y = run(scry.device("interpreter"), source("glsl", "y[i] = x[i * 0x40000001u];"), 1)
    lane = np.arange(64)
    np.testing.assert_array_equal(y, (lane + 1) * (lane % 4 == 0))
