"""Finding devices, opening them by name, and choosing the default."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from scry import _backends as backends
from scry._backends.faults import warn_of_faults
from scry._backends.info import DeviceInfo, Limits
from scry._runtime.blocks import Blocks
from scry._runtime.runtime import HasRuntime, Runtime
from scry._support import locks
from scry.errors import ArgumentError, DeviceError, NoDeviceError

_GPU_BACKENDS = ("vulkan", "cuda", "wgpu", "opencl")
_FALLBACKS = ("cpu", "vulkan")
_KIND_ORDER = ("discrete", "virtual", "integrated", "software", "cpu")

entered: Blocks[Runtime] = Blocks("scry.entered")
"""The `with device:` blocks that this thread or task is in."""

_lock = locks.reentrant()
_found: dict[str, list[DeviceInfo] | str] = {}  # Each backend's devices, or why it has none.
_by_id: dict[str, Runtime] = {}
_by_request: dict[str | None, Runtime] = {}  # What a name, or no name, came to the last time.
_said_fallback = False


def all_devices() -> list[DeviceInfo]:
    return [info for name in backends.MODULES for info in _probe(name)[0]]


def missing_backends() -> dict[str, str]:
    """Why each backend that has no device has none."""
    return {name: reason for name in backends.MODULES if (reason := _probe(name)[1])}


def count_gpus() -> int:
    most: Counter[int] = Counter()
    for name in _GPU_BACKENDS:
        most |= Counter(info.vendor_id for info in _probe(name)[0] if info.is_gpu)
    return most.total()


def select(
    name: object = None, requires: object = (), prefer: object = None, /, **options: Any
) -> Runtime:
    """What `scry.device` gives for these arguments."""
    needed = frozenset(_names(requires, "requires"))
    if isinstance(name, DeviceInfo):
        name = name.id
    if name is not None and not isinstance(name, str):
        raise ArgumentError(f"A device's name is a str, such as 'vulkan' or 'cpu', not {name!r}.")
    preferred = None if prefer is None else _names(prefer, "prefer")
    if name is None and (block := entered.innermost()):
        block.check()
        info = _first_fit([block.info], needed, "The device of this `with` block")
        return _open(info, options) if options else block
    if name is None and os.environ.get("SCRY_DEVICE"):
        name = os.environ["SCRY_DEVICE"]
        return _open(_first_fit(_named(name), needed, f"SCRY_DEVICE={name}"), options)
    if name is not None:
        return _open(_first_fit(_named(name), needed, f"Device {name!r}"), options)
    return _open(_choose(needed, preferred), options)


def default_runtime() -> Runtime:
    if block := entered.innermost():
        block.check()
        return block
    request = os.environ.get("SCRY_DEVICE")
    known = _by_request.get(request)
    if known is None or not known.usable:
        known = _by_request[request] = select()
    return known


def chosen_runtime() -> Runtime | None:
    """The default, if the user has said which it is."""
    return default_runtime() if entered.innermost() or os.environ.get("SCRY_DEVICE") else None


def is_shared(runtime: Runtime) -> bool:
    """Whether its name gives it, as it doesn't for one that was opened with options."""
    return _by_id.get(runtime.info.id) is runtime


def resolve(target: object) -> Runtime:
    """From a device, its name, or None for the default."""
    if isinstance(target, HasRuntime):
        target.__scry__.check()
        return target.__scry__
    if target is None or isinstance(target, (str, DeviceInfo)):
        return select(target)
    raise ArgumentError(f"Expected a Device or its name, not {target!r}.")


def _probe(name: str) -> tuple[list[DeviceInfo], str]:
    if name not in backends.MODULES:
        return [], "this build of scry has no such backend"
    with _lock:
        if name not in _found:
            try:
                _found[name] = backends.driver(name).probe(name)
            except DeviceError as error:
                _found[name] = str(error)
        found = _found[name]
    return ([], found) if isinstance(found, str) else (found, "")


def _named(name: str) -> list[DeviceInfo]:
    backend, colon, index = name.partition(":")
    if backend not in backends.MODULES:
        raise DeviceError(
            f"There is no device {name!r}. The names are: {', '.join(backends.MODULES)}."
        )
    infos, reason = _probe(backend)
    if reason:
        raise DeviceError(f"Device {name!r} is not available: {reason}")
    if not colon:
        return sorted(infos, key=_rank)
    if not (index.isascii() and index.isdigit() and int(index) < len(infos)):
        listed = ", ".join(f"{info.id} ({info.name})" for info in infos)
        raise DeviceError(f"There is no device {name!r}. There is: {listed}.")
    return [infos[int(index)]]


def _first_fit(infos: list[DeviceInfo], needed: frozenset[str], what: str) -> DeviceInfo:
    for info in infos:
        if needed <= info.features:
            return info
    raise NoDeviceError(f"{what} doesn't fit: {'; '.join(_lacks(i, needed) for i in infos)}.")


