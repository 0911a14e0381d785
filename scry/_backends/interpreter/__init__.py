"""Runs the IR with NumPy arrays for lanes. The sanitizer is the same, with observers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scry._backends.base import Backend
from scry._backends.host import host_memory, integer_options
from scry._backends.info import CooperativeMatrix, DeviceInfo, Limits
from scry._backends.interpreter.device import Interpreter
from scry._compiler.spirv.matrices import EMULATED
from scry.errors import ArgumentError

_SUBGROUP_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
_FEATURES = frozenset(
    {"f16", "f64", "i8", "i16", "i64", "storage8", "storage16", "atomic64", "atomic_float"}
    | {"subgroups", "timestamps", "robust_access", "buffer_references"}
    | {"bf16", "cooperative_matrix"}
)
_LIMITS = Limits(
    workgroup_size=(1024, 1024, 1024),
    workgroup_invocations=1024,
    workgroup_count=(2**31 - 1, 2**31 - 1, 2**31 - 1),
    workgroup_memory=1 << 20,
    buffer_size=1 << 40,
    storage_binding_size=1 << 40,
    uniform_binding_size=1 << 30,
    storage_bindings=1024,
    uniform_bindings=1024,
    push_constant_size=4096,
    storage_alignment=1,
    uniform_alignment=1,
)


def probe(name: str) -> list[DeviceInfo]:
    title = "scry sanitizer" if name == "sanitizer" else "scry interpreter"
    driver = f"NumPy {np.__version__}"
    info = DeviceInfo(name, title, name, "cpu", host_memory(), 32, _LIMITS, _FEATURES, 0, driver)
    products = tuple(CooperativeMatrix(*each) for each in EMULATED)
    return [replace(info, subgroup_sizes=_SUBGROUP_SIZES, cooperative_matrices=products)]


def open_device(info: DeviceInfo, options: Mapping[str, object]) -> Backend:
    given = integer_options(info.id, options, ("subgroup_size", "step_limit"))
    info = replace(info, subgroup_size=given.get("subgroup_size", info.subgroup_size))
    if info.subgroup_size not in _SUBGROUP_SIZES:
        raise ArgumentError(
            f"subgroup_size must be a power of two from 1 to 128, not {info.subgroup_size}."
        )
    if info.backend == "sanitizer":
        from scry._backends.interpreter.sanitizer.device import Sanitizer

        return Sanitizer(info, given.get("step_limit"))
    return Interpreter(info, given.get("step_limit"))
