"""Reads the types of images and samplers."""

from __future__ import annotations

from scry._compiler.spirv.formats import BY_SPIRV, SampleType
from scry._compiler.spirv.images import ImageKind, ImageType
from scry._compiler.spirv.kinds import COMBINED_IMAGE, SAMPLED_IMAGE, SAMPLER, STORAGE_IMAGE, Kind
from scry._compiler.spirv.module import Instruction, Module, name_of
from scry._compiler.spirv.names import Dim, Op
from scry.errors import UnsupportedError

DIMENSIONS: dict[tuple[int, int], ImageKind] = {  # By dimension, and whether it has layers.
    (Dim.Dim1D, 0): "1d",
    (Dim.Dim1D, 1): "1d-array",
    (Dim.Dim2D, 0): "2d",
    (Dim.Dim2D, 1): "2d-array",
    (Dim.Dim3D, 0): "3d",
    (Dim.Cube, 0): "cube",
    (Dim.Cube, 1): "cube-array",
    (Dim.Buffer, 0): "buffer",
}
_SAMPLE_TYPES: dict[tuple[int, ...], SampleType] = {
    (Op.TypeFloat, 32): "f32",
    (Op.TypeInt, 32, 0): "u32",
    (Op.TypeInt, 32, 1): "i32",
}
_OTHERS = {
    Op.TypeAccelerationStructureKHR: "an acceleration structure",
    Op.TypeTensorARM: "a tensor",
    Op.TypeArray: "an array of arrays of resources",
    Op.TypeRuntimeArray: "an array of arrays of resources",
}
_STORAGE = 2  # Of OpTypeImage's operand "Sampled".


def read_handle(module: Module, name: str, type_: Instruction) -> tuple[Kind, ImageType | None]:
    """The kind of a resource that is no buffer, and its image if it has one."""
    if type_.op == Op.TypeSampler:
        return SAMPLER, None
    if type_.op == Op.TypeSampledImage:
        image = _image(module, name, module.defs[type_.args[0]])
        return COMBINED_IMAGE, image
    if type_.op == Op.TypeImage:
        kind = STORAGE_IMAGE if type_.args[5] == _STORAGE else SAMPLED_IMAGE
        return kind, _image(module, name, type_)
    raise _unsupported(name, _OTHERS.get(type_.op, name_of(Op, type_.op)))


def _image(module: Module, name: str, type_: Instruction) -> ImageType:
    component, dim, depth, arrayed, multisampled, _, format_, *_ = type_.args
    scalar = module.defs[component]
    sample_type = _SAMPLE_TYPES.get((scalar.op, *scalar.args))
    if multisampled:
        raise _unsupported(name, "a multisampled image")
    if (dim, arrayed) not in DIMENSIONS:
        raise _unsupported(name, f"an image of the dimension {name_of(Dim, dim)}")
    if sample_type is None:
        raise _unsupported(name, "an image whose texels aren't read as 32-bit numbers")
    return ImageType(DIMENSIONS[dim, arrayed], sample_type, BY_SPIRV.get(format_), depth == 1)


def _unsupported(name: str, what: str) -> UnsupportedError:
    return UnsupportedError(f"{name!r} is {what}, which scry doesn't support.")
