"""How a call's images reach its program: as the device's own, or emulated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from scry._backends.base import Allocation, ImageSpan, Span
from scry._backends.images import LEVEL_ALIGNMENT
from scry._compiler.spirv.images import SamplerState, may_be_texture, table_row
from scry._compiler.spirv.kinds import STORAGE_IMAGE
from scry._compiler.spirv.reflect import Resource
from scry._runtime import views
from scry._runtime.calls.image_arguments import Handle, HostImage
from scry._runtime.images.samplers import NEAREST
from scry._runtime.images.views import ImageView
from scry.errors import ArgumentError, LimitError

if TYPE_CHECKING:
    from scry._backends.pool import Lease
    from scry._runtime.programs.programs import Programs
    from scry._runtime.runtime import Runtime

_LEAST_BOUND = 16  # One texel of any format.

Constant = Callable[["Runtime", bytes], tuple[Span, "Lease"]]


class _Use(NamedTuple):
    resource: Resource
    view: ImageView
    samplers: tuple[SamplerState, ...]
    """Those that it is read with."""


class BoundImages:
    """The variant of a kernel that a call's images need, and the spans after its buffers'.

    Making one checks what only the arguments together can show, and changes no image.
    """

    def __init__(
        self,
        runtime: Runtime,
        programs: Programs,
        given: Sequence[tuple[Resource, Handle]],
        constant: Constant,
    ) -> None:
        self._runtime = runtime
        self._name = programs.name
        self._samplers: dict[tuple[int, int], list[SamplerState]] = defaultdict(list)
        for resource, (_, sampler) in given:
            if sampler:
                self._samplers[resource.set, resource.binding].append(sampler)
        self._regular = all(len({b.image for b in r.blocks}) == 1 for r, _ in given)
        self._uses = [self._use(resource, handle) for resource, handle in given if handle.image]
        self._check_feedback()
        self._scratch: dict[Allocation, tuple[views.View, int]] = {}
        self.programs = programs
        self.table: Lease | None = None
        self.spans: Sequence[Span] = self._own_spans(given) or self._emulate(constant)

    @property
    def in_place(self) -> bool:
        """Whether the call is one dispatch, with no copy before or after."""
        return not self._scratch

    def copy_in(self) -> None:
        for level in self._copied(self._uses):
            self._runtime.queue.copy_image(self._linear(level), level.span())

    def copy_out(self) -> None:
        for level in self._copied([use for use in self._uses if use.resource.stores]):
            self._runtime.queue.copy_image(level.span(), self._linear(level))

    def _use(self, resource: Resource, handle: Handle) -> _Use:
        image, own = handle
        view = image.upload(self._runtime) if isinstance(image, HostImage) else image
        assert view
        samplers: list[SamplerState] = []
        for set_, binding, compares in sorted(resource.samplers):
            is_own = own and (set_, binding) == (resource.set, resource.binding)
            states = [own] if own and is_own else self._samplers[set_, binding]
            faults = [_unfit(state, view, compares) for state in states]
            if all(faults):  # Of an array of samplers, only the shader knows which it picks.
                raise ArgumentError(f"{self._name}: {resource} {faults[0]}")
            self._regular &= not any(faults)
            samplers += states
        return _Use(resource, view, tuple(dict.fromkeys(samplers)))

    def _check_feedback(self) -> None:
        written = [use for use in self._uses if use.resource.stores]
        for resource, view, _ in self._uses if written else ():
            if resource.kind is STORAGE_IMAGE or not resource.loads or view.part.kind == "buffer":
                continue
            for other in written:
                if other.view.lease is view.lease and other.view.part.meets(view.part):
                    raise ArgumentError(
                        f"{self._name}: one image is both sampled, as {resource}, and written, as "
                        f"{other.resource}, at level {other.view.part.levels[0]}. Write to another "
                        "image, or pass different levels with image.level(i)."
                    )

    def _own_spans(self, given: Sequence[tuple[Resource, Handle]]) -> list[ImageSpan]:
        """Empty unless the device takes all of them as they are."""
        opaque = all(use.view.opaque for use in self._uses)
        if not (opaque and self._regular and self.programs.runs_on(self._runtime)):
            return []
        spans, uses = [], iter(self._uses)
        for _, (image, sampler) in given:
            if image:
                _, view, samplers = next(uses)
                spans.append(view.span(samplers or (NEAREST,) * bool(sampler)))
            elif sampler:
                spans.append(ImageSpan.of_sampler(sampler))
        return spans if self._runtime.backend.images.binds(self.programs.plain, spans) else []

    def _emulate(self, constant: Constant) -> list[Span]:
        self._make_scratch()
        runtime, spans, rows, images = self._runtime, [], [], []
        most = runtime.info.limits.storage_binding_size
        for resource, view, samplers in self._uses:
            part, exact = view.part, self._linear(view)
            before = exact.offset % LEVEL_ALIGNMENT
            spans.append(exact.part(-before, max(before + exact.size + 3 & -4, _LEAST_BOUND)))
            if spans[-1].size > most:
                raise LimitError(
                    f"{self._name}: {runtime.info.id} emulates this call's images, so {resource} "
                    f"would bind {spans[-1].size:,} bytes, but the limit for one binding is {most}."
                )
            format_, texture = part.layout.format, 0
            is_simple = self._regular and not resource.is_array and len(part.levels) == 1
            if is_simple and may_be_texture(part.kind, format_, samplers):
                texture = runtime.backend.images.texture(view.span(samplers))
            starts = [(before + start - part.starts[0]) // format_.size for start in part.starts]
            rows.append(table_row(part.extent, starts, texture))
            images.append((format_, len(starts) > 1, bool(texture)))
        samplers_by_place = tuple((place, tuple(own)) for place, own in self._samplers.items())
        self.programs = self.programs.emulated(tuple(images), samplers_by_place)
        table, self.table = constant(runtime, b"".join(rows) or table_row((1, 1, 1), [0]))
        return [*spans, table]

    def _make_scratch(self) -> None:
        """Linear memory for each opaque image, which all its parts in this call share."""
        ranges: dict[Allocation, list[int]] = defaultdict(list)
        for _, view, _ in self._uses:
            if view.opaque:
                ranges[view.allocation()] += view.part.starts[0], view.part.end
        for allocation, bounds in ranges.items():
            start = min(bounds) & -LEVEL_ALIGNMENT
            self._scratch[allocation] = views.scratch(self._runtime, max(bounds) - start), start

    def _linear(self, view: ImageView) -> Span:
        if not view.opaque:
            return view.linear()
        (scratch, start), part = self._scratch[view.allocation()], view.part
        return scratch.span().part(part.starts[0] - start, part.end - part.starts[0])

    def _copied(self, uses: Sequence[_Use]) -> list[ImageView]:
        copied = (use.view for use in uses if self._scratch and use.view.opaque)
        levels = {(at.lease, at.part): at for view in copied for at in view.levels()}
        return list(levels.values())


def _unfit(state: SamplerState, view: ImageView, compares: bool) -> str:
    """Why the shader can't read the image with this sampler."""
    format_ = view.part.layout.format
    if compares and state.compare is None:
        return "is read with a comparison, but its sampler has none. Give it compare=."
    if state.compare and not compares:
        return f"is read without a comparison, but its sampler has compare={state.compare!r}."
    if state.is_linear and format_.sample_type != "f32":
        return (
            f"holds {format_}, and integers can't be filtered, but its sampler is linear. "
            'Use scry.Sampler("nearest").'
        )
    return ""
