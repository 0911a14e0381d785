"""Opening a driver that is known to give wrong answers says so, once."""

from dataclasses import replace

import pytest

import scry
from scry import backends


@pytest.mark.parametrize(("mesa", "warnings"), [("22.3.6", 1), ("26.2.3", 0)])
def test_old_lavapipe_is_warned_of(monkeypatch, caplog, mesa, warnings):
    driver = backends.driver("interpreter")
    (info,) = driver.probe("interpreter")
    info = replace(info, name="llvmpipe (LLVM 15.0.6)", driver=f"llvmpipe Mesa {mesa}")
    monkeypatch.setattr(driver, "probe", lambda name: [info])
    for _ in range(2):
        scry.device("interpreter", limits={}).close()
    assert caplog.text.count("silently ends loops") == warnings
