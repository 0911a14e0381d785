"""Functions as PyTorch operators. Importing this registers `scry::call` and `scry::pullback`.

Both take the call's tensors, its Python numbers, and the key of a `Template`, which has the rest.
"""

from __future__ import annotations

import ctypes
import uuid
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from scry._api.buffer import Buffer
from scry._api.functions import pullbacks
from scry._api.functions.bodies import BODIES, Body
from scry._api.functions.cotangents import every_seed
from scry._api.functions.elementwise import Elementwise
from scry._api.functions.leaves import Indices, Path, flatten, kind_of, nest
from scry._api.functions.libraries import library_of, runtime_of
from scry._api.functions.plans import Plan
from scry._api.functions.pytorch_direct import Direct
from scry._api.image import Image
from scry._api.sampler import Sampler
from scry._runtime.selection import default_runtime
from scry.errors import ArgumentError, UnsupportedError

_NUMBERS = (bool, int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_TENSOR, _NUMBER = object(), object()
_MOST_TEMPLATES = 64

_templates: weakref.WeakValueDictionary[str, Template] = weakref.WeakValueDictionary()
_constants: dict[str, object] = {}  # What compiled graphs refer to.
_paths: list[Path] = []


class Template:
    """A call's leaves, with holes for the tensors and the numbers."""

    def __init__(self, body: Body, paths: Sequence[Path], holed: list[Any]) -> None:
        self.body, self.paths, self._holed = body, paths, holed
        self.tensors = [at for at, leaf in enumerate(holed) if leaf is _TENSOR]
        self.key = uuid.uuid4().hex
        _templates[self.key] = self

    def fill(self, tensors: Sequence[Any], numbers: Sequence[Any]) -> tuple[Plan, list[Any]]:
        given = {id(_TENSOR): iter(tensors), id(_NUMBER): map(_concrete, numbers)}
        leaves = [next(given[id(leaf)]) if id(leaf) in given else leaf for leaf in self._holed]
        return self.body.plan(self.paths, leaves, True), leaves


def _concrete(number: Any) -> Any:
    """A symbol stands for any value, which a plan needs only the type of."""
    if not isinstance(number, _NUMBERS[3:]):
        return number
    return (
        int(number)
        if isinstance(number, torch.SymInt)
        else 0.0
        if isinstance(number, torch.SymFloat)
        else bool(number)
    )


def call(body: Body, paths: Sequence[Path], leaves: list[Any], out: Any, pin: bool = False) -> Any:
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    tracked = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    plain = all(type(each) in (torch.Tensor, torch.nn.Parameter) for each in tensors)
    if plain and not (tracked or pin or torch._C._len_torch_dispatch_stack()):
        return body.call(paths, leaves, out)
    if out is not None:
        raise ArgumentError(
            f"{body.name}: out= can't be used with gradients or under torch.compile."
        )
    holed = [
        _TENSOR
        if isinstance(leaf, torch.Tensor)
        else _NUMBER
        if isinstance(leaf, _NUMBERS)
        else leaf
        for leaf in leaves
    ]
    key = Template, tuple(paths), tuple(map(_identity, holed))
    template = body.kept.get(key)
    if template is None:
        if len(body.kept) >= _MOST_TEMPLATES:
            body.kept.clear()
        template = body.kept[key] = Template(body, paths, holed)
    if pin or not plain:
        _constants[template.key] = template
    numbers = [leaf for leaf in leaves if isinstance(leaf, _NUMBERS)]
    plan, filled = template.fill(tensors, numbers)
    if written := plan.writes():
        raise UnsupportedError(
            f"{body.name} writes to {written[0]!r}, which an operator may not. Return the values, "
            "or use kernel.function."
        )
    if tracked:
        wanted = [at for at in template.tensors if leaves[at].requires_grad]
        info = (runtime_of(leaves) if plain else default_runtime()).info
        found = pullbacks.pullback_of(plan, filled, wanted, every_seed(plan), info)
        for at in set(wanted).difference(found.leaves):
            raise UnsupportedError(
                f"{body.name}: there is no gradient for {plan.paths[at][0]!r}, which is an image "
                "or holds bfloat16. Detach it, or convert it."
            )
        if plain and not pin and isinstance(plan, Elementwise):
            body.direct = body.direct or Direct()
            if isinstance(body.direct, Direct):
                operator = partial(_through_operator, template)
                body.direct.learn(paths, leaves, plan, found, operator)
    return plan.arranged(torch.ops.scry.call(tensors, numbers, template.key))


def _identity(leaf: object) -> object:
    """Equal for values that a template may stand for."""
    if isinstance(leaf, tuple):
        return type(leaf), *map(_identity, leaf)
    if isinstance(leaf, list):
        return object()  # It may have changed.
    return repr(leaf) if isinstance(leaf, _NUMBERS) else id(leaf)


def _forward(tensors: list[Any], numbers: list[Any], key: str) -> list[Any]:
    plan, leaves = _templates[key].fill(tensors, numbers)
    return plan.forward(library_of(leaves), leaves)


def _forward_shapes(tensors: list[Any], numbers: list[Any], key: str) -> list[Any]:
    plan, leaves = _templates[key].fill(tensors, numbers)
    return [library_of(leaves).empty(shape, dtype) for _, shape, dtype in plan.results]


def _backward(
    tensors: list[Any],
    numbers: list[Any],
    key: str,
    given: list[Any],
    seeded: list[int],
    wanted: list[int],
) -> list[Any]:
    template = _templates[key]
    plan, leaves = template.fill(tensors, numbers)
    seeds = {plan.results[at].path: seed for at, seed in zip(seeded, given, strict=True)}
    kinds = {path: kind_of(seed) for path, seed in seeds.items()}
    indexes, runtime = [template.tensors[at] for at in wanted], runtime_of(leaves)
    pullback = pullbacks.pullback_of(plan, leaves, indexes, kinds, runtime.info)
    gradients = pullback.run(library_of(leaves), runtime, leaves, seeds)
    return [gradients[plan.paths[at]].to(leaves[at].device) for at in indexes]


def _backward_shapes(
    tensors: list[Any],
    numbers: list[Any],
    key: str,
    given: list[Any],
    seeded: list[int],
    wanted: list[int],
) -> list[Any]:
    return [tensors[at].new_empty(tensors[at].shape) for at in wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Any]) -> None:
    tensors, ctx.numbers, key = inputs
    ctx.template = _templates[key]
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, cotangents: list[Any]) -> tuple[Any, ...]:
    given = list(ctx.saved_tensors), ctx.numbers, ctx.needs_input_grad[0], cotangents
    return _through_operator(ctx.template, *given), _nothing_like(ctx.needs_input_grad[1]), None


