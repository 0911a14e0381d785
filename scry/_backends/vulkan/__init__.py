"""The Vulkan backend, for Vulkan 1.1 and up."""

from __future__ import annotations

from collections.abc import Mapping

from scry._backends.base import Backend
from scry._backends.info import DeviceInfo
from scry._backends.vulkan.loader import import_vulkan
from scry.errors import DeviceError


def probe(name: str) -> list[DeviceInfo]:
    try:
        import_vulkan()
    except ImportError as error:
        raise DeviceError(f"the vulkan package is not installed ({error}).") from None
    except OSError:
        raise DeviceError(
            "there is no Vulkan loader. Install your GPU's driver, or libvulkan1 and "
            "mesa-vulkan-drivers on Linux, or vulkan-loader and molten-vk from Homebrew."
        ) from None
    from scry._backends.vulkan.adapter import adapters

    return [adapter.info for adapter in adapters()]


def open_device(info: DeviceInfo, options: Mapping[str, object]) -> Backend:
    from scry._backends.vulkan.backend import VulkanBackend

    return VulkanBackend(info, options)
