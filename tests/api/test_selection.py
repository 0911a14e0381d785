"""Choosing a device, among stand-ins for what each backend would find."""

import asyncio
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import scry
from scry import _backends as backends
from scry._runtime import selection as _selection

NVIDIA, INTEL = 0x10DE, 0x8086


@pytest.fixture
def machine(monkeypatch):
    """Sets each GPU backend's devices, as (kind, vendor, features), or why it has none."""
    interpreter, real_driver = backends.driver("interpreter"), backends.driver
    (model,) = interpreter.probe("interpreter")
    monkeypatch.delenv("SCRY_DEVICE", raising=False)
    for name, value in (("_found", {}), ("_by_id", {}), ("_by_request", {})):
        monkeypatch.setattr(_selection, name, value)
    probed = []

    def install(**found):
        def probe(name):
            probed.append(name)
            if isinstance(found.get(name, ""), str):
                raise scry.DeviceError(found.get(name, "not installed."))
            return [
                replace(
                    model,
                    id=f"{name}:{i}",
                    backend=name,
                    kind=kind,
                    vendor_id=vendor,
                    features=frozenset(has),
                )
                for i, (kind, vendor, has) in enumerate(found[name])
            ]

        def open_device(info, options):
            backend = interpreter.open_device(model, options)
            backend.info = info
            return backend

        fake = SimpleNamespace(probe=probe, open_device=open_device)
        gpus = ("vulkan", "cuda", "wgpu")
        monkeypatch.setattr(backends, "driver", lambda n: fake if n in gpus else real_driver(n))
        return probed

    return install


def test_discrete_comes_before_integrated_whatever_the_backend(machine):
    machine(vulkan=[("integrated", INTEL, [])], cuda=[("discrete", NVIDIA, [])])
    assert scry.device().info.id == "cuda:0"


def test_a_fitting_vulkan_card_spares_loading_the_other_backends(machine):
    probed = machine(vulkan=[("discrete", NVIDIA, [])], cuda=[("discrete", NVIDIA, ["f64"])])
    assert scry.device().info.id == "vulkan:0"
    assert probed == ["vulkan"]
    assert scry.device(requires={"f64"}).info.id == "cuda:0"


def test_software_is_used_only_when_asked_for(machine, caplog, monkeypatch):
    machine(vulkan=[("software", 0, [])])
    monkeypatch.setattr(_selection, "_said_fallback", False)
    assert scry.device().info.id == scry.device().info.id == "cpu"
    assert sum("no GPU" in message for message in caplog.messages) == 1
    assert scry.device("vulkan").info.id == scry.device(prefer=["cuda", "vulkan"]).info.id


def test_when_nothing_fits_each_backend_says_why(machine):
    machine(vulkan=[("discrete", NVIDIA, ["f16"])], cuda="there is no driver.")
    with pytest.raises(scry.DeviceError) as caught:
        scry.device(requires=["f16", "teleport"])
    text = str(caught.value)
    assert isinstance(caught.value, scry.UnsupportedError)
    assert "cuda: there is no driver." in text and "wgpu: not installed." in text
    assert "The features on this machine are: atomic64" in text
    assert "vulkan:0" in text and "cpu" in text and text.count("lacks teleport") == 2


@pytest.mark.parametrize("name", ["cuda", "vulkan:1", "vulkan:x", "vulkan:-1", "metal", ""])
def test_a_missing_name_is_never_another_backend(machine, name):
    machine(vulkan=[("discrete", NVIDIA, [])])
    with pytest.raises(scry.DeviceError, match=repr(name)):
        scry.device(name)


def test_a_name_gives_one_device_and_options_another(machine):
    machine(vulkan=[("discrete", NVIDIA, []), ("integrated", INTEL, ["f64"])])
    assert scry.device("vulkan") is scry.device("vulkan:0") is scry.device()
    assert scry.device("vulkan", requires="f64") is scry.device("vulkan:1")
    assert scry.device("interpreter", subgroup_size=8) is not scry.device("interpreter")


def test_the_environment_and_blocks_name_the_default(machine, monkeypatch):
    machine(vulkan=[("discrete", NVIDIA, ["f16"])], wgpu=[("discrete", NVIDIA, [])])
    assert scry.zeros(1, np.uint8).device.info.id == "vulkan:0"
    monkeypatch.setenv("SCRY_DEVICE", "wgpu")
    assert scry.zeros(1, np.uint8).device is scry.device(prefer="vulkan") is scry.device("wgpu")
    with pytest.raises(scry.UnsupportedError, match=r"SCRY_DEVICE=wgpu.*lacks f16"):
        scry.device(requires=["f16"])
    with scry.device("vulkan") as outer:
        with scry.device("interpreter") as inner:
            assert scry.device() is inner
        assert scry.zeros(1, np.uint8).device is outer
        with pytest.raises(scry.UnsupportedError, match="lacks f64"):
            scry.device(requires=["f64"])
    assert outer.zeros(1, np.uint8).download() == 0


def test_a_block_is_its_own_thread_or_task_only(machine):
    machine(vulkan=[("discrete", NVIDIA, [])])
    seen = []

    async def inside():
        with scry.device("interpreter"):
            thread = threading.Thread(target=lambda: seen.append(scry.device().info.id))
            thread.start()
            thread.join()
            await asyncio.sleep(0.01)

    async def beside():
        seen.append(scry.device().info.id)

    async def both():
        await asyncio.gather(inside(), beside())

    asyncio.run(both())
    assert seen == ["vulkan:0"] * 2


def test_a_card_counts_once(machine):
    card, chip = ("discrete", NVIDIA, []), ("integrated", INTEL, [])
    machine(vulkan=[card, chip, ("software", 0, [])], cuda=[card, card], wgpu=[card, chip])
    assert scry.gpu_count() == 3
    assert len([info for info in scry.devices() if info.is_gpu]) == 6


@pytest.mark.parametrize("arguments", [{"name": 0}, {"requires": 5}, {"prefer": [None]}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(scry.ArgumentError):
        scry.device(**arguments)


def test_every_listed_device_opens_by_its_id():
    for info in scry.devices():
        assert scry.device(info.id).info == scry.device(info).info == info
        assert info.name and info.subgroup_size > 0 and info.limits.workgroup_invocations >= 128


def test_the_class_points_to_the_function():
    with pytest.raises(scry.ArgumentError, match=r"scry\.device\('cpu'\)"):
        scry.Device("cpu")
