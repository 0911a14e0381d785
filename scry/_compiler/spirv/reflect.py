"""An entry point's interface: its bindings, push constants and workgroup."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from scry._compiler.spirv.analysis.access import RESOURCE_CLASSES, find_access
from scry._compiler.spirv.analysis.features import required_features
from scry._compiler.spirv.analysis.images import element_type, find_image_use
from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.handles import read_handle
from scry._compiler.spirv.images import ImageType
from scry._compiler.spirv.kinds import STORAGE, STORAGE_IMAGE, UNIFORM, Kind
from scry._compiler.spirv.module import EntryPoint, Instruction, Module, malformed, name_of
from scry._compiler.spirv.names import (
    Decoration,
    ExecutionMode,
    ExecutionModel,
    Op,
    StorageClass,
)
from scry._compiler.spirv.notes import defaults_of
from scry._compiler.spirv.passes.prune import prune
from scry._compiler.spirv.types import (
    RAW_BYTES,
    Array,
    Member,
    Scalar,
    Struct,
    Type,
    TypeReader,
    Vector,
    alignment,
    extent,
    round_up,
    runtime_array,
)
from scry.errors import ArgumentError, CompileError, UnsupportedError


class Block(NamedTuple):
    """One declaration of a resource or of the push constants."""

    names: tuple[str, ...]
    """What a keyword may call it; the first is its own name."""
    content: Type
    """What it holds: the block, or its only member where that is all that a user sees.

    For an image it is a texel, as the shader reads it.
    """
    fields: Struct
    """The members that can be given one by one."""
    used_fields: frozenset[str]
    typed: bool = True
    """False where any data will do: a byte-address buffer, or a pointer of unknown type."""
    image: ImageType | None = None
    defaults: tuple[tuple[str, bytes], ...] = ()
    """The members that a call may leave out though the entry uses them, with their bytes."""

    @property
    def required(self) -> frozenset[str]:
        """The members that a call must give."""
        return self.used_fields.difference(name for name, _ in self.defaults)


@dataclass(frozen=True)
class Resource:
    """One (set, binding), with every block declared on it."""

    set: int
    binding: int
    kind: Kind
    writable: bool
    used: bool
    stores: bool
    blocks: tuple[Block, ...]
    loads: bool = True
    count: int = 1
    """How many of its kind it holds. 0 in an array of resources whose length each call decides."""
    is_array: bool = False
    samplers: frozenset[tuple[int, int, bool]] = frozenset()
    """The set and binding of each sampler that an image is read with, and whether that compares."""

    @property
    def name(self) -> str:
        return self.blocks[0].names[0]

    @cached_property
    def fixed_size(self) -> int:
        """The bytes that the entry may touch whatever the buffer's length."""
        return max(extent(block.fields) for block in self.blocks)

    @cached_property
    def size_with_one_element(self) -> int:
        return max(extent(block.fields, runtime_length=1) for block in self.blocks)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """Of the blocks' runtime arrays."""
        arrays = (runtime_array(block.fields) for block in self.blocks)
        return tuple(array.stride for array in arrays if array)

    def type_of(self, block: Block) -> str:
        """One of its declarations, for people to read."""
        type_ = str(block.image or ("sampler" if self.kind.opaque else block.content))
        length = f", {self.count}" * bool(self.count)
        return f"binding_array<{type_}{length}>" if self.is_array else type_

    def __str__(self) -> str:
        return f"{self.name!r} (set {self.set}, binding {self.binding})"


class Interface(NamedTuple):
    entry: str
    module: Module
    """Pruned to this entry."""
    resources: tuple[Resource, ...]
    push: Block | None
    push_size: int
    """0 unless the entry uses the block."""
    workgroup_size: tuple[int, int, int]
    workgroup_memory: int
    requires: frozenset[str]