def _choose(needed: frozenset[str], preferred: list[str] | None) -> DeviceInfo:
    reasons: list[str] = []
    candidates = _best_first(reasons) if preferred is None else _in_order(preferred, reasons)
    for info in candidates:
        if needed <= info.features:
            if preferred is None and not info.is_gpu:
                _say_fallback(info, reasons)
            return info
        reasons.append(_lacks(info, needed))
    offered = sorted({feature for info in all_devices() for feature in info.features})
    if not needed.issubset(offered):
        reasons.append(f"The features on this machine are: {', '.join(offered)}.")
    wanted = f" with {', '.join(sorted(needed))}" if needed else ""
    raise NoDeviceError("\n  ".join([f"There is no device{wanted}.", *reasons]))


def _best_first(reasons: list[str]) -> Iterator[DeviceInfo]:
    """Lazily, so that a discrete GPU under the first backend spares loading the others."""
    lesser = []
    for name in _GPU_BACKENDS:
        infos, reason = _probe(name)
        reasons += [f"{name}: {reason}"] * bool(reason)
        for info in infos:
            if info.kind == "discrete":
                yield info
            elif info.is_gpu:
                lesser.append(info)
            else:
                reasons.append(f"{info.id} ({info.name}) is software, used only when named")
    yield from sorted(lesser, key=_rank)
    yield from _in_order(_FALLBACKS[:1] if "cpu" in backends.MODULES else _FALLBACKS[1:], reasons)


def _in_order(names: Iterable[str], reasons: list[str]) -> Iterator[DeviceInfo]:
    for name in names:
        try:
            infos = _named(name)
        except DeviceError as error:
            if name.partition(":")[0] not in backends.MODULES:
                raise
            reasons.append(str(error))
        else:
            yield from infos


def _open(info: DeviceInfo, options: Mapping[str, Any]) -> Runtime:
    if options:
        rest = dict(options)
        limits = _lowered(info.limits, rest.pop("limits", {}))
        return _new_device(replace(info, limits=limits), rest)
    with _lock:
        known = _by_id.get(info.id)
        if known is None or not known.usable:
            known = _by_id[info.id] = _new_device(info, {})
        return known


def _new_device(info: DeviceInfo, options: Mapping[str, Any]) -> Runtime:
    warn_of_faults(info)
    rest, asked = dict(options), os.environ.get("SCRY_DEBUG", "") not in ("", "0")
    nan = rest.pop("nan", False)
    debug = rest.pop("debug", asked)
    if not (isinstance(debug, bool) and isinstance(nan, bool)):
        raise ArgumentError(f"debug and nan are True or False, not {debug!r} and {nan!r}.")
    runtime = Runtime(backends.driver(info.id.partition(":")[0]).open_device(info, rest))
    if debug or nan:
        from scry._compiler.ir.checks.options import Checks
        from scry._runtime.debugging import Debugger

        own = runtime.backend.sanitizes
        checks = Checks(bounds=debug and not own, division=debug, nan=nan, unset=debug and own)
        runtime.debugger = Debugger(runtime, checks, logs=not own)
    return runtime


def _lowered(limits: Limits, wanted: object) -> Limits:
    """The `limits` option: it makes a device stand for a smaller one."""
    names = [field.name for field in fields(limits)]
    if not isinstance(wanted, Mapping) or not set(wanted) <= set(names):
        raise ArgumentError(f"limits maps some of {', '.join(names)} to values, not {wanted!r}.")
    for name, value in wanted.items():
        own = getattr(limits, name)
        news, owns = (value, own) if isinstance(own, tuple) else ((value,), (own,))
        valid = isinstance(news, tuple) and len(news) == len(owns)
        if not valid or not all(_stricter(name, *pair) for pair in zip(news, owns, strict=True)):
            raise ArgumentError(
                f"The limit {name} can only be made stricter than {own}, not {value!r}."
            )
    return replace(limits, **wanted)


def _stricter(name: str, new: object, own: int) -> bool:
    if not isinstance(new, int):
        return False
    if name.endswith("alignment"):
        return own <= new <= 256 and new.bit_count() == 1
    return (name != "push_constant_size") <= new <= own


def _names(given: object, what: str) -> list[str]:
    items = [given] if isinstance(given, str) else given
    if isinstance(items, Iterable):
        names = list(items)
        if all(isinstance(name, str) for name in names):
            return names
    raise ArgumentError(f"{what} is a name or a collection of names, not {given!r}.")


def _rank(info: DeviceInfo) -> int:
    return _KIND_ORDER.index(info.kind)


def _lacks(info: DeviceInfo, needed: frozenset[str]) -> str:
    return f"{info.id} ({info.name}) lacks {', '.join(sorted(needed - info.features))}"


def silence_fallback_notice() -> None:
    global _said_fallback
    _said_fallback = True


def _say_fallback(info: DeviceInfo, reasons: list[str]) -> None:
    if not _said_fallback:
        import logging

        silence_fallback_notice()
        log = logging.getLogger("scry")
        log.warning(
            "scry: no GPU fits, so the default device is %s. "
            "`scry devices` says why; setting SCRY_DEVICE silences this.",
            info.id,
        )
        log.info("\n".join(reasons))


def _after_fork() -> None:
    global _lock
    _lock = locks.reentrant()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
