"""The arguments of one call, each checked against its resource. Nothing here touches a device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from scry._runtime.calls.host_arrays import HostArray, HostArrays
from scry._runtime.calls.image_arguments import Handle, ImageArguments
from scry._runtime.calls.signature import Members, Plan, Source, Values, Whole
from scry._runtime.data import references, typecheck
from scry._runtime.exchange.importing import Tensors, is_tensor
from scry._runtime.images.views import ImageView
from scry._runtime.selection import default_runtime
from scry._runtime.views import HasView, View
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._compiler.spirv.reflect import Resource
    from scry._runtime.runtime import Runtime

_MAX_CHECKED = 4096

Memory = View | HostArray | bytes
Element = Memory | Handle | None
Argument = Element | list[Element]


class Arguments:
    def __init__(self, kernel: str, plan: Plan, values: Values, checked: set[Any]) -> None:
        """`checked` is the kernel's own record of the buffers' types that have passed."""
        self._kernel = kernel
        self._values = values
        self._checked = checked
        self.arrays = HostArrays(kernel)
        self.images = ImageArguments(kernel)
        self.tensors = Tensors(kernel, values)
        self.buffers: list[tuple[Resource, Memory]] = []
        """Those that the entry uses, with each element of an array."""
        self.handles: list[tuple[Resource, Handle]] = []
        """Likewise its images and samplers."""
        self.lengths: tuple[int, ...] = ()
        """Of the arrays of resources that it uses, and that declare none."""
        self.views: list[View | ImageView] = []
        """All that is on a device, used or not."""
        self.by_source = [self._argument(resource, source) for resource, source in plan.sources]

    @property
    def on_host(self) -> bool:
        """Whether any is an array or a list that has to be uploaded."""
        return bool(self.arrays.arrays or self.images.arrays)

    def runtime(self, grid: object) -> Runtime:
        """The device of them all, once the checks that need all of them have passed."""
        runtimes = {view.runtime for view in self.views}
        if isinstance(grid, View):
            runtimes.add(grid.runtime)
        for runtime in runtimes:
            runtime.check()
        if len(runtimes) > 1:
            names = " and ".join(sorted(runtime.info.id for runtime in runtimes))
            noun = "image" if any(isinstance(v, ImageView) for v in self.views) else "buffer"
            raise ArgumentError(
                f"{self._kernel}: the {'arguments' if noun == 'image' else 'buffers'} are on "
                f"different devices, {names}. Move them to one with {noun}.to(device)."
            )
        runtime = runtimes.pop() if runtimes else default_runtime()
        if self.on_host:
            runtime.refuse_in_graph("A NumPy array or a list as an argument")
            written = [(r, each) for r, each in self.buffers if r.stores and isinstance(each, View)]
            self.arrays.check_overlap(written)
            self.images.check_overlap(self.arrays.arrays)
        return runtime

    def hand_back(self) -> None:
        """After the work has been issued."""
        self.tensors.hand_back()
        for array in self.arrays.arrays:
            array.write_back()
        for image in self.images.arrays:
            image.write_back()

    def _argument(self, resource: Resource, source: Source) -> Argument:
        if isinstance(source, Members):
            return self._note(resource, source.pack(self._values))
        value = self._values[source.index]
        if value is None or not resource.is_array:
            return self._note(resource, self._element(resource, source, value))
        is_list = isinstance(value, (list, tuple))
        if not (is_list and value) or resource.count not in (0, len(value)):
            given = f"one of {len(value)}" if is_list else type(value).__name__
            raise ArgumentError(
                f"{self._kernel}: {resource} is {resource.type_of(resource.blocks[0])}, which "
                f"takes a list of {resource.count or 'one or more'}, not {given}."
            )
        self.lengths += (len(value),) * (resource.used and not resource.count)
        return [self._note(resource, self._element(resource, source, each)) for each in value]

    def _element(self, resource: Resource, source: Whole, value: Any) -> Element:
        if value is None:
            if resource.used:
                raise ArgumentError(f"{self._kernel}: {resource} is used, so it can't be None.")
            return None
        if resource.kind.opaque:
            return self.images.add(resource, value)
        if isinstance(value, HasView) and not references.is_only_member(resource, value.__scry__):
            value = value.__scry__
        elif not isinstance(value, (HasView, np.ndarray)) and is_tensor(value):
            value = self.tensors.add(resource, value, resource.stores)
        if isinstance(value, View):
            self._check_view(resource, value)
            return value
        return source.convert(value) if source.convert else self.arrays.add(resource, value)

    def _note(self, resource: Resource, element: Element) -> Element:
        if isinstance(element, Handle):
            self.views += [element.image] if isinstance(element.image, ImageView) else []
            self.handles += [(resource, element)] * resource.used
        elif element is not None:
            if isinstance(element, View):
                self.views.append(element)
            if resource.used:
                self.buffers.append((resource, element))
        return element

    def _check_view(self, resource: Resource, view: View) -> None:
        if view.lease.allocation is None:
            raise ArgumentError(f"{self._kernel}: the buffer for {resource} was freed.")
        _, dtype, shape, typed = view.layout
        key = (resource.set, resource.binding, dtype, shape)
        if typed and key not in self._checked:
            typecheck.check(self._kernel, resource, dtype, shape, "buffer")
            if len(self._checked) >= _MAX_CHECKED:
                self._checked.clear()
            self._checked.add(key)
