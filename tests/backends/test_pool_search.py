"""The pool's search for room: the first gap that fits, without going over the same gaps again."""

import random

from scry._backends.pool import _Arena


def test_an_arena_gives_the_first_gap_that_fits():
    rng, arena, taken, live = random.Random(0), _Arena(None, 300), bytearray(300), []
    for _ in range(3000):
        if live and rng.random() < 0.4:
            start, size = live.pop(rng.randrange(len(live)))
            arena.give(start, start + size)
            taken[start : start + size] = bytes(size)
            continue
        size = rng.randint(1, 6)
        start = taken.find(bytes(size))
        assert arena.take(size) == (None if start < 0 else start)
        if start >= 0:
            taken[start : start + size] = b"\1" * size
            live.append((start, size))


def test_small_gaps_are_passed_over_once():
    class Counting(list):
        looks = 0

        def __getitem__(self, index):
            self.looks += 1
            return super().__getitem__(index)

    arena = _Arena(None, 10_000)
    arena.gaps = Counting([*((at, at + 1) for at in range(0, 2000, 2)), (2000, 10_000)])
    assert [arena.take(2) for _ in range(1000)] == list(range(2000, 4000, 2))
    assert 1000 < arena.gaps.looks < 20_000