def reflect(module: Module, entry_name: str | None, *, list_unused: bool = True) -> Interface:
    """Reflect a frozen module. With one entry point, `list_unused` lists all that it declares."""
    entry = _choose_entry(module, entry_name)
    pruned = prune(module, entry)
    used = {inst.id for inst in pruned.find(Op.Variable)}
    everything = list_unused and len(module.entry_points) == 1
    variables = [inst for inst in module.find(Op.Variable) if everything or inst.id in used]
    reader = _Reader(module, used, pruned)

    resources: dict[tuple[int, int], Resource] = {}
    push, push_size = None, 0
    for variable in variables:
        storage = variable.args[0]
        try:
            if storage == StorageClass.PushConstant:
                if variable.id in used or push is None:
                    push = reader.block(variable, "push_constants")
                    push_size = round_up(extent(push.fields), 4) * (variable.id in used)
            elif storage in RESOURCE_CLASSES or storage == StorageClass.UniformConstant:
                resource = reader.resource(variable)
                slot = (resource.set, resource.binding)
                resources[slot] = (
                    _merge(resources[slot], resource) if slot in resources else resource
                )
        except UnsupportedError:
            if variable.id in used:  # Any other needs no support, and is no argument.
                raise
    return Interface(
        entry=entry.name,
        module=pruned,
        resources=tuple(resources[slot] for slot in sorted(resources)),
        push=push,
        push_size=push_size,
        workgroup_size=_workgroup_size(pruned),
        workgroup_memory=reader.workgroup_memory(),
        requires=required_features(pruned),
    )


def free_set(interface: Interface) -> int:
    return 1 + max((resource.set for resource in interface.resources), default=0)


def plain_buffer(name: str, place: tuple[int, int], *, stores: bool, loads: bool) -> Resource:
    """A resource that scry adds, which takes any data."""
    words = Array(Scalar("u", 4), None, 4)
    block = Block((f"<{name}>",), words, Struct("", (Member("", 0, words),)), frozenset(), False)
    return Resource(*place, STORAGE, stores, True, stores, (block,), loads)


def _choose_entry(module: Module, name: str | None) -> EntryPoint:
    entries = {e.name: e for e in module.entry_points if e.model == ExecutionModel.GLCompute}
    if not entries:
        stages = sorted({name_of(ExecutionModel, e.model).lower() for e in module.entry_points})
        found = f"only a {' and a '.join(stages)} shader" if stages else "no entry point"
        raise CompileError(f"The SPIR-V module has {found}; scry runs compute shaders.")
    if name is None and len(entries) == 1:
        return next(iter(entries.values()))
    entry = entries.get("main" if name is None else name)
    if entry is None:
        problem = "has several entry points" if name is None else f"has no entry point {name!r}"
        raise ArgumentError(f"The shader {problem}. Pass entry= one of: {', '.join(entries)}.")
    return entry


def _workgroup_size(module: Module) -> tuple[int, int, int]:
    for inst in module.find(Op.ExecutionMode):
        if inst.args[1] == ExecutionMode.LocalSize and all(inst.args[2:]):
            x, y, z = inst.args[2:]
            return x, y, z
    raise malformed("its entry point has no workgroup size")


def _merge(first: Resource, alias: Resource) -> Resource:
    alike = (first.kind, first.is_array) == (alias.kind, alias.is_array)
    if alike and (first.used == alias.used or not first.kind.opaque):
        return replace(
            first,
            writable=first.writable or alias.writable,
            used=first.used or alias.used,
            stores=first.stores or alias.stores,
            loads=first.loads or alias.loads,
            blocks=first.blocks + alias.blocks,
            count=first.count and alias.count and max(first.count, alias.count),
            samplers=first.samplers | alias.samplers,
        )
    if first.used and alias.used:
        raise CompileError(
            f"{first} and {alias.name!r} share a binding, but one is {_noun(first)} and the "
            f"other {_noun(alias)}. Give each a binding of its own."
        )
    return alias if alias.used else first


def _keywords(own: str, *others: str) -> tuple[str, ...]:
    """A resource inside a struct, `outer.inner`, also goes by its last part."""
    return tuple(dict.fromkeys(filter(None, (own, own.rpartition(".")[2], *others))))


def _noun(resource: Resource) -> str:
    noun = resource.kind.name.replace("_", " ") + " block" * (not resource.kind.opaque)
    return f"an array of {noun}s" if resource.is_array else f"a {noun}"


