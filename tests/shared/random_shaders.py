"""Random programs on 32-bit unsigned integers, each as GLSL, as WGSL and as Python.

A piece of a program is its text in the three languages. The Python is plain and sequential, one
invocation at a time, so it shares nothing with the ways that devices run a shader.
"""

import random
from typing import NamedTuple

MASK = 0xFFFFFFFF
ROW = 8  # Results for each invocation.


class Text(NamedTuple):
    glsl: str
    wgsl: str
    python: str


def signed(value):
    return value - (value >> 31 << 32)


def quotient(a, b):
    return abs(a) // b * (1 if a >= 0 else -1)


def fill(forms, *parts):
    """Put parts into a form for each language. One form serves all; two are shaders and Python."""
    forms = {1: forms * 3, 2: (forms[0], *forms), 3: forms}[len(forms)]
    pieces = [(part,) * 3 if not isinstance(part, Text) else part for part in parts]
    return Text(*(form.format(*(piece[k] for piece in pieces)) for k, form in enumerate(forms)))


def lines(parts):
    return Text(*("\n".join(part[k] for part in parts) for k in range(3)))


def indented(text):
    return Text(*("    " + form.replace("\n", "\n    ") for form in text))


BINARY = [
    ("({} + {})", "({} + {} & MASK)"),
    ("({} - {})", "({} - {} & MASK)"),
    ("({} * {})", "({} * {} & MASK)"),
    ("({} ^ {})",),
    ("({} & {})",),
    ("({} | {})",),
    ("({} / ({} | 1u))", "({} // ({} | 1))"),
    ("({} % (({} & 255u) + 1u))", "({} % (({} & 255) + 1))"),
    ("({} << ({} & 31u))", "({} << ({} & 31) & MASK)"),
    ("({} >> ({} & 31u))", "({} >> ({} & 31))"),
    ("min({}, {})",),
    ("max({}, {})",),
    (
        "uint(int({}) >> ({} & 31u))",
        "u32(i32({}) >> ({} & 31u))",
        "(signed({}) >> ({} & 31) & MASK)",
    ),
    (
        "uint(int({}) / int(({} & 63u) + 1u))",
        "u32(i32({}) / i32(({} & 63u) + 1u))",
        "(quotient(signed({}), ({} & 63) + 1) & MASK)",
    ),
    (
        "uint(float({} & 1023u) * 0.75 + float({} & 255u))",
        "u32(f32({} & 1023u) * 0.75 + f32({} & 255u))",
        "int(({} & 1023) * 0.75 + ({} & 255))",
    ),
    (
        "(uint(bitCount({})) + {})",
        "(countOneBits({}) + {})",
        "(({}).bit_count() + {} & MASK)",
    ),
]
TESTS = [
    ("({} < {})",),
    ("(({} & 3u) == ({} & 3u))", "(({} & 3) == ({} & 3))"),
    ("(({} % 3u) != ({} & 1u))", "(({} % 3) != ({} & 1))"),
    ("(({} & 15u) <= ({} & 15u))", "(({} & 15) <= ({} & 15))"),
    ("(int({}) >= int({}))", "(i32({}) >= i32({}))", "(signed({}) >= signed({}))"),
]
LOGIC = [("({} && {})", "({} and {})"), ("({} || !{})", "({} or not {})")]
VARIABLES = ["a", "b", "c", "d"]
# The same for all invocations, the same for a workgroup, and consecutive.
SPECIAL = ["seed", "group", "id"]

