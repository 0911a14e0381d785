"""Compiled kernels, and their arguments."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import pyopencl as cl

from scry._backends.base import Call, Program, Span
from scry._backends.opencl.discovery import KHRONOS_SHUFFLES
from scry._backends.opencl.driver import Driver
from scry._compiler.codegen import opencl
from scry._compiler.codegen.opencl.subgroups import Shuffles
from scry._support import cache
from scry.errors import UnsupportedError


class Form(NamedTuple):
    """See `opencl.Options`."""

    aliased: bool = False
    large: bool = False


class Kernel:
    def __init__(self, driver: Driver, program: Program, form: Form) -> None:
        try:
            self._kernel = _kernel(driver, program, form)
        except (UnsupportedError, cl.Error) as error:
            info = driver.info
            reason = str(error).rstrip(".")[:2000]
            raise UnsupportedError(
                f"{program.name} can't run on {info.id} ({info.name}): {reason}."
            ) from None
        self.handle: int = self._kernel.int_ptr
        self.bound: object = None
        """The arguments that it now has."""
        self.push: bytes | None = None


def _kernel(driver: Driver, program: Program, form: Form) -> Any:
    lanes = program.subgroup_size or driver.info.subgroup_size
    # PoCL makes a subgroup of each row.
    likely = driver.info.subgroup_size if driver.info.is_gpu else program.workgroup_size[0]
    plain = options = opencl.Options(*form, lanes, driver.info.is_gpu, driver.nvidia)
    if lanes in driver.subgroup_sizes:
        shuffles = Shuffles.NVIDIA if driver.nvidia else Shuffles.INTEL
        options = plain._replace(shuffles=shuffles, sized=not driver.nvidia)
    elif driver.extensions >= KHRONOS_SHUFFLES and lanes == likely:
        options = plain._replace(shuffles=Shuffles.KHRONOS)
    text = opencl.generate(program, options)
    if options.shuffles is Shuffles.KHRONOS and opencl.uses_subgroups(text):
        # That extension needs a newer language, and leaves the size to the compiler.
        version = "2.0" if driver.device.version.startswith("OpenCL 2") else "3.0"
        kernel = cl.Kernel(_built(driver, text, version), opencl.ENTRY)
        asked = cl.kernel_sub_group_info.MAX_SUB_GROUP_SIZE_FOR_NDRANGE
        if kernel.get_sub_group_info(driver.device, asked, program.workgroup_size) == lanes:
            return kernel
        text = opencl.generate(program, plain)
    return cl.Kernel(_built(driver, text, "1.2"), opencl.ENTRY)


def _built(driver: Driver, text: str, version: str) -> Any:
    device, info, flags = driver.device, driver.info, [f"-cl-std=CL{version}", "-w"]
    key = cache.key(text, info.name, info.driver, device.platform.version, *flags)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        if binary := cache.load("opencl", key):
            with suppress(cl.Error):  # The driver may have changed under the same name.
                return cl.Program(driver.context, [device], [binary]).build(flags)
        built = cl.Program(driver.context, text).build(flags, cache_dir=False)
    cache.store("opencl", key, built.binaries[0])
    return built


class Pipeline:
    """Any form but the usual one is built only if a call needs it."""

    def __init__(self, driver: Driver, program: Program) -> None:
        self._driver = driver
        self._kernels = {Form(): Kernel(driver, program, Form())}

    def kernel(self, program: Program, form: Form) -> Kernel:
        if form not in self._kernels:
            self._kernels.setdefault(form, Kernel(self._driver, program, form))
        return self._kernels[form]


class Launch(Call):
    def __init__(self, program: Program, pipeline: Pipeline, spans: Sequence[Span]) -> None:
        super().__init__(program, pipeline, spans)
        pairs = product(enumerate(spans), repeat=2)
        aliased = any(
            i != j and program.slots[i].stores and a.overlaps(b) for (i, a), (j, b) in pairs
        )
        large = any(span.size >= opencl.LARGE for span in spans)
        self.kernel = pipeline.kernel(program, Form(aliased, large))
        self.arguments = [struct.pack("P", span.allocation.block.int_ptr) for span in spans]
        views = [*(span.offset for span in spans), *(span.size for span in spans)]
        self.arguments += [struct.pack(f"={len(views)}Q", *views)] * bool(spans)
        self.local_size = struct.pack("3N", *program.workgroup_size)
        self.last: tuple[object, bytes] = None, b""
        """The last grid, and its size in invocations."""
