"""OpenGL's GLSL, rewritten as Vulkan's. A source that is Vulkan's already stays as it is.

No token moves to another line, so glslang's errors and line numbers hold for the user's text.
glslang's own relaxed rules won't do: they drop initializers, and the offsets of atomic counters.
"""

from __future__ import annotations

import re

from scry._compiler.frontends.glsl.counters import Counters
from scry._compiler.frontends.glsl.declarations import (
    QUALIFIERS,
    Declaration,
    Declarator,
    resource_statements,
)
from scry._compiler.frontends.native import workers
from scry._compiler.frontends.renaming import SUFFIX, restore_names
from scry._compiler.frontends.tokens import UnbalancedError
from scry._compiler.spirv.analysis.images import element_type
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.passes.loose_uniforms import InitializerError, gather_uniforms
from scry._compiler.spirv.passes.slots import in_declaration_order

_VERSION = re.compile(r"#\s*version\s+(\d+)(?:\s+(core|compatibility))?\s*")
_OLD_VERSIONS = ("330", "400", "410")  # They have compute shaders by an extension.
_EXTENSION = re.compile(r"(?m)^([ \t]*#[ \t]*extension[ \t]+)(\w+)")
_CORE = "GL_ARB_compute_shader"
# glslang doesn't know these names, but has what they offer under another, or scry supplies it.
_EXTENSIONS = {
    "GL_NV_shader_atomic_float": "GL_EXT_shader_atomic_float",
    "GL_NV_shader_atomic_float64": "GL_EXT_shader_atomic_float",
    "GL_ARB_arrays_of_arrays": _CORE,
    "GL_ARB_compute_variable_group_size": _CORE,
    "GL_ARB_shader_atomic_counter_ops": _CORE,
}

_NUMERIC = re.compile(r"bool|double|u?int(\d+_t)?|b?float(\w+_t)?|\w*vec[234]|\w*mat[234](x[234])?")
_STRUCT = re.compile(r"\bstruct\s+(\w+)")
_NEEDS_NO_BINDING = {"binding", "push_constant", "buffer_reference", "descriptor_heap"}
_EMPTY_SIZE = re.compile(r"\A\s*\[\s*\]")
# These are types in Vulkan. In OpenGL they are free names, or the functions of old versions.
_VULKAN_WORD = re.compile(r"\b(?:sampler(?:Shadow)?|texture(?:[123]D(?:Array)?|Cube|Buffer))\b")
_NAMED_AS_TYPE = re.compile(rf"\b(\w+)\s+({_VULKAN_WORD.pattern})\s*[;,)=\[]")
_OLD_LOOKUP = re.compile(r"\btexture(?:[123]D|Cube)(?=(?:Lod)?\s*\()")


def vulkan_version(directive: str) -> str:
    """A `#version` under which glslang writes a compute shader's SPIR-V."""
    found = _VERSION.fullmatch(directive)
    if found and found[1] in _OLD_VERSIONS:
        return "#version 430"
    return f"#version {found[1]}" if found and found[2] == "compatibility" else directive


def vulkan_extensions(source: str) -> str:
    return _EXTENSION.sub(lambda found: found[1] + _EXTENSIONS.get(found[2], found[2]), source)