FUNCTION = (
    "uint f{0}(uint a, inout uint b) {{\n    uint c = seed, d = 1u;\n{1}\n    return {2};\n}}",
    "fn f{0}(first: u32, second: ptr<function, u32>) -> u32 {{\n"
    "    var a = first; var b = *second; var c = seed; var d = 1u;\n"
    "{1}\n    *second = b; return {2};\n}}",
    "def f{0}(a, b):\n    global trace, total\n    c, d = seed, 1\n{1}\n    return {2}, b",
)
MAIN = (
    """#version 450
layout(local_size_x = {size}) in;
layout(binding = 0) readonly buffer Data {{ uint data[]; }};
layout(binding = 1) buffer Results {{ uint results[]; }};
layout(binding = 2) buffer Total {{ uint total; }};
uint id, group, seed, trace, table[5];
{functions}
void main() {{
    id = gl_GlobalInvocationID.x; group = gl_WorkGroupID.x; seed = data[0]; trace = 0u;
    table = uint[](1u, 2u, 3u, 4u, 5u);
    uint b = data[id], a = f{last}(id, b);
    results[id * 8u] = a; results[id * 8u + 1u] = b; results[id * 8u + 2u] = trace;
    results[id * 8u + 3u] = table[0] + 3u * table[2] + 5u * table[4];
    atomicAdd(total, a);
}}""",
    """@group(0) @binding(0) var<storage, read> data: array<u32>;
@group(0) @binding(1) var<storage, read_write> results: array<u32>;
@group(0) @binding(2) var<storage, read_write> total: atomic<u32>;
var<private> id: u32; var<private> group: u32; var<private> seed: u32; var<private> trace: u32;
var<private> table = array<u32, 5>(1u, 2u, 3u, 4u, 5u);
{functions}
@compute @workgroup_size({size})
fn main(@builtin(global_invocation_id) global: vec3u, @builtin(workgroup_id) block: vec3u) {{
    id = global.x; group = block.x; seed = data[0];
    var b = data[id]; let a = f{last}(id, &b);
    results[id * 8u] = a; results[id * 8u + 1u] = b; results[id * 8u + 2u] = trace;
    results[id * 8u + 3u] = table[0] + 3u * table[2] + 5u * table[4];
    atomicAdd(&total, a);
}}""",
    """{functions}
total = 0
for id in range(len(data)):
    group, seed, trace, table = id // {size}, data[0], 0, [1, 2, 3, 4, 5]
    a, b = f{last}(id, data[id])
    results[id * 8 : id * 8 + 4] = a, b, trace, table[0] + 3 * table[2] + 5 * table[4] & MASK
    total += a
""",
)


