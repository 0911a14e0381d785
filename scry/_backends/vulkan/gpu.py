"""A logical device: its handle, its functions, and whether it can still be used."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from scry._backends.vulkan import features
from scry._backends.vulkan.adapter import Adapter
from scry._backends.vulkan.api import NULL, Functions, argument, failure, ffi, new, strings, vk
from scry._backends.vulkan.instance import instance
from scry._support import locks
from scry.errors import DeviceError

MAX_QUEUES = 4

P = ParamSpec("P")
T = TypeVar("T")


class DeviceQueue(NamedTuple):
    handle: Any
    family: int
    lock: threading.Lock


class Gpu:
    def __init__(self, adapter: Adapter) -> None:
        shared = instance()
        self.adapter = adapter
        self.refusal = ""
        self.lost = False
        self.on_refusal: list[Callable[[], None]] = []
        counts = {adapter.copy_family: 1, adapter.family: min(adapter.queue_count, MAX_QUEUES)}
        self.handle = _create(adapter, counts)
        self.argument = argument(self.handle)
        find = shared.functions.vkGetDeviceProcAddr
        handle = self.handle
        # The layer calls back from its own threads, which a held GIL would deadlock.
        self.functions = Functions(lambda name: find(handle, name), hold_gil=not shared.validating)
        self.labels = shared.debug_utils and _is_watched(adapter)
        self.queues = [self._queue(adapter.family, i) for i in range(counts[adapter.family])]
        own_engine = adapter.copy_family != adapter.family
        self.copy_queue = self._queue(adapter.copy_family, 0) if own_engine else self.queues[-1]
        self._holds: dict[int, threading.RLock] = {}
        self._created: dict[tuple[str, Any], None] = {}

    def check(self, result: int, what: str) -> None:
        """Raise unless `result` is a success."""
        if result == vk.VK_ERROR_DEVICE_LOST:
            self.lose(f"{what} reported VK_ERROR_DEVICE_LOST")
        if result < 0:
            raise failure(result, f"{self.adapter.info.id}: {what}")

    def lose(self, cause: str) -> None:
        self.lost = True
        self.refuse(
            f"{self.adapter.info.id} was lost: {cause}. A shader that never ends can do this. "
            "Its buffers are gone; scry.device() opens a new one."
        )
        raise DeviceError(self.refusal)

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason
        for hook in self.on_refusal:
            hook()

    def create(self, kind: str, info: Any) -> Any:
        """The handle from `vkCreate<kind>`."""
        out = ffi.new(f"Vk{kind} *")
        function = f"vkCreate{kind}"
        result = vk.VK_SUCCESS
        try:
            result = getattr(self.functions, function)(self.handle, info, NULL, out)
        finally:
            if result == vk.VK_SUCCESS:
                self._created[kind, out[0]] = None
        self.check(result, function)
        return out[0]

    def destroy(self, kind: str, handle: Any) -> None:
        self._created.pop((kind, handle), None)
        getattr(self.functions, f"vkDestroy{kind}")(self.handle, handle, NULL)

    def close(self) -> None:
        """Destroy the device, after any object whose owner Ctrl-C left half made."""
        for kind, handle in reversed(list(self._created)):
            self.destroy(kind, handle)
        self.functions.vkDestroyDevice(self.handle, NULL)
        self.on_refusal.clear()

    def guarded(self, function: Callable[P, T], *args: P.args, **named: P.kwargs) -> T:
        """Call `function` if the device is open, and keep `close` waiting until it returns."""
        # A lock for each thread, since Ctrl-C could leave a counter wrong for ever.
        thread = threading.get_ident()
        with self._holds.get(thread) or self._holds.setdefault(thread, locks.reentrant()):
            if self.refusal:
                raise DeviceError(self.refusal)
            return function(*args, **named)

    def wait_until_unused(self) -> None:
        """After `refuse`, let all calls that began before it end."""
        locks: list[Any] = list(self._holds.values())
        for lock in locks + [queue.lock for queue in (*self.queues, self.copy_queue)]:
            with lock:
                pass

    def _queue(self, family: int, index: int) -> DeviceQueue:
        out = ffi.new("VkQueue *")
        self.functions.vkGetDeviceQueue(self.handle, family, index, out)
        return DeviceQueue(out[0], family, locks.lock())


def _create(adapter: Adapter, queue_counts: dict[int, int]) -> Any:
    flags = adapter.flags
    extensions = [extension for extension in adapter.extensions if extension.name in flags]
    names = strings([e.name for e in extensions if not features.is_core(e, adapter.api_version)])
    chain = features.FeatureChain(extensions)
    chain.enable(flags)
    queues = [
        new(
            "VkDeviceQueueCreateInfo",
            queueFamilyIndex=family,
            queueCount=count,
            pQueuePriorities=[1.0] * count,
        )
        for family, count in queue_counts.items()
    ]
    info = new(
        "VkDeviceCreateInfo",
        pNext=chain.head,
        queueCreateInfoCount=len(queues),
        pQueueCreateInfos=[queue[0] for queue in queues],
        enabledExtensionCount=len(names),
        ppEnabledExtensionNames=names,
        pEnabledFeatures=new(
            "VkPhysicalDeviceFeatures", **{name: name in flags for name in features.CORE_FEATURES}
        ),
    )
    out = ffi.new("VkDevice *")
    result = instance().functions.vkCreateDevice(adapter.handle, info, NULL, out)
    if result:
        raise failure(result, f"{adapter.info.id}: vkCreateDevice")
    return out[0]


def _is_watched(adapter: Adapter) -> bool:
    """Whether a debugger, profiler or validation layer is there to read labels."""
    shared = instance()
    count = ffi.new("uint32_t *")
    if "Vulkan 1.3" in adapter.flags:
        shared.functions.vkGetPhysicalDeviceToolProperties(adapter.handle, count, NULL)
    return shared.validating or bool(count[0])
