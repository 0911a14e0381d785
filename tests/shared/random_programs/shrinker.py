"""Cuts a program down to a small one with the same fault."""

from dataclasses import replace

from . import tree as t
from .evaluator import zero


def shrink(program, still_fails):
    """Changes `program` in place. Many edits spoil it, and `still_fails` must refuse those."""
    lists = (program.functions, program.declarations, program.structs)
    while sum(shrink_list(items, still_fails) for items in lists):
        pass


def shrink_list(items, still_fails):
    """Gives the number of edits that it kept."""
    edits = 0
    for at in reversed(range(len(items))):
        before, item = list(items), items[at]
        inner = [] if isinstance(item, t.Function) else bodies(item)
        for smaller in [[], *inner, *([each] for each in simpler(item))]:
            items[at : at + 1] = smaller
            if still_fails():
                edits += 1
                break
            items[:] = before
        else:
            edits += sum(shrink_list(body, still_fails) for body in bodies(item))
    return edits


def bodies(node):
    if isinstance(node, t.Switch):
        return [case.body for case in node.cases]
    names = ("body", "then", "otherwise", "continuing")
    return [getattr(node, name) for name in names if hasattr(node, name)]


def simpler(node):
    """Copies of a statement or an expression, each with one expression made smaller."""
    if isinstance(node, t.Operation | t.Part | t.Call) and node.type:
        yield t.Literal(node.type, zero(node.type))
        yield from (arg for arg in node.args if arg.type == node.type)
    if isinstance(node, t.Operation | t.Call):
        for at, arg in enumerate(node.args):
            for each in simpler(arg):
                yield replace(node, args=(*node.args[:at], each, *node.args[at + 1 :]))
    for name in ("value", "place", "condition", "selector", "base", "index"):
        if isinstance(child := getattr(node, name, None), t.Compound | t.Call):
            yield from (replace(node, **{name: each}) for each in simpler(child))
