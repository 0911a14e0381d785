"""Specialization constants: list them, set them, and freeze them into plain constants."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from scry._compiler.spirv.folding import CONSTANTS, SPEC_CONSTANTS, Folder
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import BuiltIn, Decoration, ExecutionMode, ExecutionModel, Op
from scry._compiler.spirv.operands import used_ids
from scry._compiler.spirv.scalars import SCALAR_TYPES, Scalar, constant_bits
from scry.errors import ArgumentError, UnsupportedError

_SETTABLE = (Op.SpecConstantTrue, Op.SpecConstantFalse, Op.SpecConstant)
_SIZE_MODES = (ExecutionMode.LocalSize, ExecutionMode.LocalSizeId)
_SIZE_BUILT_IN = (Decoration.BuiltIn, BuiltIn.WorkgroupSize)
_MAX_EXTENT = 0xFFFFFFFF


class SpecConstant(NamedTuple):
    id: int
    """The SpecId."""
    name: str | None
    dtype: str
    """A NumPy name, or "bool"."""
    value: bool | int | float


def spec_constants(module: Module) -> tuple[SpecConstant, ...]:
    """One for each SpecId, in order of id. Where declarations share an id, a named one speaks."""
    found = []
    for spec_id, inst in sorted(_speakers(module).items()):
        scalar = Scalar.of(module.defs[inst.type])
        value = scalar.decode(constant_bits(inst))
        found.append(SpecConstant(spec_id, module.names.get(inst.id) or None, scalar.dtype, value))
    return tuple(found)


def set_defaults(module: Module, values: Mapping[int, bool | int | float]) -> Module:
    """Give the constants with these SpecIds new defaults. They stay specialization constants.

    Declarations that share an id get the same bits, as in Vulkan. If it is given no value, they
    take the default that `spec_constants` reports, so that giving that value changes nothing.
    """
    speakers, sizes, changed = _speakers(module), _size_constants(module), {}
    for spec_id, inst in _settable(module):
        speaker = speakers[spec_id]
        spoken, scalar = (Scalar.of(module.defs[each.type]) for each in (speaker, inst))
        bits = spoken.encode(values[spec_id]) if spec_id in values else constant_bits(speaker)
        is_size = spoken.kind != "float" and spoken.decode(bits) >= 1
        if spec_id not in values and inst.id in sizes and not is_size:
            continue  # Such a default only stands in for a value that is yet to be given.
        if scalar.kind == "bool":
            new = inst._replace(op=Op.SpecConstantTrue if bits else Op.SpecConstantFalse)
        else:
            new = scalar.constant(inst.type, inst.id, bits)._replace(op=Op.SpecConstant)
        if new != inst:
            changed[inst.id] = new
    if not changed:
        return module
    return _with_preamble(module, [changed.get(inst.id, inst) for inst in module.preamble])


def constant_value(module: Module, constant: int) -> bool | int | float:
    """The value of a scalar constant, or the default of a scalar specialization constant."""
    inst = module.defs[constant]
    if inst.op not in CONSTANTS and inst.op not in _SETTABLE and inst.op != Op.Undef:
        raise UnsupportedError(f"scry needs the value of %{constant}, which only a driver knows.")
    if module.defs[inst.type].op not in SCALAR_TYPES:
        raise UnsupportedError(f"scry needs the constant %{constant} to be a scalar.")
    return Scalar.of(module.defs[inst.type]).decode(constant_bits(inst))


def freeze(module: Module) -> Module:
    """Make each specialization constant a plain one, and each workgroup size a LocalSize."""
    if not any(inst.op in SPEC_CONSTANTS or _is_dropped(inst) for inst in module.preamble):
        return module
    folder = Folder(module.bound)
    for inst in module.preamble:
        if inst.op == Op.TypeArray and folder.is_known(inst.args[1]):
            _extent(module, folder, "An array's length", inst.args[1], inst.args[1])
        if not _is_dropped(inst):
            folder.add(inst)
    sizes = _workgroup_sizes(module, folder)

    preamble = [
        inst
        for inst in folder.output
        if not (inst.op == Op.ExecutionMode and inst.args[0] in sizes and _is_size_mode(inst))
    ]
    if sizes:
        at = max(at for at, inst in enumerate(preamble) if inst.op == Op.EntryPoint) + 1
        preamble[at:at] = [
            Instruction(Op.ExecutionMode, args=(function, ExecutionMode.LocalSize, *size))
            for function, size in sizes.items()
        ]
    return _with_preamble(module, preamble, folder.bound)


def local_size(module: Module) -> tuple[int, ...]:
    """The workgroup size of a frozen module with one entry point."""
    return next(inst.args[2:] for inst in module.find(Op.ExecutionMode) if _is_size_mode(inst))


def size_spec_ids(module: Module, entry: str | None) -> list[int | None]:
    """For each axis of an entry's workgroup, the SpecId of the constant that it is, if any."""
    functions = {each.name: each.function for each in module.entry_points}
    function = functions.get(entry or "main") or next(iter(functions.values()), 0)
    modes = (inst.args for inst in module.find(Op.ExecutionModeId) if _is_size_mode(inst))
    sizes = [args[2:] for args in modes if args[0] == function]
    sizes += (module.defs[each].args for each in _size_built_ins(module))
    axes = sizes[-1] if sizes else ()
    return [module.decorations(axis).get(Decoration.SpecId, (None,))[0] for axis in axes]