class Generator:
    def __init__(self, seed, fallthrough):
        self.random = random.Random(seed)
        self.fallthrough = fallthrough
        self.functions = 0
        self.counters = []
        self.serial = 0

    def program(self, size):
        """One that has every construct, and is small, since lavapipe compiles large ones slowly."""
        while True:
            text = self.attempt(size)
            complete = all(word in text.glsl for word in ("for", "switch", "continue", "break; }"))
            if complete and len(text.python) < 6000 and text.python.count("= f") <= 4:
                return text

    def attempt(self, size):
        functions, self.functions = [], 0
        for index in range(3):
            body = indented(self.block(1 + index, 2 + index // 2, in_loop=False))
            if index:
                body = lines([indented(self.call()), body])
            functions.append(fill(FUNCTION, index, body, self.expression(2)))
            self.functions += 1
        pairs = zip(MAIN, lines(functions), strict=True)
        return Text(*(main.format(functions=text, size=size, last=2) for main, text in pairs))

    def expression(self, depth):
        """Never a constant, since WGSL refuses constants that overflow."""
        pick, roll = self.random.choice, self.random.random()
        if depth == 0 or roll < 0.15:
            return fill(("{}",), pick(VARIABLES * 2 + SPECIAL + self.counters * 2))
        first = self.expression(depth - 1)
        if roll < 0.22:
            return fill(("table[{} % 5u]", "table[{} % 5]"), first)
        if roll < 0.3:
            forms = ("data[({} & 31u) + (id >> 1u)]", "data[({} & 31) + (id >> 1)]")
            return fill(forms, first)
        if roll < 0.38:
            forms = ("({0} ? {1} : {2})", "select({2}, {1}, {0})", "({1} if {0} else {2})")
            return fill(forms, self.condition(0), first, self.expression(depth - 1))
        constant = fill(("{}u", "{}"), pick([0, 1, 2, 3, 7, 16, 100, 0x9E3779B9, MASK]))
        return fill(pick(BINARY), first, constant if roll < 0.6 else self.expression(depth - 1))

    def condition(self, depth=1):
        if depth and self.random.random() < 0.3:
            return fill(self.random.choice(LOGIC), self.condition(0), self.condition(0))
        return fill(self.random.choice(TESTS), self.expression(depth), self.expression(0))

    def block(self, depth, length, in_loop):
        simple = [self.assign, self.assign, self.store, self.mark]
        parts = []
        for _ in range(length):
            roll = self.random.random()
            if depth and roll < 0.55:
                nested = self.random.choice([self.branch, self.loop, self.loop, self.switch])
                parts.append(nested(depth - 1, in_loop))
            elif roll < 0.75 and (in_loop or roll > 0.7):
                parts.append(self.leave(in_loop))
            elif roll > 0.93 and self.functions:
                parts.append(self.call())
            else:
                parts.append(self.random.choice(simple)())
        return lines([*parts, self.mark()])

    def nested(self, depth, in_loop):
        return indented(self.block(depth, self.random.randint(1, 3), in_loop))

    def assign(self):
        return fill(("{} = {};",), self.random.choice(VARIABLES), self.expression(3))

    def mark(self):
        """Leaves the path taken in the results."""
        forms = ("trace = trace * 31u + {};", "trace = trace * 31 + {} & MASK")
        return fill(forms, self.expression(1))

    def store(self):
        forms = [
            ("table[{} % 5u] = {};", "table[{} % 5] = {}"),
            ("results[id * 8u + 4u + ({} & 3u)] ^= {};", "results[id * 8 + 4 + ({} & 3)] ^= {}"),
            ("atomicAdd(total, {} ^ {});", "atomicAdd(&total, {} ^ {});", "total += {} ^ {}"),
        ]
        return fill(self.random.choice(forms), self.expression(1), self.expression(2))

    def call(self):
        result, changed = self.random.sample(VARIABLES, 2)
        forms = ("{0} = f{2}({3}, {1});", "{0} = f{2}({3}, &{1});", "{0}, {1} = f{2}({3}, {1})")
        function = self.random.randrange(self.functions)
        return fill(forms, result, changed, function, self.expression(1))

    def leave(self, in_loop):
        ways = [("return {};", "*second = b; return {};", "return {}, b")]
        if in_loop:
            ways += [("continue;",), ("continue;",)] + [("break;",)] * 2 * (in_loop != "switch")
        way = fill(self.random.choice(ways), self.expression(1))
        # Few lanes leave at each place, or little of the program would run.
        forms = ("if ({} && {} % 5u == 1u) {{ {} }}", "if {} and {} % 5 == 1: {}")
        chooser = self.random.choice(["trace", "trace", "group", *self.counters[-1:]])
        return fill(forms, self.condition(), chooser, way)

    def branch(self, depth, in_loop):
        text = fill(("if ({}) {{\n{}\n}}", "if {}:\n{}"), *self.arm(depth, in_loop))
        if self.random.random() < 0.3:
            forms = ("{} else if ({}) {{\n{}\n}}", "{}\nelif {}:\n{}")
            text = fill(forms, text, *self.arm(depth, in_loop))
        if self.random.random() < 0.5:
            text = fill(("{} else {{\n{}\n}}", "{}\nelse:\n{}"), text, self.nested(depth, in_loop))
        return text

    def arm(self, depth, in_loop):
        return self.condition(), self.nested(depth, in_loop)

    def loop(self, depth, in_loop):
        self.serial += 1
        counter = f"k{self.serial}"
        offset = self.random.choice(["trace", "id", "group", "seed"])
        limit = fill(("({} + {})", "({} + {} & MASK)"), self.expression(0), offset)
        self.counters.append(counter)
        body = self.nested(depth, True)
        self.counters.pop()
        tested_first = (
            "for (uint {0} = 0u, n{0} = {1} % 5u; {0} < n{0}; {0}++) {{\n{2}\n}}",
            "let n{0} = {1} % 5u;\nfor (var {0} = 0u; {0} < n{0}; {0}++) {{\n{2}\n}}",
            "for {0} in range({1} % 5):\n{2}",
        )
        tested_last = (
            "uint {0} = 0u, n{0} = {1} & 3u;\ndo {{\n{2}\n}} while ({0}++ < n{0});",
            "var {0} = 0u; let n{0} = {1} & 3u;\n"
            "loop {{\n{2}\n    continuing {{ {0}++; break if {0} > n{0}; }}\n}}",
            "for {0} in range(({1} & 3) + 1):\n{2}",
        )
        return fill(self.random.choice([tested_first] * 2 + [tested_last]), counter, limit, body)

    def switch(self, depth, in_loop):
        self.serial += 1
        name = f"s{self.serial}"
        selector = fill(("({} ^ {})",), self.expression(1), self.random.choice(["trace", "group"]))
        groups = [[0], [1, 4], [3], [2, 5]][: self.random.randint(2, 4)]
        rest = sorted(set(range(7)).difference(*groups))
        groups.insert(self.random.randint(0, len(groups)), rest)
        cases, entering = [], []
        for values in groups:
            falls = self.fallthrough and self.random.random() < 0.4
            entering = entering + values
            labels = Text(
                "default:" if values is rest else " ".join(f"case {v}u:" for v in values),
                "default:" if values is rest else f"case {', '.join(f'{v}u' for v in values)}:",
                f"if {name} in {entering}:",
            )
            body = self.nested(depth, in_loop and "switch")
            forms = ("{} {{\n{}\n}} {}", "{} {{\n{}\n}}", "{}\n{}")
            cases.append(fill(forms, labels, body, "" if falls else "break;"))
            entering = entering if falls else []
        forms = ("switch ({1} % 7u) {{\n{2}\n}}", "{0} = {1} % 7\n{2}")
        return fill(forms, name, selector, lines(cases))


def run_in_python(program, data):
    """The results, and the total of the atomic additions."""
    scope = {"MASK": MASK, "signed": signed, "quotient": quotient}
    scope |= {"data": data, "results": [0] * (ROW * len(data))}
    exec(program.python, scope)
    return scope["results"], scope["total"] & MASK
