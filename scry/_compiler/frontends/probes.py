"""A *probe* is an entry point that only calls one function, so that a compiler keeps that.

It takes each argument from a variable, and leaves each result in one. The variables' types then
give the function's, and `ir/lowering/elements.py` connects them to arrays.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from scry._compiler.frontends.renaming import SUFFIX
from scry._compiler.frontends.tokens import Tokens, UnbalancedError
from scry._compiler.spirv.notes import PROBE
from scry.errors import ArgumentError

ENTRY = "scry_probe"
GROUP = 256
RESULT = f"{PROBE}result"

_QUALIFIERS = re.compile(
    r"\b(in|out|inout|const|uniform|highp|mediump|lowp|precise|no_diff|static|inline|public"
    r"|export|internal|private)\b"
)
_RESOURCE = re.compile(
    r"\b([iu]?(sampler|image|texture)(\dD|Cube|Buffer|Shadow|_|\b)\w*"
    r"|(RW)?(Texture|Sampler|StructuredBuffer|ByteAddressBuffer|Buffer)(\dD\w*|Cube\w*|\w*State)?)\b"
)
_POINTER = re.compile(r"ptr ?< ?(\w+) ?, ?(.*?)(?: ?, ?(read|read_write))? ?,? ?>")


class Parameter(NamedTuple):
    name: str
    type: str
    """With `{}` where a variable's name goes."""
    passed: bool = True
    returned: bool = False
    resource: bool = False
    space: str = ""
    """A WGSL pointer's."""


class Signature(NamedTuple):
    text: str
    name: str
    result: str
    """Empty if it returns nothing."""
    parameters: tuple[Parameter, ...]


def variable(index: int, *, returned: bool) -> str:
    return f"{PROBE}{'out' if returned else 'in'}{index}"


def overloads(code: str, name: str, language: str, file: str) -> list[Signature]:
    """The functions of this name in preprocessed code. None if its brackets don't pair up."""
    try:
        found = list(_definitions(Tokens(re.sub(r"(?m)^[ \t]*#.*", "", code)), language))
    except UnbalancedError:
        return []
    if chosen := [parse(text, language) for each, text in found if each in (name, name + SUFFIX)]:
        return chosen
    known = ", ".join(dict.fromkeys(each for each, _ in found if not each.startswith("scry_")))
    raise ArgumentError(f"{file} has no function {name!r}. It has: {known[:500] or 'none'}.")


def _definitions(tokens: Tokens, language: str) -> Iterator[tuple[str, str]]:
    words, start, at = tokens.words, 0, 0
    while words[at]:
        end = tokens.partner.get(at, at)
        if words[at] == "{":
            head = (
                [i for i in range(start, at) if words[i] == "fn"] if language == "wgsl" else [start]
            )
            first = head[0] if head else at
            while words[first] == "[":  # Attributes.
                first = tokens.partner[first] + 1
            opener = tokens.next(first, "(", "=", "{")
            if words[opener] == "(" and words[opener - 1] != "layout" and opener > first + 1:
                yield words[opener - 1], tokens.flat(range(first, at)).strip()
        if words[end] in (";", "}"):
            start = end + 1
        at = end + 1


def parse(text: str, language: str) -> Signature:
    """The head of a function's definition."""
    text = re.sub(r"\s*([][(,)])\s*", r"\1", text).replace(",", ", ")
    tokens = Tokens(text)
    opener = tokens.next(0, "(")
    closer = tokens.partner[opener]
    items = _split(tokens.flat(range(opener + 1, closer)))
    if language == "wgsl":
        result = tokens.flat(range(closer + 1, len(tokens.words))).partition(">")[2].strip()
        parameters = tuple(map(_wgsl_parameter, items))
    else:
        result = _QUALIFIERS.sub("", tokens.flat(range(opener - 1))).strip()
        parameters = tuple(
            _c_parameter(each, at) for at, each in enumerate(items) if each != "void"
        )
    shown = re.sub(r"([])])(?=[\w-])", r"\1 ", text)
    return Signature(shown, tokens.words[opener - 1], result * (result != "void"), parameters)


def _split(text: str) -> list[str]:
    items, depth = [""], 0
    for sign in text:
        depth += (sign in "([<") - (sign in ")]>")
        if sign == "," and not depth:
            items.append("")
        else:
            items[-1] += sign
    return [item.strip() for item in items if item.strip()]


def _wgsl_parameter(text: str) -> Parameter:
    name, _, type_ = (part.strip() for part in text.partition(":"))
    name = name.split()[-1]
    if not (pointer := _POINTER.fullmatch(type_)):
        return Parameter(name, type_, resource=bool(re.match(r"texture_|sampler(_|$)", type_)))
    space, target, access = pointer.groups()
    if space in ("storage", "uniform"):
        return Parameter(name, target, resource=True, space=space + f", {access}" * bool(access))
    return Parameter(name, target, returned=True, space=space)


def _c_parameter(text: str, index: int) -> Parameter:
    text = re.split(r"=|(?<!:):(?!:)", text)[0]
    words = set(_QUALIFIERS.findall(text))
    bare = _QUALIFIERS.sub("", text).strip()
    named = re.fullmatch(r"(.*[\w>\]])(?:\s+|(?<=[>\]]))([A-Za-z_]\w*)\s*((?:\[.*\])?)", bare)
    type_, name, lengths = named.groups() if named else (bare, f"argument{index}", "")
    passed, returned = "out" not in words or "in" in words, bool(words & {"out", "inout"})
    return Parameter(
        name, f"{type_} {{}}{lengths}", passed, returned, bool(_RESOURCE.search(type_))
    )


