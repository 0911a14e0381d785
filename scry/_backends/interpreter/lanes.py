"""The invocations that are active at a statement, and their values.

A batch of workgroups is a table with a row for each workgroup and a column for each invocation.
A value is a NumPy scalar if all lanes share it, or else a 2-D array that broadcasts to that table:
one row if it depends only on the local id, one column if only on the workgroup.

There are no masks. Where lanes part, each side gets a smaller `Frame`, which copies a value out of
its parent when it first needs it, so the work is in proportion to the lanes that are left. A choice
of whole rows or columns keeps the table's form; any other becomes one long row.
"""

from __future__ import annotations

from typing import Any, TypeAlias

Lanes: TypeAlias = Any  # A value: the scalar or array described above. It is never changed.
Shape: TypeAlias = tuple[int, int]

# The registers of each lane's row and column in the whole batch.
GROUP, LOCAL = 0, 1


class Selection:
    """Some lanes of a table of shape `base`, in order: `rows` × `columns`, or `flat` positions."""

    __slots__ = ("base", "columns", "flat", "rows", "shape")

    def __init__(
        self, base: Shape, rows: Lanes = None, columns: Lanes = None, flat: Lanes = None
    ) -> None:
        self.base = base
        self.rows = rows
        self.columns = columns
        self.flat = flat
        if flat is None:
            height = base[0] if rows is None else len(rows)
            self.shape = (height, base[1] if columns is None else len(columns))
        else:
            self.shape = (1, len(flat))

    @staticmethod
    def where(base: Shape, mask: Lanes) -> Selection:
        positions = mask.ravel().nonzero()[0]
        if mask.shape[0] == 1:
            return Selection(base, columns=positions)
        if mask.shape[1] == 1:
            return Selection(base, rows=positions)
        return Selection(base, flat=positions)

    def take(self, value: Lanes) -> Lanes:
        """The selected lanes of an array."""
        height, width = value.shape
        if self.flat is None:
            if height > 1 and self.rows is not None:
                value = value.take(self.rows, 0)
            if width > 1 and self.columns is not None:
                value = value.take(self.columns, 1)
        elif height > 1:
            value = value.take(self.flat if width > 1 else self.flat // self.base[1])[None]
        elif width > 1:  # NumPy divides by a scalar far faster than it takes a remainder.
            value = value.take(self.flat - self.flat // width * width)[None]
        return value if value.size > 1 else value[0, 0]

    def put(self, table: Lanes, value: Lanes) -> None:
        """Set the selected lanes of `table`, which has each axis that the selection cuts."""
        if self.flat is not None:
            table.ravel()[self.flat[None]] = value
        elif self.rows is None:
            table[:, slice(None) if self.columns is None else self.columns] = value
        elif self.columns is None:
            table[self.rows] = value
        else:
            table[self.rows[:, None], self.columns] = value

    def then(self, inner: Selection) -> Selection:
        """The lanes that `inner` selects of these."""
        if self.flat is not None:
            return Selection(self.base, flat=_pick(self.flat, inner.columns))
        if inner.flat is None:
            rows, columns = _pick(self.rows, inner.rows), _pick(self.columns, inner.columns)
            return Selection(self.base, rows, columns)
        rows = inner.flat // self.shape[1]
        columns = _pick(self.columns, inner.flat - rows * self.shape[1])
        return Selection(self.base, flat=_pick(self.rows, rows) * self.base[1] + columns)


def _pick(outer: Lanes, inner: Lanes) -> Lanes:
    if outer is None:
        return inner
    return outer if inner is None else outer[inner]
