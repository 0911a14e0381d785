"""The backend interface.

Everything is checked before it gets here: spans are alive and in range, bound spans are aligned
and within the limits, grids are not empty and within the limits, the ranges of a copy don't
overlap, and the device has the features that a program requires. Every method may be called from
any thread, and raises only `ScryError`s.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from scry.errors import UnsupportedError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from scry._backends.images import ImageLayout, ImagePart
    from scry._backends.info import DeviceInfo
    from scry._compiler.ir.derivation import Derivation
    from scry._compiler.spirv.images import Emulation, ImageType, SamplerState
    from scry._compiler.spirv.kinds import Kind
    from scry._compiler.spirv.module import Module

    Bytes = NDArray[np.uint8]  # Flat and contiguous.

Grid = tuple[int, int, int]

HOST, CUDA = 1, 2  # The kinds of `Home`.


class Allocation:
    """A range of one of a backend's blocks.

    Hazards are tracked by identity: the pool hands the same object out again while work on it may
    be pending, but makes a new one over the same memory only after that work is done.
    """

    __slots__ = ("address", "base", "block", "lease", "offset", "size")
    lease: Callable[[], Any]  # A weak reference to its present owner, for graphs to keep it alive.
    address: int  # What `Backend.reference` last gave for it.

    def __init__(self, block: Any, offset: int, size: int, base: int | None = None) -> None:
        self.block = block
        self.offset = offset
        self.size = size
        self.base = base
        """The block's address while another library has the memory, and so can import it again.

        The host and CUDA have one space of addresses.
        """


class Span(NamedTuple):
    """`size` bytes of an allocation. `offset` counts from the start of its block."""

    allocation: Allocation
    offset: int
    size: int

    def part(self, start: int, size: int) -> Span:
        return Span(self.allocation, self.offset + start, size)

    def distance(self, other: Span) -> int | None:
        """From this span's start to the other's, if they may lie in the same memory."""
        mine, theirs = self.allocation, other.allocation
        if mine is theirs:
            return other.offset - self.offset
        if mine.base is None or theirs.base is None:
            return None
        return theirs.base + other.offset - mine.base - self.offset

    def overlaps(self, other: Span) -> bool:
        distance = self.distance(other)
        return distance is not None and -other.size < distance < self.size


NOWHERE = Allocation(None, 0, 0)
"""What the span of a sampler lies in."""


class ImageSpan(Span):
    """From the first byte of a part of an image to the last. A sampler's is empty."""

    image: ImagePart
    samplers: tuple[SamplerState, ...]
    """A sampler's or a combined image's own, or all that a call reads this image with."""

    @classmethod
    def of(
        cls, allocation: Allocation, part: ImagePart, samplers: tuple[SamplerState, ...] = ()
    ) -> Self:
        span = cls(allocation, allocation.offset + part.starts[0], part.end - part.starts[0])
        span.image, span.samplers = part, samplers
        return span

    @classmethod
    def of_sampler(cls, state: SamplerState) -> Self:
        span = cls(NOWHERE, 0, 0)
        span.samplers = (state,)
        return span

    def band(self, start: int, size: int) -> ImageSpan:
        """One of its `images.bands`."""
        span = ImageSpan(self.allocation, self.offset + start, size)
        span.image, span.samplers = self.image, ()
        return span

    def box(self) -> tuple[Grid, Grid]:
        """The origin and the extent of one level, or of a band of it. Layers count in z."""
        (width, height, _), part = self.image.extent, self.image
        row = width * part.layout.format.size
        z, y = divmod((self.offset - self.allocation.offset - part.starts[0]) // row, height)
        rows = self.size // row
        return (0, y, z + part.layers[0]), (width, min(rows, height), max(rows // height, 1))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and super().__eq__(other) and vars(self) == vars(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = Span.__hash__


@dataclass(frozen=True)
class Slot:
    """A binding that a program uses, or one element of it. An array's are adjacent, in order."""

    name: str
    set: int
    binding: int
    kind: Kind
    writable: bool
    """As declared."""
    stores: bool
    """Whether the entry really can store to it."""
    loads: bool = True
    """Whether it can load from it."""
    element: int = 0
    image: ImageType | None = None
    """As declared. An emulated image has one too, though its kind is storage."""


@dataclass(frozen=True)
class NativeCode:
    """A hand-written kernel. Only a device with the feature `cuda` is given one."""

    key: str
    symbol: str
    parameters: tuple[int | None, ...]
    """Each one's offset in the push constants, or None for the next slot's address."""
    image: Callable[[int], bytes]
    """What the driver loads, for an architecture."""
    ptx: Callable[[int], str]


@dataclass(frozen=True, eq=False)
class Program:
    """A kernel, ready for a backend to build."""

    name: str
    key: str
    """A digest of all that decides the machine code."""
    module: Module
    """One entry point with a LocalSize, no specialization constants, and no unused resources."""
    entry: str
    slots: tuple[Slot, ...]
    push_size: int
    """A multiple of 4; 0 if the entry reads no push constants."""
    workgroup_size: Grid
    language: str = "spirv"
    sources: Mapping[str, str] = field(default_factory=dict)
    """The text of each file that the module's line information names, where known."""
    native: NativeCode | None = None
    """In place of `module`."""
    emulation: Emulation | None = None
    """Set if the module's images are storage slots, to be read and filtered by generated code."""
    subgroup_size: int | None = None
    """One of `info.subgroup_sizes`, if it must run at that."""
    derivation: Derivation | None = None
    """Set if it exists only as IR. It may have slots and push constants that `module` lacks."""

    @cached_property
    def has_references(self) -> bool:
        from scry._compiler.spirv.references import uses_references

        return uses_references(self.module)


class Call:
    """A pipeline with a span for each slot. It is cached, so backends prepare all they can here.

    A call owns nothing that needs freeing. A span may be empty, and spans may overlap. Each lies
    in an allocation that holds the slot's fixed part and, unless the device has `robust_access`,
    one element of its runtime array.

    After those, a program with buffer references is given each whole buffer that they may reach.
    """

    def __init__(self, program: Program, pipeline: Any, spans: Sequence[Span]) -> None:
        self.program = program
        self.pipeline = pipeline
        self.spans = tuple(spans[: len(program.slots)])
        self.reached = tuple(spans[len(program.slots) :])
        pairs = zip(self.spans, program.slots, strict=True)
        self.writes = (*(span for span, slot in pairs if slot.stores), *self.reached)


class Command(NamedTuple):
    """A captured call of `Queue.dispatch`, `dispatch_indirect`, `copy`, `copy_image` or `fill`."""

    method: str
    args: tuple[Any, ...]


class ExportedMemory(NamedTuple):
    """A whole block, for another API to import. The receiver owns the file descriptor."""

    fd: int
    size: int
    device_uuid: bytes


class Home(NamedTuple):
    """Where memory is, as DLPack names a device."""

    kind: int
    number: int

    def __str__(self) -> str:
        return "the host" if self.kind == HOST else f"DLPack device {tuple(self)}"


class Shared(NamedTuple):
    """Memory for another library. It stays mapped while `keeper` lives, even after `close`."""

    home: Home
    address: int
    keeper: object


class Mark:
    """A point in a queue's work. This base is one that has already been passed."""

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the point was reached in time. Releases the GIL and answers Ctrl-C."""
        return True


class Queue(ABC):
    """Runs work as if each call had finished before the next began."""

    stream: int | None = None
    """The handle by which other libraries know it, if it is a CUDA stream."""

    @abstractmethod
    def write(self, target: Span, data: Bytes) -> None:
        """Any offset, any size above 0. `data` may change as soon as this returns."""

    @abstractmethod
    def read(self, source: Span, out: Bytes) -> None:
        """Any offset, any size above 0. Returns when `out` is filled."""

    @abstractmethod
    def copy(self, target: Span, source: Span) -> None:
        """Any offsets, any size above 0, perhaps within one allocation."""

    @abstractmethod
    def fill(self, target: Span, word: int) -> None:
        """Repeat a 32-bit word. The offset and size are multiples of 4."""

    @abstractmethod
    def dispatch(self, call: Call, groups: Grid, push: bytes) -> None:
        """`push` holds at least `program.push_size` bytes."""

    def dispatch_at(
        self, call: Call, groups: Grid, push: bytes, addresses: Sequence[int], stream: int
    ) -> None:
        """Dispatch with the spans moved, in order with the work on another library's stream.

        Only a backend whose `home` is CUDA's is asked, with a call that is used for nothing else.
        A span that is written overlaps the same unwritten ones as it does in `call`.
        """
        raise NotImplementedError

    def dispatch_indirect(self, call: Call, counts: Span, push: bytes) -> None:
        """`counts` is three u32 in an allocation of its own, within the limits, perhaps zero."""
        import numpy as np

        groups = np.empty(3, np.uint32)
        self.read(counts, groups.view(np.uint8))
        x, y, z = groups.tolist()
        if x and y and z:
            self.dispatch(call, (x, y, z), push)

    def copy_image(self, target: Span, source: Span) -> None:
        """One is the `ImageSpan` of a level of an opaque image, or of a band of that.

        The other is a buffer's, which has the same size and starts at a whole texel.
        """
        raise NotImplementedError

    def prepare_image(self, image: ImageSpan) -> None:  # noqa: B027
        """This comes before all other work on an opaque image, each time that it is handed out."""

    def mark(self) -> Mark:
        """Start all work so far, and return the point after it."""
        return Mark()

    def finish(self) -> None:
        """Wait for all work so far."""
        self.mark().wait()

    def precede(self, stream: int | None) -> None:
        """Hold another library's later work on `stream`, or on any, back until ours is done."""
        self.finish()

    def follow(self, stream: int) -> None:  # noqa: B027
        """Hold later work back until that on another library's `stream` so far is done."""

    def wait_for(self, mark: Mark) -> None:
        """Hold later work back until another queue of this device reaches `mark`."""
        mark.wait()

    def replay(self, graph: Any, times: int) -> None:
        """Run what `Backend.capture` returned."""
        steps = [(getattr(self, method), args) for method, args in graph]
        for _ in range(times):
            for step, args in steps:
                step(*args)

    def timestamp(self) -> Any:
        """Note the device's clock when all work so far is done."""
        self.mark().wait()
        return time.perf_counter()

    def elapsed(self, start: Any, end: Any) -> float:
        """Wait for two timestamps, and give the seconds between them."""
        return float(end - start)


class Images:
    """A device's support for images. This base has none, so that all are emulated."""

    opaque = False
    """Whether the blocks from `create` are opaque, or else ordinary memory."""
    textures = False
    """Whether `texture` gives any."""

    def holds(self, layout: ImageLayout) -> bool:
        """Whether such an image gets a block from `create`."""
        return False

    def create(self, layout: ImageLayout) -> Any:
        """A block for one image, which `Backend.free` frees. Raises OutOfMemoryError."""
        raise NotImplementedError

    def runs(self, program: Program) -> bool:
        """Whether `Backend.build` takes this program, whose images are not emulated."""
        return False

    def binds(self, program: Program, spans: Sequence[ImageSpan]) -> bool:
        """Whether a program that it runs can have these opaque images, and samplers, as they are.

        There is a span for each slot that is no buffer.
        """
        return False

    def texture(self, span: ImageSpan) -> int:
        """A handle by which an emulated program samples an image from `create`, or 0."""
        return 0


class Backend(ABC):
    """An open device."""

    info: DeviceInfo
    queue: Queue
    """The queue of all work outside a stream."""
    images = Images()

    suballocates = True
    """Whether the pool may put several buffers in one block, at multiples of 256 bytes."""
    recycles = True
    """Whether the pool may hand freed memory out again without freeing its block."""
    shader_copies_from: int | None = None
    """The size from which a shader copies faster than `Queue.copy` does."""
    survives_fork = False
    sees_the_host = False
    """Whether a kernel that is running sees the host's writes to memory from `pin`."""
    sanitizes = False
    """Whether it prints, checks bounds and raises findings by itself."""
    home: Home | None = None
    """Where its memory is, if other libraries can use that as it is."""
    lost = False
    """Set once the driver has lost the device, so that its name opens a new one."""

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """A block of `size` bytes, a multiple of 256. Raises OutOfMemoryError and stays usable."""

    @abstractmethod
    def free(self, block: Any) -> None:
        """No work uses the block any more."""

    @abstractmethod
    def build(self, program: Program) -> Any:
        """A pipeline, which keeps the promise on bounds. Raises UnsupportedError."""

    def bind(self, program: Program, pipeline: Any, spans: Sequence[Span]) -> Call:
        return Call(program, pipeline, spans)

    def capture(self, commands: Sequence[Command]) -> Any:
        """A graph that any of this device's queues can replay."""
        return tuple(commands)

    def pin(self, pages: Bytes) -> Any:
        """Have transfers use these whole pages directly. None if that is impossible or no gain."""
        return None

    def seen_at(self, address: int) -> int | None:
        """Where such a kernel finds that address of the host's, if it does."""
        return address

    def release(self, handle: Any) -> None:  # noqa: B027
        """Destroy a pipeline, a graph or a pin that no work uses any more."""

    def open_queue(self) -> Queue:
        """A queue for a stream. It lives until `close`, and may be one that was given before."""
        return self.queue

    def share(self, span: Span) -> Shared | None:
        """The span as it is at `home`."""
        return None

    def address(self, span: Span) -> int:
        """Where the span is at `home`. Only a backend that has one is asked."""
        shared = self.share(span)
        assert shared
        return shared.address

    def reference(self, span: Span, serial: int) -> int:
        """A whole buffer's address for shaders, on a device with the feature `buffer_references`.

        No other buffer that is alive has its `serial` number, and none has had it for long.
        """
        return self.address(span)

    def borrow(self, address: int, size: int) -> Allocation:
        """Another library's memory at `home`, with its `base`, in a block that is never freed."""
        raise UnsupportedError(f"{self.info.id} can't use another library's memory.")

    def unwritten(self, span: Span) -> Bytes | None:
        """If it `sanitizes` and there are any, 1 for each byte that nothing has written."""
        return None

    def export(self, block: Any) -> ExportedMemory | None:
        """A handle to the block's memory, where the driver gives one."""
        return None

    def close(self) -> None:  # noqa: B027
        """Wait for all work, and destroy all that is left: blocks, pipelines and graphs too.

        Calls that other threads make meanwhile, or later, raise DeviceError.
        """
