"""Imports point one way and make no circle, and no object reaches into another."""

import ast
import graphlib
from pathlib import Path

import pytest

import scry

ROOT = Path(scry.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in ROOT.rglob("*.py")
}

# A layer may import those before it.
LAYERS = [
    "errors", "_support", "_native", "_compiler.spirv", "_compiler.ir", "_compiler.codegen",
    "_compiler.frontends", "_compiler.translate", "_backends",
    "_runtime", "_bundles", "_api", "_cli", "cli", "__main__",
]  # fmt: skip
BACKENDS = {path.parent.name for path in ROOT.glob("_backends/*/__init__.py")}
BRIDGES = {"scry._backends.sharing": "cuda"}  # It hands one backend's memory to another.
# Python's own, which are public in spite of their names.
NOT_PRIVATE = {"_replace", "_asdict", "_fields", "_make", "_getframe", "_exit"}
# Other libraries' fields, for which they have no public way.
NOT_PRIVATE |= {"_dispose", "_at_fork_reinit", "_ipython_magic_no_var_expand"}
NOT_PRIVATE |= {"_C", "_cuda_getCurrentRawStream", "_len_torch_dispatch_stack", "_is_tracing"}
NOT_PRIVATE |= {"_are_functorch_transforms_active"}


def layer_of(module):
    return next(
        (at for at, name in enumerate(LAYERS) if f"{module}.".startswith(f"scry.{name}.")), -1
    )


def backend_of(module):
    parts = module.split(".")
    return parts[2] if parts[1:2] == ["_backends"] and BACKENDS.intersection(parts[2:3]) else None


