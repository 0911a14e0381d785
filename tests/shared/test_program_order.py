"""Seeded random programs, compared with the same steps on NumPy arrays."""

import random
from contextlib import nullcontext

import numpy as np
import pytest
from everyday import add, mix

import scry

SIZE = 512


class Program:
    """Each step is a pair of functions: one for the device, one for the model."""

    def __init__(self, device, seed):
        self.device, self.random = device, random.Random(seed)
        self.pairs = [self.new_pair() for _ in range(4)]
        self.graphs = []

    def new_pair(self):
        model = np.random.default_rng(self.random.getrandbits(32)).integers(0, 99, SIZE, np.uint32)
        return self.device.upload(model), model

    def views(self, count, disjoint=False):
        """Equal lengths, often whole or aligned, sometimes at any offset."""
        length = self.random.choice([SIZE, 64, self.random.randrange(1, 200)])
        pairs = (self.random.sample if disjoint else self.random.choices)(self.pairs, k=count)
        for buffer, model in pairs:
            start = self.random.randrange(SIZE - length + 1)
            start -= start % self.random.choice([1, 64])
            yield buffer[start : start + length], model[start : start + length]

    def device_step(self):
        kind, k = (
            self.random.choice(["mix", "mix", "add", "copy", "fill"]),
            self.random.randrange(9),
        )
        (x, model_x), (y, model_y) = self.views(2, disjoint=kind == "mix")
        return {
            "mix": (
                lambda: mix().dispatch(len(y), x, y, k=k),
                lambda: np.copyto(model_y, model_y * 3 + model_x + k),
            ),
            "add": (
                lambda: add().dispatch(len(y), y, k=k),
                lambda: np.add(model_y, k, out=model_y),
            ),
            "copy": (lambda: y.copy_from(x), lambda: np.copyto(model_y, model_x.copy())),
            "fill": (lambda: y.fill(k), lambda: model_y.fill(k)),
        }[kind]

    def work(self):
        on_device, on_model = self.device_step()
        for _ in range(self.random.choice([1, 1, 3])):
            on_device()
            on_model()

    def upload(self):
        ((buffer, model),) = self.views(1)
        data = model[::-1] + 1
        buffer.upload(data)
        model[:] = data
        data[:] = 0

    def check(self):
        ((buffer, model),) = self.views(1)
        np.testing.assert_array_equal(buffer.download(), model)

    def replace(self):
        buffer, _ = self.pairs.pop(self.random.randrange(len(self.pairs)))
        if self.random.random() < 0.5:
            buffer.free()
            self.graphs.clear()
        del buffer
        self.pairs.append(self.new_pair())

    def record(self):
        steps = [self.device_step() for _ in range(self.random.randrange(1, 5))]
        with self.device.record() as graph:
            for on_device, _ in steps:
                on_device()
        self.graphs.append((graph, [on_model for _, on_model in steps]))

    def replay(self):
        if self.graphs:
            graph, steps = self.random.choice(self.graphs)
            times = self.random.choice([1, 1, 2, 5])
            graph.replay(times)
            for step in steps * times:
                step()

    def run(self, count, streams):
        weights = {
            self.work: 12,
            self.upload: 2,
            self.check: 2,
            self.replace: 1,
            self.record: 1,
            self.replay: 2,
            self.device.synchronize: 0.2,
            self.device.memory.trim: 0.1,
        }
        for step in self.random.choices(list(weights), list(weights.values()), k=count):
            with self.random.choice([nullcontext(), *streams]):
                step()
        for buffer, model in self.pairs:
            np.testing.assert_array_equal(buffer.download(), model)


@pytest.mark.parametrize("stream_count", [0, 2, 5])
@pytest.mark.parametrize("seed", range(3))
def test_random_programs_match_numpy(device, seed, stream_count):
    Program(device, seed).run(250, [device.stream() for _ in range(stream_count)])


def test_a_long_dependent_chain(device):
    x, y = scry.upload(np.arange(64, dtype=np.uint32)), scry.zeros(64, np.uint32)
    expected = np.zeros(64, np.uint32)
    for k in range(5000 if device.info.is_gpu else 700):
        mix().dispatch(64, x, y, k=k)
        expected = expected * 3 + np.arange(64, dtype=np.uint32) + k
    np.testing.assert_array_equal(y.download(), expected)


@pytest.mark.parametrize("count", [1, 20_000, 600_000, 30_000_001])
def test_transfers_of_any_size_keep_their_place(device, count):
    first = np.random.default_rng(0).integers(0, 256, count, np.uint8)
    data = first.copy()
    buffer = device.upload(data)
    snapshot = buffer.copy()
    data += 1
    buffer.upload(data)
    data += 1
    assert np.array_equal(snapshot.download(), first)
    assert np.array_equal(buffer.download(out=data), first + 1)


def test_a_dropped_buffer_is_not_reused_under_pending_work(device):
    total = device.zeros(64, np.uint32)
    expected = np.zeros(64, np.uint32)
    for value in range(200):
        mix().dispatch(64, device.upload(np.full(64, value, np.uint32)), total, k=0)
        expected = expected * 3 + value
    np.testing.assert_array_equal(total.download(), expected)
