"""GLSL to SPIR-V through glslang.

glslang knows each file by a label, never by its path, so no path is ever spelled inside GLSL.
"""

from __future__ import annotations

import re

from scry._compiler.frontends import detect, diagnostics
from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.diagnostics import DEFINES, Fault
from scry._compiler.frontends.files import IncludeError, Includer
from scry._compiler.frontends.glsl import godot, opengl
from scry._compiler.frontends.glsl.blocks import note_layouts
from scry._compiler.frontends.glsl.crashes import find_crash
from scry._compiler.frontends.glsl.declarations import first_statement
from scry._compiler.frontends.native import workers
from scry._compiler.frontends.options import Options
from scry._compiler.frontends.renaming import SUFFIX
from scry._compiler.frontends.shader import Shader
from scry._compiler.frontends.validation.validator import output_fault
from scry._compiler.spirv.module import Instruction, Module, string_words
from scry._compiler.spirv.names import Decoration, Op, StorageClass
from scry._compiler.spirv.passes.glslang_constants import mend_constants
from scry._compiler.spirv.types import MAX_PARTS, too_many_parts
from scry.errors import ArgumentError, CompileError

_LOWEST, _HIGHEST = 3, 6  # SPIR-V 1.3 is Vulkan 1.1's
_DEFAULT_VERSION = "#version 460"
_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*", re.MULTILINE)
_LINE = re.compile(r'^#line (\d+)(?: "(.*)")?', re.MULTILINE)
_VARIABLE_SIZE = re.compile(r"\blayout\s*\(\s*local_size_variable\s*\)\s*in\s*;")
_STRUCT = re.compile(r"\bstruct\s+(\w+)\s*\{([^{}]*)\}")
_ERROR = re.compile(r"ERROR: (?:(.*?):(\d+): )?(?:'(.*?)' : )?(.*)")
_NOISE = re.compile(r"compilation terminated|compilation errors\.  No code")
_CRASHED = "glslang, the GLSL compiler, crashed on this or on what it calls; write it another way"
_REWORDINGS = {
    "member of block cannot be or contain a sampler": "a sampler or an image must be a uniform of "
    "its own, and not a member of a block or a struct",
    "Missing entry point": "there is no entry point: a compute shader needs `void main()`",
    "memory exhausted": "statements or `else if`s are nested deeper than the limit of the parser",
}
_STAGE_SIGNS = {
    "vertex": r"\bgl_(Position|VertexIndex|VertexID)\b|shader_stage\s*\(\s*vertex",
    "fragment": r"\bgl_Frag\w+|\bdiscard\s*;|shader_stage\s*\(\s*fragment",
    "vertex or fragment": r"\blocation\s*=\s*\d+\s*\)\s*(in|out)\b",
}


def compile_source(includer: Includer, options: Options) -> Shader:
    """Compile for the lowest SPIR-V version that the shader allows."""
    job = _Job(includer, options)
    spirv = job.attempt(_LOWEST)
    if spirv is None:
        # Faults that remain at the highest version are the real ones.
        highest = None if job.final else job.attempt(_HIGHEST)
        if highest is None:
            raise job.error()
        spirv = next(filter(None, map(job.attempt, range(_LOWEST + 1, _HIGHEST))), highest)
    _, version, versions = job.source
    entries = job.overloads or versions or ("main",)
    return Shader("glsl", includer.file, spirv, version or "main", entries, includer.sources)


def _with_entry_name(module: Module, name: str) -> Module:
    (entry,) = module.entry_points
    args = (entry.model, entry.function, *string_words(name), *entry.interface)
    return module.replace(
        inst._replace(args=args) if inst.op == Op.EntryPoint else inst
        for inst in module.instructions
    )


def _mend_push_constants(module: Module) -> Module:
    """glslang passes on a `readonly` that says nothing there, and that Vulkan forbids."""
    pushed = {i.id for i in module.find(Op.Variable) if i.args[0] == StorageClass.PushConstant}
    marks = {Instruction(Op.Decorate, args=(each, Decoration.NonWritable)) for each in pushed}
    if marks.isdisjoint(module.find(Op.Decorate)):
        return module
    return module.replace(inst for inst in module.instructions if inst not in marks)


