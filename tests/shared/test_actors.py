"""Actors beside a model in plain Python."""

import pickle
import signal
import threading
import time
from collections import Counter, deque
from itertools import pairwise

import numpy as np
import pytest

import scry
from scry._api.actors.machine import Machine

SQUARES = {
    "wgsl": """
struct Job { value: u32 }
struct Reply { sum: u32 }
@group(0) @binding(0) var<storage, read_write> sums: array<u32>;
fn square(me: u32, job: Job) { send_total(me / 64, Job(job.value * job.value)); }
fn total(me: u32, job: Job) { sums[me] += job.value; send_host(Reply(sums[me])); }""",
    "glsl": """#version 450
struct Job { uint value; };
struct Reply { uint sum; };
layout(binding = 0) buffer Sums { uint sums[]; };
void square(uint me, Job job) { send_total(me / 64, Job(job.value * job.value)); }
void total(uint me, const Job job) { sums[me] += job.value; send_host(Reply(sums[me])); }""",
}
# A message fans out to later actors, so no cycle forms. Each pair counts what passes between them.
NETWORK = """#version 450
struct Note { uint from, serial, seed, depth; };
struct Reply { uint from, serial, seed; };
layout(binding = 0) buffer Sent { uint sent[]; };
layout(binding = 1) buffer Seen { uint seen[]; };
layout(binding = 2) buffer Totals { uvec4 totals[]; };
uint mixed(uint x) { x = (x ^ x >> 15) * 0x2c1b3c6du; return x ^ x >> 13; }
void node(uint me, Note note) {
    bool in_order = seen[me * (N + 1) + note.from]++ == note.serial;
    totals[me] += uvec4(1, note.seed, !in_order, 0);
    uint seed = mixed(note.seed + me);
    if (note.depth == 0 || me == N - 1) {
        if (seed % 4 == 0) send_host(Reply(me, sent[me * (N + 1) + N]++, seed));
        return;
    }
    for (uint k = seed % 4; k > 0; k--) {
        seed = mixed(seed + k);
        uint to = me + 1 + seed % min(N - 1 - me, 5);
        send_node(to, Note(me, sent[me * (N + 1) + to]++, seed, note.depth - 1));
    }
}"""


def mixed(x):
    x = (x ^ x >> 15) * 0x2C1B3C6D & 0xFFFFFFFF
    return x ^ x >> 13


def model(count, targets, seeds, depth):
    totals, replies = [[0, 0, 0, 0] for _ in range(count)], Counter()
    pending = deque((me, seed, depth) for me, seed in zip(targets, seeds, strict=True))
    while pending:
        me, seed, depth = pending.pop()
        totals[me][0] += 1
        totals[me][1] = totals[me][1] + seed & 0xFFFFFFFF
        seed = mixed(seed + me & 0xFFFFFFFF)
        if depth == 0 or me == count - 1:
            replies[me, seed] += seed % 4 == 0
            continue
        for k in range(seed % 4, 0, -1):
            seed = mixed(seed + k & 0xFFFFFFFF)
            pending.append((me + 1 + seed % min(count - 1 - me, 5), seed, depth - 1))
    return totals, +replies


