"""The modules that pickles from release 0.1.0 name. Each is made up when `pickle` imports it.

Such a pickle sets the fields of these classes by name, and then calls `Kernel._from_shader`.
"""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

_CUDA = "scry._compiler.frontends.cuda"
# An old module, and the one that now has the names that were pickled from it.
_MOVED = {
    "scry._autotune": "scry",
    "scry._buffer": "scry",
    "scry._device": "scry",
    "scry._event": "scry",
    "scry._exchange.capsules": "scry",
    "scry._graph": "scry",
    "scry._kernel": "scry",
    "scry._library": "scry",
    "scry._magic": "scry",
    "scry._memory": "scry",
    "scry._profile": "scry",
    "scry._programs.hand_written": "scry._runtime.programs.hand_written",
    "scry._programs.pipelines": "scry",
    "scry._programs.specialization": "scry",
    "scry._selection": "scry",
    "scry._shortcuts": "scry",
    "scry._stream": "scry",
    "scry._timer": "scry",
    "scry.backends.wgpu.gpu": "scry",
    "scry.compiler.cuda": f"{_CUDA}.compile",
    "scry.compiler.nvrtc": f"{_CUDA}.nvrtc",
    "scry.compiler.parameters": f"{_CUDA}.ptx_entries",
    "scry.compiler.shader": "scry._compiler.frontends.shader",
    "scry.info": "scry",
}
_PACKAGES = {
    "scry._exchange",
    "scry._programs",
    "scry.backends",
    "scry.backends.wgpu",
    "scry.compiler",
}
_RENAMED = {"_CellError": "CompileError", "RefusedError": "DeviceError"}


class _Importer:
    """Last on `sys.meta_path`, so Python asks it only for modules that don't exist."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _MOVED and name not in _PACKAGES:
            return None
        from importlib.machinery import ModuleSpec

        # Deriving from `importlib.abc.Loader` would slow `import scry`.
        return ModuleSpec(name, self, is_package=name in _PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return _OldModule(spec.name) if spec.name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        pass


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        home = "scry.errors" if name.endswith("Error") else _MOVED[self.__name__]
        return getattr(import_module(home), _RENAMED.get(name, name))


sys.meta_path.append(_Importer())