def _through_operator(
    template: Template,
    tensors: list[Any],
    numbers: list[Any],
    needs: Sequence[bool],
    cotangents: Sequence[Any],
) -> list[Any]:
    wanted = [at for at, needed in enumerate(needs) if needed]
    seeded = [
        at for at, each in enumerate(cotangents) if each is not None and each.is_floating_point()
    ]
    given = [cotangents[at] for at in seeded]
    found = torch.ops.scry.pullback(tensors, numbers, template.key, given, seeded, wanted)
    gradients = dict(zip(wanted, found, strict=True))
    return [gradients.get(at) for at in range(len(tensors))]


def _nothing_like(needs: Any) -> Any:
    return [None] * len(needs) if isinstance(needs, list) else None


def _refuse_second_order(ctx: Any, *cotangents: Any) -> Any:
    raise UnsupportedError("A Function's gradients are first-order: they have none of their own.")


_call = torch.library.custom_op(
    "scry::call",
    _forward,
    mutates_args=(),
    schema="(Tensor[] tensors, Scalar[] numbers, str key) -> Tensor[]",
)
_call.register_fake(_forward_shapes)
_call.register_autograd(_differentiate, setup_context=_save)
_pullback = torch.library.custom_op(
    "scry::pullback",
    _backward,
    mutates_args=(),
    schema="(Tensor[] tensors, Scalar[] numbers, str key, Tensor[] cotangents, int[] seeded, "
    "int[] wanted) -> Tensor[]",
)
_pullback.register_fake(_backward_shapes)
_pullback.register_autograd(_refuse_second_order)


# torch.compile reads the Python below, and records `_in_graph` without reading that. Only tensors,
# numbers, strings and containers may pass between the two.


def traced(key: str, args: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
    tensors = _in_graph(key, _encoded(list(args)), _encoded(named))
    whole = nest(zip(_latest_paths(), tensors, strict=True))
    results = whole[0] if len(whole) == 1 else tuple(whole.values())
    return results if out is None else _copy(out, results)


def _copy(out: Any, results: Any) -> Any:
    if isinstance(out, torch.Tensor):
        return out.copy_(results)
    for at in out if isinstance(out, dict) else range(len(out)):
        _copy(out[at], results[at])
    return out


def _encoded(value: Any) -> Any:
    if isinstance(value, Indices):
        return "indices", *value.shape
    if isinstance(value, dict):
        return {key: _encoded(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)([_encoded(each) for each in value])
    if isinstance(value, (Buffer, Image, Sampler)):
        return _constant_at(id(value))
    is_plain = value is None or isinstance(value, (torch.Tensor, bool, int, float))
    return value if is_plain else _constant(value)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _constant(value: object) -> str:
    _constants[str(id(value))] = value
    return str(id(value))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _constant_at(address: int) -> Any:
    """PyTorch 2.11 can't pass an object of a class that it doesn't know, only its `id`."""
    return _constant(ctypes.cast(address, ctypes.py_object).value)


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        return _constants[value]
    if isinstance(value, dict):
        return {key: _decoded(each) for key, each in value.items()}
    if isinstance(value, tuple) and value and isinstance(value[0], str) and value[0] == "indices":
        return Indices(tuple(map(int, value[1:])))
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(_decoded, value))
    return value


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(key: str, args: list[Any], named: dict[str, Any]) -> Any:
    leaves = flatten([*enumerate(_decoded(args)), *_decoded(named).items()])
    results = call(BODIES[key], list(leaves), list(leaves.values()), None, pin=True)
    flat = flatten(enumerate(results if isinstance(results, tuple) else [results]))
    _paths[:] = flat
    return list(flat.values())


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _latest_paths() -> tuple[Path, ...]:
    """Of the results of `_in_graph`, which has just been traced."""
    return tuple(_paths)
