"""Runs kernels as machine code for this CPU, and interprets them where it can't."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from scry import _backends as backends
from scry._backends.base import Backend
from scry._backends.cpu.cores import thread_count
from scry._backends.host import HostBackend, integer_options
from scry._backends.info import DeviceInfo
from scry._compiler.codegen import llvm
from scry._compiler.codegen.host.target import this_cpu
from scry.errors import DeviceError, UnsupportedError

_FALLBACK = "interpreter"
_COMPILED = (2, 4, 8, 16, 32, 64)  # Subgroups of other sizes would be interpreted.
_log = logging.getLogger("scry.cpu")


def probe(name: str) -> list[DeviceInfo]:
    try:
        target = this_cpu()
    except UnsupportedError:
        return [_interpreted(name, "llvmlite is missing: pip install llvmlite")]
    (info,) = backends.driver(_FALLBACK).probe(_FALLBACK)
    version = ".".join(map(str, llvm.binding().llvm_version_info))
    own = replace(info, id=name, backend=name, driver=f"LLVM {version}", subgroup_sizes=_COMPILED)
    title, facts = f"scry compiled ({target.cpu})", {"vector_bits": target.vector_bits}
    return [replace(own, name=title, subgroup_size=target.lanes, properties=facts)]


def open_device(info: DeviceInfo, options: Mapping[str, object]) -> Backend:
    given = integer_options(info.id, options, ("subgroup_size", "step_limit", "threads"))
    threads = given.pop("threads", None) or thread_count()
    may_interpret = os.environ.get("SCRY_CPU_FALLBACK") != "0"
    if "step_limit" in given:
        info = replace(_interpreted(info.id, "step_limit is set"), limits=info.limits)
    elif info.driver.startswith("LLVM"):
        from scry._backends.cpu.device import Cpu

        try:
            return Cpu(_interpreter(info, given), threads, may_interpret=may_interpret)
        except UnsupportedError as error:
            info = replace(_interpreted(info.id, str(error)), limits=info.limits)
    if not may_interpret:
        raise DeviceError(f"{info.id} would be the {info.name}, but SCRY_CPU_FALLBACK is 0.")
    _log.log(
        logging.INFO if "step_limit" in given else logging.WARNING,
        "scry: %s is the %s.",
        info.id,
        info.name,
    )
    return _interpreter(info, given)


def _interpreted(name: str, reason: str) -> DeviceInfo:
    (info,) = backends.driver(_FALLBACK).probe(_FALLBACK)
    return replace(info, id=name, backend=name, name=f"{info.name} ({reason})")


def _interpreter(info: DeviceInfo, options: Mapping[str, object]) -> HostBackend:
    return cast(HostBackend, backends.driver(_FALLBACK).open_device(info, options))