class Rewriting:
    """`text` is what to compile in place of some preprocessed text, and `finish` does the rest."""

    def __init__(self, text: str) -> None:
        self._resources: list[str] = []
        """In order. Here and below, a block goes by its instance's name, or else by its own."""
        self._unbound: list[str] = []
        self._counters = Counters()
        self._directives: set[str] = set()
        self._loose: dict[str, str | None] = {}
        """Each loose uniform's block, and the variable that is set to its initializer."""
        text = _without_vulkan_words(text)
        self._structs = set(_STRUCT.findall(text))

        pieces, position = [], 0
        for span in resource_statements(text):
            try:
                declaration = Declaration(text[span])
            except UnbalancedError:
                continue
            self._rewrite(declaration)
            pieces += [text[position : span.start], declaration.tokens.text()]
            position = span.stop
        version, _, rest = ("".join(pieces) + text[position:]).partition("\n")  # A #line follows.
        self.text = "\n".join((version, *self._directives, *self._counters.directives(), rest))

    def finish(self, module: Module) -> Module:
        """Give each resource its slot, and gather the loose uniforms."""
        ids = {
            module.names.get(each.id)
            or module.names.get(element_type(module, each).id, ""): each.id
            for each in module.find(Op.Variable)
        }
        module = self._counters.finish(module, ids)
        listed = (self._resources, self._unbound, self._counters.blocks)
        module = in_declaration_order(module, *([ids[n] for n in e if n in ids] for e in listed))
        if SUFFIX in self.text:
            module = restore_names(module)
        if not self._loose:
            return module
        initial = {ids[block]: ids[value] for block, value in self._loose.items() if value}
        try:
            return gather_uniforms(module, [ids[block] for block in self._loose], initial)
        except InitializerError as failure:
            name, reason = failure.args
            place = re.search(
                rf"uniform scry_loose_\d+ \{{[^}}]*\b{name}(?:{SUFFIX})?\b", self.text
            )
            offset = len(self.text[: place.start() if place else 0].encode())
            raise workers.RefusedError(f"the initializer of '{name}' {reason}", offset) from None

    def _rewrite(self, declaration: Declaration) -> None:
        words = declaration.tokens.words
        type_, is_uniform = words[declaration.type], "uniform" in declaration.qualifiers
        if not (is_uniform or "buffer" in declaration.qualifiers):
            return
        names = [words[each.name] for each in declaration.declarators()]
        if is_uniform and type_ == "atomic_uint":
            self._resources += self._counters.rewrite(declaration)
        elif type_ == ";" or (declaration.body and type_ != "struct"):
            # These leave the offsets to the driver, and scry's are those of a block without them.
            declaration.drop_layout("shared", "packed")
            if declaration.body:
                self._add_resources(declaration, names or [type_])
        elif not (is_uniform and names):
            return
        elif type_ == "struct" or type_ in self._structs or _NUMERIC.fullmatch(type_):
            self._rewrite_loose(declaration)
        else:
            declaration.drop_layout("location")
            has_format = declaration.layout.keys() - {"set", "binding", "location"}
            if "image" in type_ and not (has_format or "writeonly" in declaration.qualifiers):
                self._directives.add("#extension GL_EXT_shader_image_load_formatted : enable")
            self._add_resources(declaration, names)

    def _add_resources(self, declaration: Declaration, names: list[str]) -> None:
        if "binding" in declaration.layout:
            self._resources += names
        elif _NEEDS_NO_BINDING.isdisjoint(declaration.layout):
            declaration.tokens.wrap(range(1), "layout(binding = 0) ", "")
            self._resources += names
            self._unbound += names

    def _rewrite_loose(self, declaration: Declaration) -> None:
        """Each gets a block where it stands, since it may need a type declared just before it."""
        tokens, body = declaration.tokens, declaration.body
        type_ = tokens.words[declaration.type]
        tokens.replace(range(declaration.type), "")
        if body is None:
            tokens.output[declaration.type] = ""
        else:
            anonymous = body.start == declaration.type + 1
            type_ = f"scry_struct_{len(self._loose)}" if anonymous else tokens.words[body.start - 1]
            tokens.wrap(body, f" {type_} " * anonymous, ";")
        precision = [each for each in declaration.qualifiers if each.endswith("p")]
        type_ = " ".join([*precision, type_])
        inner_sizes = tokens.flat(declaration.type_sizes)
        if declaration.type_sizes:
            tokens.replace(declaration.type_sizes, "")
        for each in declaration.declarators():
            self._rewrite_one(declaration, each, type_, tokens.flat(each.sizes) + inner_sizes)

    def _rewrite_one(self, of: Declaration, uniform: Declarator, type_: str, sizes: str) -> None:
        tokens = of.tokens
        block, constant, value = (f"scry_{e}_{len(self._loose)}" for e in ("loose", "const", "set"))
        head = range(uniform.name, uniform.sizes.stop)
        self._loose[block] = value if uniform.initializer else None
        after = ""
        if uniform.initializer:  # A constant leaves no trace in SPIR-V, so a variable is set to it.
            tokens.replace(head, f"const {type_} {constant}{sizes}")
            after = f"; {type_} {value}{sizes} = {constant}; "
            sizes = _EMPTY_SIZE.sub(f"[{constant}.length()]", sizes)
        member = f"{type_} {tokens.words[uniform.name]}{sizes};"
        after += f"layout(std140, column_major, binding = 0) uniform {block} {{ {member} }};"
        if uniform.initializer:
            tokens.output[uniform.end] = after
        else:
            tokens.replace(range(uniform.name, uniform.end + 1), after)


def _without_vulkan_words(text: str) -> str:
    if "texture" not in text and "sampler" not in text:
        return text
    names = {name for before, name in _NAMED_AS_TYPE.findall(text) if before not in QUALIFIERS}
    text = _VULKAN_WORD.sub(lambda found: found[0] + SUFFIX * (found[0] in names), text)
    # A shader may have brought the old functions back itself.
    if re.search(rf"\b[iu]?vec4\s+{_OLD_LOOKUP.pattern}(?:Lod)?\s*\(", text):
        return _OLD_LOOKUP.sub(rf"\g<0>{SUFFIX}", text)
    return _OLD_LOOKUP.sub("texture", text)
