"""`Function`: a shader's function, called on arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from scry._api.buffer import Buffer, ShapeLike, as_shape
from scry._api.functions.bodies import Body
from scry._api.functions.forms import Overload
from scry._api.functions.leaves import Indices, flatten
from scry._api.functions.libraries import Buffers, framework_of
from scry._api.functions.plans import Plan, Quick
from scry._api.functions.whole import WholeKernel
from scry._compiler.frontends import compile_file, compile_shader, options
from scry._runtime.programs import pickled
from scry._runtime.programs.compiled import Compiled
from scry._support import pickles
from scry._support.pickles import public
from scry.errors import ArgumentError

_NUMBERS = (float, int, bool)
_MOST_PLANS = 256


@public
def indices(shape: ShapeLike) -> Indices:
    """An argument that is each element's own index, with no memory behind it.

    An integer parameter gets the flat index. A vector gets one for each axis, with x, the last
    axis, first.
    """
    return Indices(as_shape((shape,) if isinstance(shape, int) else shape))  # For torch.compile.


@public
class Function:
    """One function of a source in GLSL, WGSL, HLSL or Slang, which needs no entry point.

    It is immutable and picklable, and belongs to no device.
    """

    __slots__ = ("__weakref__", "_body", "_key", "_last", "_plans")
    _last: tuple[tuple[str, ...], Quick | None]
    """The last call's keywords, and its fast path."""

    def __init__(
        self,
        source: str,
        name: str,
        *,
        language: str | None = None,
        defines: Mapping[str, Any] | None = None,
        include_dirs: Iterable[Any] = (),
        constants: Mapping[Any, Any] | None = None,
        workgroup_size: Any = None,
        subgroup_size: Any = None,
    ) -> None:
        given = {"language": language, "defines": defines, "include_dirs": include_dirs}
        sizes = workgroup_size, subgroup_size
        self._hold(_overloads(compile_shader, source, name, constants, *sizes, given))

    @classmethod
    def from_file(
        cls,
        path: Any,
        name: str,
        *,
        language: str | None = None,
        defines: Mapping[str, Any] | None = None,
        include_dirs: Iterable[Any] = (),
        constants: Mapping[Any, Any] | None = None,
        workgroup_size: Any = None,
        subgroup_size: Any = None,
    ) -> Self:
        """The language comes from the extension, and includes resolve beside the file."""
        given = {"language": language, "defines": defines, "include_dirs": include_dirs}
        sizes = workgroup_size, subgroup_size
        return cls.__from_scry__(_overloads(compile_file, path, name, constants, *sizes, given))

    @property
    def name(self) -> str:
        return self._body.name

    def __call__(self, /, *args: Any, out: Any = None, **named: Any) -> Any:
        """Run it once for each element. The last axes are a parameter's, and the rest broadcast."""
        torch = sys.modules.get("torch")
        if torch and torch.compiler.is_dynamo_compiling():
            from scry._api.functions.pytorch import traced

            return traced(self._key, args, named, out)
        values, (keywords, quick) = (*args, *named.values()) if named else args, self._last
        if (
            quick
            and out is None
            and (*named,) == keywords
            and (result := quick(values)) is not None
        ):
            return result
        key: list[object] = [*named]
        buffer = None
        for value in values:
            if (kind := type(value)) is Buffer:
                buffer = value
                key.append(value.__scry__.layout)
            elif kind in _NUMBERS:
                key.append(kind)
            else:
                return self._call(args, named, out)
        if buffer is None or out is not None or isinstance(self._body.code, WholeKernel):
            return self._call(args, named, out)
        found = self._plans.get(tuple(key))
        if found is None:
            paths = [(each,) for each in (*range(len(args)), *named)]
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._body.plan(paths, values, False)
            found = self._plans[tuple(key)] = plan, plan.quick(values)
        plan, quick = found
        self._last = (*named,), quick
        if quick and (result := quick(values)) is not None:
            return result
        return plan.arranged(plan.forward(Buffers(buffer.device), values))

    def vjp(self, /, *args: Any, **named: Any) -> tuple[Any, Callable[[Any], dict[str, Any]]]:
        """The result, and a function from its cotangent to each argument's gradient, by name."""
        flat = flatten([*enumerate(args), *named.items()])
        paths, leaves = list(flat), list(flat.values())
        if framework_of(leaves) == "jax":
            from scry._api.functions import jax

            return jax.vjp(self._body, paths, leaves)
        return self._body.vjp(paths, leaves)

    def __repr__(self) -> str:
        code = self._body.code
        if isinstance(code, WholeKernel):
            return f"<Function of the kernel {self.name} -> {', '.join(code.rules)}>"
        return f"<Function {'; '.join(overload.text for overload in code)}>"

    def __getstate__(self) -> dict[str, Any]:
        code = self._body.code
        kernels = [code.compiled] if isinstance(code, WholeKernel) else [o.compiled for o in code]
        state: dict[str, Any] = {"version": pickles.VERSION}
        state["kernels"] = [pickled.encode(k.shader, k.specialized.given, k.name) for k in kernels]
        if isinstance(code, WholeKernel):
            state |= {"outputs": code.rules, "invocations": code.invocations}
        return state

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        fields = pickles.fields_of(state, "Function")
        kernels = [Compiled.of(*pickled.decode(each)) for each in fields["kernels"]]
        if "outputs" in fields:
            self._hold(WholeKernel(kernels[0], fields["outputs"], fields["invocations"]))
        else:
            self._hold([Overload(each, each.shader.entries[at]) for at, each in enumerate(kernels)])

    @classmethod
    def __from_scry__(cls, code: Sequence[Overload] | WholeKernel) -> Self:
        function = object.__new__(cls)
        function._hold(code)
        return function

    def _hold(self, code: Sequence[Overload] | WholeKernel) -> None:
        self._body = Body(code)
        self._key = self._body.key
        self._plans: dict[tuple[object, ...], tuple[Plan, Quick | None]] = {}
        self._last = (), None

    def _call(self, args: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
        if (direct := self._body.direct) and out is None and (found := direct(args, named)):
            return found[0]
        flat = flatten([*enumerate(args), *named.items()])
        paths, leaves = list(flat), list(flat.values())
        framework = framework_of(leaves)
        if framework == "torch":
            from scry._api.functions import pytorch

            return pytorch.call(self._body, paths, leaves, out)
        if framework == "jax":
            from scry._api.functions import jax

            return jax.call(self._body, paths, leaves, out)
        return self._body.call(paths, leaves, out)


def _overloads(
    compile: Callable[..., Any],
    source: Any,
    name: object,
    constants: object,
    workgroup_size: object,
    subgroup_size: object,
    given: dict[str, Any],
) -> list[Overload]:
    if not (isinstance(name, str) and name.isidentifier()):
        raise ArgumentError(f"A function's name is an identifier, not {name!r:.80}.")
    given = given | {"workgroup_size": options.workgroup_size(workgroup_size)}
    shaders = [compile(source, **given, function=(name, 0))]
    texts = shaders[0].entries
    shaders += [compile(source, **given, function=(name, at)) for at in range(1, len(texts))]
    kernels = (Compiled.of(each, constants, name, subgroup_size=subgroup_size) for each in shaders)
    return [Overload(kernel, text) for kernel, text in zip(kernels, texts, strict=True)]
