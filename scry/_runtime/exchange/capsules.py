"""DLPack's capsules, written and read.

A deleter may be called at any moment, even while an exception is being raised or Python is ending,
which a ctypes callback doesn't survive. So NumPy makes the capsules that scry gives out, and those
that scry takes stay unconsumed until they are dropped, which runs their producer's deleter.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from scry._backends.base import CUDA, HOST, Home
from scry._runtime.data.layouts import DType, describe
from scry.errors import ExchangeError

VERSION = (1, 0)

_READ_ONLY = 1
_COPIED = 2
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_BFLOAT = 4
_OTHER_FLOATS = {
    _BFLOAT,
    *range(7, 15),
}  # NumPy has no bfloat16 or 8-bit floats: the host sees bits.
_SAME_AS = {3: HOST, 13: CUDA}  # Pinned and managed memory.
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


@dataclass(frozen=True)
class Tensor:
    """Another library's array, which is valid while `owner` lives."""

    home: Home
    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In bytes."""
    read_only: bool
    owner: object

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def contiguous(self) -> bool:
        if self.strides is None or not self.nbytes:
            return True
        dense = (self.dtype.itemsize * prod(self.shape[i + 1 :]) for i in range(len(self.shape)))
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense, strict=True)
        )


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Described:
    """Gives NumPy an address that it will never read."""

    def __init__(self, tensor: Tensor) -> None:
        self.owner = tensor.owner
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.address, False),
            "typestr": "<u2" if tensor.dtype.name == "bfloat16" else tensor.dtype.str,
            "shape": tensor.shape,
        }


def check_dtype(dtype: DType) -> None:
    if dtype.name == "bfloat16":
        return
    if dtype.kind not in _KINDS.values() or dtype.type in (np.longdouble, np.clongdouble):
        raise ExchangeError(
            f"DLPack can't describe {describe(dtype)}. Export a .view(dtype) or .untyped()."
        )


def write(tensor: Tensor, *, versioned: bool, copied: bool) -> Any:
    """A capsule of a contiguous tensor."""
    options: dict[str, Any] = {"max_version": VERSION} if versioned and _NUMPY_HAS_VERSIONS else {}
    capsule = np.asarray(_Described(tensor)).__dlpack__(**options)
    fields, header = _open(capsule)
    fields.device_type, fields.device_id = tensor.home
    if tensor.dtype.name == "bfloat16":
        fields.code = _BFLOAT
    if header is not None and copied:
        header.flags |= _COPIED
    return capsule


def read(capsule: object) -> Tensor:
    fields, header = _open(capsule)
    size, kind = fields.bits // 8, "u" if fields.code in _OTHER_FLOATS else _KINDS.get(fields.code)
    try:
        dtype = np.dtype(f"{kind}{size}")
    except TypeError:
        dtype = None
    if dtype is None or fields.lanes != 1 or fields.bits % 8:
        raise ExchangeError(
            f"scry has no dtype for DLPack's type {fields.code} of {fields.lanes} × {fields.bits} "
            "bits. View the tensor as integers."
        )
    rank = fields.ndim
    return Tensor(
        home=home((fields.device_type, fields.device_id)),
        address=(fields.data or 0) + fields.byte_offset,
        dtype=dtype,
        shape=tuple(fields.shape[:rank]),
        strides=tuple(size * step for step in fields.strides[:rank]) if fields.strides else None,
        read_only=header is not None and bool(header.flags & _READ_ONLY),
        owner=capsule,
    )


def home(device: tuple[int, int]) -> Home:
    kind, number = map(int, device)
    kind = _SAME_AS.get(kind, kind)
    return Home(kind, 0 if kind == HOST else number)


def _open(capsule: object) -> tuple[_Tensor, _Versioned | None]:
    if _is_named(capsule, b"dltensor"):
        return _Tensor.from_address(_pointer(capsule, b"dltensor")), None
    if not _is_named(capsule, b"dltensor_versioned"):
        raise ExchangeError(f"__dlpack__ gave {capsule!r}, which is no unused DLPack capsule.")
    header = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
    if header.major != VERSION[0]:
        raise ExchangeError(f"The tensor is of DLPack {header.major}; scry reads {VERSION[0]}.")
    return header.tensor, header
