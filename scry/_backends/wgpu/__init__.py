"""The wgpu backend: Metal, DX12, Vulkan or OpenGL, through the `wgpu` package's native library."""

from __future__ import annotations

from collections.abc import Mapping

from scry._backends.base import Backend
from scry._backends.info import DeviceInfo
from scry.errors import DeviceError

# scry calls the package's C library itself, and that library's structs change with each release.
_RELEASE = (0, 33)
_INSTALL = "Install it with `pip install wgpu~=0.33.0`."


def probe(name: str) -> list[DeviceInfo]:
    try:
        # Not `import wgpu`, which any folder of that name on the path would satisfy.
        from wgpu import __version__, version_info

        if tuple(version_info[:2]) != _RELEASE:
            wanted = ".".join(map(str, _RELEASE))
            raise DeviceError(f"the wgpu package is {__version__}, not {wanted}. {_INSTALL}")
        from scry._backends.wgpu.discovery import adapters
    except ImportError as error:
        raise DeviceError(f"the wgpu package is not installed ({error}). {_INSTALL}") from None
    except (OSError, RuntimeError) as error:
        raise DeviceError(f"the wgpu package can't load its library ({error}).") from None
    return [adapter.info for adapter in adapters()]


def open_device(info: DeviceInfo, options: Mapping[str, object]) -> Backend:
    from scry._backends.wgpu.backend import WgpuBackend
    from scry._backends.wgpu.discovery import adapters

    adapter = next(adapter for adapter in adapters() if adapter.info.id == info.id)
    return WgpuBackend(adapter.configured(info, options))
