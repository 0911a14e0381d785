"""Passes that look for an index out of range or an unset variable, and explain an assertion."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.proofs import Proofs
from scry._compiler.ir.checks.options import UNSET
from scry._compiler.ir.fold import integer
from scry._compiler.ir.operations import COMPARISONS, INTEGERS, Op, Space, Type
from scry._compiler.ir.passes.rewriting import rewrite, rewrite_bodies

_MOST_COMPARISONS = 4


def literal(text: str) -> str:
    """As a format."""
    return text.replace("%", "%%")


def field(value: n.Value, signed: bool) -> str:
    return "%.9g" if value.type.is_float else "%d" if signed else "%u"


def _when(condition: n.Value, finding: n.Print) -> n.If:
    return n.If(condition, (finding,), (), finding.location)


def check_bounds(function: n.Function, unchecked: Collection[int]) -> n.Function:
    """`unchecked` has the slots outside which an access is defined, or can't be seen."""
    proven = Proofs(function).proven

    def rule(body: n.Body) -> n.Body:
        checked: set[tuple[n.Value, n.Value]] = set()
        out: list[n.Statement] = []
        for s in body:
            if isinstance(s, n.Access) and s.address.region.slot not in unchecked:
                for index in s.address.indices:
                    telling = index.stride or isinstance(index.length, n.Const)
                    known = (s, index) in proven or (index.value, index.length) in checked
                    if telling and not known:
                        checked.add((index.value, index.length))
                        outside = n.Value(Type.BOOL)
                        out.append(n.Compute(outside, Op.ULE, (index.length, index.value)))
                        out.append(_when(outside, _out_of_bounds(s, index)))
            out.append(s)
        return tuple(out)

    return rewrite_bodies(function, rule)


def _out_of_bounds(s: n.Access, index: n.Index) -> n.Print:
    name, subscripts = literal(s.address.name), [each for each in s.address.indices if each.stride]
    shown = subscripts[: name.count("[]")]
    for each in shown:
        name = name.replace("[]", f"[{field(each.value, each.signed)}]", 1)
    verb = {n.Load: "reads", n.Store: "writes"}.get(type(s), "updates")
    text = (
        f"{name}: index {field(index.value, index.signed)} is outside a length of %u\n{verb} {name}"
    )
    values = [each.value for each in shown]
    args = tuple((value,) for value in (*values, index.value, index.length, *values))
    return n.Print(text, args, s.location, "out-of-bounds")


def explain_assertions(function: n.Function) -> n.Function:
    """Have each failed one show the values that it compared."""
    if not any(isinstance(s, n.Print) and s.finding for s in n.walk(function.body)):
        return function
    definitions = {s.result: s for s in n.walk(function.body) if isinstance(s, n.Compute)}

    def comparisons(value: n.Value) -> Iterator[n.Compute]:
        pending, seen = [value], set[n.Value]()
        for each in pending:
            if each not in seen and (s := definitions.get(each)):
                seen.add(each)
                if s.op in COMPARISONS:
                    yield s
                else:
                    pending += s.args

    def explained(s: n.Statement, condition: n.Value) -> n.Statement:
        if not (isinstance(s, n.Print) and s.finding == "assertion" and not s.args):
            return s
        found = list(comparisons(condition))[:_MOST_COMPARISONS]
        unsigned = (Op.ULT, Op.ULE)
        pairs = (
            " with ".join(field(x, each.op not in unsigned) for x in each.args) for each in found
        )
        args = tuple((arg,) for each in found for arg in each.args)
        text = s.format.replace("\n", f", comparing {', and '.join(pairs)}\n")
        return replace(s, format=text, args=args) if found else s

    def rule(s: n.Statement) -> Iterator[n.Statement]:
        if isinstance(s, n.If):
            then, otherwise = (
                tuple(explained(x, s.condition) for x in each) for each in n.bodies(s)
            )
            s = replace(s, then=then, otherwise=otherwise)
        yield s

    return rewrite(function, rule)


def check_unset(function: n.Function, origins: dict[n.Value | n.Region, str]) -> n.Function:
    """Copies of an unset value are harmless, so this follows it to where it makes a difference."""
    onward: dict[n.Value | n.Region, list[n.Value | n.Region]] = defaultdict(list)
    for s in n.walk(function.body):
        for source, target in _copies(s):
            onward[source].append(target)
    names: dict[n.Value | n.Region, dict[str, None]] = defaultdict(dict)
    pending = list(origins.items())
    for holder, name in pending:
        if name not in names[holder]:
            names[holder][name] = None
            pending += ((target, name) for target in onward[holder])

    def rule(s: n.Statement) -> Iterator[n.Statement]:
        copied = Counter(source for source, _ in _copies(s))
        for value, uses in Counter(n.operands(s)).items():
            if uses > copied[value] and names.get(value) and value.type.bits >= 32:
                type = INTEGERS[value.type.bits]
                bits, unset = n.Value(type) if value.type.is_float else value, n.Value(Type.BOOL)
                yield from [n.Compute(bits, Op.BITCAST, (value,))] * (bits is not value)
                yield n.Compute(unset, Op.EQ, (bits, integer(type, UNSET << 32 | UNSET)))
                name = literal(" or ".join(names[value]))
                text = f"{name} is read, but nothing has set it\nuses {name}"
                yield _when(unset, n.Print(text, (), s.location, "uninitialized"))
        yield s

    return rewrite(function, rule)


def _copies(s: n.Statement) -> list[tuple[n.Value | n.Region, n.Value | n.Region]]:
    if isinstance(s, n.Exit):
        return list(zip(s.values, s.label.results, strict=True))
    if isinstance(s, n.Loop):
        return list(zip(s.initial + s.next, s.params * 2, strict=True))
    if isinstance(s, n.Compute) and s.op is Op.SELECT:
        return [(arg, s.result) for arg in s.args[1:]]
    if isinstance(s, n.Load) and s.address.region.space is Space.LOCAL:
        return [(s.address.region, result) for result in n.results(s)]
    if isinstance(s, n.Store) and s.address.region.space is Space.LOCAL:
        return [(value, s.address.region) for value in s.values]
    return []
