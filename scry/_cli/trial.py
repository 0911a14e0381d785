"""One call of a kernel, with arguments from the command line, that can run on any device."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scry._api.buffer import Buffer
from scry._api.sampler import Sampler
from scry._api.trace import Trace, trace
from scry._cli import flags, image_values
from scry._cli.image_values import ImageValue
from scry._compiler.spirv.reflect import Interface, Resource
from scry._compiler.spirv.types import Array, Reference, runtime_array
from scry._runtime import grids
from scry._runtime.calls.host_arrays import HostArrays
from scry._runtime.calls.signature import Signature, Whole
from scry._runtime.data import layouts
from scry._runtime.data.references import target_of
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._api.device import Device
    from scry._api.kernel import Kernel

Arrays = dict[str, NDArray[Any]]

_NAMED = re.compile(r"(\w+)=(.*)", re.DOTALL)
_ZEROS = re.compile(r"zeros:([0-9]+(?:[,x][0-9]+)*)")
_REPEAT_SECONDS = 1.0  # A slow device is timed once.


class Trial:
    def __init__(
        self,
        kernel: Kernel,
        arguments: Sequence[str],
        invocations: Sequence[int] | None,
        groups: Sequence[int] | None,
    ) -> None:
        self.kernel = kernel
        self.files: list[str] = []
        positional = [text for text in arguments if not _NAMED.fullmatch(text)]
        named = [found for text in arguments if (found := _NAMED.fullmatch(text))]
        self._keywords = [found[1] for found in named]
        for keyword in self._keywords:
            if self._keywords.count(keyword) > 1:
                raise ArgumentError(f"{kernel.name}: {keyword!r} was given twice.")
        own = kernel.__scry__
        signature = Signature(own.name, own.interface, own.parameter_order)
        plan = signature.plan(len(positional), self._keywords)
        self._resources = {s.index: each for each, s in plan.sources if isinstance(s, Whole)}
        texts = [*positional, *(found[2] for found in named)]
        targets = _targets(own.interface)
        for at, keyword in enumerate(self._keywords, len(positional)):
            if keyword in targets and texts[at] != "0":
                self._resources[at] = targets[keyword]
        self._values = [self._whole(text, self._resources.get(at)) for at, text in enumerate(texts)]
        self._written = {
            name: (resource, value)
            for at, resource in self._resources.items()
            for name, value in _named(resource, self._values[at]).items()
            if resource.stores
        }

        size = kernel.workgroup_size
        if groups:
            invocations = [count * length for count, length in zip(groups, size, strict=False)]
        self.invocations = tuple(invocations or self._default_invocations())
        grids.workgroups(kernel.name, self.invocations, size, size)

    def run(self, device: Device, repeat: int = 1) -> tuple[Arrays, float]:
        """The written arrays, and the best time of a dispatch and its wait, without transfers."""
        # An image's format, or an array's length, decides the code. So one run goes untimed.
        untimed = any(each.kind.opaque or each.is_array for each in self._resources.values())
        if not untimed:
            self.kernel.prepare(device)
        times: list[float] = []
        while not times or (len(times) < repeat and sum(times) < _REPEAT_SECONDS):
            args, named, readers = self._arguments(device)
            device.synchronize()
            start = time.perf_counter()
            with device:
                self.kernel.dispatch(self.invocations, *args, **named)
            device.synchronize()
            times += [time.perf_counter() - start] * (not untimed)
            untimed = False
        return {name: readers[name]() for name in self._written}, min(times)

    def trace(self, invocation: Sequence[int], device: Device) -> Trace:
        args, named, _ = self._arguments(device)
        return trace(self.kernel, invocation, self.invocations, *args, **named)

    def _arguments(self, device: Device) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        """New ones, and the way to read each afterwards."""
        values, readers = list(self._values), {}
        for at, resource in self._resources.items():
            if not resource.kind.by_value:
                arguments = []
                for name, value in _named(resource, values[at]).items():
                    argument, readers[name] = self._put(device, resource, value)
                    arguments.append(argument)
                values[at] = arguments if resource.is_array else arguments[0]
        split = len(values) - len(self._keywords)
        return values[:split], dict(zip(self._keywords, values[split:], strict=True)), readers

    def pictures(self, arrays: Arrays) -> dict[str, bytes]:
        """A PNG of each written image that has two dimensions."""
        values = {name: value for name, (_, value) in self._written.items()}
        found = {n: v.png(arrays[n]) for n, v in values.items() if isinstance(v, ImageValue)}
        return {name: png for name, png in found.items() if png}

    def _put(
        self, device: Device, resource: Resource, value: Any
    ) -> tuple[object, Callable[[], Any]]:
        """A new argument, and the way to read it afterwards."""
        if isinstance(value, ImageValue):
            return value.put(device)
        if isinstance(value, Sampler):
            return value, lambda: value
        hosted = HostArrays(self.kernel.name).add(resource, value.copy())

        def read() -> NDArray[Any]:
            hosted.write_back()
            return hosted.original

        return Buffer(device, hosted.upload(device.__scry__)), read

    def _default_invocations(self) -> tuple[int, ...]:
        name = self.kernel.name
        for resource, value in self._written.values():
            block = resource.blocks[0]
            if isinstance(value, ImageValue):
                return value.extent
            if isinstance(block.content, Array) and self.kernel.workgroup_size[1:] == (1, 1):
                return (value.size // int(np.prod(layouts.block_dtype(block).shape)),)
        raise ArgumentError(f"{name}: say how many invocations to run, with -n or --groups.")

    def _whole(self, text: str, resource: Resource | None) -> Any:
        if not (resource and resource.is_array) or resource.kind.by_value:
            return self._value(text, resource)
        if text[:1] + text[-1:] != "[]":
            raise ArgumentError(
                f"{self.kernel.name}: {resource} is an array, so give it as [a.npy,zeros:4x4]."
            )
        return [self._value(each.strip(), resource) for each in text[1:-1].split(",")]

    def _value(self, text: str, resource: Resource | None) -> Any:
        if resource and resource.kind.opaque:
            value = image_values.parse(text, resource, lambda p: _load(p, self.kernel.name, None))
            self.files += [value.path] if isinstance(value, ImageValue) and value.path else []
            return value
        if resource and (zeros := _ZEROS.fullmatch(text)):
            return _zeros(resource, tuple(map(int, re.split("[,x]", zeros[1]))))
        if (resource and not resource.kind.by_value) or text.lower().endswith(".npy"):
            self.files.append(text)
            return _load(text, self.kernel.name, resource)
        try:
            if text.startswith(("[", "{")):
                return json.loads(text)
            numbers = [flags.number(part) for part in text.split(",")]
        except (ValueError, RecursionError):
            raise ArgumentError(
                f"{self.kernel.name}: {text!r:.80} is not a number, a list such as 1,2,3, JSON, "
                "or a .npy file."
            ) from None
        return numbers if len(numbers) > 1 else numbers[0]


def _targets(interface: Interface) -> dict[str, Resource]:
    """What each reference that can be given by keyword points to."""
    blocks = [each.blocks[0] for each in interface.resources if each.kind.by_value]
    members = (m for block in filter(None, [*blocks, interface.push]) for m in block.fields.members)
    return {m.name: target_of(m.type, m.name) for m in members if isinstance(m.type, Reference)}


def _named(resource: Resource, value: Any) -> dict[str, Any]:
    """Each element of an array of resources has a name of its own."""
    if not resource.is_array:
        return {resource.name: value}
    return {f"{resource.name}[{index}]": each for index, each in enumerate(value)}


def _zeros(resource: Resource, shape: tuple[int, ...]) -> NDArray[Any]:
    block = resource.blocks[0]
    try:
        if runtime_array(block.content) and not isinstance(block.content, Array):
            return np.zeros(1, layouts.block_dtype(block, int(np.prod(shape, dtype=object))))
        return np.zeros(shape, layouts.block_dtype(block))
    except (ValueError, OverflowError, TypeError) as error:
        raise ArgumentError(f"Cannot make zeros of shape {shape} for {resource}: {error}") from None


def _load(path: str, kernel: str, resource: Resource | None) -> NDArray[Any]:
    try:
        with open(path, "rb") as file:
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        hint = f" For {resource} of {kernel}, give a .npy file or zeros:COUNT." * bool(resource)
        raise ArgumentError(f"Cannot read '{path}': {error.strerror or error}.{hint}") from None
    except MemoryError:
        raise
    except Exception as error:  # NumPy's parser of the header lets several kinds through.
        raise ArgumentError(f"'{path}' is not a .npy file of numbers: {error}") from None
    return array


def largest_difference(reference: Arrays, other: Arrays) -> tuple[float, str | None]:
    """The largest absolute difference, and the element that has it. NaN equals only NaN."""
    largest, where = 0.0, None
    for name, array in reference.items():
        for label, first, second in _columns(name, array, other[name]):
            differences = _differences(first, second)
            if differences.size and differences.max() > largest:
                index = np.unravel_index(differences.argmax(), differences.shape)
                largest, where = float(differences.max()), f"{label}{[int(i) for i in index]}"
    return largest, where


def _columns(label: str, first: Any, second: Any) -> Iterator[tuple[str, Any, Any]]:
    if first.dtype.names is None:
        yield label, np.atleast_1d(first), np.atleast_1d(second)
    for name in first.dtype.names or ():
        yield from _columns(f"{label}.{name}", first[name], second[name])


def _differences(first: Any, second: Any) -> Any:
    if first.dtype.kind in "iu":  # Exactly: float64 can't tell large integers apart.
        high, low = np.maximum(first, second), np.minimum(first, second)
        return high.astype(np.uint64) - low.astype(np.uint64)
    with np.errstate(all="ignore"):
        differences = np.abs(first.astype(np.float64) - second.astype(np.float64))
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(same, 0.0, np.where(np.isnan(differences), np.inf, differences))
