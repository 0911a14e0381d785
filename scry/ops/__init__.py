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
from scry.ops._generate import arange, random
from scry.ops._histogram import histogram
from scry.ops._indexing import concatenate, scatter_add, take
from scry.ops._matmul import matmul, pairwise_distance
from scry.ops._normalize import layer_norm, rms_norm, softmax
from scry.ops._reduce import argmax, argmin, max, mean, min, sum
from scry.ops._scan import compact, cumsum
from scry.ops._sort import argsort, sort, topk
from scry.ops._stencil import stencil
from scry.ops._transpose import transpose

__all__ = [
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "bias",
    "compact",
    "concatenate",
    "cumsum",
    "elementwise",
    "gelu",
    "gelu_grad",
    "histogram",
    "layer_norm",
    "matmul",
    "max",
    "mean",
    "min",
    "pairwise_distance",
    "random",
    "relu",
    "relu_grad",
    "rms_norm",
    "scale",
    "scatter_add",
    "sigmoid",
    "sigmoid_grad",
    "softmax",
    "sort",
    "stencil",
    "sum",
    "take",
    "tanh",
    "tanh_grad",
    "topk",
    "transpose",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # A function is pickled by its name.