def imports(tree):
    """Each name from scry that is imported anywhere, and whether only for annotations."""
    guards = (n for n in ast.walk(tree) if isinstance(n, ast.If))
    typed = {
        node
        for guard in guards
        if ast.unparse(guard.test) == "TYPE_CHECKING"
        for statement in guard.body
        for node in ast.walk(statement)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (prefix + alias.name for alias in node.names)
            yield from ((name, node in typed) for name in names if name.split(".")[0] == "scry")


def wrong_imports(module, tree):
    for target, _ in imports(tree):
        if module in ("scry.ops._planned", "scry.ops._numbers"):  # Their fast path, and dtypes.
            wrong = layer_of(target) >= LAYERS.index("_api")
        elif module.startswith("scry.ops"):  # The rest is built on the public API alone.
            wrong = "._" in target and not target.startswith("scry.ops.")
        elif layer_of(target) < 0:  # The public names, which are above all but the command.
            wrong = layer_of(module) < LAYERS.index("_api")
        else:
            wrong = layer_of(target) > layer_of(module)
        if wrong or backend_of(target) not in (None, backend_of(module), BRIDGES.get(module)):
            yield f"{module} imports {target}"


def circle(sources):
    """The public classes may name each other in annotations."""
    graph = {}
    for module, tree in sources.items():
        graph[module] = set()
        for name, typed in imports(tree):
            target = name if name in sources else name.rpartition(".")[0]
            if not (typed and all(each.startswith("scry._api.") for each in (module, target))):
                graph[module] |= {target} - {module, "scry"}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def reaches(node, own=frozenset()):
    """Each use of a private field, but by its own object or by another of that class."""
    if isinstance(node, ast.ClassDef):
        parts = list(ast.walk(node))
        own = {n.name for n in parts if isinstance(n, ast.FunctionDef)}
        own |= {n.attr for n in parts if isinstance(n, ast.Attribute) and is_self(n.value)}
    if isinstance(node, ast.Attribute) and is_private(node.attr):
        of_a_peer = node.attr in own and isinstance(node.value, ast.Name)
        if not (is_self(node.value) or of_a_peer or node.attr in NOT_PRIVATE):
            yield f"line {node.lineno}: {ast.unparse(node)}"
    if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "scry":
        names = (f"{node.module}.{alias.name}" for alias in node.names if is_private(alias.name))
        yield from (name for name in names if name not in SOURCES and name != "scry._native")
    for child in ast.iter_child_nodes(node):
        yield from reaches(child, own)


def is_self(node):
    return ast.unparse(node) in ("self", "cls", "super()")


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def alternatives(pattern):
    if isinstance(pattern, ast.MatchAs):
        return alternatives(pattern.pattern)
    return pattern.patterns if isinstance(pattern, ast.MatchOr) else [pattern]


def open_matches(tree):
    """The line of each `match` over the IR in which the type checker would miss a new node."""
    nodes = {n.name for n in SOURCES["scry._compiler.ir.nodes"].body if isinstance(n, ast.ClassDef)}
    for match in (node for node in ast.walk(tree) if isinstance(node, ast.Match)):
        patterns = (each for case in match.cases for each in alternatives(case.pattern))
        classes = (each.cls for each in patterns if isinstance(each, ast.MatchClass))
        if any(ast.unparse(each).rpartition(".")[2] in nodes for each in classes):
            closing = f"case _:\n    assert_never({ast.unparse(match.subject)})"
            if ast.unparse(match.cases[-1]).strip() != closing:
                yield match.lineno


def test_imports_point_one_way():
    inner = {name: tree for name, tree in SOURCES.items() if name != "scry"}
    assert not [fault for each in inner.items() for fault in wrong_imports(*each)]


def test_no_imports_make_a_circle():
    assert not circle(SOURCES)


def test_no_object_reaches_into_another():
    assert not [f"{name}, {use}" for name, tree in SOURCES.items() for use in reaches(tree)]


def test_every_match_over_the_ir_is_exhaustive():
    assert not [f"{name}:{line}" for name, tree in SOURCES.items() for line in open_matches(tree)]


@pytest.mark.parametrize("last", ["", "case _: pass", "case _: assert_never(other)"])
def test_an_open_match_is_found(last):
    assert list(open_matches(ast.parse(f"match s:\n case n.Load(): pass\n {last}")))


def test_only_what_is_public_looks_so():
    names = {path.stem for path in ROOT.iterdir() if path.suffix == ".py" or any(path.glob("*.py"))}
    assert {name for name in names if not name.startswith("_")} == {"cli", "errors", "ops"}


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("scry._compiler.spirv.module", "from scry._compiler.ir import lower"),
        ("scry._backends.cuda.queue", "def f():\n import scry._backends.vulkan.api"),
        ("scry._runtime.views", "from scry._backends import wgpu"),
        ("scry._runtime.views", "if TYPE_CHECKING:\n from scry._api.buffer import Buffer"),
        ("scry._runtime.views", "from scry import Buffer"),
        ("scry.ops._sort", "from scry._api.buffer import Buffer"),
    ],
)
def test_a_wrong_import_is_found(module, source):
    assert list(wrong_imports(module, ast.parse(source)))


@pytest.mark.parametrize("package", ["scry._runtime", "scry._api"])
@pytest.mark.parametrize("context", ["if True:", "def f():", "if TYPE_CHECKING:"])
def test_a_circle_is_found(package, context):
    sources = {
        f"{package}.a": ast.parse(f"from {package} import b"),
        f"{package}.b": ast.parse(f"{context} from {package}.a import A"),
    }
    assert bool(circle(sources)) == ((package, context) != ("scry._api", "if TYPE_CHECKING:"))


@pytest.mark.parametrize(
    "source",
    [
        "device._pool",
        "class A:\n def f(self): return self._device._device",
        "class A:\n def f(self, other): return other._pool",
        "from scry._runtime.selection import _probe",
    ],
)
def test_a_reach_is_found(source):
    assert list(reaches(ast.parse(source)))


def test_a_cached_kernel_loads_no_driver_or_compiler(run_python):
    script = """
        import sys, scry
        scry.Kernel("#version 450\\nvoid main() {}")
        heavy = {"vulkan", "wgpu", "llvmlite", "cuda", "click", "rich"}
        heavy |= {"scry._native", "scry._compiler.ir", "scry._backends"}
        print(sorted(heavy & sys.modules.keys()))
    """
    run_python(script)
    assert run_python(script) == "[]\n"
