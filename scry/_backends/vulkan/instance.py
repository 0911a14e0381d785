"""The process's one Vulkan instance, and messages from the validation layer."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from scry._backends.vulkan.api import (
    NULL,
    Functions,
    failure,
    ffi,
    listed,
    new,
    strings,
    text,
    version,
    vk,
)
from scry.errors import DeviceError

_NEWEST = version(1, 3)
_VALIDATION = "VK_LAYER_KHRONOS_validation"
_DEBUG_UTILS = "VK_EXT_debug_utils"
_PORTABILITY = "VK_KHR_portability_enumeration"
NO_DRIVER = (
    "no Vulkan 1.1 driver was found. Install your GPU's driver, "
    "or mesa-vulkan-drivers for a software one."
)

# Without these the layer misses hazards between shaders, and between submissions.
_LAYER_SETTINGS = {
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
    "VK_KHRONOS_VALIDATION_SYNCVAL_SUBMIT_TIME_VALIDATION": "true",
    "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
    "VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT": "false",
}


class Instance:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.validating = os.environ.get("SCRY_VULKAN_VALIDATION", "0") not in ("", "0")
        lib = vk.lib
        self.version = min(_loader_version(), _NEWEST)
        offered = listed("VkExtensionProperties", lib.vkEnumerateInstanceExtensionProperties, NULL)
        extensions = {text(e.extensionName) for e in offered} & {_DEBUG_UTILS, _PORTABILITY}
        if self.validating:
            _require_layer()
            extensions.add(_DEBUG_UTILS)
        self.debug_utils = _DEBUG_UTILS in extensions

        names, layers = strings(sorted(extensions)), strings([_VALIDATION] * self.validating)
        (engine,) = strings(["scry"])
        portable = vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR
        info = new(
            "VkInstanceCreateInfo",
            flags=portable if _PORTABILITY in extensions else 0,
            pApplicationInfo=new("VkApplicationInfo", pEngineName=engine, apiVersion=self.version),
            enabledExtensionCount=len(names),
            ppEnabledExtensionNames=names,
            enabledLayerCount=len(layers),
            ppEnabledLayerNames=layers,
        )
        out = ffi.new("VkInstance *")
        result = lib.vkCreateInstance(info, NULL, out)
        if result == vk.VK_ERROR_INCOMPATIBLE_DRIVER:
            raise DeviceError(NO_DRIVER)
        if result:
            raise DeviceError(str(failure(result, "vkCreateInstance")))
        self.handle = out[0]
        self.functions = Functions(lambda name: lib.vkGetInstanceProcAddr(self.handle, name))
        if self.validating:
            self._listen()

    def _listen(self) -> None:
        import logging

        log = logging.getLogger("scry.vulkan.validation")

        def report(severity: int, kinds: int, data: Any, user: Any) -> int:
            log.error("%s", text(data.pMessage))
            return 0

        self._callback = ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", report)
        info = new(
            "VkDebugUtilsMessengerCreateInfoEXT",
            messageSeverity=vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
            | vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
            | vk.VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
            pfnUserCallback=self._callback,
        )
        out = ffi.new("VkDebugUtilsMessengerEXT *")
        self.functions.vkCreateDebugUtilsMessengerEXT(self.handle, info, NULL, out)


def instance() -> Instance:
    shared = _shared()
    if shared.pid != os.getpid():
        raise DeviceError(
            "Vulkan was used before this process was forked, and a GPU driver doesn't survive "
            "that. Start workers with multiprocessing's 'spawn' method."
        )
    return shared


@cache
def _shared() -> Instance:
    return Instance()


def _loader_version() -> int:
    function = vk.lib.vkGetInstanceProcAddr(NULL, b"vkEnumerateInstanceVersion")
    if function == NULL:
        raise DeviceError("the Vulkan loader is version 1.0, and scry needs 1.1. Update it.")
    out = ffi.new("uint32_t *")
    ffi.cast("PFN_vkEnumerateInstanceVersion", function)(out)
    return int(out[0])


def _require_layer() -> None:
    layers = listed("VkLayerProperties", vk.lib.vkEnumerateInstanceLayerProperties)
    if _VALIDATION not in {text(layer.layerName) for layer in layers}:
        raise DeviceError(
            f"SCRY_VULKAN_VALIDATION is set, but {_VALIDATION} is not installed. "
            "Install the Vulkan validation layers, or point VK_LAYER_PATH at them."
        )
    for name, value in _LAYER_SETTINGS.items():
        os.environ.setdefault(name, value)
