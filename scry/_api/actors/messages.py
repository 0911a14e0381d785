"""A type of message, between the user's values and the words in a mailbox."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scry._api.functions.forms import Form
from scry._runtime.data.convert import convert
from scry._runtime.data.layouts import DType
from scry._runtime.data.packing import PLAIN


class Message:
    """Each scalar takes one word, or two if it has 64 bits."""

    def __init__(self, form: Form) -> None:
        self.dtype: DType = np.dtype((form.dtype, form.shape)) if form.shape else form.dtype
        sizes = {
            int(at): part.dtype.itemsize
            for _, part in form.leaves()
            for at in part.positions.ravel()
        }
        own, wire, end = list[int](), list[int](), 0
        for position, offset in sorted(form.scalars(form.dtype, "a message")):
            own += range(offset, offset + sizes[position])
            wire += range(end, end + sizes[position])
            end += max(sizes[position], 4)
        self.words = end // 4
        self._own, self._wire = np.array(own), np.array(wire)
        self.is_plain = own == wire and len(own) == end == self.dtype.itemsize
        """Whether its words are its own bytes."""
        names = self.dtype.names or ()
        is_flat = self.is_plain and all(self.dtype[name].kind in "iuf" for name in names)
        codes = (np.dtype(self.dtype[name]) for name in names if is_flat)
        form_text = "".join({"i8": "q", "u8": "Q"}.get(each.str[1:], each.char) for each in codes)
        self._names, self._pack = names if is_flat else None, struct.Struct(f"={form_text}").pack
        self._unpack = struct.Struct(f"={self.words}I").unpack

    def one(self, value: Any) -> Sequence[int] | None:
        """The words of a dict of plain numbers, quickly. None for any other value."""
        if type(value) is dict and self._names and len(value) == len(self._names):
            numbers = [*map(value.get, self._names)]
            if PLAIN.issuperset(map(type, numbers)):
                try:
                    return self._unpack(self._pack(*numbers))
                except (struct.error, OverflowError):
                    return None
        return None

    def encode(self, value: Any, what: str) -> NDArray[np.uint32]:
        """Its last axis is the words."""
        array = convert(value, self.dtype, cast=False, what=what)
        shape = array.shape[: array.ndim - len(self.dtype.shape)]
        given = array.reshape(-1).view(np.uint8).reshape(-1, self.dtype.itemsize)
        wire = np.zeros((len(given), 4 * self.words), np.uint8)
        wire[:, self._wire] = given[:, self._own]
        return wire.view(np.uint32).reshape(*shape, self.words)

    def decode(self, words: NDArray[np.uint32]) -> NDArray[Any]:
        wire = np.ascontiguousarray(words).view(np.uint8).reshape(-1, 4 * self.words)
        own = np.zeros((len(wire), self.dtype.itemsize), np.uint8)
        own[:, self._own] = wire[:, self._wire]
        return own.view(self.dtype)[:, 0]
