"""The race checker against a model that compares every pair of accesses, on random shaders."""

import random
from collections import defaultdict

import pytest
from checked_shaders import run, source

import scry

GROUPS = 4
# Each is both GLSL and Python.
GUARDS = ["1 > 0"] * 3 + ["l < 32", "l == 63", "l == 0", "g == 2", "g > 0", "i % 5 == 0", "i == 70"]
INDICES = ["l"] * 5 + ["63 - l", "l ^ 1", "l >> 1", "0", "(l + g) % 64", "l ^ 32"]
ACTIONS = {
    "read": "y[i] += {};",
    "write": "{} = 1000 * (i + 1) + {number};",
    "atomic": "atomicAdd({}, 1);",
}
BARRIERS = {
    "workgroup": "if ({}) {{ memoryBarrierBuffer(); barrier(); }}",
    "subgroup": "if ({}) subgroupBarrier();",
}


def generate(rng):
    variable = rng.choice(["tile[{}]", "tile[{}]", "x[64 * g + ({})]", "x[{}]"])
    steps = []
    for _ in range(rng.randint(2, 5)):
        action = rng.choice(["read", "read", "write", "atomic"])
        steps.append((action, rng.choice(GUARDS), variable.format(rng.choice(INDICES))))
        if rng.random() < 0.6:
            steps.append((rng.choice(list(BARRIERS)), rng.choice(["1 > 0"] * 3 + ["g > 0"]), ""))
    return steps


def races(steps):
    cells = defaultdict(list)
    for i in range(64 * GROUPS):
        names = {"i": i, "l": i % 64, "g": i // 64}
        phase = {"workgroup": 0, "subgroup": 0}
        for action, guard, target in steps:
            if not eval(guard, names):
                continue
            if action in phase:
                phase[action] += 1
                continue
            variable, index = target[:-1].split("[")
            cell = (i // 64 if variable == "tile" else None, eval(index, names))
            cells[cell].append((i, action, phase["workgroup"], phase["subgroup"]))
    return any(
        i != j
        and (a != b or a == "write")
        and not (i // 64 == j // 64 and p != q)
        and not (i // 32 == j // 32 and s != t)
        for accesses in cells.values()
        for i, a, p, s in accesses
        for j, b, q, t in accesses
    )


@pytest.mark.parametrize("seed", range(150))
def test_random_accesses(seed):
    steps = generate(random.Random(seed))
    lines = [
        BARRIERS[action].format(guard)
        if action in BARRIERS
        else f"if ({guard}) " + ACTIONS[action].format(target, number=number)
        for number, (action, guard, target) in enumerate(steps)
    ]
    text = source("glsl", "\n".join(["tile[l] = 0; barrier();", *lines]))
    if races(steps):
        with pytest.raises(scry.SanitizerError, match="race"):
            run(scry.device("sanitizer"), text, GROUPS)
    else:
        run(scry.device("sanitizer"), text, GROUPS)