def _check_structs(text: str) -> None:
    """glslang visits a struct wherever it is a member, and can't be stopped once it has begun."""
    parts: dict[str, int] = {}
    for struct in _STRUCT.finditer(text):
        total = 0
        for member in struct[2].split(";")[:-1]:
            inner = max((parts.get(word, 0) for word in re.findall(r"\w+", member)[:2]), default=0)
            total += (1 + inner) * (1 + member.count(","))
        parts[struct[1]] = total
        if total > MAX_PARTS:
            raise workers.RefusedError(too_many_parts(total), len(text[: struct.start()].encode()))


class _Job:
    """The state of one compile."""

    def __init__(self, includer: Includer, options: Options) -> None:
        self.final = False  # no other SPIR-V version could cure the failure
        self.overloads: tuple[str, ...] = ()
        self._includer = includer
        self._options = options
        self._labels: dict[str, str] = {}
        self._faults: list[Fault] = []
        self._include_failure: str | None = None
        self._version_line = 1
        self.source = godot.read(includer.sources[includer.file], includer.file, options)
        self._text = self._with_preamble(opengl.vulkan_extensions(self.source.text))

    def attempt(self, minor: int) -> bytes | None:
        """SPIR-V 1.`minor`, or None if the shader doesn't compile to it."""
        self._includer.restart()
        text = ""
        try:
            text = workers.call("preprocess_glsl", self._text, minor, self._include)
            rewriting = opengl.Rewriting(self._with_size(self._select_entry(text)))
            text = rewriting.text
            _check_structs(text)
            module, spirv = self._mended(self._compile(text, minor), rewriting)
            fault = output_fault(module, spirv, self._includer.file, self._includer.sources)
            if not fault:
                return spirv
            self._faults = [fault]
        except workers.RefusedError as failure:
            log, offset = failure.args
            if offset is None:
                self._faults = self._parse(log)
            else:
                self._faults, self.final = [self._locate(log, text, offset)], True
        except workers.CrashError:
            self._faults, self.final = [self._crash(text, minor)], True
        return None

    def _compile(self, text: str, minor: int) -> bytes:
        main = self._label(self._includer.file)
        spirv: bytes = workers.call("compile_glsl", text, minor, main, self._names())
        return spirv

    def _mended(self, spirv: bytes, rewriting: opengl.Rewriting) -> tuple[Module, bytes]:
        module = Module.parse(spirv)
        mended = note_layouts(
            rewriting.finish(mend_constants(_mend_push_constants(module))), rewriting.text
        )
        if self.source.version:
            mended = _with_entry_name(mended, self.source.version)
        return mended, spirv if mended is module else mended.to_bytes()

    def _with_size(self, text: str) -> str:
        """State the workgroup's size for a shader that doesn't."""
        size = self._options.workgroup_size
        if re.search(r"\blocal_size_[xyz]", text):
            return text
        if variable := _VARIABLE_SIZE.search(text):
            if size is None:
                raise ArgumentError(
                    f"{self._includer.file} leaves the size of its workgroups to the host. "
                    "Pass workgroup_size=, an int or (x, y, z)."
                )
            text = text.replace(variable[0], "\n" * variable[0].count("\n"))
            text = re.sub(r"\bgl_LocalGroupSizeARB\b", "gl_WorkGroupSize", text)
        if size is None and "gl_WorkGroupSize" not in text:
            return text
        axes = (f"local_size_{axis} = {n}" for axis, n in zip("xyz", size or (1,), strict=False))
        start = first_statement(text)
        return f"{text[:start]}layout({', '.join(axes)}) in; {text[start:]}"

    def _crash(self, text: str, minor: int) -> Fault:
        at = find_crash(text, lambda start: self._compile(start, minor))
        if at is None:
            return Fault(_CRASHED, self._includer.file)
        return self._locate(_CRASHED, text, len(text[:at].encode()))

    def error(self) -> CompileError:
        """The last attempt's faults."""
        file, faults = self._includer.file, self._faults
        code = blank_comments(self._includer.sources[file], nested=False)
        if "local_size_" not in code:
            for stage, pattern in _STAGE_SIGNS.items():
                if sign := re.search(pattern, code):
                    line = code.count("\n", 0, sign.start()) + 1
                    faults = [Fault(detect.wrong_stage(stage), file, line, sign[0])]
                    break
        defines = diagnostics.defines_text(self._options.defines)
        return diagnostics.error(faults, {**self._includer.sources, DEFINES: defines})

    def _label(self, file: str) -> str:
        return self._labels.setdefault(file, f"scry.file.{len(self._labels)}")

    def _names(self) -> dict[str, str]:
        return {label: file for file, label in self._labels.items()}

    def _with_preamble(self, text: str) -> str:
        """Put `#version` first, then what `#include` and `defines=` need, then the source."""
        version = _DEFAULT_VERSION
        if found := _VERSION.search(blank_comments(text, nested=False)):
            version = opengl.vulkan_version(found[0].strip())
            self._version_line = text.count("\n", 0, found.start()) + 1
            # Only the directive goes: a comment may open or close on its line.
            pairs = zip(found[0], text[found.start() : found.end()], strict=True)
            kept = (original if code == " " else " " for code, original in pairs)
            text = text[: found.start()] + "".join(kept) + text[found.end() :]
        return (
            f"{version}\n#extension GL_GOOGLE_include_directive : enable\n"
            f'#line 1 "{self._label(DEFINES)}"\n{diagnostics.defines_text(self._options.defines)}'
            f'#line 1 "{self._label(self._includer.file)}"\n{text}\n'
        )

    def _include(self, name: str, in_angles: bool, depth: int) -> tuple[str, str] | None:
        if self._include_failure is not None:
            return None
        try:
            file, text = self._includer.include(name, in_angles, depth)
        except IncludeError as failure:
            self._include_failure, self.final = str(failure), True
            return None
        return self._label(file), opengl.vulkan_extensions(text) + "\n"

    def _select_entry(self, text: str) -> str:
        """GLSL starts at `main`, so another entry is a function that a new `main` calls."""
        entry = self._options.entry
        if self._options.function or self._options.handlers:
            return self._with_probe(text)
        if entry in (None, "main", self.source.version):
            return text
        functions = re.findall(r"\bvoid\s+(\w+)\s*\(\s*(?:void\s*)?\)\s*\{", text)
        if entry not in functions and self.source.versions:
            raise ArgumentError(
                f"{self._includer.file} has no version '{entry}'. Pass entry= with one of: "
                f"{', '.join(self.source.versions)}."
            )
        if entry not in functions:
            raise ArgumentError(
                f"{self._includer.file} has no entry point '{entry}'. In GLSL that is a void "
                f"function with no parameters; it has: {', '.join(functions) or 'none'}."
            )
        text = re.sub(r"\bmain(?=\s*\()", "scry_replaced_main", text)
        main = self._label(self._includer.file)
        return f'{text}\n#line 1 "{main}"\nvoid main() {{ {entry}(); }}\n'

    def _with_probe(self, text: str) -> str:
        from scry._compiler.frontends import probes

        options, file, probe = self._options, self._includer.file, ""
        if not options.workgroup_size:
            self._options = options._replace(workgroup_size=(probes.GROUP, 1, 1))
        if not options.function:
            senders, probe = probes.for_actors(text, options.handlers, "glsl", file, 0)
            text = probes.with_senders(text, senders)
        elif found := probes.overloads(text, options.function[0], "glsl", file):
            self.overloads, chosen = tuple(each.text for each in found), found[options.function[1]]
            renamed = chosen._replace(name="scry_replaced_main")
            probe = probes.write(renamed if chosen.name == "main" else chosen, "glsl", text)
        text = re.sub(r"\bmain(?=\s*\()", "scry_replaced_main", text)
        return f'{text}\n#line 1 "{self._label(file)}"\n{probe}\n'

    def _parse(self, log: str) -> list[Fault]:
        names, main = self._names(), self._includer.file
        faults: list[Fault] = []
        for label, number, token, message in _ERROR.findall(log):
            if _NOISE.search(message):
                continue
            file, line = names.get(label, label or main), int(number) if number else None
            if label.isdigit() or message.startswith(
                ("#version", "version not")
            ):  # before the first #line
                file, line = main, self._version_line if line is None or line <= 3 else line
            if token == "#include" and self._include_failure:
                return [*faults, Fault(self._include_failure, file, line, token)]
            message = message.strip().replace("Linking compute stage: ", "")
            token, message = token.replace(SUFFIX, ""), message.replace(SUFFIX, "")
            message = next((new for old, new in _REWORDINGS.items() if old in message), message)
            faults.append(Fault(f"'{token}': {message}" if token else message, file, line, token))
        return faults or [Fault(log.strip(), main)]

    def _locate(self, message: str, text: str, offset: int) -> Fault:
        """The fault at a byte of the preprocessed text."""
        before = text.encode()[:offset].decode(errors="ignore")
        file, line, start = self._includer.file, 1, 0
        for directive in _LINE.finditer(before):
            file = self._names().get(directive[2], file)
            line, start = int(directive[1]) - 1, directive.end()
        return Fault(message, file, line + before.count("\n", start))
