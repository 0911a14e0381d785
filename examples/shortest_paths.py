"""Find the cheapest route to every cell of a rough terrain, with one actor for each cell.

A cell that hears of a cheaper route tells its neighbours. Only those on the advancing front have
work, and nobody knows beforehand how many steps it takes: it is over when no message is in flight.
"""

import heapq

import numpy as np
from numpy.typing import NDArray

import scry

SIDE = 32

CELLS = """
struct Offer { cost: u32 }
@group(0) @binding(0) var<storage, read> tolls: array<u32>;
@group(0) @binding(1) var<storage, read_write> best: array<u32>;

fn cell(me: u32, offer: Offer) {
    let onward = Offer(offer.cost + tolls[me]);
    if onward.cost >= best[me] { return; }
    best[me] = onward.cost;
    if me % SIDE > 0 { send_cell(me - 1, onward); }
    if me % SIDE < SIDE - 1 { send_cell(me + 1, onward); }
    if me >= SIDE { send_cell(me - SIDE, onward); }
    if me < SIDE * (SIDE - 1) { send_cell(me + SIDE, onward); }
}
"""


def dijkstra(tolls: NDArray[np.uint32], starts: list[int]) -> list[int]:
    found: dict[int, int] = {}
    front = sorted((int(tolls[start]), start) for start in starts)
    while front:
        cost, cell = heapq.heappop(front)
        if cell in found:
            continue
        found[cell], (y, x) = cost, divmod(cell, SIDE)
        for row, column in (y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1):
            if 0 <= row < SIDE and 0 <= column < SIDE:
                other = row * SIDE + column
                heapq.heappush(front, (cost + int(tolls[other]), other))
    return [found[cell] for cell in range(SIDE * SIDE)]


def main() -> None:
    tolls = np.random.default_rng(0).integers(1, 10, SIDE * SIDE, np.uint32)
    best = scry.upload(np.full(SIDE * SIDE, 2**32 - 1, np.uint32))
    cells = scry.Actors(CELLS, {"cell": SIDE * SIDE}, defines={"SIDE": SIDE})
    starts = []
    with cells.start(tolls=scry.upload(tolls), best=best) as running:
        # A second start changes only the cells that are nearer to it, and only those do any work.
        for start in (0, SIDE * SIDE - 1):
            starts.append(start)
            running.send("cell", start, {"cost": 0})
            running.drain()
            costs = best.download()
            np.testing.assert_array_equal(costs, dijkstra(tolls, starts))
            print(f"From {starts}, the dearest cell costs {costs.max()}.")


if __name__ == "__main__":
    main()
