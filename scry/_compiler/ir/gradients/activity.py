"""Which values have a gradient, and which of those may be computed without being used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from scry._compiler.ir import flat
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import AtomicOp, Op, SubgroupOp, Type

_Node = n.Value | n.Region
_LEVEL = frozenset({Op.FLOOR, Op.CEIL, Op.FTRUNC, Op.RINT, Op.FTOU, Op.FTOS, Op.DETACH})
_CHOICES = frozenset({Op.SELECT, Op.FMIN, Op.FMAX})


def sources(s: n.Leaf) -> tuple[n.Value, ...]:
    """The operands whose small changes reach its results, or the memory that it writes."""
    if isinstance(s, n.Compute):
        if s.op in _LEVEL or s.result.type is Type.BOOL:
            return ()
        return s.args[1:] if s.op is Op.SELECT else s.args[:2] if s.op is Op.SLOPE else s.args
    if isinstance(s, n.Store):
        return s.values
    if isinstance(s, n.Subgroup):
        moves = s.op is not SubgroupOp.BALLOT and s.args[0].type is not Type.BOOL
        return s.args if s.op is SubgroupOp.MULTIPLY else s.args[:moves]
    return s.args if isinstance(s, n.Atomic) else ()


def active(
    steps: list[flat.Step], inputs: Mapping[n.Region, bool], outputs: Collection[n.Region]
) -> set[_Node]:
    """What lies between the two. An input says whether integers read from it are floats' bits."""
    onward: dict[_Node, list[_Node]] = defaultdict(list)
    back: dict[_Node, list[_Node]] = defaultdict(list)
    for source, target in _edges(steps):
        is_count = isinstance(target, n.Value) and not target.type.is_float
        if not (is_count and isinstance(source, n.Region) and inputs.get(source) is False):
            onward[source].append(target)
            back[target].append(source)
    return _reach(inputs, onward) & _reach(outputs, back)


def _edges(steps: list[flat.Step]) -> Iterator[tuple[_Node, _Node]]:
    for step in flat.walk(steps):
        if isinstance(step, flat.Repeat):
            yield from zip(step.loop.initial, step.loop.params, strict=True)
            yield from zip(step.loop.next, step.loop.params, strict=True)
            yield from ((inner, outer) for outer, inner in step.outputs.items())
    for s in flat.leaves(steps):
        if isinstance(s, n.Access):
            yield from ((source, s.address.region) for source in sources(s))
            yield from ((s.address.region, result) for result in n.results(s))
        else:
            yield from ((source, result) for source in sources(s) for result in n.results(s))


def _reach(start: Iterable[_Node], edges: Mapping[_Node, list[_Node]]) -> set[_Node]:
    pending, found = list(start), set[_Node]()
    for node in pending:
        if node not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found


def surely_used(body: n.Body, final: Collection[n.Statement]) -> set[n.Value]:
    """The values that reach one of the `final` stores whenever they are computed.

    Any other may be a NaN on a side that isn't taken, which its gradient of zero must not pass on.
    """
    found: set[n.Value] = set()
    after: dict[n.Label, set[n.Value]] = {}

    def before(body: n.Body, used: set[n.Value]) -> set[n.Value]:
        used = set(used)
        for s in reversed(body):
            if isinstance(s, n.If):
                used = before(s.then, used) & before(s.otherwise, used)
            elif isinstance(s, n.Block):
                after[s.label] = used
                used = before(s.body, used)
            elif isinstance(s, n.Exit):
                used = _assigned(after[s.label], s.label.results, s.values)
            elif isinstance(s, n.Loop):
                # Start from everything, and drop what an iteration doesn't bear out.
                head = {value for each in n.walk((s,)) for value in n.operands(each)}
                head.update(s.params, *after.values())
                while (less := head & before(s.body, _assigned(head, s.params, s.next))) != head:
                    head = less
                used = _assigned(head, s.params, s.initial)
            else:
                results = n.results(s)
                counts = s in final or not used.isdisjoint(results)
                (found.update if counts else found.difference_update)(results)
                used.difference_update(results)
                if counts and not _chooses(s):
                    used.update(sources(s))
        return used

    before(body, set())
    return found


def _chooses(s: n.Leaf) -> bool:
    if isinstance(s, n.Subgroup):
        return s.combine is not Op.FADD or s.op is SubgroupOp.EXCLUSIVE
    if isinstance(s, n.Atomic):
        return s.op is not AtomicOp.FADD
    return isinstance(s, n.Compute) and s.op in _CHOICES


def _assigned(
    used: set[n.Value], targets: tuple[n.Value, ...], values: tuple[n.Value, ...]
) -> set[n.Value]:
    pairs = zip(targets, values, strict=True)
    return used.difference(targets) | {value for target, value in pairs if target in used}