class _Reader:
    def __init__(self, module: Module, used: set[int], pruned: Module) -> None:
        self._module = module
        self._used = used
        self._access = find_access(pruned)
        self._images = find_image_use(pruned)
        self._types = TypeReader(module)

    def resource(self, variable: Instruction) -> Resource:
        set_, binding = self._place(variable.id)
        name = f"set{set_}_" * bool(set_) + f"binding{binding}"
        is_buffer = element_type(self._module, variable).op == Op.TypeStruct
        resource = (self._buffer if is_buffer else self._handle)(variable, name)
        array = self._pointee(variable)
        if array.op == Op.TypeArray:
            count = int(constant_value(self._module, array.args[1]))
            return replace(resource, count=count, is_array=True)
        endless = array.op == Op.TypeRuntimeArray
        return replace(resource, count=0, is_array=True) if endless else resource

    def _handle(self, variable: Instruction, fallback_name: str) -> Resource:
        module, use, own = self._module, self._images, variable.id
        name = module.names.get(own) or fallback_name
        kind, image = read_handle(module, name, element_type(module, variable))
        texel = Vector(Scalar(image.sample_type[0] if image else "f", 4), 4)
        image = image and image._replace(atomic=own in use.atomic)
        block = Block(_keywords(name), texel, Struct("", ()), frozenset(), image=image)
        writable = kind is STORAGE_IMAGE and Decoration.NonWritable not in module.decorations(own)
        samplers = {(*self._place(s.sampler), s.compares) for s in use.samplings if s.image == own}
        facts = writable, own in self._used, own in use.stored, (block,), own in use.loaded
        set_, binding = self._place(own)
        return Resource(set_, binding, kind, *facts, samplers=frozenset(samplers))

    def _buffer(self, variable: Instruction, fallback_name: str) -> Resource:
        module = self._module
        decorations = module.decorations(variable.id)
        block = self.block(variable, fallback_name)
        struct = element_type(module, variable)
        kind = STORAGE if self._is_storage(variable) else UNIFORM
        read_only = Decoration.NonWritable in decorations or all(
            Decoration.NonWritable in module.decorations(struct.id, index)
            for index in range(len(struct.args))
        )
        writable = not (kind.by_value or read_only)
        stores = writable and variable.id in self._access.stored
        used, loads = variable.id in self._used, variable.id in self._access.loaded
        return Resource(*self._place(variable.id), kind, writable, used, stores, (block,), loads)

    def block(self, variable: Instruction, fallback_name: str) -> Block:
        marked = self._module.names.get(variable.id, "")
        instance = marked.removesuffix(RAW_BYTES)
        pointee = element_type(self._module, variable)
        in_array = pointee is not self._pointee(variable)
        struct = self._types.struct(pointee.id)
        only = struct.members[0] if len(struct.members) == 1 else None
        own = only.name if only and only.named and not instance else ""
        names = _keywords(instance, own, struct.name) or (fallback_name,)

        content: Type = struct
        fields, path = struct, ()  # type: Struct, tuple[int, ...]
        if only and only.offset == 0:
            if not only.named:  # naga's wrapper around a WGSL variable, or a stripped block.
                content = only.type
                if isinstance(only.type, Struct):
                    fields, path = only.type, (0,)
                elif instance:
                    fields = Struct(struct.name, (Member(instance, 0, only.type),))
            elif isinstance(only.type, Array) or (own and self._is_storage(variable)):
                content = only.type
        # A matrix that naga has split is one field, but several members of the declared struct.
        declared = self._types.struct(pointee.args[0]) if path else fields
        starts = {member.offset: member.name for member in fields.members}
        used_fields = frozenset(
            starts.get(member.offset) or member.name.rpartition("_col")[0]
            for index, member in enumerate(declared.members)
            if in_array or self._access.touches(variable.id, (*path, index))
        )
        defaults = defaults_of(self._module, fields)
        return Block(names, content, fields, used_fields, instance == marked, defaults=defaults)

    def workgroup_memory(self) -> int:
        total = aliased = 0
        for variable in self._module.find(Op.Variable):
            if variable.args[0] == StorageClass.Workgroup and variable.id in self._used:
                pointee = self._pointee(variable).id
                type_ = self._types.read(pointee)
                size = round_up(extent(type_), alignment(type_))
                if Decoration.Block in self._module.decorations(pointee):
                    aliased = max(aliased, extent(type_))
                else:
                    total += size
        return total + aliased

    def _place(self, variable: int) -> tuple[int, int]:
        decorations = self._module.decorations(variable)
        (set_,) = decorations.get(Decoration.DescriptorSet, (0,))
        (binding,) = decorations.get(Decoration.Binding, (0,))
        return set_, binding

    def _pointee(self, variable: Instruction) -> Instruction:
        return self._module.defs[self._module.defs[variable.type].args[1]]

    def _is_storage(self, variable: Instruction) -> bool:
        decorations = self._module.decorations(element_type(self._module, variable).id)
        return (
            variable.args[0] == StorageClass.StorageBuffer or Decoration.BufferBlock in decorations
        )