def _settable(module: Module) -> Iterator[tuple[int, Instruction]]:
    for inst in module.find(*_SETTABLE):
        spec_id = module.decorations(inst.id).get(Decoration.SpecId)
        if spec_id:
            yield spec_id[0], inst


def _speakers(module: Module) -> dict[int, Instruction]:
    found: dict[int, Instruction] = {}
    for spec_id, inst in _settable(module):
        first = found.setdefault(spec_id, inst)
        if module.names.get(inst.id) and not module.names.get(first.id):
            found[spec_id] = inst
    return found


def _size_constants(module: Module) -> set[int]:
    """The constants that are a workgroup's size on some axis."""
    modes = (inst.args[2:] for inst in module.find(Op.ExecutionModeId) if _is_size_mode(inst))
    built_ins = (module.defs[each].args for each in _size_built_ins(module))
    return {axis for size in (*modes, *built_ins) for axis in size}


def _size_built_ins(module: Module) -> list[int]:
    return [inst.args[0] for inst in module.find(Op.Decorate) if inst.args[1:] == _SIZE_BUILT_IN]


def _with_preamble(module: Module, preamble: Sequence[Instruction], bound: int = 0) -> Module:
    return module.replace((*preamble, *module.instructions[len(module.preamble) :]), bound)


def _is_size_mode(inst: Instruction) -> bool:
    return inst.args[1] in _SIZE_MODES


def _is_dropped(inst: Instruction) -> bool:
    if inst.op == Op.Decorate:
        return inst.args[1] == Decoration.SpecId or inst.args[1:] == _SIZE_BUILT_IN
    return inst.op == Op.ExecutionModeId and _is_size_mode(inst)


def _workgroup_sizes(module: Module, folder: Folder) -> dict[int, list[int]]:
    """The size of each entry function whose size comes from constants."""
    # Each axis has its folded constant, and the declaration to blame for it.
    axes = {
        inst.args[0]: [(axis, axis) for axis in inst.args[2:]]
        for inst in module.find(Op.ExecutionModeId)
        if _is_size_mode(inst)
    }
    if built_ins := _size_built_ins(module):  # The built-in wins over any execution mode.
        size = built_ins[-1]
        if not folder.is_known(size):
            raise UnsupportedError("The workgroup size is one that only a driver can work out.")
        parts = [(part, part if part < module.bound else size) for part in folder.parts(size)]
        for entry in module.entry_points:
            if entry.model == ExecutionModel.GLCompute or entry.function in axes:
                axes[entry.function] = parts
    return {
        function: [
            _extent(module, folder, f"The workgroup size in {name}", *axis)
            for name, axis in zip("xyz", size, strict=True)
        ]
        for function, size in axes.items()
    }


def _extent(module: Module, folder: Folder, what: str, constant: int, blamed: int) -> int:
    if not folder.is_known(constant):
        raise UnsupportedError(f"{what} is one that only a driver can work out.")
    value = int(folder.value(constant))
    if constant in folder.undefined:
        problem = "comes from a division by zero"
    elif not 1 <= value <= _MAX_EXTENT:
        problem = f"comes out as {value}"
    else:
        return value
    causes = ", ".join(_causes(module, blamed))
    raise ArgumentError(
        f"{what} {problem}{causes and ' with '}{causes}, but must be from 1 to {_MAX_EXTENT}. "
        "Pass other values in `constants`."
    )


def _causes(module: Module, constant: int) -> list[str]:
    """The specialization constants that `constant` is computed from, with their values."""
    seen, pending = {constant}, [constant]
    while pending:
        inst = module.defs[pending.pop()]
        if inst.op in SPEC_CONSTANTS:
            fresh = set(used_ids(inst, module)) - seen
            seen |= fresh
            pending += fresh
    names = {each.id: each.name for each in spec_constants(module)}
    return [
        f"{names[spec_id] or f'constant {spec_id}'} = {constant_value(module, inst.id)}"
        for spec_id, inst in _settable(module)
        if inst.id in seen
    ]
