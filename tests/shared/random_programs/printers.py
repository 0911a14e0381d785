"""A program as GLSL or as WGSL."""

from textwrap import indent

from . import tree as t

INFIX = {"+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "&&", "||", "^^"}
COMPARISONS = {
    "<": "lessThan",
    "<=": "lessThanEqual",
    ">": "greaterThan",
    ">=": "greaterThanEqual",
    "==": "equal",
    "!=": "notEqual",
}
FORMS = {"negate": "(- {})", "~": "(~{})", "!": "(!{})", "fetch": "data[{}]"}


def source(program):
    return {"glsl": Glsl, "wgsl": Wgsl}[program.language](program).module()


def braces(lines):
    return "{\n" + indent("".join(f"{line}\n" for line in lines), "    ") + "}"


class Printer:
    """What the two languages spell alike."""

    def __init__(self, program):
        self.program = program

    def module(self):
        program = self.program
        lines = [*map(self.struct, program.structs), *self.resources()]
        lines += [self.statement(each) for each in program.declarations]
        lines += [f"{self.signature(each)} {self.block(each.body)}" for each in program.functions]
        return self.FRAME.format(body="\n".join(lines), size=program.size)

    def text(self, node):
        match node:
            case t.Variable():
                return f"(*{node.name})" if node.form == "pointer" else node.name
            case t.Literal(type, value) if type.parts:
                parts = map(t.Literal, type.parts, value)
                return self.text(t.Operation(type, "construct", tuple(parts)))
            case t.Literal(t.BOOL, value):
                return str(value).lower()
            case t.Literal():
                return self.number(node)
            case t.Part(_, base, tuple(index)):
                return f"{self.text(base)}.{''.join('xyzw'[each] for each in index)}"
            case t.Part(_, base, int(index)):
                forms = {"struct": f".m{index}", "vector": f".{'xyzw'[index % 4]}"}
                return self.text(base) + forms.get(base.type.kind, f"[{index}]")
            case t.Part(_, base, index):
                return f"{self.text(base)}[{self.text(index)}]"
            case t.Call(function, args):
                pairs = zip(function.parameters, args, strict=True)
                return f"{function.name}({', '.join(self.bound(*pair) for pair in pairs)})"
            case t.Step(place, by, prefix):
                sign = "++" if by > 0 else "--"
                return sign + self.text(place) if prefix else self.text(place) + sign
        return self.operation(node, [self.text(arg) for arg in node.args])

    def bound(self, variable, value):
        if variable.form != "pointer":
            return self.text(value)
        is_pointer = isinstance(value, t.Variable) and value.form == "pointer"
        return value.name if is_pointer else f"&{self.text(value)}"

    def operation(self, node, args):
        name = node.name
        if name in INFIX or name in COMPARISONS:
            return f"({args[0]} {name} {args[1]})"
        if name in FORMS:
            return FORMS[name].format(*args)
        if name in ("construct", "convert", "saturate"):
            name = self.type(node.type)
        return f"{self.NAMES.get(name, name)}({', '.join(args)})"

    def block(self, body, *more):
        return braces([*map(self.statement, body), *more])

    def clause(self, node):
        """A statement without its semicolon."""
        return self.statement(node).removesuffix(";") if node else ""

    def statement(self, node):
        match node:
            case t.Declare():
                value = f" = {self.bound(node.variable, node.value)}" if node.value else ""
                return f"{self.declaration(node)}{value};"
            case t.Assign(place, value, operator):
                return f"{self.text(place)} {operator}= {self.text(value)};"
            case t.Tally(value):
                return self.TALLY.format(self.text(value))
            case t.If(condition, then, otherwise):
                text = f"if ({self.text(condition)}) {self.block(then)}"
                if len(otherwise) == 1 and isinstance(otherwise[0], t.If):
                    return f"{text} else {self.statement(otherwise[0])}"
                return f"{text} else {self.block(otherwise)}" if otherwise else text
            case t.Block(body):
                return self.block(body)
            case t.Loop("for"):
                condition = self.text(node.condition) if node.condition else ""
                steps = ", ".join(map(self.clause, node.continuing))
                head = f"for ({self.clause(node.start)}; {condition}; {steps})"
                return f"{head} {self.block(node.body)}"
            case t.Loop("while"):
                return f"while ({self.text(node.condition)}) {self.block(node.body)}"
            case t.Loop():
                return self.loop(node)
            case t.Switch(selector, cases):
                return f"switch ({self.text(selector)}) {braces(map(self.case, cases))}"
            case t.Jump(word, value):
                return f"{word} {self.text(value)};" if value else f"{word};"
        return f"{self.text(node)};"


class Glsl(Printer):
    FRAME = """#version 450
layout(local_size_x = {size}) in;
layout(binding = 0) readonly buffer Data {{ uint data[]; }};
layout(binding = 1) buffer Results {{ uint results[]; }};
layout(binding = 2) buffer Total {{ uint total; }};
uint id, lane, group, seed, trace;
{body}
void main() {{
    id = gl_GlobalInvocationID.x; lane = gl_LocalInvocationIndex; group = gl_WorkGroupID.x;
    seed = data[0]; trace = 0u;
    run();
    results[id] = trace;
}}
"""
    TALLY = "atomicAdd(total, {});"
    NAMES = {  # noqa: RUF012
        "select": "mix",
        "round": "roundEven",
        "reverseBits": "bitfieldReverse",
        "extractBits": "bitfieldExtract",
        "extractUnsigned": "bitfieldExtract",
        "insertBits": "bitfieldInsert",
    }

    def type(self, type):
        match type.kind:
            case "vector":
                return f"{type.scalar.kind[0].strip('f')}vec{type.width}"
            case "matrix":
                return f"mat{type.width}x{type.parts[0].width}"
            case "array":
                element, bracket, inner = self.type(type.parts[0]).partition("[")
                return f"{element}[{type.width}]{bracket}{inner}"
        return type.name or {"i32": "int", "u32": "uint", "f32": "float"}.get(type.kind, "bool")

    def number(self, node):
        if node.type == t.I32 and node.value == -(2**31):
            return "int(0x80000000u)"
        if node.bare and node.value % 1 == 0 and node.value < 2**31:
            return str(int(node.value))
        return f"{node.value}{'u' * (node.type == t.U32)}"

    def operation(self, node, args):
        name, wide = node.name, node.type.kind == "vector"
        signed = {
            "countOneBits": "bitCount",
            "firstLeadingBit": "findMSB",
            "firstTrailingBit": "findLSB",
        }
        if name in signed:
            return f"{self.type(node.type)}({signed[name]}({args[0]}))"
        if wide and (function := (COMPARISONS | {"!": "not"}).get(name)):
            return f"{function}({', '.join(args)})"
        forms = {"implicit": "{}", "?": "({} ? {} : {})", "same": "({} == {})"}
        return forms[name].format(*args) if name in forms else super().operation(node, args)

    def struct(self, type):
        members = (f"{self.type(part)} m{at};" for at, part in enumerate(type.parts))
        return f"struct {type.name} {braces(members)};"

    def resources(self):
        program = self.program
        cell, given = self.type(program.cell.type), self.type(program.uniform.type)
        yield f"layout(binding = 3, std430) buffer Cells {{ {cell} cells[]; }};"
        yield f"layout(binding = 4, std140) uniform Given {{ {given} given; }};"
        if program.tile:
            yield f"shared {self.type(program.tile.type)} tile[{program.size}];"

    def declaration(self, node):
        variable = node.variable
        text = f"{self.type(variable.type)} {variable.name}"
        if variable.form == "override":
            return f"layout(constant_id = {variable.name[1:]}) const {text}"
        return f"const {text}" if variable.form in ("const", "let") else text

    def signature(self, function):
        qualifiers = {"var": "in", "let": "const in", "inout": "inout", "out": "out"}
        parameters = (
            f"{qualifiers[each.form]} {self.type(each.type)} {each.name}"
            for each in function.parameters
        )
        result = self.type(function.result) if function.result else "void"
        return f"{result} {function.name}({', '.join(parameters)})"

    def loop(self, node):
        if node.until:
            return f"do {self.block(node.body)} while (!{self.text(node.until)});"
        return f"while (true) {self.block(node.body)}"

    def case(self, case):
        labels = (f"case {self.text(each)}:" if each else "default:" for each in case.labels)
        return f"{' '.join(labels)} {self.block(case.body)}{'' if case.falls else ' break;'}"


class Wgsl(Printer):
    FRAME = """@group(0) @binding(0) var<storage, read> data: array<u32>;
@group(0) @binding(1) var<storage, read_write> results: array<u32>;
@group(0) @binding(2) var<storage, read_write> total: atomic<u32>;
var<private> id: u32; var<private> lane: u32; var<private> group: u32;
var<private> seed: u32; var<private> trace: u32;
{body}
@compute @workgroup_size({size})
fn main(@builtin(global_invocation_id) global: vec3u, @builtin(local_invocation_index) index: u32,
        @builtin(workgroup_id) block: vec3u) {{
    id = global.x; lane = index; group = block.x; seed = data[0];
    run();
    results[id] = trace;
}}
"""
    TALLY = "atomicAdd(&total, {});"
    NAMES = {"extractUnsigned": "extractBits"}  # noqa: RUF012

    def type(self, type):
        match type.kind:
            case "vector":
                return f"vec{type.width}<{type.scalar.kind}>"
            case "matrix":
                return f"mat{type.width}x{type.parts[0].width}f"
            case "array":
                return f"array<{self.type(type.parts[0])}, {type.width}>"
        return type.name or type.kind

    def type_of(self, variable):
        type = self.type(variable.type)
        access = ", read_write" * (variable.space == "storage")
        return f"ptr<{variable.space}, {type}{access}>" if variable.form == "pointer" else type

    def number(self, node):
        if node.value == -(2**31):
            return "i32(-2147483648)"
        return f"{node.value}{'' if node.bare else node.type.kind[0]}"

    def operation(self, node, args):
        if node.name == "bitcast":
            return f"bitcast<{self.type(node.type)}>({args[0]})"
        return super().operation(node, args)

    def struct(self, type):
        members = []
        for at, (align, size) in enumerate(type.attributes):
            attributes = f"@align({align}) " * bool(align) + f"@size({size}) " * bool(size)
            members.append(f"{attributes}m{at}: {self.type(type.parts[at])},")
        return f"struct {type.name} {braces(members)}"

    def resources(self):
        program = self.program
        cell, given = self.type(program.cell.type), self.type(program.uniform.type)
        yield f"@group(0) @binding(3) var<storage, read_write> cells: array<{cell}>;"
        yield f"@group(0) @binding(4) var<uniform> given: {given};"
        if program.tile:
            yield f"var<workgroup> tile: array<{self.type(program.tile.type)}, {program.size}>;"

    def declaration(self, node):
        variable = node.variable
        word = "let" if variable.form == "pointer" else variable.form
        if word == "var" and variable.space == "private":
            word = "var<private>"
        return f"{word} {variable.name}" + f": {self.type_of(variable)}" * node.typed

    def signature(self, function):
        parameters = (f"{each.name}: {self.type_of(each)}" for each in function.parameters)
        result = f" -> {self.type(function.result)}" if function.result else ""
        return f"fn {function.name}({', '.join(parameters)}){result}"

    def loop(self, node):
        last = [f"break if {self.text(node.until)};"] if node.until else []
        more = [f"continuing {self.block(node.continuing, *last)}"]
        return f"loop {self.block(node.body, *more * bool(node.continuing or last))}"

    def case(self, case):
        labels = (self.text(each) if each else "default" for each in case.labels)
        return f"case {', '.join(labels)}: {self.block(case.body)}"
