"""A refused call changes nothing, however late it runs out of memory."""

import numpy as np
import pytest
from everyday import add

import scry
from scry import ops

N = 4224
CALLS = {
    "histogram": lambda x, out: ops.histogram(x, np.arange(N + 1.0) ** 2, out=out),
    "sort": lambda x, out: ops.sort(x, out=out),
    "argsort": lambda x, out: ops.argsort(x, out=out),
    "sort columns": lambda x, out: ops.sort(x.reshape(-1, 2), 0, out=out),
    "argsort columns": lambda x, out: ops.argsort(x.reshape(-1, 2), 0, out=out),
    "argsort short columns": lambda x, out: ops.argsort(x.reshape(4, -1), 0, out=out),
    "cumsum": lambda x, out: ops.cumsum(x, out=out),
    "compact": lambda x, out: ops.compact(x, x, out=out),
    "sum": lambda x, out: ops.sum(x, out=out[:1]),
    "transpose": lambda x, out: ops.transpose(x.reshape(4, 8, -1), out=out),
    "matmul": lambda x, out: ops.matmul(x.reshape(2, -1), x.reshape(-1, 2), out=out[:4]),
    "elementwise": lambda x, out: ops.elementwise("x + 1", x=x[:-1], out=out[:-1]),
    "fill": lambda x, out: out.view(np.uint8)[1:-1].fill(9),
}


def run_with_ever_more_memory(device, call, out, step):
    """Gives how often it was refused."""
    before = out.download()
    for refusals in range(200):
        device.memory.limit = None
        device.memory.trim()
        device.memory.limit = device.memory.reserved + refusals * step
        try:
            call()
        except scry.OutOfMemoryError:
            device.memory.limit = None
            np.testing.assert_array_equal(out.download(), before)
        else:
            return refusals
    raise AssertionError("it never ran")


@pytest.mark.parametrize("name", CALLS)
def test_a_built_in_that_runs_out_of_memory(own_device, name):
    for x_at, out_at in ((0, 0), (0, 1), (1, 0)):  # Off the alignment, a view needs scratch memory.
        own_device.memory.limit = None
        own_device.memory.trim()
        own_device.memory.limit = 1 << 16  # Under a limit, the pool keeps little room to spare.
        x = own_device.upload(np.arange(N + 1, 0, -1, np.uint32))[x_at : x_at + N]
        out = own_device.upload(np.full(N + 1, 7, np.uint32))[out_at : out_at + N]
        run_with_ever_more_memory(own_device, lambda x=x, out=out: CALLS[name](x, out), out, 1024)
        assert (out.download() != 7).any()
        del x, out


def test_a_grid_in_pieces_that_runs_out_of_memory(backend):
    with scry.device(backend, limits={"workgroup_count": (2, 2, 2)}) as device:
        device.memory.limit = 4096
        y = device.zeros(512, np.uint32)
        assert run_with_ever_more_memory(device, lambda: add().dispatch(512, y, k=1), y, 256)
        np.testing.assert_array_equal(y.download(), 1)
    device.close()


def test_compact_with_a_freed_count(device):
    x, kept, count = device.upload(np.ones(8, np.uint32)), *(device.zeros(n, "u4") for n in (8, 1))
    count.free()
    with pytest.raises(scry.ArgumentError, match="free"):
        ops.compact(x, x, out=(kept, count))
    assert not kept.download().any()


def test_an_expression_in_pieces_that_runs_out_of_memory(backend):
    limits = {"storage_binding_size": 4096, "storage_alignment": 256}
    with scry.device(backend, limits=limits) as device:
        device.memory.limit = 1 << 15
        row, out = device.upload(np.ones(1001, np.uint32)), device.zeros((3, 1001), np.uint32)
        assert run_with_ever_more_memory(device, lambda: ops.scale(row, 2, out=out), out, 1024)
        np.testing.assert_array_equal(out.download(), 2)
    device.close()
