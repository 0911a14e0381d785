"""Microsoft's compiler, for the HLSL that Slang's refuses, such as templates."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from scry._compiler.frontends import files
from scry._compiler.frontends.diagnostics import Fault
from scry._compiler.frontends.slang import interface
from scry._compiler.frontends.slang.hlsl import COUNTER
from scry._compiler.frontends.slang.library import MAX_SECONDS
from scry._compiler.frontends.slang.session import RefusedError
from scry._compiler.spirv.module import Module, read_string
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.types import RAW_BYTES

_FLAGS = (
    *("-spirv", "-T", "cs_6_6", "-fspv-target-env=vulkan1.1", "-fspv-debug=line"),
    *("-fvk-use-dx-layout", "-Zpr", "-enable-16bit-types", "-fspv-preserve-bindings"),
)
_ERROR = re.compile(r"(?m)^(?:(.*?):(\d+):\d+: )?(?:fatal )?error: (.*)")
_BUFFER = re.compile(r"type\.(\w*StructuredBuffer\.|\w*ByteAddressBuffer$|ACSBuffer\.)")
_RAW = re.compile(r"type\.(\w*ByteAddressBuffer$|ACSBuffer\.)")


def compile_with(
    program: str,
    includer: files.Includer,
    entry: str,
    defines: Mapping[str, str],
    folders: Sequence[str],
    code: str,
) -> Module:
    """`includer` already has the includes, and `code` is the source, preprocessed."""
    with tempfile.TemporaryDirectory() as folder:
        main, output = os.path.join(folder, "main.hlsl"), os.path.join(folder, "main.spv")
        with open(main, "w", encoding="utf-8") as file:
            file.write(includer.sources[includer.file])
        known = {os.path.abspath(name): name for name in includer.sources} | {main: includer.file}

        def name_of(path: str) -> str:
            return known.get(os.path.abspath(path), path)

        command = [program, *_FLAGS, "-E", entry, "-Fo", output, main]
        command += (word for each in folders for word in ("-I", os.path.abspath(each)))
        command += (word for name, value in defines.items() for word in ("-D", f"{name}={value}"))
        try:
            done = subprocess.run(command, capture_output=True, timeout=MAX_SECONDS, check=False)
            if done.returncode:
                log = done.stderr.decode(errors="replace")
                raise RefusedError(
                    [
                        Fault(f"dxc: {text}", name_of(path or main), int(line) if line else None)
                        for path, line, text in _ERROR.findall(log) or [("", "", log.strip())]
                    ]
                )
            module = Module.parse(files.read(output, files.MAX_FILE_BYTES))
        except (OSError, subprocess.TimeoutExpired) as error:
            raise RefusedError([Fault(f"dxc: {error}", includer.file)]) from None
        paths = {inst.id: name_of(read_string(inst.args)[0]) for inst in module.find(Op.String)}
    return interface.as_written(module, *_names(module), paths, code)


def _names(module: Module) -> tuple[dict[int, str], list[int]]:
    """The source's name for each struct and variable, and the order of the variables."""
    names = {}
    for struct in module.find(Op.TypeStruct):
        name = module.names.get(struct.id, "").replace("$Globals", interface.LOOSE)
        names[struct.id] = "" if _BUFFER.match(name) else re.sub(r"^type\.(\w+\.)?", "", name)
    variables = list(module.find(Op.Variable))
    for variable in variables:
        name = module.names.get(variable.id, "").replace("$Globals", interface.LOOSE)
        raw = _RAW.match(module.names.get(module.defs[variable.type].args[1], ""))
        name = re.sub(r"^counter\.var\.(.*)", rf"\1{COUNTER}", name)
        names[variable.id] = name + RAW_BYTES * bool(raw)
    return names, [variable.id for variable in variables]
