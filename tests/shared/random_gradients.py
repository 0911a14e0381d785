"""Seeded random functions of doubles, whose gradients are compared with finite differences.

python -m random_gradients FIRST_SEED COUNT [DEVICE...]
"""

import random
import sys

import numpy as np

import scry

_ELEMENTS, _INPUTS = 12, 7
_HEAD = "dvec2 f(double x[4], dvec3 v, int n)"


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.counters, self.names, self.helpers = [], 0, []

    def source(self):
        for at in range(self.rng.randrange(2)):
            body = self.block(1, "helper")
            self.helpers.append(
                f"double h{at}(double a, inout double b, inout double t[5], int n) {{\n"
                f"double c = 0.3, x[4] = double[](a, b, 0.7, a - b); dvec3 v = dvec3(b, 1, a);\n"
                f"{body}\nreturn a + c; }}"
            )
        start = "double a = x[0], b = v.y, c = 0.5, t[5] = double[](x[1], x[2], v.x, 0.25, v.z);"
        body = self.block(2, "main") + self.loop(self.rng.randint(1, 3), "main")
        main = f"{_HEAD} {{\n{start}\n{body}\nreturn dvec2(a + t[n % 5], b * c); }}"
        squash = "double s(double x) { return x * inversesqrt(1 + 0.25 * x * x); }"
        return "\n".join(["#version 450", squash, *self.helpers, main])

    def whole(self):
        choices = ["n", str(self.rng.randrange(5)), "int(abs(a) * 3)", *self.counters * 2]
        return f"({self.rng.choice(choices)} + {self.rng.choice(choices)})"

    def place(self):
        array = self.rng.choice([f"t[{self.whole()} % 5]", f"x[{self.whole()} % 4]"])
        return self.rng.choice(["a", "b", "c", f"v[{self.whole()} % 3]", "v.x", array, array])

    def test(self):
        by_value = f"{self.number(1)} < {self.number(1)}"
        by_count = f"{self.whole()} % {self.rng.randrange(2, 4)} == 0"
        return self.rng.choice([by_value, by_value, by_count, f"{by_count} || {by_value}"])

    def number(self, depth):
        if depth == 0 or self.rng.random() < 0.15:
            return self.place() if self.rng.random() < 0.85 else f"{self.rng.uniform(0.1, 2):.3f}lf"
        form = self.rng.choice(
            [
                *("(@ + @)", "(@ - @)", "(@ * @)", "(@ * @)", "(@ / (1.5 + abs(@)))", "(-@)"),
                *("min(@, @)", "max(@, @)", "clamp(@, -0.7lf, 0.9lf)", "mix(@, @, s(@))"),
                *("fma(@, @, @)", "sqrt(0.3 + abs(@))", "fract(@)", "length(v + dvec3(@, 0, 1))"),
                *("dot(normalize(v + dvec3(9, @, 0)), dvec3(@))", "smoothstep(-3.0lf, 3.0lf, @)"),
                *(
                    "(? ? @ : @)",
                    "mix(sqrt(0.123 - a), sqrt(a - 0.123), a > 0.123)",
                    "ldexp(@, n % 3 - 1)",
                ),
            ]
        )
        form = form.replace("(? ", f"({self.whole()} % 2 == 0 ")
        return "".join(self.number(depth - 1) if sign == "@" else sign for sign in form)

    def block(self, depth, within):
        return "\n".join(self.statement(depth, within) for _ in range(self.rng.randint(1, 3)))

    def statement(self, depth, within):
        kind = self.rng.choice(
            ["set"] * 4 + ["leave", "call"] + ["if", "loop", "loop", "switch"] * bool(depth)
        )
        if kind == "if":
            other = f"else {{ {self.block(depth - 1, within)} }}" * self.rng.randrange(2)
            return f"if ({self.test()}) {{ {self.block(depth - 1, within)} }} {other}"
        if kind == "switch":
            ends = self.rng.choices(["break;", ""], k=3)
            cases = (f"case {i}: {{ {self.block(0, within)} }} {end}" for i, end in enumerate(ends))
            return f"switch ({self.whole()} % 4) {{ {' '.join(cases)} default: break; }}"
        if kind == "loop" and len(self.counters) < 2:
            return self.loop(depth, within)
        if kind == "leave":
            result = self.number(1) if within == "helper" else f"dvec2({self.number(1)}, a)"
            ways = [f"return {result};", *["break;", "continue;"] * 2 * bool(self.counters)]
            return f"if ({self.test()}) {self.rng.choice(ways)}"
        if kind == "call" and self.helpers and len(self.counters) < 2:
            return (
                f"c = s(h{self.rng.randrange(len(self.helpers))}({self.number(1)}, b, t, n % 4));"
            )
        place = self.place()
        return f"{place} = s({self.number(2)}{f' + {place}' * self.rng.randrange(2)});"

    def loop(self, depth, within):
        self.names += 1
        i, end = f"i{self.names}", self.rng.choice(["n", "n", "3", "n % 3", *self.counters])
        self.counters.append(i)
        body, test = self.block(depth - 1, within), self.test()
        self.counters.pop()
        return self.rng.choice(
            [
                f"for (int {i} = 0; {i} < {end}; {i}++) {{ {body} }}",
                f"for (int {i} = {end}; {i} > 0; {i} /= 2) {{ {body} }}",
                f"int {i} = 0; do {{ {body} }} while (++{i} < {end});",
                f"int {i} = 0; while ({i}++ < {end} && ({test})) {{ {body} }}",
            ]
        )


def check(seed, devices):
    """How many derivatives were compared. Those at a kink or a jump can't be."""
    source, rng = Writer(seed).source(), np.random.default_rng(seed)
    f, point = scry.Function(source, "f"), rng.uniform(-1.5, 1.5, (_ELEMENTS, _INPUTS))
    n, cotangent = rng.integers(0, 7, _ELEMENTS, np.int32), rng.normal(size=(_ELEMENTS, 2))
    n[0] = 12
    steps = np.array([-2, -1, 1, 2])[:, None, None, None] * 1e-6 * np.eye(_INPUTS)[:, None]
    with scry.device("interpreter"):
        moved = point + steps
        values = (f(moved[..., :4], moved[..., 4:], n) * cotangent).sum(-1)
    near, far = (values[2] - values[1]).T / 2e-6, (values[3] - values[0]).T / 4e-6
    sides = (values[3] - values[2] - values[1] + values[0]).T / 1e-6
    smooth = (abs(near - far) < 1e-7 * (1 + abs(near))) & (abs(sides) < 1e-4 * (1 + abs(near)))
    for device in devices:
        with device:
            gradients = f.vjp(point[:, :4], point[:, 4:], n)[1](cotangent)
        found = np.hstack([gradients["x"], gradients["v"]])
        np.testing.assert_allclose(
            found[smooth], near[smooth], 1e-5, 1e-6, err_msg=f"seed {seed} on {device}\n{source}"
        )
    return int(smooth.sum())


if __name__ == "__main__":
    first, count, *names = sys.argv[1:]
    chosen, total, wrong = [scry.device(name) for name in names or ["interpreter"]], 0, 0
    for each in range(int(first), int(first) + int(count)):
        try:
            total += check(each, chosen)
        except AssertionError as error:
            wrong += 1
            print(error, flush=True)
    print(f"{count} programs, {total:,} derivatives compared, {wrong} programs wrong")
    sys.exit(bool(wrong))