def check_network(seed, count, capacity, letters, depth=6):
    """It gives the number of messages."""
    rng = np.random.default_rng(seed)
    targets, seeds = rng.integers(0, count // 2 + 1, letters), rng.integers(0, 2**32, letters)
    notes = np.zeros(letters, [(name, "u4") for name in ("from", "serial", "seed", "depth")])
    notes["from"], notes["seed"], notes["depth"] = count, seeds, depth
    for target in np.unique(targets):
        notes["serial"][targets == target] = range(np.count_nonzero(targets == target))
    sent, seen = (scry.zeros(count * (count + 1), np.uint32) for _ in range(2))
    totals = scry.zeros((count, 4), np.uint32)
    actors = scry.Actors(NETWORK, {"node": count}, capacity=capacity, defines={"N": f"{count}u"})
    with actors.start(sent=sent, seen=seen, totals=totals) as running:
        cuts = [0, 1, 2, letters // 2, letters // 2 + 1, letters]
        for start, end in pairwise(cuts):
            running.send("node", targets[start:end], notes[start:end])
        running.drain(250)
        replies = running.receive_all()
    expected, answers = model(count, targets.tolist(), seeds.tolist(), depth)
    assert totals.download().tolist() == expected
    assert Counter(zip(replies["from"].tolist(), replies["seed"].tolist(), strict=True)) == answers
    for sender in np.unique(replies["from"]):
        serials = replies["serial"][replies["from"] == sender]
        assert serials.tolist() == list(range(len(serials)))
    return sum(row[0] for row in expected) + len(replies)


@pytest.mark.parametrize(("count", "capacity"), [(9, 1), (40, 3), (300, 1), (300, 1024)])
def test_random_networks(device, count, capacity):
    assert check_network(count + capacity, count, capacity, 30) > 100


def test_ten_million_messages(open_device):
    with open_device("cpu"):
        sizes = [(60, 1), (200, 1024), (700, 2), (1000, 37)]
        assert sum(check_network(7, *size, 3600, 15) for size in sizes) > 10**7


@pytest.mark.parametrize("count", [9, 300])
def test_the_sanitizer_finds_nothing(count):
    with scry.device("sanitizer", debug=True):
        assert check_network(1, count, 2, 12, 4) > 30


@pytest.mark.parametrize("language", SQUARES)
def test_there_and_back(device, language):
    actors = pickle.loads(pickle.dumps(scry.Actors(SQUARES[language], {"square": 65, "total": 1})))
    with actors.start(sums=scry.zeros(1, np.uint32)) as running:
        for turn in range(1, 5):
            running.send("square", 5, {"value": 3})
            assert running.receive(timeout=60)["sum"] == 9 * turn
        with pytest.raises(TimeoutError):
            running.receive(timeout=0.01)
        for arguments, message in [
            (("cube", 0, (1,)), "no handler 'cube'"),
            (("square", 65, (1,)), "0 to 64"),
            (("square", 0, {"value": 1.5}), "value"),
            (("square", 0, {"value": -1}), "value"),
            (("square", 0, {"other": 1}), "other"),
        ]:
            with pytest.raises(scry.ArgumentError, match=message):
                running.send(*arguments)
        with pytest.raises(scry.ArgumentError, match="graph"), device.record():
            running.send("square", 0, (1,))
        running.send("square", 64, (2,))
        with pytest.raises(
            scry.DeviceError, match="<source>:5 sends to actor 1 of 'total', which has 1"
        ):
            running.drain(60)
        with pytest.raises(scry.ArgumentError, match="stopped"):
            running.send("square", 0, (1,))


def test_a_receiver_makes_the_next_launch(device, monkeypatch):
    if not device.__scry__.backend.sees_the_host:
        pytest.skip("Nothing stays resident here.")
    monkeypatch.setattr("scry._api.actors.post._SPIN", 0.2)  # Enough for any machine.
    renewals, event, renew = [], Machine.event, Machine.renew
    monkeypatch.setattr(Machine, "event", lambda self: (time.sleep(0.02), event(self))[1])
    monkeypatch.setattr(Machine, "renew", lambda *given: renewals.append(1) or renew(*given))
    source = """struct Reply { uint a, b; };
    void twice(uint me, uint n) {
        if (n > 0) send_host(Reply(n, me));
        if (me == 0 || n == 0) send_twice(me + 1, n);
    }"""
    with scry.Actors(source, {"twice": 2}).start() as running:
        for turn in range(1, 200):
            running.send("twice", 0, turn)
            assert [running.receive(60).tolist() for _ in range(2)] == [(turn, 0), (turn, 1)]
            time.sleep(0.002 * (turn % 5 == 0))  # The launch ends meanwhile.
        assert renewals
        running.send("twice", 1, 0)
        with pytest.raises(scry.DeviceError, match="sends to actor 2"):
            running.receive(60)


def test_a_cycle_of_full_mailboxes(device):
    source = "fn echo(me: u32, n: u32) { send_echo(1 - me, n); send_echo(1 - me, n); }"
    with scry.Actors(source, {"echo": 2}, capacity=4).start() as running:
        running.send("echo", 0, 7)
        with pytest.raises(scry.DeviceError, match="cycle"):
            running.drain(60)


def test_the_hosts_mailbox_has_no_bound(device):
    source = """struct Reply { vec2 at; bool odd; };
    layout(push_constant) uniform Push { float shift; };
    void spray(uint me, uint n) {
        for (uint i = 0; i < n; i++) send_host(Reply(vec2(me, i + shift), i % 2 == 1));
    }"""
    with scry.Actors(source, {"spray": 200}).start(shift=0.5) as running:
        running.send("spray", np.arange(200), 200)
        running.drain(120)
        replies = running.receive_all()
    own = replies[replies["at"][:, 0] == 199]
    assert len(replies) == 40_000 and own["odd"].tolist() == [False, True] * 100
    np.testing.assert_array_equal(own["at"][:, 1], np.arange(200) + 0.5)


ENDLESS = """@group(0) @binding(0) var<storage, read_write> hops: array<u32>;
fn ring(me: u32, n: u32) { hops[0] = n; send_ring((me + 1) % 3, n + 1); }"""


def test_it_runs_beside_other_work_until_paused(device):
    hops = scry.zeros(1, np.uint32)
    with scry.Actors(ENDLESS, {"ring": 3}).start(hops=hops) as running:
        running.send("ring", 0, 0)
        assert scry.ops.sum(np.ones(99, np.float32)).item() == 99
        with pytest.raises(TimeoutError):
            running.drain(0.3)
        running.pause()
        before = hops.item()
        time.sleep(0.05)
        assert hops.item() == before
        running.resume()
        while hops.item() == before:
            time.sleep(0.01)
    assert not any(thread.name == "scry-actors" for thread in threading.enumerate())


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
def test_ctrl_c_and_the_exit_stop_it(backend, run_python):
    script = f"""import scry, signal
actors = scry.Actors({ENDLESS!r}, {{"ring": 3}})
first, second = (actors.start(hops=scry.zeros(1, "u4")) for _ in range(2))
first.send("ring", 0, 0); second.send("ring", 0, 0)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
try:
    first.drain()
except KeyboardInterrupt:
    try:
        first.drain()
    except scry.ArgumentError as error:
        print(error)"""
    assert "stopped" in run_python(script, SCRY_DEVICE=backend)


@pytest.mark.parametrize(
    ("source", "counts", "message"),
    [
        ("void f(uint me, int n) {}", {"g": 1}, "no function 'g'"),
        ("void f(int n) {}", {"f": 1}, "a handler takes"),
        ("void f(uint me, int n) {}", {"f": 0}, "from 1"),
        ("void f(uint me, int n) { barrier(); }", {"f": 1}, "can't use barriers"),
        ("void f(uint me, int n) {\n send_f(0, vec2(1)); }", {"f": 1}, "<source>:2"),
    ],
)
def test_refusals(source, counts, message):
    with pytest.raises(scry.ScryError, match=message):
        scry.Actors(source, counts)
