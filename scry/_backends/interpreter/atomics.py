"""Atomics for many lanes at once, with the results of doing them one lane after another."""

from __future__ import annotations

from collections.abc import Sequence
from math import isqrt

import numpy as np

from scry._backends.interpreter.arithmetic import COMBINERS, combined_as, select
from scry._backends.interpreter.frames import Frame
from scry._backends.interpreter.lanes import Lanes
from scry._backends.interpreter.places import Place
from scry._compiler.ir.nodes import Atomic
from scry._compiler.ir.operations import AtomicOp


def apply(
    statement: Atomic, frame: Frame, place: Place, elements: Lanes, args: Sequence[Lanes]
) -> Lanes:
    """Do the operation, and give what each lane found if the statement has a result."""
    op = statement.op
    if op is AtomicOp.LOAD:
        return place.peek(elements).copy()
    if op in (AtomicOp.STORE, AtomicOp.EXCHANGE) and statement.result is None:
        place.put(elements, args[0])
        return None
    dtype = elements.dtype
    if op in (AtomicOp.SMIN, AtomicOp.SMAX):
        signed = combined_as(op, statement.type)
        elements, args = elements.view(signed), [args[0].view(signed)]
    if place.distinct(frame.count):
        old = place.peek(elements).copy()
        place.put(elements, _updated(op, old, args))
        return old.view(dtype)
    index, values = frame.spread(place.positions()), [frame.spread(arg) for arg in args]
    if op is AtomicOp.COMPARE_EXCHANGE:
        old = _compare_exchange(elements, index, *values)
    elif statement.result is None:
        COMBINERS[op].at(elements, index, values[0])
        return None
    else:
        old = _in_turn(op, elements, index, values[0])
    return old.view(dtype).reshape(frame.shape)


def _updated(op: AtomicOp, old: Lanes, args: Sequence[Lanes]) -> Lanes:
    if op is AtomicOp.COMPARE_EXCHANGE:
        return select(old == args[0], args[1], old)
    return args[0] if op is AtomicOp.EXCHANGE else COMBINERS[op](old, args[0])


def _compare_exchange(elements: Lanes, index: Lanes, expected: Lanes, new: Lanes) -> Lanes:
    """The lanes that would change nothing go first. Of the rest, the first at each element wins,
    and the others see its value, which isn't the one that they expect.
    """
    old = elements[index]
    rivals = ((old == expected) & (new != expected)).nonzero()[0]
    targets = index[rivals]
    winners = rivals[np.unique(targets, return_index=True)[1]]
    elements[index[winners]] = new[winners]
    old[rivals] = elements[targets]
    old[winners] = expected[winners]
    return old


def _in_turn(op: AtomicOp, elements: Lanes, index: Lanes, values: Lanes) -> Lanes:
    """Queue the lanes up at each element, in their own order."""
    keys = index - index.min()
    # NumPy's stable sort of 16-bit keys is a radix sort.
    order = np.argsort(keys.astype(np.uint16) if keys.max() < 1 << 16 else keys, kind="stable")
    index, values = index[order], values[order]
    starts = np.concatenate(([0], (index[1:] != index[:-1]).nonzero()[0] + 1))
    ends = np.concatenate((starts[1:], [len(index)]))
    initial = elements[index[starts]]
    if op is AtomicOp.EXCHANGE:
        after = values
    elif op is AtomicOp.ADD:
        sums = np.cumsum(values, dtype=values.dtype)
        after = sums + np.repeat(initial - sums[starts] + values[starts], ends - starts)
    else:
        values[starts] = COMBINERS[op](initial, values[starts])
        after = _accumulate(COMBINERS[op], values, starts, ends)
    before = np.concatenate((after[-1:], after[:-1]))
    before[starts] = initial
    elements[index[starts]] = after[ends - 1]
    old = np.empty_like(before)
    old[order] = before
    return old


def _accumulate(combine: np.ufunc, values: Lanes, starts: Lanes, ends: Lanes) -> Lanes:
    """Scan each segment in place, strictly from the left, since floats round at each step.

    The few long segments go one by one, and the short ones together, a position at a time.
    """
    long = ends - starts > isqrt(len(values))
    for start, end in zip(starts[long].tolist(), ends[long].tolist(), strict=True):
        values[start:end] = combine.accumulate(values[start:end], dtype=values.dtype)
    at, ends = starts[~long] + 1, ends[~long]
    while (going := at < ends).any():
        at, ends = at[going], ends[going]
        values[at] = combine(values[at - 1], values[at])
        at += 1
    return values
