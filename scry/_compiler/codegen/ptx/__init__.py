"""PTX for NVIDIA GPUs. Text that is cached or preloaded needs neither the IR nor LLVM."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from scry._compiler.codegen import llvm
from scry._compiler.codegen.ptx import abi
from scry._compiler.codegen.source import Source
from scry._support import cache, stamps
from scry.errors import ArgumentError, UnsupportedError

# The architectures that code is generated for, and the PTX version that each needs. A GPU runs
# the code of any up to its own, and the later ones add nothing that scry uses.
_PTX_VERSIONS = {70: 63, 75: 63, 80: 70, 86: 71, 89: 78, 90: 78}
OLDEST_ARCH = min(_PTX_VERSIONS)
TENSOR_CORE_ARCH = 80

# From sm_90, a kernel may be launched while the one before it runs, which hides most of a launch's
# latency. The loop never repeats: it keeps ptxas from moving a read-only load above the wait.
# A large grid doesn't let the next start early, which would slow them both.
_FIRST_EARLY_ARCH = 90
_PROLOGUE = f"""{{
\t.reg .pred %again, %small;
\t.reg .b32 %across, %other;
$wait:
\t{abi.WAIT}
\tmov.u32 %other, %dynamic_smem_size;
\tsetp.eq.u32 %again, %other, -1;
\t@%again bra.uni $wait;
\tmov.u32 %across, %nctaid.x;
\tmov.u32 %other, %nctaid.y;
\tmul.lo.u32 %across, %across, %other;
\tmov.u32 %other, %nctaid.z;
\tmul.lo.u32 %across, %across, %other;
\tsetp.le.u32 %small, %across, {abi.SMALL_GRID};
\t@%small griddepcontrol.launch_dependents;
"""

_preloaded: dict[str, str] = {}

_machine = lru_cache(maxsize=8)(llvm.target_machine)


def parse_arch(arch: object) -> int:
    """The number in a name such as `sm_80`."""
    match = re.fullmatch(r"sm_([1-9]\d{1,2})[af]?", arch) if isinstance(arch, str) else None
    if not match:
        raise ArgumentError(f"An architecture is named like 'sm_80', not {arch!r}.")
    if int(match[1]) < OLDEST_ARCH:
        raise UnsupportedError(f"scry generates PTX for sm_{OLDEST_ARCH} and later, not {arch}.")
    return int(match[1])


def generate(source: Source, arch: int, *, aliased: bool = False) -> str:
    """PTX that runs on `arch`, headed by its `abi.Layout`.

    Each view must hold its block's fixed part. Only with `aliased` may one that is just read
    overlap one that is stored to: otherwise it is read through the read-only cache, in any order.
    """
    usable = [known for known in sorted(_PTX_VERSIONS, reverse=True) if known <= arch]
    for known in usable:
        if text := _preloaded.get(_name(source, known, aliased)):
            return text
    key = cache.key(_name(source, usable[0], aliased), stamps.stamp(stamps.GENERATORS))
    if stored := cache.load("ptx", key):
        return stored.decode()
    text = _compile(source, usable[0], aliased)
    cache.store("ptx", key, text.encode())
    return text


def precompile(source: Source, arch: int) -> dict[str, str]:
    """All the PTX that a kernel can need on `arch` or later, by name, to give to `preload`."""
    known = max(known for known in _PTX_VERSIONS if known <= arch)
    return {
        _name(source, known, aliased): generate(source, known, aliased=aliased)
        for aliased in (False, True)
    }


def preload(texts: Mapping[str, str]) -> None:
    """Use what `precompile` gave, in any process. That of another `abi.VERSION` is ignored."""
    _preloaded.update(texts)


def _name(source: Source, arch: int, aliased: bool) -> str:
    return f"{source.key}-v{abi.VERSION}-sm_{arch}{'-aliased' * aliased}"


def _compile(source: Source, arch: int, aliased: bool) -> str:
    from scry._compiler.codegen.ptx.emitter import PASSES, emit
    from scry._compiler.ir import Hardware, lower

    slots = source.slots
    function = lower(
        source.module,
        slots,
        emulation=source.emulation,
        derivation=source.derivation,
        whole_blocks=True,
        check_references=False,
        hardware=Hardware(abi.WARP_SIZE, arch >= TENSOR_CORE_ARCH, packed_dots=True),
        passes=PASSES,
    )
    aliased |= source.has_references  # They may reach any buffer.
    constant = [] if aliased else [index for index, slot in enumerate(slots) if not slot.stores]
    text, layout = emit(
        function, len(slots) + source.has_references, source.push_size, constant, arch
    )
    features = f"+ptx{_PTX_VERSIONS[arch]}"
    machine = _machine("nvptx64-nvidia-cuda", f"sm_{arch}", features)
    module = llvm.parse(text, machine)
    llvm.optimize(module, machine)
    text = str(machine.emit_assembly(module))
    if "min.s32" in text or "max.s32" in text:  # `spirv/passes/negations.py` says why.
        text = re.sub(
            r"\tneg\.s32\s+(%\w+), (%\w+);", r"\tnot.b32 \1, \2;\n\tadd.s32 \1, \1, 1;", text
        )
    if arch >= _FIRST_EARLY_ARCH:
        body = text.index("\n{\n", text.index(f".entry {abi.ENTRY}"))
        text = text[: body + 1] + _PROLOGUE + text[body + 3 :]
    return layout.header() + text
