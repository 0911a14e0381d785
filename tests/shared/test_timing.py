import json
import time

import numpy as np
import pytest
from everyday import ADD, add, slow_work

import scry


def test_a_timer_covers_the_work_inside_it(device):
    work = slow_work(device, 0.05)
    with device.record() as graph:
        work()
    for run in (work, graph.replay):
        start = time.perf_counter()
        with device.timer() as timer:
            run()
        seconds = timer.seconds
        wall = time.perf_counter() - start
        assert wall / 10 < seconds <= wall * 1.05


def test_a_timer_leaves_out_the_work_before_it(device):
    work = slow_work(device, 0.1)
    with device.timer() as outer:
        work()
        with device.timer() as inner:
            pass
    assert 0 <= inner.seconds < outer.seconds / 2


def test_a_timer_around_streams_covers_them(device):
    work = slow_work(device, 0.05)
    with device.timer() as outer, device.stream(), device.timer() as inner:
        work()
    assert outer.seconds >= inner.seconds * 0.9 > 0


def test_many_timers_can_be_read_late(device):
    y, timers = device.zeros(64, np.uint32), []
    for _ in range(600):
        with device.timer() as timer:
            add().dispatch(64, y, k=1)
        timers.append(timer)
    assert all(0 <= timer.seconds < 10 for timer in timers)


def test_a_timer_is_read_after_its_block(device):
    with device.timer() as timer, pytest.raises(scry.ArgumentError, match="only after"):
        _ = timer.seconds


def test_a_profile_names_each_piece_of_work(device, tmp_path, capsys):
    name = 'odd "name"\n</script>'
    kernel, y = scry.Kernel(ADD, name=name), device.zeros(64, np.uint32)
    with device.record() as graph:
        y.fill(1)
    with scry.profile() as profile:
        y.upload(np.ones(64, np.uint32))
        kernel.dispatch(64, y, k=1)
        with device.stream():
            kernel.dispatch(64, y, k=1)
        y.copy().fill(0)
        graph.replay()
        y.download()
    kernel.dispatch(64, y, k=1)

    entries = profile.entries
    assert [e.name for e in entries] == ["upload", name, name, "copy", "fill", "replay", "download"]
    assert [e.nbytes for e in entries] == [256, 0, 0, 256, 256, 0, 256]
    assert all(e.seconds >= 0 and e.device == device.info.id for e in entries)
    assert entries[0].start <= entries[1].start <= entries[-1].start

    profile.print()
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 7
    assert any(line.startswith(repr(name)) and " 2 " in line for line in lines)

    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [(s["name"], s["dur"]) for s in spans] == [(e.name, e.seconds * 1e6) for e in entries]


def test_a_profile_sees_devices_opened_inside_it(backend):
    with scry.profile() as profile:
        device = scry.device(backend, limits={})
        device.zeros(4, np.uint32)
        device.close()
    assert [entry.kind for entry in profile.entries] == ["fill"]


def test_nothing_stands_before_the_backend_afterwards(own_device):
    with scry.profile(), own_device.stream(), own_device.record():
        pass
    own_device.synchronize()
    assert own_device.__scry__.queue is own_device.__scry__.backend.queue
