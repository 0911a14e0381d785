"""Built-in kernels, with NumPy's meaning. They take and return buffers; see docs/ops.md."""

from scry.ops._activations import (
    bias,
    gelu,
    gelu_grad,
    relu,
    relu_grad,
    scale,
    sigmoid,
    sigmoid_grad,
    tanh,
    tanh_grad,
)
from scry.ops._elementwise import elementwise
from scry.ops._histogram import histogram
from scry.ops._matmul import matmul, pairwise_distance
from scry.ops._reduce import argmax, argmin, max, min, sum
from scry.ops._scan import compact, cumsum
from scry.ops._sort import argsort, sort
from scry.ops._stencil import stencil
from scry.ops._transpose import transpose

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "bias",
    "compact",
    "cumsum",
    "elementwise",
    "gelu",
    "gelu_grad",
    "histogram",
    "matmul",
    "max",
    "min",
    "pairwise_distance",
    "relu",
    "relu_grad",
    "scale",
    "sigmoid",
    "sigmoid_grad",
    "sort",
    "stencil",
    "sum",
    "tanh",
    "tanh_grad",
    "transpose",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # A function is pickled by its name.
