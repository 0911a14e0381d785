"""Imports point one way, and nothing heavy is imported before it is needed."""

import ast
from pathlib import Path

import pytest

import scry

ROOT = Path(scry.__file__).parent
LEAVES = {"errors", "_support", "_native"}
BELOW = {"spirv": set(), "ir": {"spirv"}, "codegen": {"ir", "spirv"}}
BELOW["frontends"] = BELOW["_backends"] = {"codegen", "ir", "spirv"}
BELOW["public"] = set(BELOW)
BELOW["_cli"], BELOW["ops"] = set(BELOW), {"public"}
BRIDGES = {"scry._backends.sharing": "cuda"}  # It hands one backend's memory to another.
BACKENDS = {path.parent.name for path in ROOT.glob("_backends/*/__init__.py")}


def layer_of(module):
    _, first, *_ = [*module.replace("._compiler", "").split("."), "__init__"]
    if first in ("__main__", "cli"):
        return "_cli"
    return first if first in BELOW or first in LEAVES else "public"


def backend_of(module):
    parts = module.split(".")
    return parts[2] if parts[1:2] == ["_backends"] and BACKENDS.intersection(parts[2:3]) else None


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def faults(module, source):
    own = layer_of(module)
    for target in imports(source):
        if target.partition(".")[0] != "scry":
            continue
        against = layer_of(target) not in {own, *LEAVES, *BELOW.get(own, ())}
        sideways = backend_of(target) not in (None, backend_of(module), BRIDGES.get(module))
        private = own == "ops" and layer_of(target) == "public" and "._" in target
        if against or sideways or private:
            yield f"{module} imports {target}"


def test_imports_point_one_way():
    found = []
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        module = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        found += faults(module, path.read_text(encoding="utf-8"))
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("scry._compiler.spirv.module", "from scry._compiler.ir import lower"),
        ("scry._backends.cuda.queue", "def f():\n import scry._backends.vulkan.api"),
        ("scry._api.device", "from scry._backends import wgpu"),
        ("scry._compiler.frontends.glsl.compile", "from scry import Kernel"),
        ("scry.ops.sort", "from scry._api.buffer import Buffer"),
    ],
)
def test_the_check_can_fail(module, source):
    assert list(faults(module, source))


def test_a_cached_kernel_loads_no_driver_or_compiler(run_python):
    script = """
        import sys, scry
        scry.Kernel("#version 450\\nvoid main() {}")
        heavy = {"scry._native", "vulkan", "wgpu", "llvmlite", "cuda", "click", "rich"}
        heavy.add("scry._compiler.ir")
        print(sorted(heavy & sys.modules.keys()))
    """
    run_python(script)
    assert run_python(script) == "[]\n"