def write(signature: Signature, language: str, code: str) -> str:
    """The declarations and the entry point, on one line. `code` is the preprocessed source."""
    wgsl = language == "wgsl"
    # The Slang compiler would drop other variables, since nothing seems to use them.
    storage = "groupshared " * (language in ("hlsl", "slang"))
    declared, before, arguments, after = [], [], [], []

    def declare(type_: str, name: str) -> str:
        typed = f"var<private> {name}: {type_};" if wgsl else f"{type_.replace('{}', name)};"
        declared.append(storage + typed)
        return name

    for at, each in enumerate(signature.parameters):
        if each.resource:
            declared += _resource(each, at, language, code)
            arguments.append("&" * bool(each.space) + each.name)
            continue
        own = declare(each.type, variable(at, returned=True) if each.returned else f"{PROBE}{at}")
        if each.passed:
            before.append(f"{own} = {declare(each.type, variable(at, returned=False))};")
        if each.space == "function":
            before.append(f"var scry_{at} = {own};")
            after.append(f"{own} = scry_{at};")
            own = f"scry_{at}"
        arguments.append("&" * bool(each.space) + own)
    call = f"{signature.name}({', '.join(arguments)});"
    if signature.result:
        call = f"{declare(signature.result + ' {}' * (not wgsl), RESULT)} = {call}"
    head = {
        "glsl": "void main()",
        "wgsl": f"@compute @workgroup_size({GROUP}) fn {ENTRY}()",
    }.get(language, f'[shader("compute")] [numthreads({GROUP}, 1, 1)] void {ENTRY}()')
    return " ".join([*declared, head, "{", *before, call, *after, "}"])


def _resource(parameter: Parameter, index: int, language: str, code: str) -> list[str]:
    """One of the parameter's name, unless the source has that."""
    name, type_ = parameter.name, parameter.type
    if language == "wgsl":
        space = f"<{parameter.space}>" * bool(parameter.space)
        known = re.search(rf"@binding\b[^;{{}}]*\bvar\b[^;:]*\b{name}\s*:", code)
        return [] if known else [f"@group(7) @binding({900 + index}) var{space} {name}: {type_};"]
    known = re.search(rf"{_RESOURCE.pattern}[^;(){{}}]*\b{name}\s*[;:]", code)
    return [] if known else [f"{'uniform ' * (language == 'glsl')}{type_.replace('{}', name)};"]


def for_actors(
    code: str, names: Sequence[str], language: str, file: str, size: int
) -> tuple[dict[str, str], str]:
    """Each function that sends, by name, and a probe that calls the handler that a variable picks.

    Those functions are empty: `ir/lowering/actors.py` writes what each call of one does.
    """
    wgsl, senders, declared, calls = language == "wgsl", {}, [], []

    def declare(type_: str, name: str) -> str:
        declared.append(f"var<private> {name}: {type_};" if wgsl else f"{type_.format(name)};")
        return name

    actor = declare("vec2u" if wgsl else "uvec2 {}", f"{PROBE}actor")
    for at, name in enumerate(names):
        for handler in overloads(code, name, language, file)[:1]:
            parameters = handler.parameters
            is_plain = len(parameters) == 2 and not any(
                p.returned or p.resource for p in parameters
            )
            if not is_plain or handler.result or parameters[0].type not in ("u32", "uint {}"):
                raise ArgumentError(
                    f"{file}: a handler takes its actor's number, which is unsigned, and a "
                    f"message, and returns nothing. This is: {handler.text}"
                )
            type_ = parameters[1].type
            own = (
                f"actor: u32, message: {type_}"
                if wgsl
                else f"uint actor, {type_.format('message')}"
            )
            senders[f"send_{name}"] = f"{'fn' if wgsl else 'void'} send_{name}({own}) {{}}"
            message = declare(type_, variable(at, returned=False))
            calls.append(f"if ({actor}.x == {at}u) {{ {handler.name}({actor}.y, {message}); }}")
    if re.search(r"\bstruct\s+Reply\b", code):
        senders["send_host"] = (
            "fn send_host(reply: Reply) {}" if wgsl else "void send_host(Reply reply) {}"
        )
        calls.append(f"{declare('Reply' if wgsl else 'Reply {}', RESULT)} = {RESULT};")
    head = f"@compute @workgroup_size({size}) fn {ENTRY}()" if wgsl else "void main()"
    return senders, " ".join([*declared, head, "{", *calls, "}"])


def with_senders(code: str, senders: Mapping[str, str]) -> str:
    """GLSL in which each stands before the first function that names it."""
    for name, text in senders.items():
        if used := re.search(rf"\b{name}\s*\(", code):
            depth = start = 0
            for sign in re.finditer(r"(?m)[{};]|^[ \t]*#.*\n", code[: used.start()]):
                depth += (sign[0] == "{") - (sign[0] == "}")
                start = start if depth else sign.end()
            code = f"{code[:start]} {text} {code[start:]}"
    return code
