"""Turns `block { if c {a; exit}; b }` into `block { if c {a; exit} else {b} }`.

Both sides then end where the block does. In a language without `goto` such an exit needs no jump,
and so no loop to break out of.
"""

from __future__ import annotations

from dataclasses import replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.structure import is_case
from scry._compiler.ir.passes.rewriting import rewrite


def add_else_branches(function: n.Function) -> n.Function:
    return rewrite(function, lambda s: (_with_else(s) if isinstance(s, n.Block) else s,))


def _with_else(block: n.Block) -> n.Block:
    cases = [s for s in block.body if isinstance(s, n.If) and is_case(s)]
    if len(cases) != 1:  # A long `switch` stays flat.
        return block
    (case,) = cases
    last = case.then[-1]
    if case.otherwise or not (isinstance(last, n.Exit) and last.label is block.label):
        return block
    at = block.body.index(case)
    return replace(block, body=(*block.body[:at], replace(case, otherwise=block.body[at + 1 :])))
